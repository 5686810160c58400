#include "actors/simulation/simulated_job.hpp"

#include <deque>

#include <comm/actors.hpp>

#include "actors/job/rank_runtime.hpp"
#include "transports/self/self.hpp"

namespace comm::detail {
namespace {

constexpr unsigned turns_per_stall = 64;

/// The rank's record as if it were on `host`.
bytes record_on(char host, const bytes& record) {
  byte_reader in{record};
  worker_address address = worker_address::decode(in.get_block());
  address.host = static_cast<std::uint64_t>(host);
  byte_writer out;
  out.put_block(address.encode());
  out.put_raw(in.rest());
  return out.take();
}

}  // namespace

struct simulated_job::parts {
  /// When a rank's next turn is; a random number decides among equals.
  struct scheduled_turn {
    time_point when;
    std::uint64_t tie_break;
    int station;

    friend auto operator<=>(const scheduled_turn&, const scheduled_turn&) = default;
  };

  /// One process. A restarted rank has a new one, at a new station of the network.
  struct rank_slot {
    std::optional<rank_runtime> rank;
    bytes record;
    bool has_started = false;
    duration longest_turn{};
    time_point busy_until;
    std::optional<scheduled_turn> next;
    bool paused = false;
    bool ended = false;
    std::optional<status> outcome;
  };

  explicit parts(simulated_job_options given)
      : options{std::move(given)},
        random{options.seed},
        network{static_cast<int>(options.hosts.size()), options.network, random.fork()},
        caf_config{options.caf != nullptr ? *options.caf : own_caf_config},
        stations(options.hosts.size()) {
    network.on_posted = std::bind_front(&parts::wake, this);
  }

  worker_options options_for(int rank, int station, bool joins_late) {
    worker_options setup{{options.config ? options.config(rank) : settings{}}};
    // Otherwise the real clock decides in which turns timers fire.
    setup.runtime.config.descriptor_interval = {};
    setup.runtime.where = {.rank = rank,
                           .size = static_cast<int>(stations.size()),
                           .local_size = options.crowded ? 2 : 1,
                           .job_key = job_key,
                           .launcher = runtime::simulated_launcher,
                           .joins_late = joins_late};
    setup.runtime.host.config = &caf_config;
    setup.runtime.time = &network;
    if (options.program) setup.types = options.program->types;
    setup.drivers = {std::bind_front(&sim_network::make_link, &network, station), make_self_driver};
    if (options.network.memory == sim_memory::by_cpu)
      setup.drivers.emplace_back(std::bind_front(&sim_network::make_memory, &network, station));
    return setup;
  }

  rank_slot& add_process(int rank, bool joins_late) {
    stations[rank] = static_cast<int>(slots.size());
    rank_slot& place = slots.emplace_back();
    ++remaining;
    roster& ranks = place.rank.emplace(options_for(rank, stations[rank], joins_late)).ranks();
    if (options.program && !joins_late) ranks.expect_root();
    place.record = record_on(options.hosts[rank], ranks.own_record());
    place.longest_turn = options.longest_turn / (1 << random.below(5));
    place.busy_until = network.now() + random.up_to(options.longest_stall);
    return place;
  }

  void start(rank_slot& place) {
    place.has_started = true;
    place.rank->start(options.program ? options.program->spawn_root : nullptr);
  }

  rank_slot& slot_of(int rank) { return slots[stations.at(rank)]; }

  void wake(int station, time_point when) {
    rank_slot& place = slots[station];
    when = std::max({when, network.now(), place.busy_until});
    if (place.ended || place.paused || when == time_point::max() || (place.next && place.next->when <= when)) return;
    if (place.next) schedule.erase(*place.next);
    schedule.insert(place.next.emplace(scheduled_turn{when, random.next(), station}));
  }

  void unschedule(rank_slot& place) {
    if (place.next) schedule.erase(*std::exchange(place.next, {}));
  }

  void end(rank_slot& place) {
    unschedule(place);
    if (!std::exchange(place.ended, true)) --remaining;
  }

  void give_turn(int station) {
    rank_slot& place = slots[station];
    loop& turns = place.rank->turns();
    turns.claim();
    const bool worked = network.step(station) && turns.progress_fully() != 0;
    unschedule(place);
    if (network.was_killed(station)) return end(place);
    const std::optional<status>& admission = place.rank->admission();
    if (!place.has_started && admission && admission->ok()) start(place);
    if (place.rank->supervisor().is_over() || (!place.has_started && admission)) {
      end(place);
      place.rank->frontend().close();
      if (!network.was_killed(station))
        place.outcome = place.has_started ? place.rank->supervisor().outcome() : *admission;
      return;
    }
    const duration stall = random.one_in(turns_per_stall) ? random.up_to(options.longest_stall) : duration{};
    place.busy_until = network.now() + random.up_to(place.longest_turn) + stall + duration{1};
    const bool has_work = worked || turns.has_ready_actors();
    wake(station, has_work ? network.now() : std::min(turns.next_timer(), network.next_arrival(station)));
  }

  /// Actors that hold each other would outlive their system, unless they are told to exit.
  void wind_down(rank_slot& place) {
    rank_runtime& rank = *place.rank;
    loop& turns = rank.turns();
    turns.claim();
    if (!place.has_started) return;
    if (!rank.supervisor().is_over())
      tell(rank.supervisor(), msg::fail_rank{{errc::closed, "the simulation has ended"}});
    while (!rank.supervisor().is_over())
      if (turns.progress_fully() == 0)
        network.advance_to(turns.next_timer());
      else
        network.advance_to(network.now() + std::chrono::microseconds{100});
  }

  simulated_job_options options;
  rng random;
  /// Not from the seed: a store must tell two runs of one seed apart.
  const secret_key job_key = random_value<secret_key>();
  sim_network network;
  time_point began = network.now();
  caf::actor_system_config own_caf_config;
  caf::actor_system_config& caf_config;
  std::set<scheduled_turn> schedule;
  /// By station.
  std::deque<rank_slot> slots;
  /// That of each rank's latest process.
  std::vector<int> stations;
  std::set<std::pair<int, int>> cuts;
  std::size_t remaining = 0;
};

simulated_job::simulated_job(const simulated_job_options& options) : parts_{std::make_unique<parts>(options)} {
  if (size() == 0) throw error{errc::invalid_argument, "a simulated job needs a host's letter for each rank"};
  if (options.program) options.program->configure(parts_->caf_config);
  std::vector<bytes> records;
  for (int rank = 0; rank < size(); ++rank) records.push_back(parts_->add_process(rank, false).record);
  for (auto& place : parts_->slots) {
    place.rank->announce(fingerprint_of(records[0]));
    place.rank->found(records);
    parts_->start(place);
  }
}

simulated_job::~simulated_job() {
  // No rank may reach into the memory of one that is being taken apart.
  for (auto& place : parts_->slots) parts_->end(place);
  for (int station = 0; station < std::ssize(parts_->slots); ++station) network().kill(station);
  for (auto& place : parts_->slots) {
    parts_->wind_down(place);
    place.rank.reset();
  }
}

int simulated_job::size() const {
  return static_cast<int>(parts_->stations.size());
}

bool simulated_job::has_started(int rank) const {
  return parts_->slot_of(rank).has_started;
}

team simulated_job::world(int rank) const {
  if (!has_started(rank)) throw error{errc::not_found, "rank " + std::to_string(rank) + " has not joined the job yet"};
  return parts_->slot_of(rank).rank->world();
}

sim_network& simulated_job::network() const {
  return parts_->network;
}

duration simulated_job::elapsed() const {
  return network().now() - parts_->began;
}

// Running

bool simulated_job::run_until(const std::function<bool()>& done, duration limit) {
  // The caller may have given any of them work.
  for (int rank = 0; rank < size(); ++rank) parts_->wake(parts_->stations[rank], network().now());
  for (const time_point deadline = detail::after(network().now(), limit); !done();) {
    if (parts_->schedule.empty() || parts_->schedule.begin()->when > deadline) {
      if (deadline != time_point::max()) network().advance_to(deadline);
      return false;
    }
    network().advance_to(parts_->schedule.begin()->when);
    parts_->give_turn(parts_->schedule.begin()->station);
  }
  return true;
}

bool simulated_job::run(duration limit) {
  return run_until([this] { return parts_->remaining == 0; }, limit);
}

void simulated_job::after(int rank, duration delay, std::function<void()> action) {
  const time_point when = detail::after(network().now(), delay);
  parts_->slot_of(rank).rank->turns().run_at(when, std::move(action));
  parts_->wake(parts_->stations[rank], when);
}

void simulated_job::spend(duration time) {
  network().advance_to(network().now() + time);
}

// Endings

void simulated_job::finish(int rank) {
  rank_runtime& own = *parts_->slot_of(rank).rank;
  if (own.ranks().root_id() != 0)
    caf::anon_send_exit(own.ranks().root_of(rank), caf::exit_reason::user_shutdown);
  else
    tell(own.supervisor(), msg::root_ended{});
  parts_->wake(parts_->stations[rank], network().now());
}

void simulated_job::fail(int rank, const status& reason) {
  tell(parts_->slot_of(rank).rank->supervisor(), msg::root_ended{reason});
  parts_->wake(parts_->stations[rank], network().now());
}

void simulated_job::kill(int rank) {
  parts_->end(parts_->slot_of(rank));
  network().kill(parts_->stations.at(rank));
}

void simulated_job::kill_after(int rank, std::uint64_t steps) {
  network().kill_after(parts_->stations.at(rank), steps);
}

void simulated_job::pause(int rank) {
  parts_->slot_of(rank).paused = true;
  parts_->unschedule(parts_->slot_of(rank));
}

void simulated_job::resume(int rank) {
  parts_->slot_of(rank).paused = false;
  parts_->wake(parts_->stations[rank], network().now());
}

void simulated_job::restart(int rank) {
  if (rank == size()) {
    parts_->stations.push_back(0);
    parts_->options.hosts += parts_->options.hosts.back();
  } else if (!parts_->slot_of(rank).ended) {
    kill(rank);
  }
  std::vector<bytes> records;
  for (int each = 0; each < size(); ++each) records.push_back(each != rank ? parts_->slot_of(each).record : bytes{});
  const int station = network().add_station();
  parts::rank_slot& place = parts_->add_process(rank, true);
  for (const auto& [a, b] : parts_->cuts)
    if (a == rank || b == rank) network().cut(parts_->stations[a], parts_->stations[b]);
  place.rank->announce(fingerprint_of(parts_->slots[0].record));
  place.rank->apply(place.record, records);
  parts_->wake(station, network().now());
}

void simulated_job::cut(int a, int b) {
  if (a != b && parts_->cuts.insert(std::minmax(a, b)).second)
    network().cut(parts_->stations.at(a), parts_->stations.at(b));
}

void simulated_job::heal(int a, int b) {
  if (parts_->cuts.erase(std::minmax(a, b)) != 0) network().heal(parts_->stations[a], parts_->stations[b]);
}

std::uint64_t simulated_job::steps(int rank) const {
  return network().steps(parts_->stations.at(rank));
}

bool simulated_job::was_killed(int rank) const {
  return network().was_killed(parts_->stations.at(rank));
}

std::optional<status> simulated_job::outcome(int rank) const {
  return parts_->slot_of(rank).outcome;
}

}  // namespace comm::detail
