#include "libcomm/collective/layout.hpp"

#include <algorithm>
#include <unordered_map>

namespace comm::detail {
namespace {

int place_of(int rank, const std::vector<int>& ranks) {
  return static_cast<int>(std::ranges::find(ranks, rank) - ranks.begin());
}

}  // namespace

tree make_tree(const group& members, int root_place, int radix) {
  tree result;
  result.self = members.self;
  result.last = members.size();
  for (int head = root_place, first = 0, last = members.size(); last - first > 1;) {
    const int width = (last - first + radix - 1) / radix;
    const int own = first + (members.self - first) / width * width;
    const int own_end = std::min(own + width, last);
    if (head == members.self) {
      for (int at = first; at < own; at += width) result.children.push_back({members[at], at, at + width});
      for (int at = first + (last - first - 1) / width * width; at > own; at -= width)
        result.children.push_back({members[at], at, std::min(at + width, last)});
    } else if (head < own || head >= own_end) {
      result.parent = members[head];
      result.first = head = own;
      result.last = own_end;
    }
    first = own;
    last = own_end;
  }
  return result;
}

team_layout::team_layout(int rank, std::span<const std::uint64_t> hosts, bool crowded)
    : rank_{rank}, crowded_{crowded} {
  std::unordered_map<std::uint64_t, int> numbers;
  for (int each = 0; each < std::ssize(hosts); ++each) {
    const auto [entry, is_new] = numbers.try_emplace(hosts[each], static_cast<int>(leaders_.size()));
    if (is_new) leaders_.push_back(each);
    if (hosts[each] == hosts[rank]) local_.push_back(each);
    host_of_.push_back(entry->second);
    all_.push_back(each);
  }
  by_host_ = all_;
  std::ranges::sort(by_host_, {}, [this](int each) { return std::pair{host_of_[each], each}; });
  in_blocks_ = by_host_ == all_;
  place_in_host_ = place_of(rank, local_);
  place_by_host_ = place_of(rank, by_host_);
}

int team_layout::local_leader(int root) const noexcept {
  return host_of_[root] == host_of_[rank_] ? place_of(root, local_) : 0;
}

tree team_layout::host_tree(int root, int radix) const {
  tree inner = make_tree(local(), local_leader(root), radix);
  for (int* place : {&inner.self, &inner.first, &inner.last}) *place += local_.front();
  for (auto& child : inner.children) child = {child.rank, child.first + local_.front(), child.last + local_.front()};
  if (inner.parent >= 0) return inner;

  tree outer = make_tree(leaders(root), host_of_[root], radix);
  const auto start_of = [this](int host) { return host < std::ssize(leaders_) ? leaders_[host] : size(); };
  outer.self = inner.self;
  outer.first = start_of(outer.first);
  outer.last = start_of(outer.last);
  for (auto& child : outer.children) child = {child.rank, start_of(child.first), start_of(child.last)};
  for (const auto& child : inner.children) outer.children.push_back(child);
  return outer;
}

}  // namespace comm::detail
