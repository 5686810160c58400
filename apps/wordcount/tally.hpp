#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

namespace wordcount {

using entries = std::vector<std::pair<std::string, std::uint64_t>>;

/// Keeps the first `top` by falling count, then by bytes.
inline void rank_entries(entries& words, std::size_t top) {
  const auto before = [](const auto& a, const auto& b) {
    return a.second != b.second ? a.second > b.second : a.first < b.first;
  };
  const auto end = words.begin() + static_cast<std::ptrdiff_t>(std::min(top, words.size()));
  std::nth_element(words.begin(), end, words.end(), before);
  words.erase(end, words.end());
  std::sort(words.begin(), words.end(), before);
}

class tally {
public:
  void count(std::string_view text) {
    const auto is_space = [](char c) { return c == ' ' || (c >= '\t' && c <= '\r'); };
    for (const auto* at = text.begin(); (at = std::find_if_not(at, text.end(), is_space)) != text.end();) {
      const std::string_view word{at, std::find_if(at, text.end(), is_space)};
      at = word.end();
      if (const auto known = counts_.find(word); known != counts_.end())
        ++known->second;
      else
        counts_.emplace(word, 1);
    }
  }

  void add(entries words) {
    for (auto& [word, count] : words) counts_[std::move(word)] += count;
  }

  /// Empties the tally. A word is in the same part on every rank.
  std::vector<entries> split(std::size_t parts) {
    std::vector<entries> result(parts);
    while (!counts_.empty()) {
      auto entry = counts_.extract(counts_.begin());
      result[hash{}(entry.key()) % parts].emplace_back(std::move(entry.key()), entry.mapped());
    }
    return result;
  }

private:
  struct hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  std::unordered_map<std::string, std::uint64_t, hash, std::equal_to<>> counts_;
};

}  // namespace wordcount
