#pragma once

#include <array>

#include "wordcount/word_list.hpp"

namespace wordcount {

/// Counts words in a table with open addressing. A node for each word would take most of the program's time.
class tally {
public:
  void count(std::string_view text) {
    const auto is_space = [](char c) { return c == ' ' || (c >= '\t' && c <= '\r'); };
    for (const auto* at = text.begin(); (at = std::find_if_not(at, text.end(), is_space)) != text.end();) {
      const std::string_view word{at, std::find_if(at, text.end(), is_space)};
      at = word.end();
      add({word, 1}, hash_of(word));
    }
  }

  void add(const word_list& words) {
    // Each of these words is another, so its slot is in no cache. Fetching several at once hides that.
    std::array<std::pair<entry, std::uint64_t>, 16> group;
    for (word_cursor cursor{words}; !cursor.at_end();) {
      std::size_t size = 0;
      for (; size < group.size() && !cursor.at_end(); ++size) {
        const entry item = cursor.next();
        group[size] = {item, hash_of(item.word)};
        __builtin_prefetch(&slots_[group[size].second & (slots_.size() - 1)]);
      }
      for (const auto& [item, hash] : std::span{group}.first(size))
        if (const std::size_t slot = slots_[hash & (slots_.size() - 1)]) __builtin_prefetch(&words_[slot - 1]);
      for (const auto& [item, hash] : std::span{group}.first(size)) add(item, hash);
    }
  }

  /// Takes out the words that belong to other ranks than `own`, as a list for each rank.
  std::vector<word_list> give_away(std::size_t ranks, std::size_t own) {
    std::vector<word_list> shares(ranks);
    for (auto& each : words_) {
      // The table uses the hash's low bits.
      const std::size_t owner = (each.hash >> 32) % ranks;
      if (owner != own) shares[owner].add({text_of(each), std::exchange(each.count, 0)});
    }
    return shares;
  }

  /// The first `top` words, sorted.
  [[nodiscard]] word_list best(std::size_t top) const {
    std::vector<entry> entries;
    for (const auto& each : words_)
      if (each.count != 0) entries.push_back({text_of(each), each.count});
    const auto end = entries.begin() + static_cast<std::ptrdiff_t>(std::min(top, entries.size()));
    std::nth_element(entries.begin(), end, entries.end());
    std::sort(entries.begin(), end);
    word_list sorted;
    std::for_each(entries.begin(), end, [&](const entry& each) { sorted.add(each); });
    return sorted;
  }

private:
  struct word {
    std::uint64_t hash;
    std::size_t offset;
    std::size_t size;
    std::uint64_t count;
  };

  [[nodiscard]] std::string_view text_of(const word& known) const { return {&letters_[known.offset], known.size}; }

  static std::uint64_t hash_of(std::string_view text) { return std::hash<std::string_view>{}(text); }

  void add(entry item, std::uint64_t hash) {
    const std::size_t mask = slots_.size() - 1;
    std::size_t at = hash & mask;
    for (; slots_[at] != 0; at = (at + 1) & mask) {
      word& known = words_[slots_[at] - 1];
      if (known.hash != hash || text_of(known) != item.word) continue;
      known.count += item.count;
      return;
    }
    words_.push_back({hash, letters_.size(), item.word.size(), item.count});
    letters_.append(item.word);
    slots_[at] = words_.size();
    if (2 * words_.size() > slots_.size()) grow();
  }

  void grow() {
    slots_.assign(2 * slots_.size(), 0);
    const std::size_t mask = slots_.size() - 1;
    for (std::size_t number = 1; const word& each : words_) {
      std::size_t at = each.hash & mask;
      while (slots_[at] != 0) at = (at + 1) & mask;
      slots_[at] = number++;
    }
  }

  std::string letters_;
  std::vector<word> words_;
  /// Places in `words_`, counted from 1; 0 is free.
  std::vector<std::size_t> slots_ = std::vector<std::size_t>(1024);
};

}  // namespace wordcount
