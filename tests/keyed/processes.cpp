// Keyed actors in real processes. LIBCOMM_TEST_KILLS=N sets how many ranks the bank loses.
#include <csignal>
#include <random>
#include <thread>

#include "tests/keyed/counters.hpp"
#include "tests/support/actors.hpp"

namespace comm::test {
namespace {

constexpr const char* key_of_job = "a key that is long enough for any address";
constexpr const char* launcher = COMM_BIN_DIR "/comm-run";
constexpr const char* bank = COMM_BIN_DIR "/comm-bank";

TEST_CASE("comm-bank keeps its total on any number of ranks") {
  for (const char* ranks : {"1", "3"}) {
    const outcome result =
        run({launcher, "-n", ranks, bank, "--accounts", "3000", "--transfers", "3000", "--rounds", "2"});
    INFO(result);
    CHECK(result.out == "round 1: the total is 300000\nround 2: the total is 300000\n");
    CHECK(result.status == 0);
  }
}

TEST_CASE("comm-bank keeps its total while ranks are killed and started again") {
  const char* wish = std::getenv("LIBCOMM_TEST_KILLS");
  const int kills = wish != nullptr ? std::stoi(wish) : 6;
  process job{{launcher, "-n", "4", "--restart", "1000000", "sh", "-c", R"(echo "pid $COMM_RANK $$"; exec "$0" "$@")",
               bank, "--accounts", "4000", "--transfers", "4000", "--rounds", "1000000"},
              {.deadline = 60s + kills * 10s}};
  std::map<int, int> pids;
  std::minstd_rand random{1};
  for (int done = 0; done <= kills; ++done) {
    // A whole round saves in nearly every shard, which makes those wait for their new backups.
    for (int rounds = 0; rounds < 2;) {
      const std::string line = job.wait_for_line();
      if (line.starts_with("pid ")) {
        pids[std::stoi(line.substr(4))] = std::stoi(line.substr(6));
      } else {
        REQUIRE(line.ends_with("the total is 400000"));
        rounds += pids.size() == 4 ? 1 : 0;
      }
    }
    std::this_thread::sleep_for(std::chrono::microseconds{random() % 20'000});
    if (done != kills) ::kill(pids.extract(1 + static_cast<int>(random() % 3)).mapped(), SIGKILL);
  }
}

number add_and_wait(const caf::scoped_actor& self, const caf::actor& to, number amount) {
  number sum = -1;
  mail(self, caf::add_atom_v, amount)
      .request(to, caf::infinite)
      .receive([&](number value) { sum = value; }, [](const caf::error& reason) { FAIL_CHECK(to_status(reason)); });
  return sum;
}

caf::behavior run_sum(caf::event_based_actor* /*self*/, const stored<number>& sum) {
  return {[=](caf::add_atom, number amount) { return *sum += amount, sum.save(), *sum; }};
}

TEST_CASE("keyed actors run in the application's own actor system") {
  in_processes({.ranks = 3}, [] {
    caf::actor_system_config config;
    register_types<>(config);
    caf::actor_system system{config};
    job rank{{.system = &system}};
    const auto sums = keyed<number>(rank.team(), {.name = "sum", .most_living = 4}, run_sum);
    const caf::scoped_actor self{system};
    for (int key = 0; key < 200; ++key) add_and_wait(self, sums.once(key % 50), 1);
    rank.team().barrier().wait();
    for (int key = 0; key < 50; ++key) CHECK(add_and_wait(self, sums[key], 0) == 12);
  });
}

TEST_CASE("a slow keyed actor holds its senders back") {
  const auto root = [](caf::event_based_actor* self, team members) -> task<> {
    const auto slow = [](caf::event_based_actor* /*self*/, const stored<>& /*state*/, int rank) {
      const auto handled = std::make_shared<number>();
      return caf::behavior{[=](caf::join_atom) { return rank; }, [=](caf::get_atom) { return *handled; },
                           [=](const std::string& /*text*/) {
                             std::this_thread::sleep_for(200us);
                             ++*handled;
                           }};
    };
    const auto sinks = keyed(members, {.name = "sink"}, slow, members.rank());
    int key = 0;
    while (int{co_await mail(self, caf::join_atom_v).request(sinks[key], caf::infinite)} == 0) ++key;
    if (members.rank() != 0) co_return;
    // It is urgent, and so shows how far the actor had come when the last message was on its way.
    constexpr number count = 3000;
    for (number sent = 0; sent < count; ++sent) mail(self, std::string(4096, 'x')).send(sinks[key]);
    const number handled = co_await mail(self, caf::get_atom_v).urgent().request(sinks[key], caf::infinite);
    CHECK(handled > count - 500);
  };
  in_roots({.environment = {{"COMM_MAIL_BUDGET", "256K"}, {"COMM_BACKLOG_LIMIT", "256K"}}}, root);
}

/// Serves until its input ends.
void serve_clients(caf::blocking_actor* /*self*/, const team& members) {
  keyed<number>(members, {.name = "sum"}, run_sum);
  std::cout << "serving " << members.rank() << ' ' << listen(members, "127.0.0.1:0", key_of_job) << ' ' << ::getpid()
            << std::endl;
  if (members.rank() == 0) std::cin.get();
}

TEST_CASE("a job that serves clients" * doctest::skip()) {
  if (std::getenv("COMM_RANK") != nullptr) CHECK(run(run_options{}, serve_clients) == 0);
}

TEST_CASE("a client's requests take effect once, while its entry ranks die one after the other") {
  process server{{launcher, "-n", "4", "--keep-going", std::filesystem::read_symlink("/proc/self/exe"), "--no-skip",
                  "--test-case=a job that serves clients"}};
  std::vector<std::string> addresses;
  std::vector<int> pids;
  for (const int rank : {3, 2, 1}) {
    std::istringstream line{server.wait_for_line("serving " + std::to_string(rank)).substr(10)};
    std::string port;
    line >> port >> pids.emplace_back();
    addresses.push_back("127.0.0.1:" + port);
  }
  const auto root = [&](caf::event_based_actor* self, team members) -> task<> {
    const keyed_client other{members, addresses, key_of_job};
    const keyed_actors<> sums{other, "sum"};
    const auto add = [&](int key) -> task<number> {
      const number sum = co_await mail(self, caf::add_atom_v, number{1}).request(sums.once(key), caf::infinite);
      co_return sum;
    };
    for (number round = 1; round <= 30; ++round) {
      std::vector<task<number>> open;
      for (int key = 0; key < 100; ++key) open.push_back(add(key));
      if (round % 10 == 5 && round < 20)
        start(self, [pid = pids[round / 10]]() -> task<> {
          co_await sleep(300us);
          ::kill(pid, SIGKILL);
        });
      const std::vector<number> results = co_await all(std::move(open));
      CHECK(std::ranges::count(results, round) == 100);
    }
    const keyed_actors<> unknown{other, "unknown"};
    const auto missed = co_await as_expected(mail(self, caf::get_atom_v).request(unknown[1], caf::infinite));
    CHECK(to_status(missed.error()).code() == errc::not_found);

    const keyed_actors<> refused{keyed_client{members, {addresses[2]}, "another key that is long enough"}, "sum"};
    const auto denied = co_await as_expected(mail(self, caf::get_atom_v).request(refused[1], caf::infinite));
    CHECK(to_status(denied.error()).code() == errc::refused);

    const keyed_actors<> gone{keyed_client{members, {addresses[0]}, key_of_job, 100ms}, "sum"};
    const auto unheard = co_await as_expected(mail(self, caf::get_atom_v).request(gone[1], caf::infinite));
    CHECK(to_status(unheard.error()).code() == errc::unreachable);
  };
  CHECK(run(run_options{}, root) == 0);
  server.wait();
}

}  // namespace
}  // namespace comm::test
