#pragma once

#include <algorithm>
#include <cstdint>
#include <queue>
#include <string>
#include <vector>

#include <comm/compat.hpp>

namespace wordcount {

struct entry {
  std::string_view word;
  std::uint64_t count = 0;

  /// The order of the output: by falling count, then by bytes.
  friend bool operator<(const entry& a, const entry& b) {
    return a.count != b.count ? a.count > b.count : a.word < b.word;
  }
};

/// Words with their counts, packed so that a list crosses between ranks as two arrays.
struct word_list {
  /// Each word ends with a newline.
  std::string letters;
  std::vector<std::uint64_t> counts;

  void add(entry item) {
    letters.append(item.word).push_back('\n');
    counts.push_back(item.count);
  }
};

template <class Inspector>
auto inspect(Inspector& f, word_list& x) {
  return comm::fields(f, x, x.letters, x.counts);
}

class word_cursor {
public:
  explicit word_cursor(const word_list& list) : letters_{list.letters}, counts_{list.counts} {}

  [[nodiscard]] bool at_end() const { return counts_.empty(); }
  entry next() {
    const entry item{letters_.substr(0, letters_.find('\n')), counts_.front()};
    letters_.remove_prefix(item.word.size() + 1);
    counts_ = counts_.subspan(1);
    return item;
  }

private:
  std::string_view letters_;
  std::span<const std::uint64_t> counts_;
};

/// Calls `take` with the first `top` entries of sorted lists, in order.
template <class Take>
void merge(const std::vector<word_list>& lists, std::size_t top, Take take) {
  std::vector<word_cursor> cursors{lists.begin(), lists.end()};
  using head = std::pair<entry, word_cursor*>;
  const auto later = [](const head& a, const head& b) { return b.first < a.first; };
  std::priority_queue<head, std::vector<head>, decltype(later)> heads;
  for (auto& each : cursors)
    if (!each.at_end()) heads.emplace(each.next(), &each);
  for (; top != 0 && !heads.empty(); --top) {
    const auto [item, cursor] = heads.top();
    heads.pop();
    take(item);
    if (!cursor->at_end()) heads.emplace(cursor->next(), cursor);
  }
}

}  // namespace wordcount
