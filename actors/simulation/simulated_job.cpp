#include "actors/simulation/simulated_job.hpp"

#include <comm/actors.hpp>

#include "actors/job/member.hpp"
#include "actors/node/worker_actor.hpp"
#include "transports/self/self.hpp"

namespace comm::detail {
namespace {

constexpr unsigned turns_per_stall = 64;

/// Gives the rank the drivers beside its link, and its record as if it were on `host`.
bytes equip(member& rank, const std::vector<driver_factory>& drivers, char host, bool has_root) {
  node& home = rank.home();
  transport_list transports = home.worker().transports();
  worker_address address = home.address();
  address.host = static_cast<std::uint64_t>(host);
  for (const auto& make : drivers) {
    const auto& added = transports.emplace_back(open_transport(home, make));
    address.parts.push_back({added->traits().name, added->traits().latency, added->driver_address()});
  }
  tell<&worker_actor::supervise>(home.worker(), std::move(transports));
  home.turns().progress_fully();
  if (has_root) rank.expect_root();
  const bytes record = rank.record();
  byte_reader in{record};
  in.get_block();
  byte_writer out;
  out.put_block(address.encode());
  out.put_raw(in.rest());
  return out.take();
}

}  // namespace

struct simulated_job::parts {
  /// When a rank's next turn is; the lot decides among equals.
  struct appointment {
    time_point when;
    std::uint64_t lot;
    int rank;

    friend auto operator<=>(const appointment&, const appointment&) = default;
  };

  struct seat {
    std::optional<member> rank;
    duration longest_turn{};
    time_point busy_until;
    std::optional<appointment> next;
    bool paused = false;
    bool ended = false;
    std::optional<status> outcome;
  };

  explicit parts(const simulated_job_options& options)
      : random{options.seed},
        network{static_cast<int>(options.hosts.size()), options.network, random.fork()},
        longest_stall{options.longest_stall},
        caf_config{options.caf != nullptr ? *options.caf : own_caf_config},
        seats(options.hosts.size()),
        remaining{seats.size()} {
    network.on_posted = std::bind_front(&parts::wake, this);
  }

  node_options options_for(int rank, const simulated_job_options& options) {
    node_options setup{options.config ? options.config(rank) : settings{}};
    // Otherwise the real clock decides in which turns timers fire.
    setup.config.descriptor_interval = {};
    setup.where = {.rank = rank,
                   .size = static_cast<int>(seats.size()),
                   .local_size = options.crowded ? 2 : 1,
                   .launcher = node::simulated_launcher};
    setup.host.config = &caf_config;
    if (options.program) setup.types = options.program->types;
    setup.time = &network;
    setup.only_driver = std::bind_front(&sim_network::make_link, &network, rank);
    return setup;
  }

  void wake(int rank, time_point when) {
    seat& place = seats[rank];
    when = std::max({when, network.now(), place.busy_until});
    if (place.ended || place.paused || when == time_point::max() || (place.next && place.next->when <= when)) return;
    if (place.next) agenda.erase(*place.next);
    agenda.insert(place.next.emplace(appointment{when, random.next(), rank}));
  }

  void strike_off(seat& place) {
    if (place.next) agenda.erase(*std::exchange(place.next, {}));
  }

  void end(seat& place) {
    strike_off(place);
    if (!std::exchange(place.ended, true)) --remaining;
  }

  void give_turn(int rank) {
    seat& place = seats[rank];
    loop& turns = place.rank->home().turns();
    turns.claim();
    const bool worked = network.step(rank) && turns.progress_fully() != 0;
    strike_off(place);
    if (network.was_killed(rank)) return end(place);
    if (place.rank->keeper().is_over()) {
      end(place);
      place.rank->home().close();
      if (!network.was_killed(rank)) place.outcome = place.rank->keeper().outcome();
      return;
    }
    const duration stall = random.one_in(turns_per_stall) ? random.up_to(longest_stall) : duration{};
    place.busy_until = network.now() + random.up_to(place.longest_turn) + stall + duration{1};
    const bool has_work = worked || turns.has_ready_actors();
    wake(rank, has_work ? network.now() : std::min(turns.next_timer(), network.next_arrival(rank)));
  }

  /// Actors that hold each other would outlive their system, unless they are told to exit.
  void wind_down(member& rank) {
    loop& turns = rank.home().turns();
    turns.claim();
    if (!rank.keeper().is_over()) tell<&steward::fail>(rank.keeper(), status{errc::closed, "the simulation has ended"});
    while (!rank.keeper().is_over())
      if (turns.progress_fully() == 0)
        network.advance_to(turns.next_timer());
      else
        network.advance_to(network.now() + std::chrono::microseconds{100});
  }

  rng random;
  sim_network network;
  time_point start = network.now();
  duration longest_stall;
  caf::actor_system_config own_caf_config;
  caf::actor_system_config& caf_config;
  std::set<appointment> agenda;
  std::vector<seat> seats;
  std::size_t remaining;
};

simulated_job::simulated_job(const simulated_job_options& options) : parts_{std::make_unique<parts>(options)} {
  if (size() == 0) throw error{errc::invalid_argument, "a simulated job needs a host's letter for each rank"};
  if (options.program) options.program->configure(parts_->caf_config);
  std::vector<bytes> records;
  for (int rank = 0; rank < size(); ++rank) {
    auto& place = parts_->seats[rank];
    std::vector<driver_factory> drivers{make_self_driver};
    if (options.network.memory == sim_memory::by_cpu)
      drivers.emplace_back(std::bind_front(&sim_network::make_memory, &network(), rank));
    records.push_back(equip(place.rank.emplace(parts_->options_for(rank, options)), drivers, options.hosts[rank],
                            options.program != nullptr));
    place.longest_turn = options.longest_turn / (1 << parts_->random.below(5));
    place.busy_until = network().now() + parts_->random.up_to(options.longest_stall);
  }
  for (auto& place : parts_->seats) {
    place.rank->announce(records);
    place.rank->join(records, options.program ? options.program->spawn_root : nullptr);
  }
}

simulated_job::~simulated_job() {
  // No rank may reach into the memory of one that is being taken apart.
  for (auto& place : parts_->seats) parts_->end(place);
  for (int rank = 0; rank < size(); ++rank) network().kill(rank);
  for (auto& place : parts_->seats) {
    parts_->wind_down(*place.rank);
    place.rank.reset();
  }
}

int simulated_job::size() const {
  return static_cast<int>(parts_->seats.size());
}

team simulated_job::world(int rank) const {
  return parts_->seats.at(rank).rank->world();
}

sim_network& simulated_job::network() const {
  return parts_->network;
}

duration simulated_job::elapsed() const {
  return network().now() - parts_->start;
}

// Running

bool simulated_job::run_until(const std::function<bool()>& done, duration limit) {
  // The caller may have given any of them work.
  for (int rank = 0; rank < size(); ++rank) parts_->wake(rank, network().now());
  for (const time_point deadline = detail::after(network().now(), limit); !done();) {
    if (parts_->agenda.empty() || parts_->agenda.begin()->when > deadline) {
      if (deadline != time_point::max()) network().advance_to(deadline);
      return false;
    }
    network().advance_to(parts_->agenda.begin()->when);
    parts_->give_turn(parts_->agenda.begin()->rank);
  }
  return true;
}

bool simulated_job::run(duration limit) {
  return run_until([this] { return parts_->remaining == 0; }, limit);
}

void simulated_job::after(int rank, duration delay, std::function<void()> action) {
  const time_point when = detail::after(network().now(), delay);
  parts_->seats.at(rank).rank->home().turns().run_at(when, std::move(action));
  parts_->wake(rank, when);
}

void simulated_job::spend(duration time) {
  network().advance_to(network().now() + time);
}

// Endings

void simulated_job::finish(int rank) {
  const member& own = *parts_->seats.at(rank).rank;
  if (own.has_root())
    caf::anon_send_exit(own.root_of(rank), caf::exit_reason::user_shutdown);
  else
    tell<&steward::on_root_ended>(own.keeper(), status{});
  parts_->wake(rank, network().now());
}

void simulated_job::fail(int rank, const status& reason) {
  tell<&steward::on_root_ended>(parts_->seats.at(rank).rank->keeper(), reason);
  parts_->wake(rank, network().now());
}

void simulated_job::kill(int rank) {
  parts_->end(parts_->seats.at(rank));
  network().kill(rank);
}

void simulated_job::kill_after(int rank, std::uint64_t steps) {
  network().kill_after(rank, steps);
}

void simulated_job::pause(int rank) {
  parts_->seats.at(rank).paused = true;
  parts_->strike_off(parts_->seats[rank]);
}

void simulated_job::resume(int rank) {
  parts_->seats.at(rank).paused = false;
  parts_->wake(rank, network().now());
}

std::uint64_t simulated_job::steps(int rank) const {
  return network().steps(rank);
}

bool simulated_job::was_killed(int rank) const {
  return network().was_killed(rank);
}

std::optional<status> simulated_job::outcome(int rank) const {
  return parts_->seats.at(rank).outcome;
}

}  // namespace comm::detail
