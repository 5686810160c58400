#include "transports/cma/registrar.hpp"

#include <deque>
#include <mutex>

#include "libcomm/os/fence.hpp"
#include "libcomm/os/host.hpp"

namespace comm::detail::cma {
namespace {

/// The process's guard words. They never go back to the heap: a peer may still read one through a stale key, and
/// reused heap memory could hold a copy of that key's number.
class guard_pool {
public:
  static guard_pool& instance() {
    static auto* const pool = new guard_pool;
    return *pool;
  }

  word* take() {
    const std::lock_guard lock{mutex_};
    if (free_.empty()) return &words_.emplace_back();
    word* guard = free_.back();
    free_.pop_back();
    return guard;
  }

  void give_back(std::span<word* const> cleared) {
    const std::lock_guard lock{mutex_};
    free_.insert(free_.end(), cleared.begin(), cleared.end());
  }

private:
  std::mutex mutex_;
  std::deque<word> words_;
  std::vector<word*> free_;
};

word* guard_of(const remote_key& key) {
  return reinterpret_cast<word*>(std::bit_cast<exposure>(key).guard);  // NOLINT(performance-no-int-to-ptr)
}

class registrar final : public memory_registrar {
public:
  explicit registrar(const std::optional<process_address>& writer) : writer_{writer} {}

  ~registrar() override {
    if (guards_.empty()) return;
    for (word* guard : guards_) guard->store(0, std::memory_order_relaxed);
    full_fence();  // [intact]
    guard_pool::instance().give_back(guards_);
  }

  std::optional<remote_key> expose(std::span<std::byte> memory, access /*mode*/) override {
    if (free_guards_.empty()) free_guards_.push_back(guards_.emplace_back(guard_pool::instance().take()));
    word* guard = free_guards_.back();
    free_guards_.pop_back();
    guard->store(++last_number_, std::memory_order_release);  // [exposed]
    return std::bit_cast<remote_key>(exposure{address_of(memory.data()), address_of(guard), last_number_, 0});
  }

  void withdraw(const remote_key& key) override {
    guard_of(key)->store(0, std::memory_order_relaxed);
    full_fence();  // [intact] [reclaim]
  }

  void release(const remote_key& key) override {
    withdraw(key);
    free_guards_.push_back(guard_of(key));
  }

  bool reclaim(const remote_key& key) override {
    withdraw(key);
    return writer_ && has_left(*writer_, key).value_or(false);
  }

  [[nodiscard]] bool is_writing(const remote_key& key) override {
    return writer_ && !has_left(*writer_, key).value_or(true);
  }

private:
  /// Nothing if the kernel does not let us look.
  static std::optional<bool> has_left(const process_address& at, const remote_key& key) {
    std::array<std::uint64_t, 2> seen{};
    const int problem = peek(at, at.status_block, seen);
    full_fence();  // [left]
    if (problem == ESRCH) {
      // Only its main thread may have ended.
      const descriptor whole = open_pidfd(static_cast<int>(at.pid));
      return whole ? has_ended(whole) : errno == ESRCH;
    }
    if (problem == EFAULT) return true;
    if (problem != 0) return std::nullopt;
    return seen[0] != at.cookie || seen[1] != std::bit_cast<exposure>(key).number;
  }

  std::optional<process_address> writer_;
  /// Starts at random, so that no other registrar, here or in a process with the same pid, repeats a number.
  std::uint64_t last_number_ = random_value<std::uint64_t>() >> 1;
  std::vector<word*> guards_;
  std::vector<word*> free_guards_;
};

}  // namespace

std::unique_ptr<memory_registrar> make_registrar(const std::optional<process_address>& writer) {
  return std::make_unique<registrar>(writer);
}

}  // namespace comm::detail::cma
