#include <comm/status.hpp>

#include <array>
#include <ostream>

namespace comm {

std::string_view name_of(errc code) noexcept {
  static constexpr std::array names{"ok",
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
  static_assert(names.size() == static_cast<std::size_t>(errc::system) + 1);
  const auto index = static_cast<std::size_t>(code);
  return index < names.size() ? names[index] : "unknown";
}

status::status(errc code, std::string message) {
  if (code != errc::ok) failure_ = std::make_shared<const failure>(failure{code, std::move(message)});
}

const std::string& status::message() const noexcept {
  static const auto* const none = new std::string;  // never destroyed: a job may end after main
  return ok() ? *none : failure_->message;
}

void status::raise() const {
  throw error{code(), message()};
}

std::ostream& operator<<(std::ostream& out, errc code) {
  return out << name_of(code);
}

std::ostream& operator<<(std::ostream& out, const status& outcome) {
  return outcome.ok() ? out << outcome.code() : out << outcome.code() << ": " << outcome.message();
}

std::string_view version() noexcept {
  return COMM_VERSION;
}

}  // namespace comm
