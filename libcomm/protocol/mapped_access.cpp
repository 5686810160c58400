#include "libcomm/protocol/mapped_access.hpp"

#include <algorithm>

namespace comm::detail {
namespace {

/// For each peer. A process has 65,530 mappings.
constexpr std::size_t most_mappings = 64;
constexpr std::size_t most_refused = 64;

template <class Word>
Word update_word(const atomic_update& update, std::byte* place) noexcept {
  const std::atomic_ref<Word> word{*reinterpret_cast<Word*>(place)};
  const auto operand = static_cast<Word>(update.operand);
  if (update.kind == atomic_kind::add) return word.fetch_add(operand);
  if (update.kind == atomic_kind::swap) return word.exchange(operand);
  auto seen = static_cast<Word>(update.expected);
  word.compare_exchange_strong(seen, operand);
  return seen;
}

}  // namespace

std::optional<std::uint64_t> apply_update(const atomic_update& update, std::span<std::byte> word) noexcept {
  if (reinterpret_cast<std::uintptr_t>(word.data()) % word.size() != 0) return std::nullopt;
  return word.size() == 4 ? update_word<std::uint32_t>(update, word.data())
                          : update_word<std::uint64_t>(update, word.data());
}

const mapped_region* region_mappings::look_up(const region& handle) {
  const mapping_key& key = messenger_access::mapping_of(handle);
  const std::uint64_t number = messenger_access::number_of(handle);
  if (const auto known = mapped_.find(number); known != mapped_.end()) {
    const bool is_same = known->second.cookie == key.cookie && known->second.memory.size() == handle.size();
    return is_same ? last_ = &known->second : nullptr;
  }
  if (mapped_.size() == most_mappings || std::ranges::count(refused_, key.cookie) != 0) return nullptr;
  if (auto opened = mapped_region::open(key, handle.size()))
    return last_ = &mapped_.emplace(number, std::move(*opened)).first->second;
  if (refused_.size() == most_refused) refused_.erase(refused_.begin());
  refused_.push_back(key.cookie);
  return nullptr;
}

}  // namespace comm::detail
