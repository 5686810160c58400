#include "libcomm/membership/shard_map.hpp"

#include <algorithm>

namespace comm::detail {
namespace {

/// Spreads every bit over the word.
constexpr std::uint64_t mixed(std::uint64_t word) noexcept {
  constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
  for (int round = 0; round < 2; ++round) word = (word ^ word >> 32) * golden_ratio;
  return word ^ word >> 29;
}

}  // namespace

std::uint64_t hash_key(std::string_view text, std::uint64_t seed) noexcept {
  std::uint64_t sum = seed + text.size();
  for (;; text.remove_prefix(sizeof sum)) {
    std::uint64_t word = 0;
    copy_bytes(reinterpret_cast<std::byte*>(&word), bytes_of_text(text).data(), std::min(text.size(), sizeof word));
    sum = mixed(mixed(sum + 1) ^ word);
    if (text.size() <= sizeof word) return sum;
  }
}

shard_holders ideal_holders(const view& members, std::uint32_t shard) {
  const bool has_servers = std::ranges::count(members.members(), standing::serving, &member_info::state) != 0;
  const auto best = [&](const member_info* owner) {
    const member_info* chosen = nullptr;
    std::pair<bool, std::uint64_t> highest;
    for (const member_info& each : members.members()) {
      if (&each == owner || (has_servers && each.state != standing::serving)) continue;
      const std::pair score{owner != nullptr && each.host != owner->host,
                            mixed(mixed(shard + 1) + static_cast<std::uint64_t>(each.rank))};
      if (chosen != nullptr && score < highest) continue;
      chosen = &each;
      highest = score;
    }
    return chosen;
  };
  const member_info* owner = best(nullptr);
  const member_info* backup = best(owner);
  return {owner != nullptr ? owner->id : no_member, backup != nullptr ? backup->id : no_member};
}

}  // namespace comm::detail
