#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

namespace comm::detail {

/// Values under rising numbers, most of which soon go again, as requests do. Those need no allocation and no search.
template <class Value>
class numbered_table {
public:
  template <class... Args>
  void add(std::uint64_t number, Args&&... args) {
    // Values that come one at a time then share a cache line.
    if (in_recent_ == 0) first_ = number;
    place& home = home_of(number);
    if (home.value)
      make_room(home);
    else
      ++in_recent_;
    home.number = number;
    home.value.emplace(std::forward<Args>(args)...);
  }

  /// Null if there is none. It lasts until the next `add`.
  [[nodiscard]] Value* find(std::uint64_t number) {
    place& home = home_of(number);
    if (home.value && home.number == number) return &*home.value;
    const auto found = older_.find(number);
    return found != older_.end() ? &found->second : nullptr;
  }

  void erase(std::uint64_t number) {
    place& home = home_of(number);
    if (!home.value || home.number != number) return static_cast<void>(older_.erase(number));
    home.value.reset();
    --in_recent_;
  }

  /// The numbers of the values that fit, lowest first.
  template <class Predicate>
  [[nodiscard]] std::vector<std::uint64_t> numbers_of(Predicate fits) const {
    std::vector<std::uint64_t> found;
    for (const place& each : recent_)
      if (each.value && fits(*each.value)) found.push_back(each.number);
    for (const auto& [number, each] : older_)
      if (fits(each)) found.push_back(number);
    std::ranges::sort(found);
    return found;
  }

private:
  struct place {
    std::uint64_t number = 0;
    std::optional<Value> value;
  };

  place& home_of(std::uint64_t number) noexcept { return recent_[(number - first_) % recent_.size()]; }
  [[gnu::noinline]] void make_room(place& taken) { older_.emplace(taken.number, std::move(*taken.value)); }

  std::uint64_t first_ = 0;
  std::size_t in_recent_ = 0;
  std::array<place, 128> recent_;
  std::unordered_map<std::uint64_t, Value> older_;
};

}  // namespace comm::detail
