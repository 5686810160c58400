// Failures. What takes time reports them in its completion; what answers at once throws `comm::error`, or gives a
// `status` where its declaration shows one.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>

namespace comm {

/// Why an operation failed. The numbers are stable, and later releases may add more.
enum class errc : std::uint8_t {
  ok = 0,
  invalid_argument,  ///< a bad rank, size, setting or handle
  peer_lost,         ///< the peer's process ended, or its host went silent
  unreachable,       ///< no transport leads to the peer
  refused,           ///< the peer or the kernel denied access
  version_mismatch,  ///< the peer speaks another wire version
  protocol_error,    ///< the peer wrote something malformed
  truncated,         ///< the message was longer than the receive
  timed_out,
  cancelled,
  closed,          ///< the endpoint, worker or queue was closed
  overloaded,      ///< a memory budget is used up
  out_of_bounds,   ///< an access outside a region
  withdrawn,       ///< the region or offer no longer stands
  unknown_type,    ///< a type that this side cannot encode or decode
  exhausted,       ///< the system ran out of memory, descriptors or the like
  would_deadlock,  ///< a wait on the thread that has to do the work
  mismatch,        ///< ranks disagree on a collective, or a name has another type
  not_found,
  already_exists,
  aborted,
  system,           ///< any other failure of a system call
  outcome_unknown,  ///< a death interrupted the request, which may or may not have taken effect
};

namespace detail {
inline constexpr errc last_errc = errc::outcome_unknown;
}

/// The name of the enumerator, such as "peer_lost".
std::string_view name_of(errc code) noexcept;

/// Makes an `errc` a `std::error_code`, which also equals the like `std::errc`, such as `std::errc::timed_out`.
std::error_code make_error_code(errc code) noexcept;
/// The category of an `errc` as a `std::error_code`.
const std::error_category& error_category() noexcept;

/// Success, or a code with a sentence for people. Cheap to copy; immutable, so any thread may read it.
class status {
public:
  status() noexcept = default;
  /// With `errc::ok` it is a success, and the message is dropped.
  status(errc code, std::string message, int rank = -1);

  /// Whether it is a success.
  [[nodiscard]] bool ok() const noexcept { return failure_ == nullptr; }
  /// `errc::ok` for a success.
  [[nodiscard]] errc code() const noexcept { return ok() ? errc::ok : failure_->code; }
  /// Empty on success.
  [[nodiscard]] const std::string& message() const noexcept;
  /// The rank that was lost, or else the one that the failed operation was with, as the whole job numbers it. -1 if it
  /// is about no one rank.
  [[nodiscard]] int rank() const noexcept { return ok() ? -1 : failure_->rank; }
  /// Throws `comm::error` unless `ok()`.
  void check() const {
    if (!ok()) raise();
  }

private:
  struct failure {
    errc code;
    std::string message;
    int rank;
  };

  [[noreturn]] void raise() const;

  std::shared_ptr<const failure> failure_;
};

/// The name; for a failed status, "NAME: message".
std::ostream& operator<<(std::ostream& out, errc code);
/// Writes the code's name and the message.
std::ostream& operator<<(std::ostream& out, const status& outcome);

/// Thrown by calls that answer at once, by `wait` and `co_await`, and by `status::check`.
class error : public std::runtime_error {
public:
  /// `rank` is the one whose failure it is, or -1.
  error(errc code, const std::string& message, int rank = -1) : std::runtime_error{message}, code_{code}, rank_{rank} {}

  /// The kind of failure.
  [[nodiscard]] errc code() const noexcept { return code_; }
  /// As `status::rank`.
  [[nodiscard]] int rank() const noexcept { return rank_; }
  /// The same failure as a value.
  [[nodiscard]] comm::status status() const { return {code_, what(), rank_}; }

private:
  errc code_;
  int rank_;
};

/// The library's version, such as "0.2.0".
std::string_view version() noexcept;

}  // namespace comm

template <>
struct std::is_error_code_enum<comm::errc> : std::true_type {};
