#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <initializer_list>

#include <comm/settings.hpp>

namespace comm::detail {

/// Seeded choices (SplitMix64). The standard distributions differ between libraries, and a seed must replay anywhere.
class rng {
public:
  explicit rng(std::uint64_t seed) noexcept : state_{seed} {}

  std::uint64_t next() noexcept {
    std::uint64_t word = state_ += 0x9e3779b97f4a7c15;
    word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
    word = (word ^ word >> 27) * 0x94d049bb133111eb;
    return word ^ word >> 31;
  }
  /// An independent generator: drawing from it does not change this one's sequence.
  rng fork() noexcept { return rng{next()}; }

  template <std::integral T>
  T below(T limit) noexcept {
    return static_cast<T>(next() % static_cast<std::uint64_t>(limit));
  }
  /// Both ends are included.
  int between(int least, int most) noexcept { return least + below(most - least + 1); }
  /// Never, for 0.
  bool one_in(unsigned odds) noexcept { return odds != 0 && below(odds) == 0; }
  duration up_to(duration longest) noexcept { return duration{below(longest.count() + 1)}; }
  /// Up to `most`, with every number of binary digits as likely as another.
  std::size_t scaled(std::size_t most) noexcept {
    const std::size_t ceiling = std::size_t{1} << between(0, static_cast<int>(std::bit_width(most)));
    return below(std::min(ceiling, most + 1));
  }
  duration scaled(duration longest) noexcept { return duration{scaled(static_cast<std::size_t>(longest.count()))}; }
  template <class T>
  T pick(std::initializer_list<T> choices) noexcept {
    return choices.begin()[below(choices.size())];
  }

private:
  std::uint64_t state_;
};

}  // namespace comm::detail
