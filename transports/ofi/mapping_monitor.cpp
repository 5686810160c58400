#include "transports/ofi/mapping_monitor.hpp"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <boost/intrusive/list.hpp>
#include <csignal>
#include <fstream>
#include <mutex>
#include <sstream>

#include "libcomm/os/descriptor.hpp"

namespace comm::detail::ofi {

#ifdef UFFD_USER_MODE_ONLY  // Linux 5.11

namespace {

/// One or more adjacent lines of /proc/self/maps.
struct mapping {
  std::uintptr_t start = 0;
  std::uintptr_t end = 0;
  bool is_private_anonymous = false;
};

/// The mappings that hold a range.
mapping mapping_around(std::uintptr_t start, std::uintptr_t end) {
  mapping found{start, start, true};
  std::ifstream maps{"/proc/self/maps"};
  for (std::string line; found.end < end && std::getline(maps, line);) {
    char* rest = nullptr;
    const std::uintptr_t from = std::strtoull(line.c_str(), &rest, 16);
    const std::uintptr_t to = std::strtoull(rest + 1, &rest, 16);
    if (to <= start) continue;
    std::string rights, offset, device, inode;
    std::istringstream{rest} >> rights >> offset >> device >> inode;
    found = {std::min(found.start, from), to, found.is_private_anonymous && rights.ends_with('p') && inode == "0"};
  }
  return found.end < end ? mapping{start, end, false} : found;
}

}  // namespace

/// One for the process, since a mapping can report to only one userfaultfd. The kernel holds each call that changes a
/// watched mapping until its event is read, which takes a thread, and that thread never ends. `free` makes such calls,
/// so nothing may allocate or free on that thread, or under `mutex_`.
class mapping_monitor {
public:
  /// Null if the kernel refuses.
  static mapping_monitor* of_this_process() {
    static std::mutex starting;
    static mapping_monitor* only = nullptr;
    static pid_t owner = 0;
    const std::lock_guard lock{starting};
    // A forked child has neither the thread nor watched mappings.
    if (const pid_t self = ::getpid(); std::exchange(owner, self) != self) {
      auto made = std::make_unique<mapping_monitor>();
      only = made->start() ? made.release() : nullptr;
    }
    return only;
  }

  bool add(mapping_watch& watch) {
    if (!covers(watch.start_, watch.end_)) return false;
    const std::lock_guard lock{mutex_};
    // This changes nothing unless `recent_` is out of date.
    if (!subscribe(watch.start_, watch.end_)) return false;
    watches_.push_back(watch);
    return true;
  }

  void remove(mapping_watch& watch) {
    const std::lock_guard lock{mutex_};
    watches_.erase(watches_.iterator_to(watch));
  }

  /// Whether every change that has begun has been passed on to the watches. The kernel frees an address before it
  /// reports that, and fails this call in between.
  bool is_up_to_date() {
    uffdio_writeprotect nothing{.range = own_page_, .mode = UFFDIO_WRITEPROTECT_MODE_DONTWAKE};
    if (::ioctl(events_.get(), UFFDIO_WRITEPROTECT, &nothing) != 0) return false;
    const std::lock_guard handled{mutex_};
    return true;
  }

private:
  bool start() {
    events_.reset(static_cast<int>(::syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY)));
    uffdio_api api{.api = UFFD_API,
                   .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP};
    if (!events_ || ::ioctl(events_.get(), UFFDIO_API, &api) != 0) return false;
    const auto size = static_cast<std::size_t>(::getpagesize());
    void* page = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    own_page_ = {reinterpret_cast<std::uintptr_t>(page), size};
    if (page == MAP_FAILED || !subscribe(own_page_.start, own_page_.start + size)) return false;

    // The thread must take none of the program's signals.
    sigset_t all;
    sigset_t before;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread{};
    const auto run = [](void* self) -> void* { static_cast<mapping_monitor*>(self)->run(); };
    const bool started = ::pthread_create(&thread, nullptr, run, this) == 0;
    ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (started) ::pthread_setname_np(thread, "comm.mappings");
    return started;
  }

  /// In this mode no access ever faults, because no page is write-protected.
  bool subscribe(std::uintptr_t start, std::uintptr_t end) {
    uffdio_register order{.range = {start, end - start}, .mode = UFFDIO_REGISTER_MODE_WP};
    return ::ioctl(events_.get(), UFFDIO_REGISTER, &order) == 0;
  }

  /// Subscribes to whole mappings. A part would split one, and mremap fails on a range that is split.
  bool covers(std::uintptr_t start, std::uintptr_t end) {
    {
      const std::lock_guard lock{mutex_};
      // Nothing reports the end of a mapping that is not watched.
      if (++lookups_ % lookups_until_forgotten == 0)
        std::ranges::replace(recent_, false, mapping{}, &mapping::is_private_anonymous);
      for (const mapping& each : recent_)
        if (each.start <= start && end <= each.end) return each.is_private_anonymous;
    }
    mapping found = mapping_around(start, end);
    const std::lock_guard lock{mutex_};
    found.is_private_anonymous = found.is_private_anonymous && subscribe(found.start, found.end);
    recent_[next_recent_++ % recent_.size()] = found;
    return found.is_private_anonymous;
  }

  [[noreturn]] void run() {
    for (pollfd ready{events_.get(), POLLIN, 0};; ::poll(&ready, 1, -1)) {
      const std::lock_guard lock{mutex_};
      uffd_msg news{};
      if (::read(events_.get(), &news, sizeof news) != sizeof news) continue;
      if (news.event == UFFD_EVENT_REMAP)
        on_gone(news.arg.remap.from, news.arg.remap.from + news.arg.remap.len);
      else
        on_gone(news.arg.remove.start, news.arg.remove.end);
    }
  }

  void on_gone(std::uintptr_t start, std::uintptr_t end) {
    for (mapping& each : recent_)
      if (each.start < end && start < each.end) each = {};
    for (mapping_watch& each : watches_)
      if (each.start_ < end && start < each.end_ && !each.stale_.exchange(true)) ::eventfd_write(each.wake_fd_, 1);
  }

  static constexpr std::size_t lookups_until_forgotten = 256;

  descriptor events_;
  uffdio_range own_page_{};
  std::mutex mutex_;
  boost::intrusive::list<mapping_watch> watches_;
  /// Saves reading /proc/self/maps.
  std::array<mapping, 64> recent_;
  std::size_t next_recent_ = 0;
  std::size_t lookups_ = 0;
};

#else

class mapping_monitor {
public:
  static mapping_monitor* of_this_process() { return nullptr; }
  static bool add(mapping_watch& /*watch*/) { return false; }
  static void remove(mapping_watch& /*watch*/) {}
  static bool is_up_to_date() { return false; }
};

#endif

mapping_watch::mapping_watch(std::span<const std::byte> pages, int wake_fd)
    : start_{reinterpret_cast<std::uintptr_t>(pages.data())}, end_{start_ + pages.size()}, wake_fd_{wake_fd} {
  mapping_monitor* monitor = mapping_monitor::of_this_process();
  if (monitor != nullptr && monitor->add(*this))
    monitor_ = monitor;
  else
    stale_ = true;
}

mapping_watch::~mapping_watch() {
  if (monitor_ != nullptr) monitor_->remove(*this);
}

bool mapping_watch::is_current() const {
  return monitor_ != nullptr && monitor_->is_up_to_date() && !is_stale();
}

}  // namespace comm::detail::ofi
