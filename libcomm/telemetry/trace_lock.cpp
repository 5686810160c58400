#include "libcomm/telemetry/trace_lock.hpp"

#include <sys/file.h>
#include <sys/vfs.h>

#include <array>
#include <filesystem>
#include <thread>

#include "libcomm/key.hpp"
#include "libcomm/os/descriptor.hpp"

namespace comm::detail {
namespace {

/// Lustre's `flock` may succeed and yet hold only on one host, depending on how that host has mounted it.
bool lacks_shared_flock(int fd) {
  constexpr long lustre_magic = 0x0bd00bd0;
  if (struct statfs facts{}; ::fstatfs(fd, &facts) == 0 && facts.f_type == lustre_magic) return true;
  return ::flock(fd, LOCK_UN) != 0;
}

/// Empty if there is no such link.
std::string text_of_link(const std::string& link) {
  std::array<char, 64> text{};
  return {text.data(),
          static_cast<std::size_t>(std::max<ssize_t>(::readlink(link.c_str(), text.data(), text.size()), 0))};
}

}  // namespace

trace_lock::trace_lock(int fd, std::string path)
    : fd_{fd},
      path_{std::move(path)},
      link_{std::filesystem::absolute(path_ + ".lock")},
      uses_link_{lacks_shared_flock(fd)} {}

void trace_lock::lock() {
  while (uses_link_ && !try_link()) std::this_thread::sleep_for(std::chrono::milliseconds{2});
  while (!uses_link_ && ::flock(fd_, LOCK_EX) != 0)
    if (errno != EINTR) system_failure("lock the trace " + path_).check();
}

bool trace_lock::try_lock() {
  if (uses_link_) return try_link();
  if (::flock(fd_, LOCK_EX | LOCK_NB) == 0) return true;
  if (errno != EWOULDBLOCK && errno != EINTR) system_failure("lock the trace " + path_).check();
  return false;
}

void trace_lock::unlock() noexcept {
  if (!uses_link_)
    ::flock(fd_, LOCK_UN);
  else if (text_of_link(link_) == holder_)
    ::unlink(link_.c_str());
}

bool trace_lock::try_link() {
  const std::string own = "libcomm-" + std::to_string(random_value<std::uint64_t>());
  if (::symlink(own.c_str(), link_.c_str()) == 0) {
    holder_ = own;
    return true;
  }
  if (errno != EEXIST) system_failure("make the trace's lock " + link_).check();
  const time_point now = std::chrono::steady_clock::now();
  const std::string seen = text_of_link(link_);
  if (std::exchange(holder_, seen) != seen || held_since_ == time_point{})
    held_since_ = now;
  else if (now - held_since_ >= longest_hold)
    remove_stale_link();
  return false;
}

void trace_lock::remove_stale_link() {
  if (!holder_.starts_with("libcomm-"))
    throw error{errc::already_exists, link_ + " is in the way of the trace's lock (COMM_TRACE)"};
  // One rank at a time, or a second one could remove the link of the next holder.
  const std::string claim = link_ + '.' + holder_;
  if (::symlink(holder_.c_str(), claim.c_str()) != 0) return;
  if (text_of_link(link_) == holder_) ::unlink(link_.c_str());
  ::unlink(claim.c_str());
}

}  // namespace comm::detail
