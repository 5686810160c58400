#include <algorithm>
#include <bit>

#include "libcomm/collective/algorithms.hpp"

namespace comm::detail {
namespace {

/// An allreduce among a power-of-two subset of the ranks. Each other rank hands its data to its left neighbour.
class hypercube {
public:
  hypercube(schedule& steps, const group& members, const operands& data)
      : steps_{steps},
        members_{members},
        data_{data},
        corners_{static_cast<int>(std::bit_floor(members.ranks.size()))},
        pairs_{members.size() - corners_},
        corner_{has_neighbour() ? members.self / 2 : members.self - pairs_},
        value_{data.input} {}

  /// False if this rank leaves the work to its neighbour.
  bool enter() {
    if (!has_neighbour()) return true;
    if (members_.self % 2 == 1) {
      steps_.send(neighbour(), data_.input, data_.size);
      steps_.await_all();
      steps_.receive(neighbour(), data_.output, data_.size);
      return false;
    }
    std::byte* const theirs = room_for(0, data_.size);
    steps_.receive(neighbour(), theirs, data_.size);
    steps_.await_receives();
    merge(0, data_.size, theirs, side::right);
    return true;
  }

  void double_up() {
    for (int bit = 1; bit < corners_; bit *= 2) {
      std::byte* const theirs = room_for(0, data_.size);
      steps_.send(partner(bit), value_, data_.size);
      steps_.receive(partner(bit), theirs, data_.size);
      steps_.await_all();
      merge(0, data_.size, theirs, side_of(bit));
    }
  }

  /// Reduces the half of the range that this rank keeps, then receives the other half's result. No round waits for its
  /// send, because the partner has read that half by the time it returns the result.
  void halve(int bit, std::size_t offset, std::size_t size) {
    if (bit == corners_) return;
    const std::size_t lower = size / data_.element_size / 2 * data_.element_size;
    const bool keeps_lower = side_of(bit) == side::right;
    const std::size_t kept_at = keeps_lower ? offset : offset + lower;
    const std::size_t given_at = keeps_lower ? offset + lower : offset;
    const std::size_t kept = keeps_lower ? lower : size - lower;
    std::byte* const theirs = room_for(kept_at, kept);
    steps_.send(partner(bit), value_ + given_at, size - kept);
    steps_.receive(partner(bit), theirs, kept);
    steps_.await_receives();
    merge(kept_at, kept, theirs, side_of(bit));
    halve(2 * bit, kept_at, kept);
    steps_.send(partner(bit), data_.output + kept_at, kept);
    steps_.receive(partner(bit), data_.output + given_at, size - kept);
    steps_.await_receives();
  }

  void leave() {
    steps_.copy(data_.output, value_, data_.size);
    if (has_neighbour()) steps_.send(neighbour(), data_.output, data_.size);
  }

private:
  enum class side { left, right };

  [[nodiscard]] bool has_neighbour() const noexcept { return members_.self < 2 * pairs_; }
  [[nodiscard]] int neighbour() const noexcept { return members_[members_.self ^ 1]; }
  [[nodiscard]] side side_of(int bit) const noexcept { return (corner_ & bit) == 0 ? side::right : side::left; }
  [[nodiscard]] int partner(int bit) const noexcept {
    const int corner = corner_ ^ bit;
    return members_[corner + std::min(corner, pairs_)];
  }

  /// Gives a receive buffer: the output while that is unused, and then scratch memory. Sizes never grow between calls.
  std::byte* room_for(std::size_t offset, std::size_t size) {
    if (value_ != data_.output) return data_.output + offset;
    if (spare_ == nullptr) spare_ = steps_.scratch(size);
    return spare_;
  }

  void merge(std::size_t offset, std::size_t size, const std::byte* theirs, side where) {
    const std::byte* const ours = std::exchange(value_, data_.output) + offset;
    steps_.combine(data_.output + offset, where == side::left ? theirs : ours, where == side::left ? ours : theirs,
                   size);
  }

  schedule& steps_;
  const group& members_;
  const operands& data_;
  int corners_;
  int pairs_;
  int corner_;
  /// Points to this rank's partial result.
  const std::byte* value_;
  std::byte* spare_ = nullptr;
};

}  // namespace

void tree_reduce(schedule& steps, const tree& links, const operands& data, std::size_t window) {
  const std::byte* value = data.input;
  if (const std::size_t count = links.children.size(); count != 0) {
    std::byte* const result = data.output != nullptr ? data.output : steps.scratch(data.size);
    std::byte* const incoming = steps.scratch(std::min(window, count) * data.size);
    const auto nearest = links.children.rbegin();
    for (std::size_t done = 0; done < count; done += window) {
      const std::size_t batch = std::min(window, count - done);
      for (std::size_t i = 0; i < batch; ++i)
        steps.receive(nearest[done + i].rank, incoming + i * data.size, data.size);
      steps.await_receives();
      for (std::size_t i = 0; i < batch; ++i) {
        const std::byte* const theirs = incoming + i * data.size;
        const bool is_left = nearest[done + i].first < links.self;
        steps.combine(result, is_left ? theirs : value, is_left ? value : theirs, data.size);
        value = result;
      }
    }
  }
  if (links.parent >= 0)
    steps.send(links.parent, value, data.size);
  else
    steps.copy(data.output, value, data.size);
}

void doubling_allreduce(schedule& steps, const group& members, const operands& data) {
  hypercube cube{steps, members, data};
  if (!cube.enter()) return;
  cube.double_up();
  cube.leave();
}

void halving_allreduce(schedule& steps, const group& members, const operands& data) {
  hypercube cube{steps, members, data};
  if (!cube.enter()) return;
  cube.halve(1, 0, data.size);
  cube.leave();
}

void pairwise_reduce_scatter(schedule& steps, const group& members, const partition& shares, const std::byte* input,
                             std::byte* own) {
  // Shares arrive from the lower ranks in descending order, then from the highest rank down. Each run is reduced
  // separately to keep the operand order, and the two are combined at the end.
  const std::size_t size = shares.size(members.self);
  const int highest = members.size() - 1;
  const std::byte* lower = input + shares.offset(members.self);
  std::byte* const upper = members.self < highest ? steps.scratch(size) : nullptr;
  std::byte* const incoming = steps.scratch(size);
  for (int distance = 1; distance <= highest; ++distance) {
    const int to = members.around(distance);
    const int from = members.around(-distance);
    steps.send(members[to], input + shares.offset(to), shares.size(to));
    steps.receive(members[from], from == highest ? upper : incoming, size);
    steps.await_receives();
    if (from < members.self)
      steps.combine(own, incoming, std::exchange(lower, own), size);
    else if (from != highest)
      steps.combine(upper, incoming, upper, size);
  }
  if (members.self < highest)
    steps.combine(own, lower, upper, size);
  else
    steps.copy(own, lower, size);
}

void doubling_scan(schedule& steps, const group& members, const operands& data, scan_kind kind) {
  const bool exclusive = kind == scan_kind::exclusive;
  std::byte* const with_own = exclusive ? steps.scratch(data.size) : data.output;
  std::byte* const incoming = steps.scratch(data.size);
  const std::byte* value = data.input;
  for (int distance = 1; distance < members.size(); distance *= 2) {
    // Messages that wrap around the ring are empty. They let the low ranks confirm that the high ranks made the call.
    const bool takes = members.self >= distance;
    steps.send(members[members.around(distance)], value, members.self + distance < members.size() ? data.size : 0);
    steps.receive(members[members.around(-distance)], incoming, takes ? data.size : 0);
    steps.await_all();
    if (!takes) continue;
    steps.combine(with_own, incoming, std::exchange(value, with_own), data.size);
    if (exclusive && distance == 1) steps.copy(data.output, incoming, data.size);
    if (exclusive && distance != 1) steps.combine(data.output, incoming, data.output, data.size);
  }
  if (!exclusive) steps.copy(data.output, value, data.size);
}

void transposed_scan(schedule& steps, const group& members, const operands& data, scan_kind kind) {
  const partition shares = data.cut_into(members.size());
  const std::size_t size = shares.size(members.self);
  std::byte* const rows = steps.scratch(members.size() * size);
  direct_all_to_all(steps, members, data.input, shares, rows, {members.size() * size, members.size(), 1},
                    members.size());
  steps.await_all();
  for (int place = 1; place < members.size(); ++place)
    steps.combine(rows + place * size, rows + (place - 1) * size, rows + place * size, size);
  const int lag = kind == scan_kind::exclusive ? 1 : 0;
  for (int distance = 1; distance < members.size(); ++distance) {
    const int to = members.around(distance);
    const int from = members.around(-distance);
    if (to >= lag) steps.send(members[to], rows + (to - lag) * size, size);
    if (members.self >= lag) steps.receive(members[from], data.output + shares.offset(from), shares.size(from));
  }
  if (members.self >= lag)
    steps.copy(data.output + shares.offset(members.self), rows + (members.self - lag) * size, size);
}

}  // namespace comm::detail
