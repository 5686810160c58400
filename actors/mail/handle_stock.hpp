#pragma once

#include "actors/caf/compat.hpp"

namespace comm::detail {

/// Gives out copies of one handle. It counts many at once, since an atomic step for each message is slow.
class handle_stock {
public:
  handle_stock() = default;
  handle_stock(const handle_stock&) = delete;
  handle_stock& operator=(const handle_stock&) = delete;
  ~handle_stock() { reset(); }

  [[nodiscard]] bool holds(caf::actor_id id) const noexcept { return handle_ && handle_->id() == id; }
  void reset(caf::strong_actor_ptr handle = nullptr) noexcept {
    if (spare_ != 0) handle_->strong_refs.fetch_sub(std::exchange(spare_, 0), std::memory_order_relaxed);
    handle_ = std::move(handle);
    batch_ = 1;
  }
  [[nodiscard]] caf::strong_actor_ptr take() noexcept {
    if (spare_ == 0) {
      // The first is counted alone, as senders may take turns.
      spare_ = std::exchange(batch_, largest_batch);
      handle_->strong_refs.fetch_add(spare_, std::memory_order_relaxed);
    }
    --spare_;
    return {handle_.get(), false};
  }

private:
  static constexpr std::size_t largest_batch = 1024;

  caf::strong_actor_ptr handle_;
  std::size_t spare_ = 0;
  std::size_t batch_ = 1;
};

}  // namespace comm::detail
