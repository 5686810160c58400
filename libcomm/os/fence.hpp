#pragma once

#include <atomic>

namespace comm::detail {

/// Orders all earlier memory accesses before all later ones, including those that the kernel makes for this thread. A
/// sequentially consistent exchange does not do that on Arm.
inline void full_fence() noexcept {
#ifdef __SANITIZE_THREAD__
  __sync_synchronize();  // ThreadSanitizer rejects atomic_thread_fence
#else
  std::atomic_thread_fence(std::memory_order_seq_cst);
#endif
}

/// A full fence that devices observe too. On Arm, the thread fence orders accesses only among CPUs.
inline void device_fence() noexcept {
#ifdef __aarch64__
  asm volatile("dmb osh" : : : "memory");
#else
  full_fence();
#endif
}

}  // namespace comm::detail
