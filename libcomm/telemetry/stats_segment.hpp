#pragma once

#include <memory>

#include "libcomm/bootstrap/bootstrap.hpp"
#include "libcomm/telemetry/stats_layout.hpp"

namespace comm::detail {

class shared_file;

/// The writer's side of a stats segment. Writes before `publish`, or for peers beyond its rows, go to a dummy.
class stats_segment {
public:
  stats_segment();
  stats_segment(const stats_segment&) = delete;
  stats_segment& operator=(const stats_segment&) = delete;
  ~stats_segment();

  /// Call it before `row`. Throws `comm::error`.
  void publish(const placement& where);
  /// Hides the segment from readers.
  void withdraw() noexcept;

  [[nodiscard]] bool is_published() const noexcept { return !rows_.empty(); }
  [[nodiscard]] stats_head& head() const noexcept { return *head_; }
  /// Any thread may call this, but only the loop may write to the row.
  [[nodiscard]] peer_row& row(int peer) noexcept {
    return static_cast<std::size_t>(peer) < rows_.size() ? rows_[peer] : unseen_row_;
  }
  /// Extends the rows that readers scan to include this peer's.
  void reveal(int peer) noexcept;

  /// Null if there is none left.
  wait_slot* take_slot() noexcept {
    if (free_end_ != free_.get()) return *--free_end_;
    return untouched_.empty() ? nullptr : take_untouched();
  }
  void give_back(wait_slot& slot) noexcept {
    slot.kind = wait_kind::none;
    *free_end_++ = &slot;
  }

protected:
  void use_slots(std::span<wait_slot> slots);

private:
  wait_slot* take_untouched() noexcept;

  std::unique_ptr<wait_slot*[]> free_;
  wait_slot** free_end_ = nullptr;
  std::span<wait_slot> untouched_;
  stats_head* head_ = &unseen_head_;
  std::span<peer_row> rows_;
  std::unique_ptr<shared_file> file_;
  stats_head unseen_head_{};
  peer_row unseen_row_{};
};

}  // namespace comm::detail
