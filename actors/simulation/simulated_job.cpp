#include "actors/simulation/simulated_job.hpp"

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
    int rank;

    friend auto operator<=>(const scheduled_turn&, const scheduled_turn&) = default;
  };

  struct rank_slot {
    std::optional<rank_runtime> rank;
    duration longest_turn{};
    time_point busy_until;
    std::optional<scheduled_turn> next;
    bool paused = false;
    bool ended = false;
    std::optional<status> outcome;
  };

  explicit parts(const simulated_job_options& options)
      : random{options.seed},
        network{static_cast<int>(options.hosts.size()), options.network, random.fork()},
        longest_stall{options.longest_stall},
        caf_config{options.caf != nullptr ? *options.caf : own_caf_config},
        slots(options.hosts.size()),
        remaining{slots.size()} {
    network.on_posted = std::bind_front(&parts::wake, this);
  }

  worker_options options_for(int rank, const simulated_job_options& options) {
    worker_options setup{{options.config ? options.config(rank) : settings{}}};
    // Otherwise the real clock decides in which turns timers fire.
    setup.runtime.config.descriptor_interval = {};
    setup.runtime.where = {.rank = rank,
                           .size = static_cast<int>(slots.size()),
                           .local_size = options.crowded ? 2 : 1,
                           .launcher = runtime::simulated_launcher};
    setup.runtime.host.config = &caf_config;
    setup.runtime.time = &network;
    if (options.program) setup.types = options.program->types;
    setup.drivers = {std::bind_front(&sim_network::make_link, &network, rank), make_self_driver};
    if (options.network.memory == sim_memory::by_cpu)
      setup.drivers.emplace_back(std::bind_front(&sim_network::make_memory, &network, rank));
    return setup;
  }

  void wake(int rank, time_point when) {
    rank_slot& place = slots[rank];
    when = std::max({when, network.now(), place.busy_until});
    if (place.ended || place.paused || when == time_point::max() || (place.next && place.next->when <= when)) return;
    if (place.next) schedule.erase(*place.next);
    schedule.insert(place.next.emplace(scheduled_turn{when, random.next(), rank}));
  }

  void unschedule(rank_slot& place) {
    if (place.next) schedule.erase(*std::exchange(place.next, {}));
  }

  void end(rank_slot& place) {
    unschedule(place);
    if (!std::exchange(place.ended, true)) --remaining;
  }

  void give_turn(int rank) {
    rank_slot& place = slots[rank];
    loop& turns = place.rank->turns();
    turns.claim();
    const bool worked = network.step(rank) && turns.progress_fully() != 0;
    unschedule(place);
    if (network.was_killed(rank)) return end(place);
    if (place.rank->supervisor().is_over()) {
      end(place);
      place.rank->frontend().close();
      if (!network.was_killed(rank)) place.outcome = place.rank->supervisor().outcome();
      return;
    }
    const duration stall = random.one_in(turns_per_stall) ? random.up_to(longest_stall) : duration{};
    place.busy_until = network.now() + random.up_to(place.longest_turn) + stall + duration{1};
    const bool has_work = worked || turns.has_ready_actors();
    wake(rank, has_work ? network.now() : std::min(turns.next_timer(), network.next_arrival(rank)));
  }

  /// Actors that hold each other would outlive their system, unless they are told to exit.
  void wind_down(rank_runtime& rank) {
    loop& turns = rank.turns();
    turns.claim();
    if (!rank.supervisor().is_over())
      tell(rank.supervisor(), msg::fail_rank{{errc::closed, "the simulation has ended"}});
    while (!rank.supervisor().is_over())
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
  std::set<scheduled_turn> schedule;
  std::vector<rank_slot> slots;
  std::size_t remaining;
};

simulated_job::simulated_job(const simulated_job_options& options) : parts_{std::make_unique<parts>(options)} {
  if (size() == 0) throw error{errc::invalid_argument, "a simulated job needs a host's letter for each rank"};
  if (options.program) options.program->configure(parts_->caf_config);
  std::vector<bytes> records;
  for (int rank = 0; rank < size(); ++rank) {
    auto& place = parts_->slots[rank];
    roster& ranks = place.rank.emplace(parts_->options_for(rank, options)).ranks();
    if (options.program) ranks.expect_root();
    records.push_back(record_on(options.hosts[rank], ranks.own_record()));
    place.longest_turn = options.longest_turn / (1 << parts_->random.below(5));
    place.busy_until = network().now() + parts_->random.up_to(options.longest_stall);
  }
  for (auto& place : parts_->slots) {
    place.rank->announce(records);
    place.rank->join(records, options.program ? options.program->spawn_root : nullptr);
  }
}

simulated_job::~simulated_job() {
  // No rank may reach into the memory of one that is being taken apart.
  for (auto& place : parts_->slots) parts_->end(place);
  for (int rank = 0; rank < size(); ++rank) network().kill(rank);
  for (auto& place : parts_->slots) {
    parts_->wind_down(*place.rank);
    place.rank.reset();
  }
}

int simulated_job::size() const {
  return static_cast<int>(parts_->slots.size());
}

team simulated_job::world(int rank) const {
  return parts_->slots.at(rank).rank->world();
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
    if (parts_->schedule.empty() || parts_->schedule.begin()->when > deadline) {
      if (deadline != time_point::max()) network().advance_to(deadline);
      return false;
    }
    network().advance_to(parts_->schedule.begin()->when);
    parts_->give_turn(parts_->schedule.begin()->rank);
  }
  return true;
}

bool simulated_job::run(duration limit) {
  return run_until([this] { return parts_->remaining == 0; }, limit);
}

void simulated_job::after(int rank, duration delay, std::function<void()> action) {
  const time_point when = detail::after(network().now(), delay);
  parts_->slots.at(rank).rank->turns().run_at(when, std::move(action));
  parts_->wake(rank, when);
}

void simulated_job::spend(duration time) {
  network().advance_to(network().now() + time);
}

// Endings

void simulated_job::finish(int rank) {
  rank_runtime& own = *parts_->slots.at(rank).rank;
  if (own.ranks().root_id() != 0)
    caf::anon_send_exit(own.ranks().root_of(rank), caf::exit_reason::user_shutdown);
  else
    tell(own.supervisor(), msg::root_ended{});
  parts_->wake(rank, network().now());
}

void simulated_job::fail(int rank, const status& reason) {
  tell(parts_->slots.at(rank).rank->supervisor(), msg::root_ended{reason});
  parts_->wake(rank, network().now());
}

void simulated_job::kill(int rank) {
  parts_->end(parts_->slots.at(rank));
  network().kill(rank);
}

void simulated_job::kill_after(int rank, std::uint64_t steps) {
  network().kill_after(rank, steps);
}

void simulated_job::pause(int rank) {
  parts_->slots.at(rank).paused = true;
  parts_->unschedule(parts_->slots[rank]);
}

void simulated_job::resume(int rank) {
  parts_->slots.at(rank).paused = false;
  parts_->wake(rank, network().now());
}

std::uint64_t simulated_job::steps(int rank) const {
  return network().steps(rank);
}

bool simulated_job::was_killed(int rank) const {
  return network().was_killed(rank);
}

std::optional<status> simulated_job::outcome(int rank) const {
  return parts_->slots.at(rank).outcome;
}

}  // namespace comm::detail
