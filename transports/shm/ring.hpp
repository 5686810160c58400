// One direction between two processes: slots of one cache line each, and a data area for what does not fit a slot.
//
// Only a window at the start of both is in use, and the kernel gives the rest no memory. The writer chooses the window
// and names it in each frame. At its end, both sides skip to the next lap, and what they skip counts as written.
//
// One writer process, one reader process. Invariant, for slots and for data: what is unread spans at most the capacity.
// [filled] the writer releases, the reader acquires: a frame is whole before it is read.
// [freed]  the reader releases, the writer acquires: a place is read before it is reused, or its page is freed.
// [wake]   one side publishes, fences and reads the other's flag; the other sets its flag, fences and looks again.
//          So either the sleeper sees the news or the publisher sees the sleeper.
// [burst]  the fence stalls on the frame's cache line, so a writer skips it after the first frame of a burst, which it
//          announces before that. A reader that goes to sleep during one looks again a little later. By then its flag
//          and the frames written so far have been seen by the other side.
#pragma once

#include <atomic>
#include <optional>

#include <comm/detail/bytes.hpp>

#include "libcomm/memory/shared_file.hpp"
#include "libcomm/os/fence.hpp"

namespace comm::detail::shm {

inline constexpr std::size_t cache_line = 64;

/// The word that says "ready" shares its line with the frame, so that a small message moves one line.
struct alignas(cache_line) slot {
  static constexpr std::uint64_t has_descriptor = std::uint64_t{1} << 31;
  /// Four bits from here say how often the capacity is halved to give the window. The frame's length is below them.
  static constexpr unsigned halvings_bit = 27;

  /// Never 0, as in a page that is new or was freed.
  static constexpr std::uint64_t stamp(std::uint64_t position) noexcept { return (position | 1) & 0xffffffff; }

  /// The `stamp` in the high half; the length, the window and `has_descriptor` in the low half.
  std::atomic<std::uint64_t> word;
  std::array<std::byte, cache_line - sizeof(std::uint64_t)> frame;
};

/// Two lines apart, because CPUs fetch lines in pairs.
struct ring_header {
  alignas(2 * cache_line) std::atomic<std::uint64_t> slots_consumed;
  std::atomic<std::uint64_t> data_consumed;
  alignas(2 * cache_line) std::atomic<std::uint32_t> reader_sleeps;
  alignas(2 * cache_line) std::atomic<std::uint32_t> writer_sleeps;
  alignas(2 * cache_line) std::atomic<std::uint32_t> in_burst;
};

inline void prefetch_for_writing(const void* line) noexcept {
#ifdef __x86_64__
  asm volatile("prefetchw %0" : : "m"(*static_cast<const char*>(line)));  // the builtin needs a newer -march
#else
  __builtin_prefetch(line, 1);
#endif
}

class ring {
public:
  static constexpr std::size_t least_capacity = std::size_t{16} << 10;
  static constexpr std::size_t largest_capacity = std::size_t{64} << 20;

  static constexpr std::size_t max_frame(std::size_t capacity) noexcept {
    return std::min(capacity / 4, (std::size_t{32} << 10) + cache_line);
  }

  explicit operator bool() const noexcept { return header_ != nullptr; }
  [[nodiscard]] std::size_t capacity() const noexcept { return capacity_; }
  [[nodiscard]] std::size_t window() const noexcept { return window_; }
  [[nodiscard]] bool is_narrow() const noexcept { return window_bits_ != 0; }
  /// The flag that `sleep_until_frame` has set is still there. It is read without a fence.
  [[nodiscard]] bool reader_seems_asleep() const noexcept {
    return header_->reader_sleeps.load(std::memory_order_relaxed) != 0;
  }

protected:
  static constexpr std::size_t most_prefetched = std::size_t{8} << 10;
  static constexpr std::size_t header_bytes = 4096;
  static constexpr std::size_t data_per_slot = 8 * cache_line;

  static constexpr std::size_t file_size(std::size_t capacity) noexcept {
    return header_bytes + std::max(capacity / data_per_slot * cache_line, header_bytes) + capacity;
  }

  ring() = default;
  explicit ring(shared_file file) : file_{std::move(file)} {
    const auto memory = file_.memory();
    capacity_ = std::bit_floor(memory.size());
    if (capacity_ < least_capacity || capacity_ > largest_capacity || file_size(capacity_) != memory.size())
      throw error{errc::protocol_error, "its ring has an impossible size"};
    header_ = reinterpret_cast<ring_header*>(memory.data());
    slots_ = reinterpret_cast<slot*>(memory.data() + header_bytes);
    slot_count_ = (memory.size() - header_bytes - capacity_) / cache_line;
    data_ = memory.last(capacity_).data();
    set_window(0);
  }

  void set_window(std::uint64_t halvings) noexcept {
    window_bits_ = halvings << slot::halvings_bit;
    window_ = capacity_ >> halvings;
    slot_window_ = std::max(slot_count_ >> halvings, header_bytes / cache_line);
  }

  void pass_slot() noexcept {
    const std::size_t next = ++slot_position_ & (slot_count_ - 1);
    if (next < slot_window_) [[likely]]
      return;
    slot_position_ += slot_count_ - next;
    slots_skipped_ += slot_count_ - next;
  }

  [[nodiscard]] slot& slot_at(std::uint64_t number) const noexcept { return slots_[number & (slot_count_ - 1)]; }
  [[nodiscard]] std::byte* data_at(std::uint64_t position) const noexcept {
    return data_ + (position & (capacity_ - 1));
  }

  /// Where a frame of `size` bytes starts and ends. It never wraps round. One larger than the window has a lap to
  /// itself.
  [[nodiscard]] std::pair<std::uint64_t, std::uint64_t> place(std::size_t size) const noexcept {
    const std::size_t lines = (size + cache_line - 1) & ~(cache_line - 1);
    const bool fits_in_lap = (data_position_ & (capacity_ - 1)) + lines <= window_;
    const std::uint64_t start = fits_in_lap ? data_position_ : (data_position_ + capacity_ - 1) & ~(capacity_ - 1);
    return {start, start + lines};
  }

  static bool take_flag(std::atomic<std::uint32_t>& flag) noexcept {
    full_fence();  // [wake]
    return flag.load(std::memory_order_relaxed) != 0 && flag.exchange(0, std::memory_order_relaxed) != 0;
  }

  shared_file file_;
  ring_header* header_ = nullptr;
  slot* slots_ = nullptr;
  std::byte* data_ = nullptr;
  std::size_t slot_count_ = 0;
  std::size_t capacity_ = 0;
  /// The window as a slot's word names it.
  std::uint64_t window_bits_ = 0;
  std::size_t slot_window_ = 0;
  std::size_t window_ = 0;
  /// This side's own position.
  std::uint64_t slot_position_ = 0;
  std::uint64_t data_position_ = 0;
  std::uint64_t slots_skipped_ = 0;
  /// The reader's position as last published.
  std::uint64_t slots_consumed_ = 0;
  std::uint64_t data_consumed_ = 0;
};

class ring_writer : public ring {
public:
  ring_writer() = default;
  explicit ring_writer(std::size_t capacity) : ring{shared_file::create("comm-ring", file_size(capacity))} {
    set_least_window();
  }

  [[nodiscard]] int fd() const noexcept { return file_.fd(); }
  void close_descriptor() noexcept { file_.close_descriptor(); }

  /// False without a ring.
  bool has_room(std::size_t size) noexcept {
    if (fits(size)) return true;
    if (header_ == nullptr) return false;
    load_consumed();
    return fits(size);
  }

  /// Whether the window makes a frame of `size` bytes the last of its lap, or the first of the next.
  [[nodiscard]] bool reaches_end_of_window(std::size_t size) const noexcept {
    return (slot_position_ & (slot_count_ - 1)) + 1 >= slot_window_ ||
           (size > sizeof(slot::frame) && (data_position_ & (capacity_ - 1)) + size > window_);
  }
  /// Needs a narrow ring.
  void double_window() noexcept { set_window(std::countr_zero(capacity_ / window_) - 1); }
  /// Goes back to the least window and frees the rest, if the reader has published all. Gives the window's loss.
  std::size_t shrink_if_empty() noexcept;

  /// The bytes written since `reset_traffic`, with each slot as its share of the capacity.
  [[nodiscard]] std::uint64_t traffic() const noexcept {
    return (slot_position_ - slots_skipped_) * data_per_slot + data_written_ - earlier_traffic_;
  }
  void reset_traffic() noexcept { earlier_traffic_ += traffic(); }

  /// Needs room.
  void write(bytes_view head, bytes_view body, std::uint64_t flags = 0) noexcept {
    const std::size_t size = head.size() + body.size();
    slot& next = slot_at(slot_position_);
    std::byte* target = next.frame.data();
    if (size > next.frame.size()) {
      const auto [start, end] = place(size);
      target = data_at(start);
      data_position_ = end;
      last_size_ = size;
      data_written_ += size;
    }
    copy_bytes(target, head.data(), head.size());
    copy_bytes(target + head.size(), body.data(), body.size());
    const std::uint64_t word = slot::stamp(slot_position_) << 32 | flags | window_bits_ | size;
    next.word.store(word, std::memory_order_release);  // [filled]
    pass_slot();
  }

  /// In a burst, prefetches a slot just ahead. The reader's prefetcher would take back a more distant one before use.
  void expect_more() noexcept {
    prefetch_for_writing(&slot_at(slot_position_ + 3));
    had_burst_ = true;
  }

  /// Call after receiving. Prefetches the slots for a reply like the last one, while the reply is being made.
  void expect_answer() noexcept {
    const std::uint64_t slots = std::exchange(had_burst_, false) ? 16 : 1;
    for (std::uint64_t ahead = 0; ahead < slots; ++ahead) prefetch_for_writing(&slot_at(slot_position_ + ahead));
  }

  /// Call when idle. Prefetches the data lines for a frame like the last one, so that writing it has no cache miss.
  void warm_up() noexcept {
    if (last_size_ == 0) return;
    const std::size_t size = std::min(std::exchange(last_size_, 0), most_prefetched);
    const std::byte* next = data_at(place(size).first);
    for (std::size_t at = 0; at < size; at += cache_line) prefetch_for_writing(next + at);
  }

  /// Call after writing. True once for each time that the reader went to sleep.
  bool reader_needs_waking() noexcept { return take_flag(header_->reader_sleeps); }

  /// Call `reader_needs_waking` next. For later frames of the burst, `reader_seems_asleep` is enough.
  void begin_burst() noexcept { header_->in_burst.store(1, std::memory_order_relaxed); }
  /// Call `reader_needs_waking` next if the burst had more than one frame.
  void end_burst() noexcept { header_->in_burst.store(0, std::memory_order_relaxed); }

  /// False if there is room after all.
  bool sleep_until_room(std::size_t size) noexcept {
    header_->writer_sleeps.store(1, std::memory_order_relaxed);
    full_fence();  // [wake]
    return !has_room(size);
  }

private:
  void set_least_window() noexcept { set_window(std::countr_zero(capacity_ / least_capacity)); }

  void load_consumed() noexcept {
    slots_consumed_ = header_->slots_consumed.load(std::memory_order_acquire);  // [freed]
    data_consumed_ = header_->data_consumed.load(std::memory_order_acquire);    // [freed]
  }

  [[nodiscard]] bool fits(std::size_t size) const noexcept {
    return slot_position_ - slots_consumed_ < slot_count_ &&
           (size <= sizeof(slot::frame) || place(size).second - data_consumed_ <= capacity_ ||
            data_consumed_ == data_position_);
  }

  std::uint64_t data_written_ = 0;
  std::uint64_t earlier_traffic_ = 0;
  std::size_t last_size_ = 0;
  bool had_burst_ = false;
};

class ring_reader : public ring {
public:
  struct frame {
    bytes_view data;
    bool has_descriptor;
  };

  ring_reader() = default;
  explicit ring_reader(descriptor fd) : ring{shared_file::open(std::move(fd))} { file_.close_descriptor(); }

  [[nodiscard]] const std::atomic<std::uint64_t>& next_word() const noexcept { return slot_at(slot_position_).word; }
  [[nodiscard]] bool has_frame() const noexcept {
    const auto word = next_word().load(std::memory_order_acquire);  // [filled]
    return word >> 32 == slot::stamp(slot_position_);
  }

  /// Needs a frame, which stays valid until `publish`. Throws `comm::error` on an impossible one.
  frame read() {
    const slot& next = slot_at(slot_position_);
    const auto word = next.word.load(std::memory_order_relaxed);
    const std::size_t size = word & ((1U << slot::halvings_bit) - 1);
    if (const auto named = word & 15U << slot::halvings_bit; named != window_bits_) [[unlikely]]
      set_window(named >> slot::halvings_bit);
    pass_slot();
    const bool has_descriptor = (word & slot::has_descriptor) != 0;
    if (size == 0 || size > max_frame(capacity_)) damaged();
    if (size <= next.frame.size()) return {{next.frame.data(), size}, has_descriptor};
    const auto [start, end] = place(size);
    data_position_ = end;
    // Prefetch the frame, so that its cache misses overlap with parsing its head.
    for (std::size_t at = 0; at < std::min(size, most_prefetched); at += cache_line)
      __builtin_prefetch(data_at(start) + at);
    return {{data_at(start), size}, has_descriptor};
  }

  /// Frees what has been read, in batches that justify the cache miss. True if the writer needs waking.
  bool publish() noexcept {
    const bool is_batch =
        slot_position_ - slots_consumed_ >= slot_window_ / 4 || data_position_ - data_consumed_ >= window_ / 8;
    // A large frame may need all of a narrow window.
    return (is_batch || (is_narrow() && !has_frame())) && publish_all();
  }

  /// Call when idle too, so that the writer can shrink the ring.
  bool publish_all() noexcept {
    if (slots_consumed_ == slot_position_) return false;
    header_->slots_consumed.store(slots_consumed_ = slot_position_, std::memory_order_release);  // [freed]
    header_->data_consumed.store(data_consumed_ = data_position_, std::memory_order_release);    // [freed]
    return take_flag(header_->writer_sleeps);
  }

  /// False if a frame is there after all.
  bool sleep_until_frame() noexcept {
    header_->reader_sleeps.store(1, std::memory_order_relaxed);
    full_fence();                                                              // [wake]
    slept_in_burst_ = header_->in_burst.load(std::memory_order_relaxed) != 0;  // [burst]
    return !has_frame();
  }
  /// After `sleep_until_frame`: the writer may have missed the flag, so the reader must look again.
  [[nodiscard]] bool slept_in_burst() const noexcept { return slept_in_burst_; }

  void stay_awake() noexcept { header_->reader_sleeps.store(0, std::memory_order_relaxed); }

  [[nodiscard]] std::size_t slot_count() const noexcept { return slot_count_; }

private:
  [[noreturn, gnu::noinline]] static void damaged() { throw error{errc::protocol_error, "its ring is damaged"}; }

  bool slept_in_burst_ = false;
};

}  // namespace comm::detail::shm
