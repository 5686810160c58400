#pragma once

#include <comm/detail/batch.hpp>

namespace comm::detail {

/// Items that wait for credit. They come and go in batches of different sizes, which is how batching happens: a
/// lone item leaves at once, and under load many gather.
class item_queue {
public:
  explicit item_queue(item_type type) : type_{type} {}

  [[nodiscard]] extent size() const noexcept { return size_; }
  [[nodiscard]] bool empty() const noexcept { return size_.items == 0; }
  /// The items that are next are `front()` from `front_place()` on.
  [[nodiscard]] batch& front() const noexcept { return *parts_.front().items; }
  [[nodiscard]] std::size_t front_place() const noexcept { return front().size() - parts_.front().left.items; }

  void push(batch_ptr items) {
    const extent added = items->measure(0, unlimited);
    if (added.items == 0) return;
    size_.items += added.items;
    size_.bytes += added.bytes;
    parts_.push_back({std::move(items), added});
  }

  /// At least one item.
  batch_ptr pop(extent limit) {
    batch_ptr out;
    while (!empty() && limit.items != 0 && limit.bytes != 0) {
      part& next = parts_.front();
      const bool fits = next.left.items <= limit.items && (next.left.bytes <= limit.bytes || next.left.items == 1);
      const extent taken = fits ? next.left : front().measure(front_place(), limit);
      if (!out && taken.items == front().size()) {
        out = std::move(next.items);
      } else {
        if (!out) out = type_.make_batch();
        out->take(front(), front_place(), taken.items);
      }
      for (extent* each : {&next.left, &size_, &limit})
        *each = {each->items - taken.items, each->bytes - std::min(each->bytes, taken.bytes)};
      if (next.left.items == 0) parts_.pop_front();
    }
    return out;
  }

private:
  struct part {
    batch_ptr items;
    extent left;
  };

  item_type type_;
  std::deque<part> parts_;
  extent size_;
};

}  // namespace comm::detail
