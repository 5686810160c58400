#include "tests/simulation/collective_model.hpp"

namespace comm::test {
namespace {

/// The halves of a word are the map x -> high * x + low. Composing such maps is associative, but does not commute.
constexpr auto compose = [](std::uint64_t first, std::uint64_t then) {
  const std::uint64_t scale = then >> 32;
  return (first >> 32) * scale << 32 | ((first * scale + then) & 0xffffffff);
};

}  // namespace

std::string collective_model::name() const {
  constexpr std::array names{"barrier",        "broadcast", "reduce",    "allreduce", "scan",      "exclusive_scan",
                             "reduce_scatter", "gather",    "allgather", "scatter",   "all_to_all"};
  return names.at(static_cast<std::size_t>(what)) + (" of " + std::to_string(count)) + (uneven ? ", uneven" : "");
}

/// Only an all-to-all's shares depend on `from`; the others pass 0.
std::size_t collective_model::share(int from, int to) const {
  return uneven ? count * ((2 * from + to + salt) % 4) / 2 : count;
}

counts collective_model::shares_from(int from) const {
  counts each;
  for (int to = 0; to < size; ++to) each.push_back(share(from, to));
  return each;
}

std::size_t collective_model::start_of_share(int from, int to) const {
  std::size_t start = uneven ? 0 : count * to;
  for (int earlier = 0; uneven && earlier < to; ++earlier) start += share(from, earlier);
  return start;
}

void collective_model::append(words& to, int rank, std::size_t first, std::size_t length) const {
  for (std::size_t at = first; at < first + length; ++at) {
    const std::uint64_t word = (salt + at) * 0x9e3779b97f4a7c15 + static_cast<std::uint64_t>(rank) * 0xbf58476d1ce4e5b9;
    to.push_back((word ^ word >> 29) | std::uint64_t{1} << 32);
  }
}

words collective_model::combined(int ranks, std::size_t first, std::size_t length) const {
  // No input is 0.
  if (combines == combiner::logical_and) return words(length, 1);
  const bool sums = combines == combiner::sum;
  words total;
  append(total, 0, first, length);
  words next;
  for (int rank = 1; rank < ranks; ++rank, next.clear()) {
    append(next, rank, first, length);
    for (std::size_t at = 0; at < length; ++at) total[at] = sums ? total[at] + next[at] : compose(total[at], next[at]);
  }
  return total;
}

words collective_model::input(int rank) const {
  std::size_t length = count;
  if (what == kind::gather || what == kind::allgather) length = share(0, rank);
  if (what == kind::reduce_scatter || what == kind::scatter) length = start_of_share(0, size);
  if (what == kind::all_to_all) length = start_of_share(rank, size);
  if (what == kind::barrier || what == kind::broadcast || (what == kind::scatter && rank != root)) length = 0;
  words data;
  append(data, rank, 0, length);
  return data;
}

std::size_t collective_model::output_length(int rank) const {
  if (what == kind::barrier || ((what == kind::reduce || what == kind::gather) && rank != root)) return 0;
  if (what == kind::gather || what == kind::allgather) return start_of_share(0, size);
  if (what != kind::all_to_all) return has_shares() ? share(0, rank) : count;
  std::size_t length = 0;
  for (int from = 0; from < size; ++from) length += share(from, rank);
  return length;
}

words collective_model::blank(int rank) const {
  return what == kind::broadcast && rank == root ? result(rank) : words(output_length(rank));
}

words collective_model::result(int rank) const {
  words data;
  if (output_length(rank) == 0) return data;
  switch (what) {
    case kind::barrier: break;
    case kind::broadcast: append(data, root, 0, count); break;
    case kind::reduce:
    case kind::allreduce: return combined(size, 0, count);
    case kind::scan: return combined(rank + 1, 0, count);
    case kind::exclusive_scan: return rank == 0 ? words(count) : combined(rank, 0, count);
    case kind::reduce_scatter: return combined(size, start_of_share(0, rank), share(0, rank));
    case kind::gather:
    case kind::allgather:
      for (int from = 0; from < size; ++from) append(data, from, 0, share(0, from));
      break;
    case kind::scatter: append(data, root, start_of_share(0, rank), share(0, rank)); break;
    case kind::all_to_all:
      for (int from = 0; from < size; ++from) append(data, from, start_of_share(from, rank), share(from, rank));
  }
  return data;
}

operation<done> collective_model::call(const team& members, std::span<const std::uint64_t> in,
                                       std::span<std::uint64_t> out) const {
  const auto reduction = [&](auto combine) {
    if (what == kind::reduce) return members.reduce(in, out, combine, root);
    if (what == kind::allreduce) return members.allreduce(in, out, combine);
    if (what == kind::scan) return members.scan(in, out, combine);
    if (what == kind::exclusive_scan) return members.exclusive_scan(in, out, combine);
    return uneven ? members.reduce_scatter(in, shares_from(0), out, combine) : members.reduce_scatter(in, out, combine);
  };
  switch (what) {
    case kind::barrier: return members.barrier();
    case kind::broadcast: return members.broadcast(out, root);
    case kind::gather: return uneven ? members.gather(in, out, shares_from(0), root) : members.gather(in, out, root);
    case kind::allgather: return uneven ? members.allgather(in, out, shares_from(0)) : members.allgather(in, out);
    case kind::scatter: return uneven ? members.scatter(in, shares_from(0), out, root) : members.scatter(in, out, root);
    case kind::all_to_all: {
      if (!uneven) return members.all_to_all(in, out);
      counts from_each;
      for (int from = 0; from < size; ++from) from_each.push_back(share(from, members.rank()));
      return members.all_to_all(in, shares_from(members.rank()), out, std::move(from_each));
    }
    default:
      if (combines == combiner::logical_and) return reduction(logical_and);
      return combines == combiner::sum ? reduction(sum) : reduction(compose);
  }
}

}  // namespace comm::test
