// Jobs for any launcher: cluster-rank SCENE [NUMBER...]. Each line of output starts with "rank R of N".
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <thread>

#include <comm/actors.hpp>

namespace {

using actor = caf::event_based_actor;

void say(const comm::team& team, const std::string& text) {
  std::cout << "rank " + std::to_string(team.rank()) + " of " + std::to_string(team.size()) + ' ' + text + '\n'
            << std::flush;
}

/// This process's share of the rings that it maps.
long ring_kilobytes() {
  std::ifstream mappings{"/proc/self/smaps"};
  long total = 0;
  bool is_ring = false;
  for (std::string line; std::getline(mappings, line);) {
    if (line.find('-') < line.find(':')) is_ring = line.find("comm-ring") != std::string::npos;
    if (is_ring && line.starts_with("Pss:")) total += std::stol(line.substr(4));
  }
  return total;
}

int all_to_all(std::size_t size, int rounds) {
  const comm::job job;
  const comm::team team = job.team();
  const std::size_t words = size / sizeof(int);
  std::vector<int> out(words * team.size());
  std::vector<int> in(out.size());
  const auto stamp = [&](int round, int from, int to) { return (round * team.size() + from) * team.size() + to; };
  for (int round = 0; round < rounds; ++round) {
    for (int peer = 0; peer < team.size(); ++peer)
      std::fill_n(&out[peer * words], words, stamp(round, team.rank(), peer));
    team.all_to_all(out, in).wait();
    for (int peer = 0; peer < team.size(); ++peer)
      if (std::count(&in[peer * words], &in[peer * words] + words, stamp(round, peer, team.rank())) !=
          std::ptrdiff_t(words))
        return 3;
  }
  team.barrier().wait();
  say(team, "has the right data, and kB of rings: " + std::to_string(ring_kilobytes()));
  team.barrier().wait();
  return 0;
}

/// Rank 1 is killed, and the others say what they saw.
int death() {
  const comm::job job;
  const comm::team team = job.team();
  if (team.rank() == 1) {
    for (int others = team.size() - 1; others != 0; --others) team.recv(comm::any_source, 0).wait();
    std::raise(SIGKILL);
  }
  try {
    team.send(1, 0).wait();
    team.recv(1, 0).wait();
  } catch (const comm::error& problem) {
    say(team, (problem.code() == comm::errc::peer_lost ? "saw: " : "is wrong: ") + std::string{problem.what()});
  }
  return 0;
}

/// Rank 1 aborts the job. The last rank is slow to clean up, or `is_stuck` in that for ever.
caf::behavior aborting(actor* self, comm::team team, bool is_stuck) {
  const bool is_last = team.rank() == team.size() - 1;
  comm::on_exit_message(self, [=](caf::exit_msg& order) {
    if (is_last && is_stuck) ::pause();
    if (is_last) std::this_thread::sleep_for(std::chrono::seconds{1});
    say(team, "has cleaned up");
    self->quit(order.reason);
  });
  comm::mail(self, 0).send(team[1]);
  return {[=, ready = 0](int) mutable {
    if (++ready == team.size()) comm::abort(team, "no licence");
  }};
}

/// Rank 1 aborts the job, while the last rank is busy outside the library for ever.
int deaf() {
  const comm::job job;
  const comm::team team = job.team();
  if (team.rank() == team.size() - 1) ::pause();
  if (team.rank() == 1) comm::abort(team, "no licence");
  return 0;
}

/// Every rank aborts, and then ignores the outcome.
int unaware() {
  comm::job job;
  comm::abort(job.team(), "no licence");
  static_cast<void>(job.finish());
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words{argv + 1, argv + argc};
  const std::string& scene = words.at(0);
  if (scene == "all-to-all") return all_to_all(std::stoul(words.at(1)), std::stoi(words.at(2)));
  if (scene == "death") return death();
  if (scene == "deaf") return deaf();
  if (scene == "unaware") return unaware();
  return comm::run(argc, argv, [=](actor* self, comm::team team) { return aborting(self, team, scene == "stuck"); });
}
