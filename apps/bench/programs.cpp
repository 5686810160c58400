#include "bench/programs.hpp"

#include <random>

namespace bench {
namespace {

/// Neighbours trade data that has just been written, and read all of it.
class swap_program {
public:
  swap_program(communicator& ranks, std::size_t bytes) : ranks_{ranks}, out_(bytes / 8), in_(bytes / 8) {}

  void operator()() {
    std::ranges::fill(out_, ++turn_);
    ranks_.exchange(1 - ranks_.rank, out_, in_);
    expect(std::ranges::count(in_, turn_) == std::ssize(in_), "a swap");
  }

private:
  communicator& ranks_;
  std::vector<double> out_;
  std::vector<double> in_;
  double turn_ = 0;
};

/// Laplace's equation on a strip for each rank, with a halo and a test of convergence in each sweep. The edges have the
/// value of their column, so every cell must come to that.
void jacobi(communicator& ranks, std::size_t bytes) {
  constexpr std::size_t width = 16;
  const std::size_t rows = std::max<std::size_t>(bytes / 8 / width, 1);
  std::vector<double> now((rows + 2) * width);
  for (std::size_t at = 0; at < now.size(); ++at) {
    const std::size_t column = at % width;
    const bool is_edge = column == width - 1 || (at < width && ranks.rank == 0) ||
                         (at >= now.size() - width && ranks.rank == ranks.size - 1);
    now[at] = is_edge ? static_cast<double>(column) : 0;
  }
  std::vector<double> next = now;
  const auto row = [&](std::size_t number) { return std::span{now}.subspan(number * width, width); };
  for (double change = 1; change > 1e-5; now.swap(next)) {
    // Even ranks begin with the next rank and odd ones with the one before, so that they pair off.
    for (const int step : {1 - ranks.rank % 2 * 2, ranks.rank % 2 * 2 - 1})
      if (const int peer = ranks.rank + step; peer >= 0 && peer < ranks.size)
        ranks.exchange(peer, row(step < 0 ? 1 : rows), row(step < 0 ? 0 : rows + 1));
    change = 0;
    for (std::size_t start = width; start <= rows * width; start += width)
      for (std::size_t at = start + 1; at < start + width - 1; ++at) {
        next[at] = (now[at - 1] + now[at + 1] + now[at - width] + now[at + width]) / 4;
        change = std::max(change, std::abs(next[at] - now[at]));
      }
    change = ranks.max(change);
  }
  for (std::size_t at = width; at < (rows + 1) * width; ++at)
    expect(std::abs(now[at] - static_cast<double>(at % width)) < 0.01, "Jacobi's solution");
}

/// A sample sort.
class sort_program {
public:
  sort_program(communicator& ranks, std::size_t bytes)
      : ranks_{ranks}, keys_(std::max<std::size_t>(bytes / 4, 1)), random_{static_cast<unsigned>(ranks.rank + 1)} {}

  void operator()() {
    constexpr std::size_t samples = 8;
    std::ranges::generate(keys_, [this] { return static_cast<std::uint32_t>(random_() >> 8); });
    std::ranges::sort(keys_);
    std::vector<std::uint32_t> own(samples);
    std::vector<std::uint32_t> all(samples * ranks_.size);
    for (std::size_t each = 0; each < samples; ++each) own[each] = keys_[keys_.size() * each / samples];
    ranks_.allgather(own, all);
    std::ranges::sort(all);
    const auto least_of = [&](int rank) { return rank == 0 ? 0 : rank == ranks_.size ? ~0U : all[rank * samples]; };
    comm::counts shares;
    for (int rank = 0; rank < ranks_.size; ++rank)
      shares.push_back(std::ranges::lower_bound(keys_, least_of(rank + 1)) -
                       std::ranges::lower_bound(keys_, least_of(rank)));
    std::vector<std::uint32_t> mine = ranks_.all_to_all(keys_, shares);
    std::ranges::sort(mine);
    expect(mine.empty() || (mine.front() >= least_of(ranks_.rank) && mine.back() < least_of(ranks_.rank + 1)),
           "a sort");
    const double lost = std::reduce(keys_.begin(), keys_.end(), 0.0) - std::reduce(mine.begin(), mine.end(), 0.0);
    expect(ranks_.sum(lost) == 0, "the sum of the sorted keys");
  }

private:
  communicator& ranks_;
  std::vector<std::uint32_t> keys_;
  std::minstd_rand random_;
};

/// The updates are gathered by hand, and cross once in each round.
class histogram_program {
public:
  histogram_program(communicator& ranks, std::size_t bytes)
      : ranks_{ranks}, rounds_{update_source::rounds_for(bytes)}, updates_{ranks.rank, ranks.size}, bins_(ranks.size) {}

  void operator()() {
    std::ranges::fill(table_, 0);
    std::vector<std::uint32_t> out;
    comm::counts shares(ranks_.size);
    for (std::size_t round = 0; round < rounds_; ++round, out.clear()) {
      for (std::size_t count = 0; count < update_source::per_round; ++count) {
        const auto [rank, cell] = updates_.next();
        bins_[rank].push_back(cell);
      }
      for (int rank = 0; rank < ranks_.size; ++rank) {
        shares[rank] = bins_[rank].size();
        out.insert(out.end(), bins_[rank].begin(), bins_[rank].end());
        bins_[rank].clear();
      }
      for (const std::uint32_t cell : ranks_.all_to_all(out, shares)) ++table_[cell];
    }
    const double total = ranks_.sum(static_cast<double>(std::reduce(table_.begin(), table_.end())));
    expect(total == static_cast<double>(rounds_ * update_source::per_round * ranks_.size), "a histogram");
  }

private:
  communicator& ranks_;
  std::size_t rounds_;
  update_source updates_;
  std::vector<std::vector<std::uint32_t>> bins_;
  std::vector<std::uint64_t> table_ = std::vector<std::uint64_t>(update_source::cells);
};

}  // namespace

void expect(bool is_right, const char* what) {
  if (!is_right) throw comm::error{comm::errc::mismatch, std::string{what} + " gave a wrong result"};
}

std::function<void()> make_program(const std::string& test, communicator& ranks, std::size_t bytes) {
  if (test == "swap") return swap_program{ranks, bytes};
  if (test == "sort") return sort_program{ranks, bytes};
  if (test == "histogram") return histogram_program{ranks, bytes};
  return [&ranks, bytes] { jacobi(ranks, bytes); };
}

}  // namespace bench
