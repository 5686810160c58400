#pragma once

#include <atomic>
#include <mutex>

#include "actors/pipeline/layout.hpp"

namespace comm::detail {

/// The items on their way from a source's thread, or a user's actor, to its replica on the loop. The replica is
/// woken by the first item, and takes all that has gathered when it comes.
class feed {
public:
  struct portion {
    /// Null if there are none.
    batch_ptr items;
    /// The producer has been told to wait, and now may go on.
    bool was_full = false;
    bool ended = false;
  };

  explicit feed(item_type type, std::function<void()> room_callback = {})
      : on_room_{std::move(room_callback)}, type_{type}, items_{type.make_batch()} {}

  // The producer

  /// False if that has filled it: the producer should rest until the replica has it go on.
  template <class Deposit>
  bool push(const Deposit& deposit) {
    std::unique_lock lock{mutex_};
    if (closed_) throw error{errc::closed, "cannot send on a channel after closing it"};
    if (dropping_) return drop(lock);
    deposit(*items_);
    size_.bytes += items_->measure(size_.items, unlimited).bytes;
    size_.items = items_->size();
    const bool is_full = full_ = size_.items >= capacity_ || size_.bytes >= largest_batch.bytes;
    notify(lock);
    return !is_full;
  }
  [[nodiscard]] bool is_stopped() const noexcept { return stopped_.load(std::memory_order_relaxed); }
  [[nodiscard]] bool is_cut_off() const {
    const std::lock_guard lock{mutex_};
    return cut_off_;
  }
  void close() {
    std::unique_lock lock{mutex_};
    closed_ = true;
    notify(lock);
  }

  // The replica

  /// If there is nothing to take, `wake` is called when there is. `capacity` is for the items to come.
  portion take(std::size_t capacity, const std::function<void()>& wake) {
    const std::lock_guard lock{mutex_};
    capacity_ = capacity;
    dropping_ |= left_behind_;
    portion taken{nullptr, std::exchange(full_, false) && !cut_off_, (closed_ || left_behind_) && !cut_off_};
    if (std::exchange(size_, {}).items != 0)
      taken.items = std::exchange(items_, type_.make_batch());
    else
      wake_ = wake;
    return taken;
  }
  /// Asks the producer to close.
  void stop() noexcept { stopped_ = true; }
  /// If the producer is at work, ends the stream at the next `take` without it, and gives true. `on_late_item` is
  /// called on the producer's thread if it still brings one.
  bool leave_behind(std::function<void()> on_late_item) {
    const std::lock_guard lock{mutex_};
    if (full_ || closed_ || cut_off_) return false;
    on_late_item_ = std::move(on_late_item);
    return left_behind_ = true;
  }
  /// Takes no more items. The stream does not end, so that no stage is flushed as if it were whole.
  void cut_off(std::function<void()> on_late_item = {}) {
    const std::lock_guard lock{mutex_};
    stop();
    cut_off_ = dropping_ = true;
    if (on_late_item) on_late_item_ = std::move(on_late_item);
  }
  /// The items that the replica has not taken, or has come too late for.
  [[nodiscard]] std::size_t held() const {
    const std::lock_guard lock{mutex_};
    return size_.items + late_items_;
  }
  [[nodiscard]] bool is_closed() const {
    const std::lock_guard lock{mutex_};
    return closed_;
  }

  /// For a user's actor, on its thread.
  void offer_room() const {
    if (!closed_) on_room_();
  }

private:
  bool drop(std::unique_lock<std::mutex>& lock) {
    const auto report = std::exchange(on_late_item_, {});
    if (!report) return false;
    ++late_items_;
    lock.unlock();
    report();
    return false;
  }

  void notify(std::unique_lock<std::mutex>& lock) {
    if (!wake_) return;
    const auto wake = std::exchange(wake_, {});
    lock.unlock();
    wake();
  }

  std::function<void()> on_room_;
  item_type type_;
  mutable std::mutex mutex_;
  batch_ptr items_;
  extent size_;
  std::size_t capacity_ = 1;
  std::function<void()> wake_;
  std::function<void()> on_late_item_;
  std::size_t late_items_ = 0;
  bool full_ = false;
  bool closed_ = false;
  bool left_behind_ = false;
  bool cut_off_ = false;
  bool dropping_ = false;
  std::atomic<bool> stopped_{false};
};

}  // namespace comm::detail
