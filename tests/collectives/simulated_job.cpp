#include "tests/collectives/simulated_job.hpp"

#include "actors/job/member.hpp"
#include "transports/sim/sim.hpp"

namespace comm::test {

using namespace detail;

namespace {

bytes moved_to_host(const bytes& record, char host) {
  byte_reader in{record};
  auto address = worker_address::decode(in.get_block());
  address.host = static_cast<std::uint64_t>(host);
  byte_writer out;
  out.put_block(address.encode());
  out.put_raw(in.rest());
  return out.take();
}

}  // namespace

struct simulated_job::parts {
  explicit parts(std::uint64_t seed) : network{{.seed = seed, .max_frame = 1 << 16, .capacity = 1 << 18}} {}

  sim_network network;
  std::deque<member> ranks;
  std::set<int> paused;
};

simulated_job::simulated_job(const options& shape) : parts_{std::make_unique<parts>(shape.seed)} {
  const int count = static_cast<int>(shape.hosts.size());
  std::vector<bytes> records;
  for (int rank = 0; rank < count; ++rank) {
    node_options setup{.where = placement{.rank = rank, .size = count, .local_size = shape.crowded ? 2 : 1}};
    setup.time = &parts_->network;
    setup.only_driver = [this](const driver_context& context) { return parts_->network.make_driver(context); };
    records.push_back(moved_to_host(parts_->ranks.emplace_back(std::move(setup)).record(), shape.hosts[rank]));
  }
  for (auto& each : parts_->ranks) each.join(records, nullptr);
}

simulated_job::~simulated_job() = default;

int simulated_job::size() const {
  return static_cast<int>(parts_->ranks.size());
}

team simulated_job::world(int rank) const {
  return parts_->ranks[rank].world();
}

bool simulated_job::run_until(const std::function<bool()>& done, duration limit) {
  sim_network& network = parts_->network;
  for (const time_point deadline = network.now() + limit; !done();) {
    bool busy = false;
    time_point next = deadline;
    for (int rank = 0; rank < size(); ++rank) {
      if (parts_->paused.contains(rank)) continue;
      loop& turns = parts_->ranks[rank].home().turns();
      busy |= turns.progress_fully() != 0 || turns.has_ready_actors();
      next = std::min(next, turns.next_timer());
    }
    if (busy) continue;
    if (network.now() >= deadline) return false;
    // What has arrived for a paused rank hides the next arrival, so the clock then moves in small steps.
    const time_point arrival = network.next_arrival();
    const duration stride = std::chrono::microseconds{arrival <= network.now() ? 1000 : 20};
    network.advance_to(std::min(next, std::max(arrival, network.now() + stride)));
  }
  return true;
}

void simulated_job::kill(int rank) {
  parts_->network.kill(parts_->ranks[rank].home().self().id);
  pause(rank);
}

void simulated_job::pause(int rank) {
  parts_->paused.insert(rank);
}

}  // namespace comm::test
