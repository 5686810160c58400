// Chooses the algorithm for each collective, using only values that are the same on all ranks.
#include "libcomm/collective/plan.hpp"

#include <algorithm>

#include "libcomm/collective/algorithms.hpp"
#include "libcomm/collective/kernels.hpp"

namespace comm::detail {
namespace {

bool overlap(std::span<const std::byte> a, std::span<const std::byte> b) noexcept {
  const std::less<> before;
  return before(a.data(), b.data() + b.size()) && before(b.data(), a.data() + a.size());
}

class planner {
public:
  planner(schedule& steps, const collective_call& call, const team_layout& ranks, const crossovers& limits)
      : steps_{steps}, call_{call}, ranks_{ranks}, limits_{limits}, all_{ranks.all()} {}

  void plan() {
    add_algorithm();
    // A value that is combined with no other must still become 0 or 1. Combined with itself, it does.
    if (is_logical(call_.operation) && inputs_in_result() == 1) {
      steps_.await_all();
      steps_.combine(call_.output.data(), call_.output.data(), call_.output.data(), call_.output.size());
    }
  }

private:
  void add_algorithm() {
    switch (call_.kind) {
      case collective::quiesce:
      case collective::barrier:
      case collective::allreduce: return allreduce();
      case collective::broadcast: return broadcast();
      case collective::reduce: return reduce();
      case collective::gather: return gather();
      case collective::dup:
      case collective::split:
      case collective::allgather: return allgather();
      case collective::scatter: return scatter();
      case collective::all_to_all: return all_to_all();
      case collective::reduce_scatter: return reduce_scatter();
      case collective::scan: return scan(scan_kind::inclusive);
      case collective::exclusive_scan: return scan(scan_kind::exclusive);
    }
  }

  // The operations

  void allreduce() {
    const operands data = reduction_into(call_.output);
    if (!reduces_by_host()) return allreduce_among(all_, data);
    reduce_among(ranks_.local(), 0, data);
    steps_.await_all();
    if (ranks_.local().self == 0) allreduce_among(ranks_.leaders(0), {data.output, data.output, data.size, element()});
    steps_.await_all();
    broadcast_among(ranks_.local(), 0, call_.output);
  }

  void broadcast() {
    check_in();
    if (!ranks_.layered()) return broadcast_among(all_, call_.root, call_.output);
    const group leaders = ranks_.leaders(call_.root);
    if (leads()) broadcast_among(leaders, leaders.root_place, call_.output);
    steps_.await_receives();
    broadcast_among(ranks_.local(), ranks_.local_leader(call_.root), call_.output);
  }

  void reduce() {
    operands data = reduction_into(is_root() ? call_.output : std::span<std::byte>{});
    if (reduces_by_host()) {
      if (leads() && !is_root()) data.output = steps_.scratch(data.size);
      reduce_among(ranks_.local(), ranks_.local_leader(call_.root), data);
      steps_.await_all();
      const group leaders = ranks_.leaders(call_.root);
      if (leads()) reduce_among(leaders, leaders.root_place, {data.output, data.output, data.size, element()});
    } else {
      reduce_among(all_, call_.root, data);
    }
    release();
  }

  void gather() {
    const partition shares = shares_of(call_.output_counts, call_.input.size());
    std::byte* const whole = is_root() ? call_.output.data() : nullptr;
    const auto own = is_root() ? input_apart_unless_at(whole + shares.offset(all_.self)) : call_.input;
    tree_gather(steps_, tree_for_shares(call_.input.size()), shares, own, whole);
    release();
  }

  void scatter() {
    const partition shares = shares_of(call_.input_counts, call_.output.size());
    const std::byte* const whole = is_root() ? whole_input(shares) : nullptr;
    check_in();
    tree_scatter(steps_, tree_for_shares(call_.output.size()), shares, whole, call_.output);
  }

  void allgather() {
    const partition shares = shares_of(call_.output_counts, call_.input.size());
    std::byte* const whole = call_.output.data();
    const auto own = input_apart_unless_at(whole + shares.offset(all_.self));
    if (all_.size() <= 2 || has_large_shares(all_, call_.output.size())) {
      steps_.copy(whole + shares.offset(all_.self), own.data(), own.size());
      return ring_allgather(steps_, ranks_.by_host(), shares, share_index::rank, whole);
    }
    const tree links = ordered_tree();
    tree_gather(steps_, links, shares, own, whole);
    steps_.await_all();
    tree_broadcast(steps_, links, whole, call_.output.size());
  }

  void all_to_all() {
    const std::size_t share = call_.input.size() / all_.size();
    const std::byte* const input = input_apart().data();
    if (!call_.uneven && share <= limits_.tiny_share && all_.size() > limits_.few_ranks && !ranks_.crowded())
      return bruck_all_to_all(steps_, all_, input, call_.output.data(), share);
    direct_all_to_all(steps_, all_, input, shares_of(call_.input_counts, share), call_.output.data(),
                      shares_of(call_.output_counts, share), limits_.crowded_radix);
  }

  void reduce_scatter() {
    const partition shares = shares_of(call_.input_counts, call_.output.size());
    const std::size_t size = call_.input.size();
    const std::byte* const input = whole_input(shares);
    if (all_.size() <= 2 || has_large_shares(all_, size))
      return pairwise_reduce_scatter(steps_, all_, shares, input, call_.output.data());
    const tree links = ordered_tree();
    std::byte* const whole = links.children.empty() ? nullptr : steps_.scratch(size);
    tree_reduce(steps_, links, {input, whole, size, element()}, intake(size));
    steps_.await_all();
    tree_scatter(steps_, links, shares, whole, call_.output);
  }

  void scan(scan_kind kind) {
    const operands data = reduction_into(call_.output);
    if (all_.size() > 2 && has_large_shares(all_, data.size)) return transposed_scan(steps_, all_, data, kind);
    doubling_scan(steps_, all_, data, kind);
  }

  // Within a host, among the hosts' leaders, or among all

  void allreduce_among(const group& members, const operands& data) {
    if (!std::has_single_bit(members.ranks.size()) && has_large_shares(members, data.size)) {
      const partition shares = data.cut_into(members.size());
      pairwise_reduce_scatter(steps_, members, shares, data.input, data.output + shares.offset(members.self));
      steps_.await_all();
      ring_allgather(steps_, members, shares, share_index::place, data.output);
    } else if (data.size >= limits_.large) {
      halving_allreduce(steps_, members, data);
    } else if (ranks_.crowded() && members.size() > 2) {
      // With a tree, each rank but the root is scheduled once. Recursive doubling would wait for a CPU in each round.
      const tree links = make_tree(members, 0, radix());
      tree_reduce(steps_, links, data, intake(data.size));
      steps_.await_all();
      tree_broadcast(steps_, links, data.output, data.size);
    } else {
      doubling_allreduce(steps_, members, data);
    }
  }

  void reduce_among(const group& members, int root_place, const operands& data) {
    if (members.size() <= 2 || !has_large_shares(members, data.size))
      return tree_reduce(steps_, make_tree(members, root_place, radix()), data, intake(data.size));
    const partition shares = data.cut_into(members.size());
    const std::size_t size = shares.size(members.self);
    std::byte* const own = data.output != nullptr ? data.output + shares.offset(members.self) : steps_.scratch(size);
    pairwise_reduce_scatter(steps_, members, shares, data.input, own);
    steps_.await_all();
    tree_gather(steps_, make_tree(members, root_place, members.size()), shares, {own, size}, data.output);
  }

  void broadcast_among(const group& members, int root_place, std::span<std::byte> data) {
    if (members.size() > 2 && !ranks_.crowded() && has_large_shares(members, data.size()))
      return ring_broadcast(steps_, members, root_place, data.data(), data.size());
    tree_broadcast(steps_, make_tree(members, root_place, radix()), data.data(), data.size());
  }

  // When data flows one way, empty messages go the other way, so that the senders hear from the receivers too.

  void check_in() {
    const tree links = ranks_.host_tree(call_.root, radix());
    for (const auto& child : links.children) steps_.receive(child.rank, nullptr, 0);
    // With two ranks each hears from the other directly, so there is no need to wait.
    if (all_.size() > 2) steps_.await_receives();
    if (links.parent >= 0) steps_.send(links.parent, nullptr, 0);
  }

  void release() {
    steps_.await_receives();
    tree_broadcast(steps_, ranks_.host_tree(call_.root, radix()), nullptr, 0);
  }

  // The criteria

  [[nodiscard]] int radix() const noexcept { return ranks_.crowded() ? limits_.crowded_radix : 2; }
  [[nodiscard]] bool has_large_shares(const group& members, std::size_t size) const noexcept {
    return size >= limits_.large && size / members.size() >= limits_.large_share;
  }
  [[nodiscard]] std::size_t intake(std::size_t size) const noexcept { return 1 + limits_.intake / (size + 1); }
  /// Only the built-in operations on numbers are known to commute.
  [[nodiscard]] bool reduces_by_host() const noexcept {
    return ranks_.layered() && (ranks_.in_blocks() || !call_.combine);
  }
  [[nodiscard]] tree ordered_tree() const {
    return ranks_.in_blocks() ? ranks_.host_tree(call_.root, radix()) : make_tree(all_, call_.root, radix());
  }
  /// Uses a flat tree if the shares are large, or if only the root knows their sizes.
  [[nodiscard]] tree tree_for_shares(std::size_t share) const {
    return call_.uneven || share >= limits_.large_share ? make_tree(all_, call_.root, all_.size()) : ordered_tree();
  }

  // The arguments

  [[nodiscard]] std::size_t element() const noexcept { return call_.type.size; }
  /// How many ranks' inputs a reduction combines in this rank's output.
  [[nodiscard]] int inputs_in_result() const noexcept {
    if (call_.kind == collective::scan) return all_.self + 1;
    return call_.kind == collective::exclusive_scan ? all_.self : all_.size();
  }
  [[nodiscard]] bool is_root() const noexcept { return all_.self == call_.root; }
  [[nodiscard]] bool leads() const noexcept { return ranks_.local().self == ranks_.local_leader(call_.root); }

  partition shares_of(const std::vector<std::size_t>& counts, std::size_t even_share) {
    if (counts.size() == all_.ranks.size()) return {counts, element(), steps_};
    return {all_.ranks.size(), all_.size(), even_share};
  }

  /// The input, or a copy of it if the output would overwrite it.
  std::span<const std::byte> input_apart() {
    if (!overlap(call_.input, call_.output)) return call_.input;
    std::byte* const copy = steps_.scratch(call_.input.size());
    steps_.copy(copy, call_.input.data(), call_.input.size());
    return {copy, call_.input.size()};
  }
  std::span<const std::byte> input_apart_unless_at(const std::byte* harmless) {
    return call_.input.data() == harmless ? call_.input : input_apart();
  }
  const std::byte* whole_input(const partition& shares) {
    const bool in_place = call_.input.data() + shares.offset(all_.self) == call_.output.data();
    return in_place ? call_.input.data() : input_apart().data();
  }
  operands reduction_into(std::span<std::byte> output) {
    const auto input = output.empty() ? call_.input : input_apart_unless_at(output.data());
    return {input.data(), output.data(), input.size(), element()};
  }

  schedule& steps_;
  const collective_call& call_;
  const team_layout& ranks_;
  const crossovers& limits_;
  group all_;
};

}  // namespace

void plan_collective(schedule& steps, const collective_call& call, const team_layout& ranks, const crossovers& limits) {
  planner{steps, call, ranks, limits}.plan();
}

}  // namespace comm::detail
