#include <comm/status.hpp>

#include <array>

namespace comm {

std::string_view name_of(errc code) noexcept {
  static constexpr std::array<std::string_view, static_cast<std::size_t>(errc::system) + 1> names{"ok",
                                                                                                  "invalid_argument",
                                                                                                  "peer_lost",
                                                                                                  "unreachable",
                                                                                                  "refused",
                                                                                                  "version_mismatch",
                                                                                                  "protocol_error",
                                                                                                  "truncated",
                                                                                                  "timed_out",
                                                                                                  "cancelled",
                                                                                                  "closed",
                                                                                                  "overloaded",
                                                                                                  "out_of_bounds",
                                                                                                  "withdrawn",
                                                                                                  "unknown_type",
                                                                                                  "exhausted",
                                                                                                  "would_deadlock",
                                                                                                  "mismatch",
                                                                                                  "not_found",
                                                                                                  "already_exists",
                                                                                                  "aborted",
                                                                                                  "system"};
  const auto index = static_cast<std::size_t>(code);
  return index < names.size() ? names[index] : "unknown";
}

status::status(errc code, std::string message) {
  if (code != errc::ok) failure_ = std::make_shared<const failure>(failure{code, std::move(message)});
}

const std::string& status::message() const noexcept {
  static const std::string none;
  return ok() ? none : failure_->message;
}

void status::raise() const {
  throw error{code(), message()};
}

std::string_view version() noexcept {
  return COMM_VERSION;
}

}  // namespace comm
