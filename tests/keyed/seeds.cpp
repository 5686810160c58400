// Random deaths, restarts, joins, departures, pauses and cuts, while every rank counts up a few keys.
// LIBCOMM_TEST_SEEDS=FIRST-LAST runs other seeds.
#include <random>

#include "tests/keyed/counters.hpp"
#include "tests/support/process.hpp"

namespace comm::test {
namespace {

constexpr int keys = 12;
constexpr int most_ranks = 6;

struct key_history {
  number asked = 0;
  /// Two owners, a lost save or a repeated effect would show as a value that comes twice or not at all.
  std::set<number> answered;
  bool is_lost = false;
};

struct history {
  std::array<key_history, keys> by_key;
  /// A rank that is killed after it has left runs on for a moment, and finds all its links closed.
  std::set<int> killed_leavers;
  bool is_on = true;
};

task<> count_up(rank_context here, std::shared_ptr<history> log, std::uint64_t seed, int times) {
  std::minstd_rand random{static_cast<std::uint32_t>(seed + 1)};
  for (int pause = 50; log->is_on && times-- != 0; pause = random() % 8 == 0 ? 50 : std::min(pause * 8, 2'000'000)) {
    const std::size_t key = random() % keys;
    key_history& past = log->by_key[key];
    const number known = past.answered.empty() ? 0 : *past.answered.rbegin();
    ++past.asked;
    auto result = co_await as_expected(
        mail(here.self, caf::add_atom_v, number{1}).request(here.counters.once(key), caf::infinite));
    if (result) {
      const number value = *result;
      CHECK(value > known);
      CHECK(past.answered.insert(value).second);
    } else if (const status failure = to_status(result.error()); failure.code() != errc::closed) {
      if (log->killed_leavers.contains(here.members.rank()) && contains(failure.message(), "this rank has left")) break;
      CHECK_MESSAGE(contains(failure.message(), "is lost"), failure);
      past.is_lost = true;
    }
    co_await sleep(std::chrono::microseconds{random() % pause});
  }
}

class trial {
public:
  trial(std::uint64_t seed, const std::string& directory)
      : random_{seed},
        has_disk_{!directory.empty()},
        job_{{.ranks = ranks_,
              .seed = seed,
              .kind = {.name = "counter", .directory = directory, .idle_time = 300ms},
              .hosts = seed % 2 == 0 ? ranks_ : 1}},
        has_hosts_{seed % 2 == 0} {}

  void run() {
    for (int rank = 0; rank < ranks_; ++rank) load(rank);
    for (int event = 0; event < 5; ++event) {
      // Mostly within the recovery from the event before.
      job_.pass(std::chrono::microseconds{random_() % (random_() % 3 == 0 ? 200'000 : 3000)});
      disturb();
    }
    job_.pass(100ms);
    log_->is_on = false;
    job_.pass(40s);
    verify();
    for (const int rank : leavers_) {
      const auto is_over = [&] { return !is_running(rank) || !is_running(spared_); };
      CHECK_MESSAGE(job_.simulated.run_until(is_over, 1min), rank, " has not left");
    }
    job_.finish();
    for (int rank = 0; rank < ranks_; ++rank) {
      const status end = job_.simulated.outcome(rank);
      CHECK_MESSAGE(!contains(end.message(), "did not end"), end);
    }
  }

private:
  [[nodiscard]] bool is_running(int rank) const { return job_.simulated.outcome(rank).code() == errc::timed_out; }

  void load(int rank) {
    job_.on(rank, [log = log_, seed = random_()](const rank_context& here) {
      for (std::uint64_t each = 0; each < 2; ++each) start(here.self, count_up, here, log, seed % 1'000'000 + each, -1);
    });
  }

  /// One rank, which differs by seed, is never chosen.
  void disturb() {
    const int victim = (spared_ + 1 + static_cast<int>(random_() % (ranks_ - 1))) % ranks_;
    const auto choice = random_() % 7;
    if (choice == 0 && ranks_ < most_ranks) {
      ranks_ = job_.simulated.add_rank() + 1;
      return load(ranks_ - 1);
    }
    if (choice <= 2) {
      deaths_ += is_running(victim) ? 1 : 0;
      if (leavers_.erase(victim) != 0) log_->killed_leavers.insert(victim);
      job_.restart(victim);
      return load(victim);
    }
    if (!is_running(victim)) return;
    if (choice == 3) {
      leavers_.insert(victim);
      // These go on after it has left. A cut would hold them up for longer than the end of a rank waits.
      const auto last_counts = [log = log_, seed = job_.simulated.steps(victim)](rank_context here) {
        return count_up(std::move(here), log, seed % 1'000'000, 4);
      };
      if (!has_hosts_) job_.run_beside_root(victim, last_counts);
      return job_.leave(victim);
    }
    if (choice == 4) {
      job_.simulated.pause(victim);
      job_.pass(std::chrono::milliseconds{random_() % 500});
      return job_.simulated.resume(victim);
    }
    ++deaths_;
    if (leavers_.contains(victim)) log_->killed_leavers.insert(victim);
    if (choice == 5 || !has_hosts_)
      return job_.simulated.kill_after(victim, job_.simulated.steps(victim) + random_() % 50);
    has_cut_ = true;
    for (int other = 0; other < ranks_; ++other)
      if (other != victim && random_() % 3 != 0) job_.simulated.cut(victim, other);
  }

  void verify() {
    // A cut may leave the spared rank without a majority.
    if (!has_cut_) REQUIRE_MESSAGE(is_running(spared_), job_.simulated.outcome(spared_));
    for (int key = 0; key < keys && is_running(spared_); ++key) {
      const auto last = job_.start(spared_, counter_job::once(std::to_string(key)), caf::add_atom_v, number{0});
      REQUIRE(job_.simulated.run_until([&] { return last->has_come() || !is_running(spared_); }, 2min));
      const key_history& past = log_->by_key[key];
      if (!is_running(spared_) || last->failure.code() == errc::closed) return;
      if (!last->value) {
        CHECK_MESSAGE(contains(last->failure.message(), "is lost"), last->failure);
        CHECK((deaths_ >= 2 && !has_disk_));
        continue;
      }
      CHECK_FALSE(past.is_lost);
      CHECK(last->value >= (past.answered.empty() ? 0 : *past.answered.rbegin()));
      CHECK(last->value <= past.asked);
    }
  }

  std::mt19937_64 random_;
  int ranks_ = 3 + static_cast<int>(random_() % 3);
  int spared_ = static_cast<int>(random_() % ranks_);
  bool has_disk_;
  std::shared_ptr<history> log_ = std::make_shared<history>();
  counter_job job_;
  bool has_hosts_;
  bool has_cut_ = false;
  int deaths_ = 0;
  std::set<int> leavers_;
};

TEST_CASE("under random failures each repeatable request takes effect once, and no acknowledged save is lost") {
  const char* wish = std::getenv("LIBCOMM_TEST_SEEDS");
  const std::string range = wish != nullptr ? wish : "1-60";
  const std::uint64_t last = std::stoull(range.substr(range.find('-') + 1));
  for (std::uint64_t seed = std::stoull(range); seed <= last; ++seed) {
    CAPTURE(seed);
    std::optional<scratch_directory> folder;
    if (seed % 25 == 0) folder.emplace();
    trial{seed, folder ? folder->path() : ""}.run();
  }
}

TEST_CASE("a leaver whose parent dies as the others let it go still leaves") {
  // In each, the last entry is decided on a rank that is not the leaver's neighbour.
  for (const std::uint64_t seed : {23602, 32642, 41640, 42234, 45378}) {
    CAPTURE(seed);
    trial{seed, ""}.run();
  }
}

}  // namespace
}  // namespace comm::test
