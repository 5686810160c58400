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
                                    "system",
                                    "outcome_unknown"};
  static_assert(names.size() == static_cast<std::size_t>(detail::last_errc) + 1);
  const auto index = static_cast<std::size_t>(code);
  return index < names.size() ? names[index] : "unknown";
}

const std::error_category& error_category() noexcept {
  struct category final : std::error_category {
    [[nodiscard]] const char* name() const noexcept override { return "comm"; }
    [[nodiscard]] std::string message(int code) const override { return std::string{name_of(static_cast<errc>(code))}; }
    [[nodiscard]] std::error_condition default_error_condition(int code) const noexcept override {
      switch (static_cast<errc>(code)) {
        case errc::ok: return {};
        case errc::invalid_argument: return std::errc::invalid_argument;
        case errc::peer_lost: return std::errc::connection_reset;
        case errc::unreachable: return std::errc::host_unreachable;
        case errc::refused: return std::errc::permission_denied;
        case errc::protocol_error: return std::errc::protocol_error;
        case errc::truncated: return std::errc::message_size;
        case errc::timed_out: return std::errc::timed_out;
        case errc::cancelled: return std::errc::operation_canceled;
        case errc::overloaded: return std::errc::no_buffer_space;
        case errc::would_deadlock: return std::errc::resource_deadlock_would_occur;
        default: return {code, *this};
      }
    }
  };
  static const auto* const only = new category;  // never destroyed: a job may end after main
  return *only;
}

std::error_code make_error_code(errc code) noexcept {
  return {static_cast<int>(code), error_category()};
}

status::status(errc code, std::string message, int rank) {
  if (code != errc::ok) failure_ = std::make_shared<const failure>(failure{code, std::move(message), rank});
}

const std::string& status::message() const noexcept {
  static const auto* const none = new std::string;  // never destroyed: a job may end after main
  return ok() ? *none : failure_->message;
}

void status::raise() const {
  throw error{code(), message(), rank()};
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
