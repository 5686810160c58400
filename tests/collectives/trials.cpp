#include "tests/collectives/trials.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>

#include "libcomm/collective/plan.hpp"

namespace comm::test {
namespace {

/// The map x -> scale * x + shift. Composing such maps is associative, but does not commute.
struct affine {
  std::uint64_t scale;
  std::uint64_t shift;

  friend bool operator==(const affine&, const affine&) = default;
};

constexpr auto compose = [](const affine& first, const affine& then) {
  return affine{first.scale * then.scale, first.shift * then.scale + then.shift};
};

template <class T>
T value_at(int rank, std::size_t index) {
  std::uint64_t word = (index + 1) * 0x9e3779b97f4a7c15 + static_cast<std::uint64_t>(rank) * 0xbf58476d1ce4e5b9;
  word = (word ^ word >> 31) * 0x94d049bb133111eb;
  if constexpr (std::is_same_v<T, affine>)
    return {word | 1, word >> 7};
  else
    return word;
}

/// Elements `first` and on of a rank's input.
template <class T = affine>
std::vector<T> values(int rank, std::size_t count, std::size_t first = 0) {
  std::vector<T> result(count);
  for (std::size_t i = 0; i < count; ++i) result[i] = value_at<T>(rank, first + i);
  return result;
}

/// The same elements, combined over the first `ranks` ranks.
template <class T, class Operation>
std::vector<T> combined(int ranks, Operation combine, std::size_t count, std::size_t first = 0) {
  auto result = values<T>(0, count, first);
  for (int rank = 1; rank < ranks; ++rank)
    for (std::size_t i = 0; i < count; ++i) result[i] = combine(result[i], value_at<T>(rank, first + i));
  return result;
}

std::size_t sum_before(const counts& shares, int rank) {
  return std::accumulate(shares.begin(), shares.begin() + rank, std::size_t{0});
}

}  // namespace

class trials::runs {
public:
  runs(const team& members, std::size_t count, int root)
      : team_{members}, rank_{members.rank()}, size_{members.size()}, count_{count}, root_{root} {
    for (const bool in_place : {false, true}) {
      in_place_ = in_place;
      uneven_ = false;
      reductions<affine>(compose, count_ * size_ + count_ % 2);
      reductions<std::uint64_t>(sum, 2 * count_ * size_ + count_ % 2);
      for (const bool uneven : {false, true}) {
        uneven_ = uneven;
        gathers();
        scatters();
        all_to_all();
      }
    }
    const std::size_t length = count_ * size_;
    add<affine>("broadcast", rank_ == root_ ? values(root_, length) : std::vector<affine>{}, values(root_, length), 0,
                0, [&](auto, auto data) { return team_.broadcast(data, root_); });
    started_.push_back({"barrier", [] { return true; }, team_.barrier().start()});
  }

  [[nodiscard]] bool ready() const {
    return std::ranges::all_of(started_, [](const run& each) { return each.pending.ready(); });
  }

  void check() {
    for (auto& each : started_) {
      INFO(each.name, " on rank ", rank_, " of ", size_, ", count ", count_, ", root ", root_);
      CHECK(each.pending.result().outcome.message() == "");
      CHECK(each.is_right());
    }
  }

private:
  struct run {
    std::string name;
    std::function<bool()> is_right;
    request pending;
  };

  /// In place, input and output lie in one array at these offsets. All else in it must stay as it is.
  template <class T, class Call>
  void add(const std::string& name, const std::vector<T>& input, const std::vector<T>& expected, std::size_t input_at,
           std::size_t output_at, Call call) {
    if (!in_place_) output_at = input_at + input.size() + 1;
    auto memory = std::make_shared<std::vector<T>>(std::max(input_at + input.size(), output_at + expected.size()) + 1);
    std::ranges::copy(input, memory->data() + input_at);
    auto after = std::make_shared<std::vector<T>>(*memory);
    std::ranges::copy(expected, after->data() + output_at);
    const std::span<const T> from{memory->data() + input_at, input.size()};
    started_.push_back({name + (uneven_ ? ", uneven" : "") + (in_place_ ? ", in place" : ""),
                        [memory, after] { return *memory == *after; },
                        call(from, std::span{memory->data() + output_at, expected.size()}).start()});
  }

  /// Uneven shares include empty ones.
  [[nodiscard]] counts shares(int seed = 0) const {
    counts result;
    for (int rank = 0; rank < size_; ++rank) result.push_back(uneven_ ? count_ * ((rank + seed + 1) % 4) : count_);
    return result;
  }

  template <class T, class Operation>
  void reductions(Operation combine, std::size_t length) {
    const std::string with = std::is_same_v<T, affine> ? " with a user's operation" : " with sum";
    const auto input = values<T>(rank_, length);
    const auto total = combined<T>(size_, combine, length);
    add("reduce" + with, input, rank_ == root_ ? total : std::vector<T>{}, 0, 0,
        [&](auto in, auto out) { return team_.reduce(in, out, combine, root_); });
    add("allreduce" + with, input, total, 0, 0, [&](auto in, auto out) { return team_.allreduce(in, out, combine); });
    add("scan" + with, input, combined<T>(rank_ + 1, combine, length), 0, 0,
        [&](auto in, auto out) { return team_.scan(in, out, combine); });
    const auto untouched = in_place_ ? input : std::vector<T>(length);
    add("exclusive_scan" + with, input, rank_ == 0 ? untouched : combined<T>(rank_, combine, length), 0, 0,
        [&](auto in, auto out) { return team_.exclusive_scan(in, out, combine); });
  }

  void gathers() {
    const counts each = shares();
    const auto input = values(rank_, each[rank_]);
    std::vector<affine> whole;
    for (int rank = 0; rank < size_; ++rank) std::ranges::copy(values(rank, each[rank]), std::back_inserter(whole));
    const bool is_root = rank_ == root_;
    add("gather", input, is_root ? whole : std::vector<affine>{}, sum_before(each, rank_), 0, [&](auto in, auto out) {
      return uneven_ ? team_.gather(in, out, is_root ? each : counts{}, root_) : team_.gather(in, out, root_);
    });
    // In place with uneven shares, the input starts at element 1, not at the rank's own offset as MPI requires.
    add("allgather", input, whole, uneven_ ? 1 : sum_before(each, rank_), 0,
        [&](auto in, auto out) { return uneven_ ? team_.allgather(in, out, each) : team_.allgather(in, out); });
  }

  void scatters() {
    const counts each = shares();
    const std::size_t first = sum_before(each, rank_);
    const auto input = values(rank_, sum_before(each, size_));
    const bool is_root = rank_ == root_;
    add("scatter", is_root ? input : std::vector<affine>{}, values(root_, each[rank_], first), 0, first,
        [&](auto in, auto out) {
          return uneven_ ? team_.scatter(in, is_root ? each : counts{}, out, root_) : team_.scatter(in, out, root_);
        });
    add("reduce_scatter", input, combined<affine>(size_, compose, each[rank_], first), 0, uneven_ ? first : 0,
        [&](auto in, auto out) {
          return uneven_ ? team_.reduce_scatter(in, each, out, compose) : team_.reduce_scatter(in, out, compose);
        });
  }

  void all_to_all() {
    counts from_each;
    std::vector<affine> expected;
    for (int rank = 0; rank < size_; ++rank) {
      const counts theirs = shares(2 * rank);
      from_each.push_back(theirs[rank_]);
      std::ranges::copy(values(rank, theirs[rank_], sum_before(theirs, rank_)), std::back_inserter(expected));
    }
    const counts to_each = shares(2 * rank_);
    add("all_to_all", values(rank_, sum_before(to_each, size_)), expected, 0, 0, [&](auto in, auto out) {
      return uneven_ ? team_.all_to_all(in, to_each, out, from_each) : team_.all_to_all(in, out);
    });
  }

  team team_;
  int rank_;
  int size_;
  std::size_t count_;
  int root_;
  bool in_place_ = false;
  bool uneven_ = false;
  std::deque<run> started_;
};

trials::trials(const team& members, std::size_t count, int root)
    : runs_{std::make_unique<runs>(members, count, root)} {}
trials::trials(trials&&) noexcept = default;
trials::~trials() = default;

bool trials::ready() const {
  return runs_->ready();
}

void trials::check() {
  runs_->check();
}

std::size_t large_count(int ranks) {
  const detail::crossovers limits;
  return std::max(limits.large / ranks, limits.large_share) / sizeof(affine) + 1;
}

std::vector<double> awkward_terms(int rank, std::size_t count) {
  std::vector<double> terms;
  for (const std::uint64_t word : values<std::uint64_t>(rank, count))
    terms.push_back(std::ldexp(static_cast<double>(static_cast<std::int64_t>(word)), static_cast<int>(word % 16) - 70));
  return terms;
}

}  // namespace comm::test
