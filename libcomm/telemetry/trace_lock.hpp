#pragma once

#include <string>

#include "libcomm/reactor/timers.hpp"

namespace comm::detail {

/// Gives one rank at a time the trace, and suits `std::unique_lock`. It is a `flock`, where the file system has one
/// that holds across hosts. Otherwise it is the link PATH.lock, which names its holder. Locking throws `comm::error`.
class trace_lock {
public:
  /// A link that stays for this long was left by a rank that was killed.
  static constexpr std::chrono::seconds longest_hold{5};

  trace_lock(int fd, std::string path);

  void lock();
  bool try_lock();
  void unlock() noexcept;

private:
  bool try_link();
  void remove_stale_link();

  int fd_;
  std::string path_;
  std::string link_;
  bool uses_link_;
  /// The link's text when it was last looked at, and since when it has been that.
  std::string holder_;
  time_point held_since_;
};

}  // namespace comm::detail
