// Tells when the pages behind a range of addresses go away: by munmap, mremap, madvise, brk or a mapping on top.
// It uses userfaultfd, which sees system calls made from any code, and patches nothing.
#pragma once

#include <atomic>
#include <boost/intrusive/list_hook.hpp>
#include <cstdint>
#include <span>

namespace comm::detail::ofi {

class mapping_monitor;

/// Watches whole pages for as long as it exists.
class mapping_watch : public boost::intrusive::list_base_hook<> {
public:
  /// The eventfd `wake_fd` is signalled when the watch turns stale.
  mapping_watch(std::span<const std::byte> pages, int wake_fd);
  mapping_watch(const mapping_watch&) = delete;
  mapping_watch& operator=(const mapping_watch&) = delete;
  ~mapping_watch();

  /// The pages have gone, or cannot be watched: the kernel refuses, or they are shared or a file's, which can change
  /// without a call by this process. It may lag behind another thread's call.
  [[nodiscard]] bool is_stale() const noexcept { return stale_.load(std::memory_order_relaxed); }
  /// The pages are certainly still those of the start. It costs a system call.
  [[nodiscard]] bool is_current() const;

private:
  friend class mapping_monitor;

  mapping_monitor* monitor_ = nullptr;
  std::uintptr_t start_;
  std::uintptr_t end_;
  int wake_fd_;
  std::atomic<bool> stale_{false};
};

}  // namespace comm::detail::ofi
