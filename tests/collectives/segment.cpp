// A team on one host, once it runs its small calls in shared memory.
#include <algorithm>
#include <ctime>
#include <numeric>
#include <thread>

#include "tests/collectives/trials.hpp"
#include "tests/support/ranks.hpp"

namespace comm::test {
namespace {

using namespace std::chrono_literals;

/// More calls than a team makes before it has its segment.
constexpr int warm_up_calls = 20;

std::ptrdiff_t segments_mapped() {
  return std::ranges::count_if(lines_of(read_file("/proc/self/maps")),
                               [](const std::string& line) { return contains(line, "memfd:comm-team"); });
}

void warm_up(const team& members) {
  for (int call = 0; call < warm_up_calls; ++call) members.barrier().wait();
}

void with_segment(const ranks_options& options, const std::function<void(team)>& body) {
  in_job(options, [&](team world) {
    warm_up(world);
    CHECK(segments_mapped() == 1);
    body(world);
  });
}

/// Five calls.
std::vector<double> sums_of(const team& members, int root) {
  const std::size_t count = 3 * members.size();
  const std::vector<double> terms = awkward_terms(members.rank(), count);
  std::vector<double> all(4 * count + 3);
  const auto part = [&](std::size_t place) { return std::span{all}.subspan(place * count, count); };
  members.allreduce(terms, part(0), sum).wait();
  members.reduce(terms, part(1), sum, root).wait();
  members.scan(terms, part(2), sum).wait();
  members.exclusive_scan(terms, part(3), sum).wait();
  members.reduce_scatter(terms, std::span{all}.last(3), sum).wait();
  return all;
}

void check_same_bits(const team& world) {
  const std::array roots{0, world.size() / 2, world.size() - 1};
  std::vector<std::vector<double>> by_messages;
  for (const int root : roots) by_messages.push_back(sums_of(world, root));
  CHECK(segments_mapped() == 0);
  warm_up(world);
  CHECK(segments_mapped() == 1);
  for (std::size_t place = 0; place < roots.size(); ++place)
    CHECK((sums_of(world, roots[place]) == by_messages[place]));
}

}  // namespace

// clang-format off
TEST_CASE("reductions give the same bits with and without the segment on 2 ranks") { in_job({.ranks = 2}, check_same_bits); }
TEST_CASE("reductions give the same bits with and without the segment on 7 ranks") { in_job({.ranks = 7}, check_same_bits); }
TEST_CASE("reductions give the same bits with and without the segment on 37 ranks") { in_job({.ranks = 37}, check_same_bits); }
// clang-format on

TEST_CASE("all collectives match the reference at sizes on both sides of the segment's limits") {
  with_segment({.ranks = 3}, [](team world) {
    for (const std::size_t count : {0, 1, 2, 3, 100, 340, 341, 342, 682, 683, 1365, 1366, 2047, 2048, 2049})
      trials{world, count, static_cast<int>(count % 3)}.check();
  });
}

TEST_CASE("uneven shares that fit on some ranks only go by messages, and a wrong length is named") {
  with_segment({.ranks = 2}, [](team world) {
    const std::vector<int> input(world.rank() == 0 ? 100'000 : 2, world.rank() + 1);
    const counts to_each = world.rank() == 0 ? counts{1, 99'999} : counts{1, 1};
    const counts from_each = world.rank() == 0 ? counts{1, 1} : counts{99'999, 1};
    std::vector<int> output(from_each[0] + from_each[1]);
    world.all_to_all(input, to_each, output, from_each).wait();
    CHECK(std::reduce(output.begin(), output.end()) == from_each[0] + 2);

    const std::array<int, 2> pair{};
    std::vector<int> room(world.rank() == 0 ? 2 : 3);
    world.all_to_all(pair, {1, 1}, room, {room.size() - 1, 1}).result();
    const status failure = world.barrier().result().outcome;
    CHECK(failure.code() == errc::mismatch);
    CHECK_MESSAGE(contains(failure.message(), "rank 0 sent 1 elements, but rank 1 expects 2"), failure);
  });
}

TEST_CASE("ranks that wait for a late one sleep, and all are woken") {
  with_segment({.ranks = 6}, [](team world) {
    for (int late = 0; late < world.size(); ++late) {
      if (world.rank() == late) std::this_thread::sleep_for(200ms);
      const std::clock_t start = std::clock();
      int total = world.rank();
      world.allreduce(total, sum).wait();
      CHECK(total == 15);
      CHECK(std::clock() - start < CLOCKS_PER_SEC / 10);
    }
  });
}

TEST_CASE("a rank that is the last at every call still runs its callbacks") {
  with_segment({.ranks = 2}, [](team world) {
    int has_come = 0;
    long note = 0;
    if (world.rank() == 0) world.recv(1, 7, note).start([&](completion&) { has_come = 1; });
    world.barrier().wait();
    if (world.rank() == 1) world.send(0, 7, 42L).wait();
    int calls = 0;
    do {
      if (world.rank() == 0) std::this_thread::sleep_for(2ms);
    } while (world.allreduce(+has_come, max).wait() == 0 && ++calls < 500);
    CHECK(calls < 500);
    if (world.rank() == 0) CHECK(note == 42);
  });
}

TEST_CASE("no wake-up is lost when every wait sleeps") {
  with_segment({.ranks = 5, .environment = {{"COMM_IDLE", "sleep"}}}, [](team world) {
    int wrong = 0;
    for (int round = 0; round < 3000; ++round) {
      int total = round + world.rank();
      world.allreduce(total, sum).wait();
      wrong += total != 5 * round + 10 ? 1 : 0;
    }
    CHECK(wrong == 0);
  });
}

TEST_CASE("a death fails a call in the segment on all ranks") {
  with_segment({.ranks = 5, .keep_going = true, .survivors = 4}, [](team world) {
    if (world.rank() == 3) {
      for (const int rank : {0, 1, 2, 4}) world.recv(rank, 0).wait();
      die();
    }
    auto pending = world.barrier().start();
    world.send(3, 0).result();
    const status failure = pending.result().outcome;
    CHECK(failure.code() == errc::peer_lost);
    CHECK_MESSAGE(contains(failure.message(), "rank 3 is lost"), failure);
  });
}

TEST_CASE("ranks that disagree in the segment are told how") {
  with_segment({.ranks = 4}, [](team world) {
    double value = 1;
    const status failure =
        (world.rank() == 2 ? world.allreduce(value, max) : world.allreduce(value, sum)).result().outcome;
    CHECK(failure.code() == errc::mismatch);
    CHECK(failure.message() ==
          "the ranks disagree on collective 21: rank 0 called allreduce of 1 float64 with sum, but rank 2 called "
          "allreduce of 1 float64 with max");
  });
}

TEST_CASE("a call that has timed out in the segment names the late rank, and fails there too") {
  with_segment({.ranks = 3}, [](team world) {
    if (world.rank() == 2) world.recv(0, 0).wait();
    const status failure = (world.rank() == 0 ? world.barrier().timeout(100ms) : world.barrier()).result().outcome;
    if (world.rank() == 0) world.send(2, 0).wait();
    CHECK(failure.code() == errc::timed_out);
    CHECK_MESSAGE(contains(failure.message(), "waiting for rank 2"), failure);
  });
}

TEST_CASE("a rank that finishes without calling fails a call in the segment") {
  with_segment({.ranks = 4}, [](team world) {
    if (world.rank() == 3) return;
    const status failure = world.barrier().result().outcome;
    CHECK_MESSAGE(contains(failure.message(), "rank 3 has finished without calling collective 21"), failure);
  });
}

TEST_CASE("a team's segment goes with the team") {
  with_segment({.ranks = 3}, [](team world) {
    for (int round = 0; round < 50; ++round) {
      team copy;
      world.dup(copy).wait();
      warm_up(copy);
      CHECK(segments_mapped() == 2);
    }
    world.send(world.next(), 0).wait();
    world.recv(world.prev(), 0).wait();
    CHECK(eventually([&] {
      world.probe(world.rank(), 1).timeout(1ms).result();
      return segments_mapped() == 1;
    }));
  });
}

TEST_CASE("a team goes on with messages if a rank cannot use shared memory") {
  in_job({.ranks = 3, .environment = {{"COMM_TRANSPORTS", "tcp"}, {"COMM_INTERFACES", "lo"}}}, [](team world) {
    warm_up(world);
    CHECK(segments_mapped() == 0);
    trials{world, 3, 1}.check();
  });
}

}  // namespace comm::test
