// Heat on a ring, without actors. Integers keep the result the same on any number of ranks.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <iostream>
#include <numeric>
#include <span>
#include <vector>

#include <comm/job.hpp>

namespace {

using namespace std::chrono_literals;
using cells = std::vector<std::int64_t>;

constexpr std::size_t cell_count = 1001;  // Odd, so that the shares are uneven.
constexpr int step_count = 200;
constexpr auto patience = 30s;
enum tag : std::uint64_t { leftward, rightward, never_sent };

cells first_state() {
  cells all(cell_count);
  for (std::size_t i = 0; i < cell_count; ++i) all[i] = static_cast<std::int64_t>(i * i % 97) * 1000;
  return all;
}

std::int64_t blend(std::int64_t left, std::int64_t middle, std::int64_t right) {
  return (left + 2 * middle + right) / 4;
}

cells solve_alone(cells now) {
  for (int step = 0; step < step_count; ++step) {
    const cells old = now;
    for (std::size_t i = 0; i < cell_count; ++i)
      now[i] = blend(old[(i + cell_count - 1) % cell_count], old[i], old[(i + 1) % cell_count]);
  }
  return now;
}

// `now` has a ghost cell at each end.
void advance(const comm::team& team, cells& now) {
  const std::span row{now};
  std::array halo{team.recv(team.prev(), rightward, row.first(1)).timeout(patience).start(),
                  team.recv(team.next(), leftward, row.last(1)).timeout(patience).start(),
                  team.send(team.prev(), leftward, row.subspan(1, 1)).timeout(patience).start(),
                  team.send(team.next(), rightward, row.last(2).first(1)).timeout(patience).start()};
  comm::wait_all(halo);
  const cells old = now;
  for (std::size_t i = 1; i + 1 < old.size(); ++i) now[i] = blend(old[i - 1], old[i], old[i + 1]);
}

// Each rank reads its share straight from rank 0's memory.
void fetch_share(const comm::team& team, std::size_t first, std::span<std::int64_t> share) {
  const cells all = team.rank() == 0 ? first_state() : cells{};
  comm::region source;
  if (team.rank() == 0) source = team.expose(all);
  team.broadcast(source, 0).timeout(patience).wait();
  team.get(source, first * sizeof(std::int64_t), share).timeout(patience).wait();
  team.barrier().timeout(patience).wait();  // Nobody reads any more.
  if (team.rank() == 0) team.withdraw(source).timeout(patience).wait();
}

bool solve(const comm::team& team) {
  comm::counts shares(team.size(), cell_count / team.size());
  shares.back() += cell_count % team.size();
  cells now(shares[team.rank()] + 2);
  const auto share = std::span{now}.subspan(1, now.size() - 2);
  fetch_share(team, shares.front() * team.rank(), share);
  for (int step = 0; step < step_count; ++step) advance(team, now);

  std::int64_t heat = std::reduce(share.begin(), share.end());
  std::int64_t peak = std::ranges::max(share);
  cells all(team.rank() == 0 ? cell_count : 0);
  std::array results{team.allreduce(heat, comm::sum).timeout(patience).start(),
                     team.allreduce(peak, comm::max).timeout(patience).start(),
                     team.gather(share, all, shares, 0).timeout(patience).start()};
  comm::wait_all(results);

  // A timeout must be an outcome that the program can go on from.
  const comm::completion silence = team.recv(comm::any_source, never_sent).timeout(10ms).result();
  const cells expected = solve_alone(first_state());
  if (silence.outcome.code() != comm::errc::timed_out || heat != std::reduce(expected.begin(), expected.end()) ||
      peak != std::ranges::max(expected) || (team.rank() == 0 && all != expected))
    return false;
  if (team.rank() == 0) std::cout << "stencil: heat " << heat << ", peak " << peak << '\n';
  return true;
}

}  // namespace

int main() try {
  comm::job job;
  comm::team ring;  // With tags of its own, as a library would want.
  job.team().dup(ring).timeout(patience).wait();
  const bool right = solve(ring);
  job.finish().check();
  if (!right) std::cerr << "stencil: a wrong result\n";
  return right ? 0 : 1;
} catch (const comm::error& failure) {
  std::cerr << "stencil: " << failure.status() << '\n';
  return 1;
}
