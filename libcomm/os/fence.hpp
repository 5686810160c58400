#pragma once

#include <atomic>

namespace comm::detail {

/// No access before it passes any access after it, the kernel's on this thread's behalf included. A sequentially
/// consistent exchange is not enough for that on Arm.
inline void full_fence() noexcept {
#ifdef __SANITIZE_THREAD__
  __sync_synchronize();  // ThreadSanitizer refuses the other
#else
  std::atomic_thread_fence(std::memory_order_seq_cst);
#endif
}

/// The same, as a device sees it. Arm's fence for threads reaches only the CPUs.
inline void device_fence() noexcept {
#ifdef __aarch64__
  asm volatile("dmb osh" : : : "memory");
#else
  full_fence();
#endif
}

}  // namespace comm::detail
