// Which members hold the keys. A key belongs to one shard for good, and a shard has an owner and a backup.
#pragma once

#include <array>

#include "libcomm/membership/view.hpp"

namespace comm::detail {

inline constexpr std::uint32_t shard_count = 1024;

/// The same in every process, which `std::hash` need not be.
std::uint64_t hash_key(std::string_view text, std::uint64_t seed = 0) noexcept;

struct shard_holders {
  member_id owner = no_member;
  member_id backup = no_member;

  [[nodiscard]] bool has(member_id member) const noexcept { return member == owner || member == backup; }
  bool operator==(const shard_holders&) const = default;
};

struct shard_place {
  /// Both have every save that has been acknowledged.
  shard_holders holders;
  /// The log entry that made its owner that.
  std::uint64_t epoch = 0;
  /// The last entry that removed its last holder, or 0.
  std::uint64_t lost_at = 0;
};

struct shard_move {
  std::uint32_t shard;
  shard_holders to;
};

using shard_map = std::array<shard_place, shard_count>;
using shard_map_ptr = std::shared_ptr<const shard_map>;

/// Where a shard should be. It goes by the highest hash of shard and rank, so a change of one member moves only that
/// member's shards, and a restarted rank gets its own back. The backup is on another host if there is one.
shard_holders ideal_holders(const view& members, std::uint32_t shard);

}  // namespace comm::detail
