#pragma once

#include <comm/detail/pipeline_message.hpp>

namespace comm::detail {

/// Items that wait for credit. They come and go in batches of different sizes, which is how batching happens: a
/// lone item leaves at once, and under load many gather.
class item_queue {
public:
  /// A watermark or a barrier, which goes once the items before it have.
  struct mark {
    pipeline_verb kind;
    std::uint64_t number;
    std::uint64_t behind_items;
    /// Before a farm: the number of the next batch when its turn came.
    std::optional<std::uint64_t> behind_batches{};
  };

  explicit item_queue(item_type type) : type_{type} {}

  [[nodiscard]] extent size() const noexcept { return size_; }
  [[nodiscard]] bool empty() const noexcept { return size_.items == 0; }
  /// The items that are next are `front()` from `front_place()` on.
  [[nodiscard]] batch& front() const noexcept { return *parts_.front().items; }
  [[nodiscard]] std::size_t front_place() const noexcept { return front().size() - parts_.front().left.items; }

  [[nodiscard]] bool has_marks() const noexcept { return !marks_.empty(); }
  /// Null unless its turn has come.
  [[nodiscard]] mark* due_mark() noexcept {
    return has_marks() && marks_.front().behind_items <= popped_ ? &marks_.front() : nullptr;
  }
  /// How many items may go now. They may pass a watermark, but no barrier.
  [[nodiscard]] std::size_t ready() const noexcept { return barrier_at_ ? *barrier_at_ - popped_ : size_.items; }

  void push_mark(pipeline_verb kind, std::uint64_t number) {
    const std::uint64_t position = popped_ + size_.items;
    if (kind == pipeline_verb::barrier) barrier_at_ = position;
    if (has_marks() && marks_.back().kind == kind && marks_.back().behind_items == position) marks_.pop_back();
    marks_.push_back({kind, number, position});
  }
  void pop_mark() noexcept {
    if (marks_.front().kind == pipeline_verb::barrier) barrier_at_.reset();
    marks_.pop_front();
  }

  void push(batch_ptr items) {
    const extent added = items->measure(0, unlimited);
    if (added.items == 0) return;
    size_.items += added.items;
    size_.bytes += added.bytes;
    parts_.push_back({std::move(items), added});
  }

  /// At least one item, if any is `ready`.
  batch_ptr pop(extent limit) {
    batch_ptr out;
    limit.items = std::min(limit.items, ready());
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
      popped_ += taken.items;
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
  std::uint64_t popped_ = 0;
  std::deque<mark> marks_;
  /// One checkpoint is under way at a time.
  std::optional<std::uint64_t> barrier_at_;
};

}  // namespace comm::detail
