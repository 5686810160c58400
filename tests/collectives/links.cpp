// What depends on the link: large data, deaths, and memory that a peer can write.
#include <cstring>
#include <thread>

#include <comm/members.hpp>

#include "tests/collectives/trials.hpp"
#include "tests/support/ranks.hpp"

namespace comm::test {

using namespace std::chrono_literals;

TEST_CASE("small and large collectives match the serial reference") {
  in_job({.ranks = 3}, [](team world) {
    trials{world, 3, 1}.check();
    trials{world, 2 * large_count(3), 2}.check();
  });
}

TEST_CASE("a member's death fails the call on all, and spares a team without it") {
  in_job({.ranks = 5, .keep_going = true, .survivors = 4}, [](team world) {
    team others;
    world.split(world.rank() == 3 ? -1 : 0, 0, others).start().wait();
    std::vector<double> data(1 << 16);
    auto sharing = world.broadcast(data, 0);
    if (world.rank() == 3) {
      for (const int rank : {0, 1, 2, 4}) world.recv(rank, 0).start().wait();
      die();
    }
    auto pending = std::move(sharing).start();
    world.send(3, 0).start().result();
    for (const status& failure : {pending.result().outcome, world.barrier().start().result().outcome}) {
      INFO(failure.message());
      CHECK(failure.code() == errc::peer_lost);
      CHECK(contains(failure.message(), "rank 3 is lost"));
    }
    trials{others, 3, 0}.check();
  });
}

TEST_CASE("a rank that has returned from a call is not needed for the others to return") {
  const scratch_directory scratch;
  const std::string folder = is_rank() ? std::getenv("FOLDER") : scratch.path().string();
  in_job({.ranks = 5, .environment = {{"FOLDER", folder}}}, [&](team world) {
    std::vector<double> large(1 << 16);
    const std::map<std::string, std::function<void()>> calls{{"agree", [&] { agree(world, true).wait(); }},
                                                             {"regroup", [&] { regroup(world).wait(); }},
                                                             {"barrier", [&] { world.barrier().wait(); }},
                                                             {"allreduce", [&] { world.allreduce(large, sum).wait(); }},
                                                             {"broadcast", [&] { world.broadcast(large, 0).wait(); }},
                                                             {"dup", [&] { world.dup().wait(); }}};
    for (const auto& each : calls)
      for (int last = 0; last < world.size(); ++last) {
        const std::string& name = each.first;
        INFO(name, ", which rank ", last, " calls last");
        const std::filesystem::path marks = folder + '/' + name + std::to_string(last);
        // The longer delay makes the others pass their votes round that rank, at first before it has any link.
        if (world.rank() == last) std::this_thread::sleep_for(last % 2 == 0 ? 40ms : 5ms);
        each.second();
        // The ranks meet outside libcomm, as they would in another library's barrier.
        create_directories(marks / std::to_string(world.rank()));
        REQUIRE(eventually([&] { return std::ranges::distance(std::filesystem::directory_iterator{marks}) == 5; }));
      }
  });
}

TEST_CASE("ranks that disagree on a count all fail with both counts") {
  in_job({.ranks = 4}, [](team world) {
    std::vector<double> data(world.rank() == 2 ? 100000 : 4);
    const status failure = world.allreduce(data, sum).start().result().outcome;
    CHECK(failure.code() == errc::mismatch);
    CHECK(failure.message() ==
          "the ranks disagree on collective 1: rank 0 called allreduce of 4 float64 with sum, but rank 2 called "
          "allreduce of 100000 float64 with sum");
  });
}

TEST_CASE("memory that a cancelled collective has given back is not written again") {
  in_job({.ranks = 2, .environment = {{"COMM_BULK", "split"}}}, [](team world) {
    std::vector<std::uint8_t> data(16 << 20);
    const auto first_byte = [&] { return *static_cast<volatile std::uint8_t*>(data.data()); };
    team doomed;
    world.dup(doomed).start().wait();
    if (world.rank() == 0) std::memset(data.data(), 1, data.size());
    auto pending = doomed.broadcast(data, 0).start();
    if (world.rank() == 1) {
      while (!pending.test() && first_byte() == 0) continue;
      pending.cancel();
    }
    // A fast link may have finished first.
    const errc end = pending.result().outcome.code();
    CHECK((end == errc::cancelled || end == errc::ok));
    if (world.rank() == 1) std::memset(data.data(), 0, data.size());
    for (int round = 0; round < 20; ++round) world.barrier().start().wait();
    if (world.rank() == 1) CHECK(std::memchr(data.data(), 1, data.size()) == nullptr);
  });
}

}  // namespace comm::test
