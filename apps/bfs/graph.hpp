// A random directed graph whose edges are computed, so that no rank has to hold it.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace bfs {

using vertex = std::uint32_t;

/// SplitMix64's output function.
constexpr std::uint64_t scramble(std::uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

struct graph {
  vertex vertices = 1U << 22;
  std::uint32_t degree = 8;
  std::uint64_t seed = 1;

  [[nodiscard]] vertex neighbour(vertex from, std::uint32_t edge) const {
    const std::uint64_t bits = scramble((std::uint64_t{from} << 32 | edge) + seed * 0x9e3779b97f4a7c15);
    return static_cast<vertex>((bits >> 32) * vertices >> 32);
  }
};

/// The vertices at one distance from vertex 0: how many they are, and a sum that tells which.
struct level {
  std::uint64_t count = 0;
  std::uint64_t checksum = 0;

  void add(vertex found) {
    ++count;
    checksum += scramble(found + 1ULL);
  }
  friend level operator+(const level& a, const level& b) { return {a.count + b.count, a.checksum + b.checksum}; }
  friend bool operator==(const level&, const level&) = default;
};

/// The same search on one thread.
inline std::vector<level> search_alone(const graph& edges) {
  std::vector<level> levels;
  std::vector<bool> seen(edges.vertices);
  seen[0] = true;
  for (std::vector<vertex> next{0}; !next.empty();) {
    level& found = levels.emplace_back();
    for (const vertex from : std::exchange(next, {})) {
      found.add(from);
      for (std::uint32_t edge = 0; edge < edges.degree; ++edge) {
        const vertex to = edges.neighbour(from, edge);
        if (!seen[to]) next.push_back(to);
        seen[to] = true;
      }
    }
  }
  return levels;
}

}  // namespace bfs
