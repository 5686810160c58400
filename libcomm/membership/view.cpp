#include "libcomm/membership/view.hpp"

#include <algorithm>
#include <numeric>

namespace comm::detail {

bytes member_record::encode() const {
  byte_writer out;
  out.put_block(address.encode());
  out.put(caf_version);
  out.put(root);
  out.put<std::uint8_t>(is_crowded ? 1 : 0);
  out.put(restarts);
  return out.take();
}

member_record member_record::decode(bytes_view data) {
  byte_reader in{data};
  member_record record{worker_address::decode(in.get_block()), in.get<std::uint32_t>(), in.get<std::uint64_t>(),
                       in.get<std::uint8_t>() != 0, in.get<std::int32_t>()};
  if (!in.ok()) throw error{errc::protocol_error, "its record is cut short"};
  return record;
}

// Sets

std::size_t member_set::count() const {
  std::size_t sum = 0;
  for (const std::uint64_t word : words_) sum += std::popcount(word);
  return sum;
}

bool member_set::includes(const member_set& other) const {
  return std::ranges::equal(words_, other.words_, [](auto ours, auto theirs) { return (theirs & ~ours) == 0; });
}

bool member_set::merge(const member_set& other) {
  if (includes(other)) return false;
  std::ranges::transform(words_, other.words_, words_.begin(), std::bit_or{});
  return true;
}

member_set member_set::decode(byte_reader& in, std::size_t size) {
  member_set read{size};
  for (auto& word : read.words_) word = in.get<std::uint64_t>();
  if (size % 64 != 0 && read.words_.back() >> size % 64 != 0) in.fail();
  return read;
}

// Views

view::view(std::uint64_t number, std::vector<member_info> members) : number_{number}, members_{std::move(members)} {
  std::ranges::sort(members_, {}, [](const member_info& each) {
    return std::pair{each.state == standing::joining, each.rank};
  });
  by_rank_.resize(size());
  std::iota(by_rank_.begin(), by_rank_.end(), 0);
  std::ranges::sort(by_rank_, {}, rank_at());
  for (std::size_t place = 0; place < size(); ++place) places_.emplace(members_[place].id, place);
}

const member_info* view::find(member_id id) const {
  const auto found = places_.find(id);
  return found != places_.end() ? &members_[found->second] : nullptr;
}

const member_info* view::find_rank(int rank) const {
  const auto found = std::ranges::lower_bound(by_rank_, rank, {}, rank_at());
  return found != by_rank_.end() && members_[*found].rank == rank ? &members_[*found] : nullptr;
}

const member_info* view::joiner() const noexcept {
  return members_.back().state == standing::joining ? &members_.back() : nullptr;
}

bool view::is_majority(const member_set& some) const {
  return 2 * some.count() + (some.has(0) ? 1 : 0) > size();
}

std::vector<std::size_t> view::children_of(std::size_t place) const {
  std::vector<std::size_t> children;
  for (auto child = place * fan_out + 1; child < size() && children.size() < fan_out; ++child)
    children.push_back(child);
  return children;
}

std::vector<std::size_t> view::tree_neighbours(std::size_t place) const {
  auto neighbours = children_of(place);
  if (place != 0) neighbours.push_back(parent_of(place));
  return neighbours;
}

std::size_t view::next_hop(std::size_t from, std::size_t to) noexcept {
  for (; to > from; to = parent_of(to))
    if (parent_of(to) == from) return to;
  return parent_of(from);
}

std::vector<std::size_t> view::chord_neighbours(std::size_t place, const member_set& skipped) const {
  std::vector<std::size_t> found;
  const auto add_nearest = [&](std::size_t from, std::size_t step) {
    for (std::size_t tried = 0; tried < size(); ++tried, from += step)
      if (const std::size_t at = by_rank_[from % size()]; !skipped.has(at))
        return at != place ? found.push_back(at) : void();
  };
  if (size() <= fan_out + 1) {
    for (std::size_t other = 0; other < size(); ++other)
      if (other != place && !skipped.has(other)) found.push_back(other);
    return found;
  }
  const std::int64_t span = highest_rank() + 1;
  const std::int64_t own = members_[place].rank;
  for (std::int64_t distance = 1; distance < span; distance *= 4) {
    add_nearest(std::ranges::lower_bound(by_rank_, (own + distance) % span, {}, rank_at()) - by_rank_.begin(), 1);
    const auto behind = std::ranges::upper_bound(by_rank_, (own + span - distance) % span, {}, rank_at());
    add_nearest(behind - by_rank_.begin() + size() - 1, size() - 1);
  }
  return found;
}

}  // namespace comm::detail
