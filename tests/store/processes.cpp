// Several processes on one store, and their deaths.
#include <list>

#include "tests/store/client.hpp"

using namespace comm;
using namespace comm::test;

namespace {

constexpr int ranks = 4;

std::string key_of(int rank, int number) {
  return std::to_string(rank) + "/" + std::to_string(number);
}

/// Some span several pages.
std::string sized_state(int number) {
  return std::string(number * 997 % 9000, static_cast<char>(number));
}

/// Goes on from `acknowledged`, with a few writes in flight.
void write_up_to(const store_options& options, int rank, std::atomic<int>& acknowledged, int end) {
  client store{options};
  store.opened.check();
  std::list<std::future<status>> pending;
  for (int next = acknowledged; acknowledged < end; ++acknowledged) {
    for (; pending.size() < 3 && next < end; ++next)
      pending.push_back(store.start(change_of(key_of(rank, next), sized_state(next), rank, 1)));
    await(std::move(pending.front())).check();
    pending.pop_front();
  }
}

void require_acknowledged(const store_options& options, const shared_counters& acknowledged) {
  client store{options};
  store.opened.check();
  for (int rank = 0; rank < ranks; ++rank)
    for (int number = 0; number < acknowledged[rank]; ++number)
      REQUIRE((store.get(key_of(rank, number)) == sized_state(number)));
}

}  // namespace

TEST_CASE("ranks create one store together and write to it at the same time") {
  for (int round = 0; round < 10; ++round) {
    const scratch_directory scratch;
    const store_options options{.directory = scratch / "a/b", .job = 1, .spans_hosts = round % 2 == 0};
    const auto acknowledged = make_counters();
    std::list<child> job;
    for (int rank = 0; rank < ranks; ++rank)
      job.emplace_back([&] { write_up_to(options, rank, acknowledged[rank], 30); });
    for (child& each : job) REQUIRE(each.succeeds());
    require_acknowledged(options, acknowledged);
  }
}

TEST_CASE("killing ranks during their commits loses no acknowledged write, and stops no other rank") {
  const scratch_directory scratch;
  const auto acknowledged = make_counters();
  for (int round = 0; round < 16; ++round) {
    // A job also recovers what one with the other kind of journal has left.
    const store_options options{.directory = scratch.path(), .job = 1U + round, .spans_hosts = round % 4 < 2};
    std::list<child> job;
    for (int rank = 0; rank < ranks; ++rank)
      job.emplace_back([&] { write_up_to(options, rank, acknowledged[rank], 100'000); });
    for (int rank = 0; rank < ranks; ++rank, job.pop_front()) {
      const int goal = acknowledged[rank] + 5;
      REQUIRE(eventually([&] { return acknowledged[rank] >= goal; }));
    }
  }
  require_acknowledged({.directory = scratch.path()}, acknowledged);
}

TEST_CASE("killing a rank as it creates the store leaves one that opens") {
  for (const char* file : {"job.lock", "state.db.new", "state.db", "state.db-wal"})
    for (int round = 0; round < 5; ++round) {
      const scratch_directory scratch;
      const auto acknowledged = make_counters();
      child first{[&] { write_up_to({.directory = scratch.path(), .job = 1}, 0, acknowledged[0], 100'000); }};
      // Without a pause, because the draft is there only for a moment.
      const auto deadline = std::chrono::steady_clock::now() + 30s;
      while (!std::filesystem::exists(scratch / file) && acknowledged[0] == 0)
        if (std::chrono::steady_clock::now() > deadline) FAIL("the rank has not started");
      first.kill();
      require_acknowledged({.directory = scratch.path(), .job = 2}, acknowledged);
      CHECK(!std::filesystem::exists(scratch / "state.db.new"));
    }
}

TEST_CASE("a second job is refused while the first runs, and gets in if that ends meanwhile") {
  const scratch_directory scratch;
  const auto acknowledged = make_counters();
  child first{[&] { write_up_to({.directory = scratch.path(), .job = 1}, 0, acknowledged[0], 1'000'000); }};
  REQUIRE(eventually([&] { return acknowledged[0] > 0; }));
  const store_options options{.directory = scratch.path(), .job = 2, .verifies = false};
  client refused{options};
  require_failure(refused.opened, errc::already_exists, scratch.path(), "in use by another job");
  CHECK(refused.read("key").outcome.message() == refused.opened.message());
  const int before = acknowledged[0];
  auto waiting = std::async(std::launch::async, [&] { return client{options}.opened; });
  REQUIRE(eventually([&] { return acknowledged[0] > before + 10; }));
  first.kill();
  CHECK(await(std::move(waiting)).ok());
}

TEST_CASE("a job whose lock file was removed writes nothing once another has taken over") {
  const scratch_directory scratch;
  client first{{.directory = scratch.path(), .job = 1}};
  std::filesystem::remove(scratch / "job.lock");
  client second{{.directory = scratch.path(), .job = 2}};
  require_failure(first.write(change_of("key", "x")), errc::already_exists, scratch.path(), "taken over");
  CHECK(!second.get("key"));
}

TEST_CASE("a rank of several hosts cannot join a job that opened the store for one") {
  const scratch_directory scratch;
  const client first{{.directory = scratch.path()}};
  require_failure(client{{.directory = scratch.path(), .spans_hosts = true}}.opened, errc::mismatch, scratch.path(),
                  "one host");
}
