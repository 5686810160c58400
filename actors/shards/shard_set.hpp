#pragma once

#include "actors/shards/label.hpp"

namespace comm::detail {

class shard_set {
public:
  void insert(shard_id shard) noexcept { words_[shard / 64] |= bit_of(shard); }
  void erase(shard_id shard) noexcept { words_[shard / 64] &= ~bit_of(shard); }
  void merge(const shard_set& other) noexcept {
    std::ranges::transform(words_, other.words_, words_.begin(), std::bit_or{});
  }

  [[nodiscard]] bool contains(shard_id shard) const noexcept { return (words_[shard / 64] & bit_of(shard)) != 0; }
  [[nodiscard]] bool empty() const noexcept { return next(0) == shard_count; }
  /// The lowest one that is `from` or above, or `shard_count`.
  [[nodiscard]] shard_id next(std::size_t from) const noexcept {
    for (; from < shard_count; from += 64 - from % 64)
      if (const std::uint64_t rest = words_[from / 64] >> from % 64; rest != 0)
        return static_cast<shard_id>(from + std::countr_zero(rest));
    return shard_count;
  }
  template <class Visit>
  void for_each(Visit visit) const {
    for (shard_id shard = next(0); shard != shard_count; shard = next(shard + 1)) visit(shard);
  }

private:
  static std::uint64_t bit_of(shard_id shard) noexcept { return std::uint64_t{1} << shard % 64; }

  std::array<std::uint64_t, shard_count / 64> words_{};
};

}  // namespace comm::detail
