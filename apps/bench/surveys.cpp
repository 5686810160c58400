// Measurements that do not use batches: the distribution of single latencies, and a rank's resource use.
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <thread>

#include <comm/job.hpp>

#include "bench/json_result.hpp"
#include "bench/plan.hpp"
#include "standard_output.hpp"

namespace bench {
namespace {

void print(const options& chosen, int ranks, std::uint64_t bytes, const metrics& values) {
  if (chosen.json) {
    std::cout << to_json({.test = chosen.test, .ranks = ranks, .bytes = bytes, .values = values}, /*digits=*/6) << '\n';
    return;
  }
  for (const auto& [name, value] : values) std::cout << name << ' ' << value << '\n';
}

/// Passes the token once around all ranks.
void pass_token(const comm::team& team, const comm::buffer& out, std::span<std::byte> in) {
  auto arrival = team.recv(team.prev(), 0, in).start();
  if (team.rank() != 0) arrival.wait();
  team.send(team.next(), 0, out.view()).start().wait();
  arrival.wait();
}

/// Times each round trip separately. The times include the two clock reads.
metrics spread(const comm::team& team, std::uint64_t bytes, std::chrono::milliseconds pause) {
  const comm::buffer out = payload(bytes);
  comm::buffer in{bytes};
  const auto target = in.writable();
  std::vector<double> trips(pause.count() == 0 ? 200000 : 200);
  for (int warm_up = 0; warm_up < 2000; ++warm_up) pass_token(team, out, target);
  for (auto& trip : trips) {
    if (team.rank() == 0 && pause.count() != 0) std::this_thread::sleep_for(pause);
    const auto start = std::chrono::steady_clock::now();
    pass_token(team, out, target);
    trip = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }
  check_payload(in.view(), bytes);
  std::ranges::sort(trips);
  return {{"median_us", trips[trips.size() / 2] / 2}, {"p99_us", trips[trips.size() * 99 / 100] / 2}};
}

/// The process's proportional set size: its private memory, plus half of each ring that it shares with a peer.
double own_megabytes() {
  std::ifstream totals{"/proc/self/smaps_rollup"};
  double kib = 0;
  for (std::string line; std::getline(totals, line);)
    if (line.starts_with("Pss_Anon:") || line.starts_with("Pss_Shmem:"))
      kib += std::stod(line.substr(line.find(':') + 1));
  return kib * 1024 / 1e6;
}

/// Measures after enough traffic with both neighbours to touch every page of the rings.
metrics footprint(const comm::team& team) {
  const comm::buffer out = payload(16 << 10);
  comm::buffer in{out.size()};
  for (int round = 0; round < 40; ++round) {
    auto arrival = team.recv(team.prev(), 0, in.writable()).start();
    team.send(team.next(), 0, out.view()).start().wait();
    arrival.wait();
  }
  const std::filesystem::directory_iterator open_files{"/proc/self/fd"};
  const std::array<double, 2> own{own_megabytes(), static_cast<double>(std::distance(open_files, {}) - 1)};
  // Round the ring, because sending to rank 0 would open the connections that are being counted.
  std::array<double, 2> most{};
  if (team.rank() == 0) team.send(team.next(), 1, most).start().wait();
  team.recv(team.prev(), 1, most).start().wait();
  if (team.rank() != 0) {
    most = {std::max(most[0], own[0]), std::max(most[1], own[1])};
    team.send(team.next(), 1, most).start().wait();
  }
  return {{"mb", most[0]}, {"descriptors", most[1]}, {"rank_0_mb", own[0]}, {"rank_0_descriptors", own[1]}};
}

}  // namespace

void run_survey(const comm::team& team, const options& chosen) {
  check_ranks(chosen, team.size());
  for (const auto bytes : chosen.sizes) {
    const std::chrono::milliseconds pause{chosen.test == "wakeup" ? 10 : 0};
    const metrics values = chosen.test == "footprint" ? footprint(team) : spread(team, bytes, pause);
    if (team.rank() == 0) print(chosen, team.size(), bytes, values);
    app::flush_standard_output();
  }
}

}  // namespace bench
