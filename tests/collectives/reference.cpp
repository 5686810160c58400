// Collectives in real processes, against the serial reference.
#include <algorithm>
#include <cmath>
#include <complex>

#include "tests/collectives/trials.hpp"
#include "tests/support/ranks.hpp"

namespace comm::test {
namespace {

void match_reference(int ranks) {
  in_job({.ranks = ranks}, [ranks](team world) {
    trials{world, 0, 0}.check();
    for (const int root : {0, ranks / 2, ranks - 1}) trials{world, 3, root}.check();
    // Whole arrays that are large while their shares are not, and then both.
    trials{world, large_count(1) / ranks + 1, ranks / 3}.check();
    trials{world, large_count(ranks), ranks - 1}.check();
  });
}

template <class T, class Operation>
void check_built_in(const team& world, Operation combine) {
  // Long enough for a vector loop and its remainder; with zeros and, where there are any, negative numbers.
  const auto term = [](int rank, int index) { return static_cast<T>((index * (rank + 2) + rank) % 7 - 2); };
  std::vector<T> data;
  std::vector<T> expected;
  for (int i = 0; i < 77; ++i) {
    data.push_back(term(world.rank(), i));
    expected.push_back(static_cast<T>(combine.serial(combine.serial(term(0, i), term(1, i)), term(2, i))));
  }
  world.allreduce(data, combine.built_in).start().wait();
  INFO(typeid(T).name(), " with ", typeid(combine.built_in).name());
  CHECK((data == expected));
}

template <class BuiltIn, class Serial>
struct twins {
  twins(BuiltIn first, Serial second) : built_in{first}, serial{second} {}

  BuiltIn built_in;
  Serial serial;
};

template <class T>
void check_built_ins(const team& world) {
  using wide = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  check_built_in<T>(world, twins{sum, std::plus<wide>{}});
  check_built_in<T>(world, twins{product, std::multiplies<wide>{}});
  check_built_in<T>(world, twins{min, [](T a, T b) { return std::min(a, b); }});
  check_built_in<T>(world, twins{max, [](T a, T b) { return std::max(a, b); }});
  check_built_in<T>(world, twins{logical_and, std::logical_and{}});
  check_built_in<T>(world, twins{logical_or, std::logical_or{}});
  if constexpr (std::is_integral_v<T>) {
    check_built_in<T>(world, twins{bit_and, std::bit_and{}});
    check_built_in<T>(world, twins{bit_or, std::bit_or{}});
    check_built_in<T>(world, twins{bit_xor, std::bit_xor{}});
  }
}

template <class... Types>
void check_types(const team& world) {
  (check_built_ins<Types>(world), ...);
}

/// Each rank in turn holds the odd value, in a scalar, in a vector loop with a remainder, and in large data.
template <class T>
void check_extremes(const team& world) {
  const auto all_are = [&](auto combine, T usual, T odd, auto is_right) {
    for (const std::size_t count : {1, 77, 40'000})
      for (int holder = 0; holder < world.size(); ++holder) {
        INFO(typeid(T).name(), ", ", count, " elements, the odd one on rank ", holder);
        std::vector<T> data(count, world.rank() == holder ? odd : usual);
        world.allreduce(data, combine).wait();
        CHECK(std::ranges::all_of(data, is_right));
      }
  };
  const auto is_nan = [](T value) { return std::isnan(value); };
  all_are(min, static_cast<T>(world.rank()), std::numeric_limits<T>::quiet_NaN(), is_nan);
  all_are(max, static_cast<T>(world.rank()), std::numeric_limits<T>::quiet_NaN(), is_nan);
  all_are(min, T{0}, -T{0}, [](T value) { return value == 0 && std::signbit(value); });
  all_are(max, -T{0}, T{0}, [](T value) { return value == 0 && !std::signbit(value); });
}

template <class T, class Operation>
void check_truth_values(const team& world, Operation combine) {
  for (const std::size_t share : {1, 20'000}) {
    const std::size_t count = share * world.size();
    INFO(typeid(T).name(), ", ", count, " elements on rank ", world.rank(), " of ", world.size());
    const std::vector<T> fives(count, 5);
    std::vector<T> out(count, 7);
    const auto is_all = [&](T value) {
      const bool is_right = out == std::vector<T>(out.size(), value);
      std::ranges::fill(out, 7);
      return is_right;
    };
    world.allreduce(fives, out, combine).wait();
    CHECK(is_all(1));
    world.reduce(fives, out, combine, 0).wait();
    CHECK(is_all(world.rank() == 0 ? 1 : 7));
    world.scan(fives, out, combine).wait();
    CHECK(is_all(1));
    world.exclusive_scan(fives, out, combine).wait();
    CHECK(is_all(world.rank() == 0 ? 7 : 1));
    out.resize(share);
    world.reduce_scatter(fives, out, combine).wait();
    CHECK(is_all(1));
  }
}

std::vector<int> world_ranks_of(const team& part, int own) {
  std::vector<int> ranks(part.size());
  part.allgather(std::span{&own, 1}, ranks).start().wait();
  return ranks;
}

}  // namespace

// clang-format off
TEST_CASE("collectives match the serial reference on 1 rank") { match_reference(1); }
TEST_CASE("collectives match the serial reference on 2 ranks") { match_reference(2); }
TEST_CASE("collectives match the serial reference on 3 ranks") { match_reference(3); }
TEST_CASE("collectives match the serial reference on 4 ranks") { match_reference(4); }
TEST_CASE("collectives match the serial reference on 5 ranks") { match_reference(5); }
TEST_CASE("collectives match the serial reference on 6 ranks") { match_reference(6); }
TEST_CASE("collectives match the serial reference on 7 ranks") { match_reference(7); }
TEST_CASE("collectives match the serial reference on 8 ranks") { match_reference(8); }
TEST_CASE("collectives match the serial reference on 9 ranks") { match_reference(9); }
TEST_CASE("collectives match the serial reference on 16 ranks") { match_reference(16); }
// clang-format on

TEST_CASE("every built-in operation works on every kind of number") {
  in_job({.ranks = 3}, [](team world) {
    check_types<std::int8_t, std::int16_t, std::int32_t, std::int64_t, std::uint8_t, std::uint16_t, std::uint32_t,
                std::uint64_t, float, double, long double>(world);
    std::complex<double> factor{1, static_cast<double>(world.rank())};
    world.allreduce(std::span{&factor, 1}, product).start().wait();
    CHECK(factor == std::complex<double>{-1, 3});
    bool agrees = world.rank() != 1;
    world.allreduce(std::span{&agrees, 1}, logical_and).start().wait();
    CHECK(!agrees);
  });
}

TEST_CASE("min and max give NaN wherever one is, and order the two zeros") {
  in_job({.ranks = 4}, [](team world) {
    check_extremes<float>(world);
    check_extremes<double>(world);
    check_extremes<long double>(world);
    std::chrono::duration<double> time{world.rank() == 2 ? NAN : 1};
    world.allreduce(time, max).wait();
    CHECK(std::isnan(time.count()));
  });
}

TEST_CASE("logical operations give 0 or 1, also where one rank's value is all that they combine") {
  in_job({.ranks = 3}, [](team world) {
    team alone;
    world.split(world.rank(), 0, alone).wait();
    for (const team& members : {alone, world}) {
      check_truth_values<int>(members, logical_and);
      check_truth_values<double>(members, logical_or);
      check_truth_values<long double>(members, logical_and);
    }
  });
}

TEST_CASE("split orders by key and leaves out negative colors") {
  in_job({.ranks = 6}, [](team world) {
    team part = world;
    world.split(world.rank() == 2 ? -1 : world.rank() % 2, -(world.rank() / 2 * 2), part).start().wait();
    REQUIRE(static_cast<bool>(part) == (world.rank() != 2));
    if (!part) {
      CHECK_THROWS_AS(part.barrier().start(), error);
      return;
    }
    CHECK(world_ranks_of(part, world.rank()) == (world.rank() % 2 == 0 ? std::vector{4, 0} : std::vector{5, 3, 1}));
    trials{part, 5, 1}.check();
    team tied;
    part.split(0, 7, tied).start().wait();
    CHECK(tied.rank() == part.rank());
  });
}

TEST_CASE("teams that are made at the same time in different orders share no messages") {
  in_job({.ranks = 4}, [](team world) {
    std::array<team, 6> teams{world};
    world.dup(teams[1]).start().wait();
    std::vector<request> pending;
    for (const int parent : {world.rank() % 2, 1 - world.rank() % 2}) {
      pending.push_back(teams[parent].dup(teams[2 + parent]).start());
      pending.push_back(teams[parent].split(0, -world.rank(), teams[4 + parent]).start());
    }
    wait_all(pending);
    std::array<int, teams.size()> numbers{0, 1, 2, 3, 4, 5};
    auto sums = numbers;
    for (std::size_t i = 0; i < teams.size(); ++i) {
      const std::size_t which = (i + world.rank()) % teams.size();
      pending.push_back(teams[which].send(teams[which].rank() ^ 1, 0, std::span{&numbers[which], 1}).start());
      pending.push_back(teams[which].allreduce(std::span{&sums[which], 1}, sum).start());
    }
    for (const int which : numbers) CHECK(teams[which].recv(any_source, 0).start().wait().data.view<int>()[0] == which);
    wait_all(pending);
    CHECK(sums == std::array{0, 4, 8, 12, 16, 20});
  });
}

TEST_CASE("a rank may start more collectives than its peers have credit for") {
  in_job({.ranks = 4, .environment = {{"COMM_TAG_BUDGET", "256K"}}}, [](team world) {
    std::vector<std::vector<int>> rows(200, std::vector(4000, 1));
    std::vector<request> pending;
    for (auto& row : rows) {
      pending.push_back(world.allreduce(row, sum).start());
      if (world.rank() == 0) pending.back().wait();
    }
    wait_all(pending);
    CHECK((rows == std::vector(200, std::vector(4000, 4))));
  });
}

TEST_CASE("a thread beside the loop can wait for collectives") {
  in_processes({.ranks = 3}, [] {
    job rank{{.own_thread = true}};
    trials{rank.team(), 3, 1}.check();
    team copy;
    rank.team().dup(copy).timeout(std::chrono::seconds{100}).start().wait();
    CHECK(world_ranks_of(copy, copy.rank()) == std::vector{0, 1, 2});
  });
}

}  // namespace comm::test
