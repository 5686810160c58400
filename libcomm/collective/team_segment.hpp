// The shared memory through which a team on one host runs its small collectives.
//
// A collective is one round: each rank posts its data and the call's tag in a slot of its own, and reads the others'
// when all have posted. A rank has two slots and uses them in turn. It posts round n + 2 only after all have posted
// n + 1, and so have finished reading n.
//
// [posted] the poster releases, a reader acquires: the data is whole before it is read.
// [roused] a sleeper sets its flag, fences and looks at the posts again. A rank that has seen all posts fences and
//          reads its neighbours' flags. So a sleeper either sees all posts or is seen.
#pragma once

#include <atomic>
#include <optional>

#include <comm/detail/bytes.hpp>

#include "libcomm/memory/shared_file.hpp"
#include "libcomm/reactor/poll_hint.hpp"

namespace comm::detail {

class team_segment {
public:
  static constexpr int most_ranks = 256;
  /// The most bytes of one post.
  static constexpr std::size_t capacity = std::size_t{32} << 10;

  /// What the other ranks need to open it. Zeros stand for none.
  struct invitation {
    file_location place;
    std::uint64_t cookie = 0;
  };

  /// Throws `comm::error`.
  static team_segment create(int rank, int size);
  /// Nothing if this process cannot reach it.
  static std::optional<team_segment> open(const invitation& from, int rank, int size);

  [[nodiscard]] invitation invite() const noexcept;
  /// Call it when all ranks have opened the segment.
  void close_descriptor() noexcept { file_.close_descriptor(); }

  [[nodiscard]] int rank() const noexcept { return rank_; }
  [[nodiscard]] int size() const noexcept { return size_; }

  /// Begins the next round, and gives the place for this rank's post. `longest` is the same on all ranks.
  std::byte* begin_round(std::size_t longest) noexcept {
    heads_ = heads_ == first_head() ? first_head() + size_ : first_head();
    const bool is_small = longest <= sizeof(head::data);
    stride_ = is_small ? sizeof(head) : capacity;
    posts_ = is_small ? heads_->data.data() : bodies_ + (heads_ - first_head()) * capacity;
    return posts_ + rank_ * stride_;
  }
  /// `has_sent_mail` tells the others that mail of this rank's may be just ahead of the post.
  void post(std::uint64_t tag, bool has_sent_mail) noexcept {
    heads_[rank_].has_sent_mail.store(has_sent_mail ? 1 : 0, std::memory_order_relaxed);
    heads_[rank_].tag.store(tag_ = tag, std::memory_order_release);  // [posted]
    seen_ = 0;
    follows_mail_ = false;
  }
  /// The call has failed here, so ranks that have not seen the post must not succeed.
  void retract() noexcept { heads_[rank_].tag.store(~tag_, std::memory_order_relaxed); }

  /// A rank that has made another call has another tag, and so never counts.
  [[nodiscard]] bool has_posted(int rank) const noexcept {
    return heads_[rank].tag.load(std::memory_order_acquire) == tag_;  // [posted]
  }
  [[nodiscard]] bool all_have_posted() noexcept {
    for (; seen_ < size_; ++seen_) {
      if (seen_ == rank_) continue;
      if (!has_posted(seen_)) return false;
      follows_mail_ |= heads_[seen_].has_sent_mail.load(std::memory_order_relaxed) != 0;
    }
    return true;
  }
  /// These two are for when all have posted.
  [[nodiscard]] bool follows_mail() const noexcept { return follows_mail_; }
  [[nodiscard]] const std::byte* post_of(int rank) const noexcept { return posts_ + rank * stride_; }

  /// False if all have posted after all.
  [[nodiscard]] bool sleep_until_posted() noexcept;
  void stay_awake() noexcept {
    if (std::exchange(is_asleep_, false)) sleep_flags()[rank_].store(0, std::memory_order_relaxed);
  }
  [[nodiscard]] bool fill_poll_hint(poll_hint& hint) noexcept;
  /// Call when all have posted, with this rank's neighbours in a tree. `wake(rank)` is called for those that sleep.
  template <class Wake>
  void rouse(std::span<const int> neighbours, Wake wake) {
    order_posts_before_flags();
    for (const int each : neighbours) {
      auto& flag = sleep_flags()[each];
      if (flag.load(std::memory_order_relaxed) != 0 && flag.exchange(0, std::memory_order_relaxed) != 0) wake(each);
    }
  }

private:
  /// A small post shares the tag's cache line. Two lines long, because CPUs fetch lines in pairs.
  struct alignas(128) head {
    std::atomic<std::uint64_t> tag;
    std::atomic<std::uint64_t> has_sent_mail;
    alignas(32) std::array<std::byte, 32> data;
  };

  /// The first page holds the cookie and the sleep flags.
  static constexpr std::size_t flags_offset = 128;
  static constexpr std::size_t heads_offset = 4096;

  team_segment(shared_file file, int rank, int size) noexcept : file_{std::move(file)}, rank_{rank}, size_{size} {}

  static std::size_t bodies_offset(int size) noexcept;
  static std::size_t file_size(int size) noexcept { return bodies_offset(size) + 2 * capacity * size; }
  static void order_posts_before_flags() noexcept;
  [[nodiscard]] std::atomic<std::uint64_t>& cookie() const noexcept {
    return *reinterpret_cast<std::atomic<std::uint64_t>*>(memory_);
  }
  [[nodiscard]] std::atomic<std::uint32_t>* sleep_flags() const noexcept {
    return reinterpret_cast<std::atomic<std::uint32_t>*>(memory_ + flags_offset);
  }
  [[nodiscard]] head* first_head() const noexcept { return reinterpret_cast<head*>(memory_ + heads_offset); }

  shared_file file_;
  int rank_;
  int size_;
  std::byte* memory_ = file_.memory().data();
  std::byte* bodies_ = memory_ + bodies_offset(size_);

  // Of the present round
  head* heads_ = first_head();
  std::byte* posts_ = nullptr;
  std::size_t stride_ = 0;
  std::uint64_t tag_ = 0;
  /// The ranks below it have posted.
  int seen_ = 0;
  bool follows_mail_ = false;
  bool is_asleep_ = false;
};

}  // namespace comm::detail
