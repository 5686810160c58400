#include "libcomm/collective/algorithms.hpp"

namespace comm::detail {

void tree_broadcast(schedule& steps, const tree& links, std::byte* data, std::size_t size) {
  if (links.parent >= 0) {
    steps.receive(links.parent, data, size);
    if (!links.children.empty()) steps.await_receives();
  }
  for (const auto& child : links.children) steps.send(child.rank, data, size);
}

void tree_gather(schedule& steps, const tree& links, const partition& shares, std::span<const std::byte> own,
                 std::byte* whole) {
  if (links.parent >= 0 && links.children.empty()) return steps.send(links.parent, own.data(), own.size());
  const std::size_t size = shares.size(links.first, links.last);
  std::byte* const part = whole != nullptr ? whole + shares.offset(links.first) : steps.scratch(size);
  for (const auto& child : links.children)
    steps.receive(child.rank, part + shares.size(links.first, child.first), shares.size(child.first, child.last));
  steps.copy(part + shares.size(links.first, links.self), own.data(), own.size());
  if (links.parent < 0) return;
  steps.await_receives();
  steps.send(links.parent, part, size);
}

void tree_scatter(schedule& steps, const tree& links, const partition& shares, const std::byte* whole,
                  std::span<std::byte> own) {
  const std::byte* part = whole;
  if (links.parent >= 0) {
    if (links.children.empty()) return steps.receive(links.parent, own.data(), own.size());
    const std::size_t size = shares.size(links.first, links.last);
    std::byte* const incoming = steps.scratch(size);
    steps.receive(links.parent, incoming, size);
    steps.await_receives();
    part = incoming;
  }
  for (const auto& child : links.children)
    steps.send(child.rank, part + shares.size(links.first, child.first), shares.size(child.first, child.last));
  steps.copy(own.data(), part + shares.size(links.first, links.self), own.size());
}

void ring_allgather(schedule& steps, const group& members, const partition& shares, share_index index,
                    std::byte* whole) {
  const auto share_behind = [&](int distance) {
    const int place = members.around(-distance);
    return index == share_index::rank ? members[place] : place;
  };
  for (int round = 0; round < members.size() - 1; ++round) {
    const int outgoing = share_behind(round);
    const int incoming = share_behind(round + 1);
    steps.send(members[members.around(1)], whole + shares.offset(outgoing), shares.size(outgoing));
    steps.receive(members[members.around(-1)], whole + shares.offset(incoming), shares.size(incoming));
    steps.await_receives();
  }
}

void ring_broadcast(schedule& steps, const group& members, int root_place, std::byte* data, std::size_t size) {
  // The root stays out of the ring. It already has all the data, so it sends each byte once.
  const int others = members.size() - 1;
  const partition shares{size, others, 1};
  const auto rank_at = [&](int place) { return members[(root_place + 1 + place % others) % members.size()]; };
  if (members.self == root_place) {
    for (int place = 0; place < others; ++place)
      steps.send(rank_at(place), data + shares.offset(place), shares.size(place));
    return;
  }
  const int self = members.around(-root_place - 1);
  for (int round = 0; round < others; ++round) {
    const int share = (self - round + others) % others;
    steps.receive(round == 0 ? members[root_place] : rank_at(self + others - 1), data + shares.offset(share),
                  shares.size(share));
    steps.await_receives();
    if (round < others - 1) steps.send(rank_at(self + 1), data + shares.offset(share), shares.size(share));
  }
}

void direct_all_to_all(schedule& steps, const group& members, const std::byte* input, const partition& to_each,
                       std::byte* output, const partition& from_each, int window) {
  for (int distance = 1; distance < members.size(); ++distance) {
    const int to = members.around(distance);
    const int from = members.around(-distance);
    steps.send(members[to], input + to_each.offset(to), to_each.size(to));
    steps.receive(members[from], output + from_each.offset(from), from_each.size(from));
    if (distance % window == 0) steps.await_receives();
  }
  steps.copy(output + from_each.offset(members.self), input + to_each.offset(members.self), to_each.size(members.self));
}

void bruck_all_to_all(schedule& steps, const group& members, const std::byte* input, std::byte* output,
                      std::size_t share) {
  const int size = members.size();
  // Indexed by the distance from sender to receiver: the current location of that share.
  std::vector<const std::byte*> held(size);
  for (int distance = 0; distance < size; ++distance) held[distance] = input + members.around(distance) * share;
  for (int digit = 1; digit < size; digit *= 2) {
    std::byte* const outgoing = steps.scratch(size / 2 * share);
    std::byte* const incoming = steps.scratch(size / 2 * share);
    std::size_t packed = 0;
    for (int distance = digit; distance < size; ++distance) {
      if ((distance & digit) == 0) continue;
      steps.copy(outgoing + packed, std::exchange(held[distance], incoming + packed), share);
      packed += share;
    }
    steps.send(members[members.around(digit)], outgoing, packed);
    steps.receive(members[members.around(-digit)], incoming, packed);
    steps.await_receives();
  }
  for (int distance = 0; distance < size; ++distance)
    steps.copy(output + members.around(-distance) * share, held[distance], share);
}

}  // namespace comm::detail
