// Simulated jobs whose ranks regroup, agree and compete for a name, while they are killed, restarted, stopped and cut
// off. No name may have two owners, all ranks must get the same results, and the job must end.
#include <numeric>

#include <comm/simulation.hpp>

#include "libcomm/dispatcher.hpp"
#include "tests/support/soak.hpp"
#include "transports/sim/sim.hpp"

namespace comm::test {
namespace {

using namespace std::chrono_literals;
using detail::rng;

/// Longer than any cut takes to be settled, so that only a stopped rank misses it.
constexpr duration deadline = 90s;

/// A rank, and how often the test had restarted it.
using process = std::pair<int, int>;

struct model {
  void fail(const std::string& what) {
    if (result.failure.empty()) result.failure = what;
  }
  void note(int rank, const std::string& what) const {
    if (traces)
      std::printf("%10.6f rank %d %s\n", std::chrono::duration<double>{job->elapsed()}.count(), rank, what.c_str());
  }
  [[nodiscard]] bool runs(process which) {
    return which.second == generations[which.first] && job->outcome(which.first).message().ends_with("still runs");
  }
  /// All who get a result of that name must get the same, but what only the dead have known is decided anew.
  void compare(const std::string& name, process reporter, const std::vector<int>& values) {
    for (const auto& [other, theirs] : results[name])
      if (theirs != values && runs(other) && runs(reporter)) fail("the ranks differ on " + name);
    results[name][reporter] = values;
  }

  /// Short around troubles, and longer in the calm, where little can go wrong.
  duration nap(duration longest) { return random.scaled(longest) + 500ms + (job->elapsed() - last_trouble) / 4; }

  rng random;
  bool traces;
  duration last_trouble{};
  simulation* job = nullptr;
  bool is_over = false;
  soak_result result;
  std::map<std::string, std::map<process, std::vector<int>>> results;
  /// Those that hold the name, by their own belief.
  std::set<process> owners;
  /// How often each rank has been restarted by the test.
  std::map<int, int> generations;
  /// A rank that is put out while it is stopped cannot know that.
  std::set<int> once_paused;
};

/// The root's belief that it holds the name, which ends with its task.
class ownership {
public:
  ownership(model& all, process own) : all_{all}, process_{own} {
    for (const auto& [rank, generation] : all.owners)
      if (all.runs({rank, generation}) && all.runs(own) && !all.once_paused.contains(rank) &&
          !all.once_paused.contains(own.first))
        all.fail("ranks " + std::to_string(rank) + " and " + std::to_string(own.first) + " own one name");
    all.owners.insert(own);
    ++all.result.counts["names granted"];
  }
  ownership(const ownership&) = delete;
  ownership& operator=(const ownership&) = delete;
  ~ownership() { all_.owners.erase(process_); }

private:
  model& all_;
  process process_;
};

task<> compete(caf::event_based_actor* self, team world, model* all, process own) {
  while (!all->is_over) {
    co_await sleep(all->nap(8s));
    const caf::expected<void> claim = co_await as_expected(publish(world, "leader", caf::actor_cast<caf::actor>(self)));
    if (!claim) continue;
    {
      const ownership held{*all, own};
      all->note(own.first, "has the name");
      co_await sleep(all->random.up_to(30s));
    }
    co_await unpublish(world, "leader");
  }
}

/// True when all have seen that the test is over.
task<bool> go_round(team world, model* all, process own) {
  const regroup_options options{deadline};
  const regrouped now = co_await regroup(world, options);
  const std::string name = "team " + std::to_string(detail::messenger_access::communicator_of(now.team).context);
  const int rank = own.first;
  all->compare(name, own, now.job_rank_of);
  all->note(rank, "is in " + name + " of " + std::to_string(now.team.size()));
  ++all->result.counts["regroups"];
  const caf::expected<int> total = co_await as_expected(now.team.allreduce(rank + 0, sum));
  if (total && *total != std::reduce(now.job_rank_of.begin(), now.job_rank_of.end()))
    all->fail("a wrong sum in " + name);
  agreement end = co_await agree(now.team, all->is_over, deadline);
  end.missing.push_back(end.flag ? 1 : 0);
  all->compare("the agreement of " + name, own, end.missing);
  co_return end.flag;
}

task<> gather(team world, model* all, process own) {
  for (;; co_await sleep(all->nap(4s))) {
    const caf::expected<bool> is_done = co_await as_expected(go_round(world, all, own));
    if (is_done ? *is_done : all->is_over) co_return;
  }
}

task<> root(caf::event_based_actor* self, team world, model* all) {
  const int rank = this_member(world).rank;
  all->note(rank, "starts");
  const process own{rank, all->generations[rank]};
  co_await comm::all(compete(self, world, all, own), gather(world, all, own));
}

/// What happens to a job.
class troubles {
public:
  troubles(model& all, int ranks) : all_{all}, job_{*all.job}, ranks_{ranks} {}

  void strike(bool may_cut) {
    rng& random = all_.random;
    const int rank = random.one_in(3) ? 0 : random.below(ranks_);
    const int kind = random.below(may_cut ? 9 : 5);
    all_.note(rank, "meets trouble " + std::to_string(kind));
    all_.last_trouble = job_.elapsed();
    switch (kind) {
      case 0:
      case 1:
        job_.kill_after(rank, job_.steps(rank) + random.scaled(std::size_t{60}));
        ++all_.result.counts["kills"];
        break;
      case 2:
      case 3:
        ++all_.generations[rank];
        paused_.erase(rank);
        job_.restart(rank);
        ++all_.result.counts["restarts"];
        break;
      case 4: ranks_ = job_.add_rank() + 1; break;
      case 5:
        job_.pause(rank);
        paused_.insert(rank);
        all_.once_paused.insert(rank);
        ++all_.result.counts["pauses"];
        break;
      case 6: cut(rank, random.below(ranks_)); break;
      case 7: split(); break;
      default: mend();
    }
  }

  void mend() {
    for (const int rank : std::exchange(paused_, {})) job_.resume(rank);
    for (const auto& [a, b] : std::exchange(cuts_, {})) job_.heal(a, b);
  }

  [[nodiscard]] int ranks() const noexcept { return ranks_; }

private:
  void cut(int a, int b) {
    all_.note(a, "is cut from " + std::to_string(b));
    job_.cut(a, b);
    cuts_.emplace_back(a, b);
    ++all_.result.counts["cuts"];
  }

  void split() {
    const std::uint64_t sides = all_.random.next();
    for (int a = 0; a < ranks_; ++a)
      for (int b = 0; b < a; ++b)
        if ((sides >> a % 64 & 1) != (sides >> b % 64 & 1)) cut(a, b);
  }

  model& all_;
  simulation& job_;
  int ranks_;
  std::set<int> paused_;
  std::vector<std::pair<int, int>> cuts_;
};

soak_result heal(const soak_case& which) {
  model all{rng{which.seed}, which.traces};
  rng& random = all.random;
  simulation_options options{which.ranks != 0 ? which.ranks : random.between(2, random.one_in(8) ? 14 : 5),
                             random.next()};
  options.config.log = which.traces ? log_level::warning : log_level::off;
  options.config.direct = !random.one_in(4);
  simulation job = simulate(options, root, &all);
  all.job = &job;
  troubles fate{all, options.ranks};
  const bool may_cut = !random.one_in(3);
  for (int left = random.between(1, 8); left > 0; --left) {
    // Many come while the job still recovers from the one before, also just as a cut is noticed.
    const duration pause = random.pick(
        {random.scaled(duration{5ms}), random.up_to(3s), 9s + random.up_to(5s), random.scaled(duration{200s})});
    job.run_until([] { return false; }, pause);
    fate.strike(may_cut);
  }
  job.run_until([] { return false; }, random.up_to(30s));
  fate.mend();
  all.is_over = true;
  if (!job.run(20min)) all.fail("the job hangs");
  for (int rank = 0; rank < fate.ranks(); ++rank) {
    const status end = job.outcome(rank);
    all.note(rank, "has ended: " + end.message());
    const bool has_found_no_job =
        end.code() == errc::unreachable || end.message().starts_with("the job has ended before");
    if (!may_cut && !end.ok() && !end.message().ends_with("was killed") && !has_found_no_job)
      all.fail("rank " + std::to_string(rank) + " has failed without a cut: " + end.message());
    all.result.digest += job.steps(rank);
  }
  all.traces = false;
  return all.result;
}

}  // namespace
}  // namespace comm::test

int main(int argc, char** argv) {
  return comm::test::soak_main(argc, argv, "healing",
                               "Checks simulated jobs through deaths, restarts, pauses and cuts.", comm::test::heal);
}
