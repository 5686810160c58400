#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

namespace comm::detail {

/// The memory words that change when work arrives. A rank that shares its CPU has cold caches after each yield, so it
/// checks only these words instead of running a whole turn.
class poll_hint {
public:
  /// False if the hint is full. Poll for work after this call, because the word may have changed before it.
  [[nodiscard]] bool watch(const std::atomic<std::uint64_t>& word) noexcept {
    if (count_ == words_.size()) return false;
    words_[count_++] = {&word, word.load(std::memory_order_acquire)};  // [filled], of the ring that has the word
    return true;
  }

  [[nodiscard]] bool sees_change() const noexcept {
    return std::any_of(words_.begin(), words_.begin() + count_,
                       [](const entry& each) { return each.word->load(std::memory_order_relaxed) != each.seen; });
  }

private:
  struct entry {
    const std::atomic<std::uint64_t>* word;
    std::uint64_t seen;
  };

  std::size_t count_ = 0;
  std::array<entry, 32> words_;
};

}  // namespace comm::detail
