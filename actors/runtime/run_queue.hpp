#pragma once

#include <cstdint>
#include <vector>

namespace caf {
class resumable;
}

namespace comm::detail {

class pollable;
struct request_state;

/// Something that wants a turn: an I/O actor to poll, an actor with mail, or a request's callback.
class runnable {
public:
  enum class kind : std::uintptr_t { poll, job, callback };

  runnable() noexcept = default;
  explicit runnable(pollable* actor) noexcept : runnable{actor, kind::poll} {}
  explicit runnable(caf::resumable* job) noexcept : runnable{job, kind::job} {}
  explicit runnable(request_state* request) noexcept : runnable{request, kind::callback} {}

  [[nodiscard]] kind what() const noexcept { return static_cast<kind>(word_ & kind_bits); }
  template <class T>
  [[nodiscard]] T* as() const noexcept {
    return reinterpret_cast<T*>(word_ & ~kind_bits);  // NOLINT(performance-no-int-to-ptr)
  }

private:
  static constexpr std::uintptr_t kind_bits = 3;

  runnable(const void* address, kind what) noexcept
      : word_{reinterpret_cast<std::uintptr_t>(address) | static_cast<std::uintptr_t>(what)} {}

  std::uintptr_t word_ = 0;
};

/// A ring that grows. An idle turn takes from its front and puts back there, which `std::deque` does by allocating.
class run_queue {
public:
  [[nodiscard]] bool empty() const noexcept { return front_ == back_; }
  [[nodiscard]] std::size_t size() const noexcept { return back_ - front_; }
  [[nodiscard]] runnable operator[](std::size_t place) const noexcept { return ring_[(front_ + place) & mask_]; }

  void push_back(runnable entry) {
    if (size() > mask_) grow();
    ring_[back_++ & mask_] = entry;
  }
  void push_front(runnable entry) {
    if (size() > mask_) grow();
    ring_[--front_ & mask_] = entry;
  }
  void pop_front() noexcept { ++front_; }

private:
  [[gnu::noinline]] void grow() {
    std::vector<runnable> larger(2 * ring_.size());
    for (std::size_t place = 0; place < size(); ++place) larger[place] = (*this)[place];
    back_ = size();
    front_ = 0;
    ring_.swap(larger);
    mask_ = ring_.size() - 1;
  }

  std::size_t front_ = 0;
  std::size_t back_ = 0;
  std::size_t mask_ = 63;
  std::vector<runnable> ring_ = std::vector<runnable>(mask_ + 1);
};

}  // namespace comm::detail
