// Kills a rank or the launcher of a real job at a random moment. The seed decides all but the kernel's timing.
#include <sys/syscall.h>

#include <csignal>
#include <iostream>
#include <sstream>
#include <thread>

#include "libcomm/os/host.hpp"
#include "libcomm/units.hpp"
#include "tests/kills/sandbox.hpp"
#include "tests/support/soak.hpp"
#include "transports/sim/rng.hpp"

namespace comm::test {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

constexpr int rounds = 12;

enum class moment { start_up, work, end };
constexpr std::array moment_names{"in start-up", "at work", "at the end"};

struct trial {
  std::uint64_t seed;
  std::string transports;
  int ranks;
  bool keeps_going;
  /// -1 for the launcher.
  int victim;
  moment when;
  /// Of the moment's length, in thousandths.
  int share;
  std::map<std::string, std::string> environment;
};

/// How long each `moment` lasts in a job that nobody disturbs.
using timetable = std::array<duration, 3>;

trial draw_trial(const soak_case& which) {
  detail::rng random{which.seed};
  constexpr std::array links{"shm,cma", "shm", "tcp", "ofi"};
  trial made{which.seed, links.at(which.seed % (HAVE_OFI != 0 ? 4 : 3))};
  made.ranks = which.ranks != 0 ? std::max(which.ranks, 2) : random.between(2, 4);
  made.victim = random.one_in(4) ? -1 : random.below(made.ranks);
  made.keeps_going = !random.one_in(5);
  made.when = random.pick({moment::start_up, moment::start_up, moment::work, moment::work, moment::work, moment::end});
  // Connections are made in the first instants of work.
  made.share = random.one_in(3) ? static_cast<int>(random.scaled(std::size_t{100})) : random.below(1000);
  if (made.when == moment::start_up && random.one_in(2)) made.share = 1000 - made.share;
  made.environment = {{"COMM_TRANSPORTS", made.transports},
                      {"COMM_INTERFACES", "lo"},
                      {"COMM_DIRECT", random.one_in(4) ? "off" : "on"},
                      {"COMM_BULK", random.pick({"auto", "read", "split", "copy"})}};
  if (made.transports == "ofi") made.environment["COMM_OFI_PROVIDER"] = "tcp";
  return made;
}

std::string rank_name(int rank) {
  return "rank " + std::to_string(rank);
}

class killer {
public:
  soak_result try_seed(const soak_case& which) {
    const trial plan = draw_trial(which);
    const std::string victim = plan.victim < 0 ? "the launcher" : rank_name(plan.victim);
    const char* when = moment_names.at(static_cast<std::size_t>(plan.when));
    std::ostringstream story;
    story << "killing " << victim << " of " << plan.ranks << ' ' << when << " over " << plan.transports
          << (plan.keeps_going ? ", with --keep-going: " : ": ");
    const auto [end, has_hit] = run_and_kill(plan);
    story << end;
    if (which.traces) std::cout << story.str() << '\n';

    soak_result result{judge(plan, end)};
    if (const auto left = sandbox_.leftovers(); !left.empty()) result.failure += "left " + detail::joined(left, ", ");
    if (!result.failure.empty()) result.failure += "; after " + story.str();
    if (!has_hit) {
      ++result.counts["too late to kill"];
      return result;
    }
    const bool had_begun = contains(end.out, " runs");
    for (const std::string& each :
         {"over " + plan.transports, std::string{had_begun ? "after the start" : "in start-up"},
          std::string{plan.victim < 0 ? "of the launcher" : "of a rank"}})
      ++result.counts["kills " + each];
    return result;
  }

private:
  [[nodiscard]] std::unique_ptr<process> launch(const trial& plan, int length) const {
    // Some jobs are endless, and must not outlive a soak that is interrupted.
    command words{"setpriv", "--pdeathsig", "KILL", COMM_RUN, "-n", std::to_string(plan.ranks)};
    if (plan.keeps_going) words.emplace_back("--keep-going");
    process_options options{sandbox_.environment()};
    options.environment.insert(plan.environment.begin(), plan.environment.end());
    return std::make_unique<process>(words + command{RANK_PROGRAM, std::to_string(plan.seed), std::to_string(length)},
                                     options);
  }

  const timetable& timetable_for(const trial& plan) {
    const auto [entry, is_new] = timetables_.try_emplace({plan.transports, plan.ranks});
    if (!is_new) return entry->second;
    auto last = steady_clock::now();
    const auto lap = [&] { return steady_clock::now() - std::exchange(last, steady_clock::now()); };
    const auto job = launch(plan, rounds);
    job->wait_for_line(" runs");
    entry->second[0] = lap();
    job->wait_for_line(" is done");
    entry->second[1] = lap();
    const outcome end = job->wait();
    // The process's exit is the greater part, and of no interest.
    entry->second[2] = lap() / 2;
    if (end.status != 0 || contains(end.out, "lost"))
      throw std::runtime_error{"an undisturbed job failed: " + end.out + end.err};
    return entry->second;
  }

  /// The launcher starts its ranks in order, and reaps none while all is well. False if the rank had ended.
  static bool kill_rank(const process& launcher, int rank) {
    std::vector<int> ranks;
    const auto has_started = [&] {
      ranks = children_of(launcher.pid());
      return std::ssize(ranks) > rank || has_ended(launcher.pid());
    };
    if (!eventually(has_started) || std::ssize(ranks) <= rank) return false;
    return kill_child(launcher, ranks[rank]);
  }

  /// By a pidfd, so that the number cannot have passed to another process.
  static bool kill_child(const process& launcher, int pid) {
    const detail::descriptor handle = detail::open_pidfd(pid);
    return handle && std::ranges::count(children_of(launcher.pid()), pid) != 0 && !has_ended(pid) &&
           ::syscall(SYS_pidfd_send_signal, handle.get(), SIGKILL, nullptr, 0) == 0;
  }

  std::pair<outcome, bool> run_and_kill(const trial& plan) {
    const duration delay = timetable_for(plan).at(static_cast<std::size_t>(plan.when)) * plan.share / 1000;
    // Ranks that could finish would hide a launcher that fails to take them along.
    const bool is_endless = plan.when != moment::end && (plan.victim < 0 || !plan.keeps_going);
    const auto job = launch(plan, is_endless ? 1 << 30 : plan.when == moment::end ? 1 : rounds);
    if (plan.when != moment::start_up) job->wait_for_line(" runs");
    const std::vector<int> ranks = children_of(job->pid());
    if (plan.when == moment::end) job->wait_for_line(" is done");
    std::this_thread::sleep_for(delay);
    if (plan.victim < 0)
      job->signal(SIGKILL);
    else if (plan.when == moment::start_up)
      kill_rank(*job, plan.victim);
    else if (std::ssize(ranks) == plan.ranks)
      kill_child(*job, ranks[plan.victim]);
    const outcome end = job->wait();
    return {end, end.status == 128 + SIGKILL};
  }

  static std::string judge(const trial& plan, const outcome& end) {
    if (contains(end.out, "BROKEN")) return "a rank saw a promise broken";
    if (contains(end.err, "internal error")) return "an invariant broke";
    if (plan.victim < 0) return end.status == 0 || end.status == 128 + SIGKILL ? "" : "the job failed by itself";
    const bool was_killed = contains(end.err, rank_name(plan.victim) + " was killed by signal 9");
    if (end.status != (was_killed ? 128 + SIGKILL : 0)) return "the launcher's status does not tell of the kill";
    for (int rank = 0; rank < plan.ranks; ++rank) {
      const std::string name = rank_name(rank);
      if (rank == plan.victim) continue;
      if (contains(end.err, name + " was killed") && plan.keeps_going) return name + " has crashed";
      // Otherwise the launcher ends them one by one.
      if (!plan.keeps_going) continue;
      if (contains(end.out, "lost " + name)) return name + " was taken for dead";
      if (contains(end.out, name + " runs") &&
          (!contains(end.out, name + " is done") || contains(end.err, name + " exited")))
        return name + " did not end well";
    }
    return {};
  }

  sandbox sandbox_;
  std::map<std::pair<std::string, int>, timetable> timetables_;
};

}  // namespace
}  // namespace comm::test

int main(int argc, char** argv) {
  std::optional<comm::test::killer> killer;
  return comm::test::soak_main(
      argc, argv, "kills", "Kills ranks and launchers of real jobs at random moments.",
      [&](const auto& which) { return (killer ? *killer : killer.emplace()).try_seed(which); });
}
