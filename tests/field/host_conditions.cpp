// Hosts and programs that are hard on a job: little shared memory, few CPUs, children and signals.
#include <sched.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <csignal>
#include <iostream>

#include "tests/conformance/pair.hpp"
#include "tests/field/usage.hpp"

namespace comm::test {
namespace {

void trade_with_all(const team& world, std::size_t size) {
  for (int distance = 1; distance < world.size(); ++distance) {
    const int from = (world.rank() + world.size() - distance) % world.size();
    request out =
        world.send((world.rank() + distance) % world.size(), 1, buffer::adopt(pattern(size, world.rank()))).start();
    CHECK(same(world.recv(from, 1).start().wait().data.view(), pattern(size, from)));
    out.wait();
  }
}

TEST_CASE("eight ranks fill their rings with a /dev/shm of 1 MiB, and put nothing there") {
  // Each rank mounts an eighth of it.
  const command small_shm = command{"unshare", "--mount"} +
                            (::geteuid() == 0 ? command{} : command{"--map-root-user"}) +
                            command{"sh", "-c", R"(mount -t tmpfs -o size=128k tmpfs /dev/shm && exec "$@")", "sh"};
  if (!is_rank() && run(small_shm + command{"true"}).status != 0) {
    MESSAGE("skipped: this user cannot make mount namespaces");
    return;
  }
  in_job({.ranks = 8, .environment = {{"COMM_BULK", "copy"}}, .wrapper = small_shm}, [](team world) {
    REQUIRE(std::filesystem::space("/dev/shm").capacity == 128 << 10);
    trade_with_all(world, 600 << 10);
    buffer shared{2 * mib, {memory_kind::shared}};
    std::ranges::fill(shared.writable<char>(), 'x');
    CHECK(std::filesystem::is_empty("/dev/shm"));
  });
}

TEST_CASE("ranks stay asleep after one peer has closed its endpoint and another has died") {
  in_processes({.ranks = 4, .keep_going = true, .survivors = 3}, [] {
    job rank;
    const team world = rank.team();
    trade_with_all(world, 100);
    {
      worker visitor;
      const int peer = visitor.connect(rank.worker().address());
      request greeting = visitor.send(peer, 0).start();
      request closing = visitor.close(peer).start();
      REQUIRE(eventually([&] { return rank.worker().progress(), closing.test(); }));
      closing.wait();
    }
    if (world.rank() == 3) {
      for (const int other : {0, 1, 2}) world.recv(other, 2).start().wait();
      die();
    }
    static_cast<void>(outcome_of(world.send(3, 2)));
    check_failure(outcome_of(world.recv(3, 2)), errc::peer_lost);
    CHECK(eventually([&] { return rank.worker().progress() == 0 && !rank.worker().wait(50ms); }));
    const auto before = cpu_time();
    check_failure(outcome_of(world.recv((world.rank() + 1) % 3, 3).timeout(200ms)), errc::timed_out);
    const auto used = cpu_time() - before;
    if (can_measure_use()) CHECK(used / 1ms < 15);
    CHECK(rank.finish().message() == "");
  });
}

TEST_CASE("barriers on 2, 5 and 16 ranks that share one CPU cost no time slices") {
  const auto body = [](team world) {
    constexpr int barriers = 100;
    world.barrier().start().wait();
    const auto before = cpu_time();
    for (int i = 0; i < barriers; ++i) world.barrier().start().wait();
    double microseconds = static_cast<double>((cpu_time() - before) / 1us) / barriers / world.size();
    world.allreduce(std::span{&microseconds, 1}, sum).start().wait();
    if (world.rank() == 0) std::cerr << world.size() << " ranks: " << microseconds << " us of CPU a rank and barrier";
    // A rank that spins until the scheduler takes the CPU away uses a millisecond or more.
    if (can_measure_use()) CHECK(microseconds < 400);
  };
  if (is_rank()) return static_cast<void>(in_job({}, body));

  cpu_set_t allowed{};
  cpu_set_t one{};
  REQUIRE(::sched_getaffinity(0, sizeof allowed, &allowed) == 0);
  CPU_SET(::sched_getcpu(), &one);
  REQUIRE(::sched_setaffinity(0, sizeof one, &one) == 0);
  for (const int ranks : {2, 5, 16}) {
    if (ranks == 16 && uses("ofi"))
      MESSAGE("skipped: 16 ranks, since each takes half a second to load libfabric");
    else if (const auto result = in_job({.ranks = ranks}, body))
      MESSAGE(result->err);
  }
  REQUIRE(::sched_setaffinity(0, sizeof allowed, &allowed) == 0);
}

std::vector<void (*)(int)> signal_handlers() {
  std::vector<void (*)(int)> all;
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action {};
    if (::sigaction(number, nullptr, &action) == 0) all.push_back(action.sa_handler);
  }
  return all;
}

std::atomic<int> alarms{0};

TEST_CASE("system(), forks and a storm of signals do traffic no harm, and no handler changes") {
  in_processes({}, [] {
    // Without SA_RESTART, so that system calls are interrupted.
    struct sigaction counting {};
    counting.sa_handler = [](int) { ++alarms; };
    REQUIRE(::sigaction(SIGALRM, &counting, nullptr) == 0);
    const auto handlers = signal_handlers();
    const itimerval often{{0, 300}, {0, 300}};
    REQUIRE(::setitimer(ITIMER_REAL, &often, nullptr) == 0);

    job rank{{.own_thread = own_rank() == 0}};
    const team world = rank.team();
    for (int round = 0; round < 10; ++round) {
      const std::size_t size = round % 2 == 0 ? 100 : 2 * mib;
      data arrived(size);
      std::array pending{world.recv(world.next(), 1, arrived).start(),
                         world.send(world.next(), 1, buffer::adopt(pattern(size, round))).start()};
      static_cast<void>(pending[0].test());
      CHECK(WEXITSTATUS(std::system("exit 7")) == 7);
      const int child = ::fork();
      if (child == 0) ::_exit(0);
      while (::waitpid(child, nullptr, 0) < 0 && errno == EINTR) continue;
      wait_all(pending);
      CHECK(same(arrived, pattern(size, round)));
    }
    CHECK(signal_handlers() == handlers);
    CHECK(rank.finish().message() == "");
    const itimerval never{};
    ::setitimer(ITIMER_REAL, &never, nullptr);
    CHECK(alarms > 0);
  });
}

TEST_CASE("a child that outlives its killed parent does not hide the death") {
  in_job({.ranks = 3, .keep_going = true, .survivors = 2}, [](team world) {
    trade_with_all(world, 100);
    int child = 0;
    if (world.rank() == 2) {
      child = ::fork();
      if (child == 0) ::_exit(static_cast<int>(::sleep(120)));
      // Out of the rank's process group, which the launcher may kill.
      REQUIRE(::setpgid(child, child) == 0);
      for (const int other : {0, 1}) world.send(other, 2, std::span{&child, 1}).synchronous().start().wait();
      die();
    }
    world.recv(2, 2, std::span{&child, 1}).start().wait();
    check_failure(outcome_of(world.recv(2, 3).timeout(60s)), errc::peer_lost, {"rank 2"});
    if (world.rank() == 1) return static_cast<void>(world.send(0, 4).start().wait());
    world.recv(1, 4).start().wait();
    REQUIRE_FALSE(has_ended(child));
    ::kill(child, SIGKILL);
  });
}

}  // namespace
}  // namespace comm::test
