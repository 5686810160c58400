// The remote memory of the simulated network. It behaves as badly as the contract of `remote_memory` allows.
#include <deque>

#include "transports/sim/sim.hpp"

namespace comm::detail {

class sim_network::registrar final : public memory_registrar {
public:
  /// `writer` is the station that `reclaim` asks about.
  registrar(sim_network& network, int at, std::optional<int> writer)
      : network_{network}, at_{at}, own_{network.stations_[at]}, writer_{writer} {}

  ~registrar() override {
    while (!numbers_.empty()) release({*numbers_.begin()});
  }

  std::optional<remote_key> expose(std::span<std::byte> memory, access /*mode*/) override {
    if (network_.random_.one_in(network_.shape_.refusal_odds)) return std::nullopt;
    const std::uint64_t number = ++own_.last_exposure;
    own_.exposures[number] = {memory};
    numbers_.insert(number);
    return remote_key{number};
  }

  void withdraw(const remote_key& key) override {
    COMM_ASSERT(numbers_.contains(key[0]));
    network_.finish_write(at_);
    own_.exposures.at(key[0]).open = false;
  }

  void release(const remote_key& key) override {
    withdraw(key);
    const bool nobody_still_writes = own_.exposures.at(key[0]).writers.empty() || own_.gone;
    COMM_ASSERT(nobody_still_writes);
    own_.exposures.erase(key[0]);
    numbers_.erase(key[0]);
  }

  bool reclaim(const remote_key& key) override {
    withdraw(key);
    return writer_ && (own_.gone || !own_.exposures.at(key[0]).writers.contains(*writer_));
  }

  /// A closing rank cannot wait in virtual time, so asking stands for waiting until the write has landed.
  bool is_writing(const remote_key& /*key*/) override {
    if (writer_) network_.finish_write(*writer_);
    return false;
  }

private:
  sim_network& network_;
  int at_;
  station& own_;
  std::optional<int> writer_;
  std::set<std::uint64_t> numbers_;
};

class sim_network::memory_driver final : public driver, remote_memory {
public:
  memory_driver(sim_network& network, int at, const driver_context& context)
      : network_{network},
        at_{at},
        own_{network.stations_[at]},
        events_{context.events},
        by_cpu_{network.shape_.memory == sim_memory::by_cpu} {}

  [[nodiscard]] driver_traits describe() const override { return {"sim-memory", 0, {}, 2e9, by_cpu_}; }
  [[nodiscard]] bytes address() const override { return {}; }
  [[nodiscard]] status reach(const worker_address& /*peer*/) const override { return {}; }
  remote_memory* as_remote_memory() noexcept override { return this; }

  std::size_t poll() override {
    const auto next = std::ranges::find_if(queue_, [this](const job& each) { return can_move(each); });
    if (next == queue_.end()) return 0;
    job moving = *next;
    queue_.erase(next);
    const bool was_whole = moving.work.local.empty();
    if (const status outcome = move_piece(moving); !outcome.ok() || was_whole)
      events_.on_transferred(moving.work.id, outcome);
    else
      queue_.insert(network_.random_.one_in(4) ? queue_.end() : queue_.begin(), moving);
    return 1;
  }

  bool arm() override { return queue_.empty(); }

private:
  struct job {
    transfer work;
    bool writes;
    bool started = false;
    bool given_up = false;
  };

  struct target {
    int station;
    /// As at `attach`. A timeout since then has ended the access for good.
    unsigned losses;
    bool detached = false;
  };

  [[nodiscard]] status draw_refusal() {
    return network_.random_.one_in(network_.shape_.refusal_odds) ? status{errc::refused, "access is denied"} : status{};
  }

  [[nodiscard]] bool is_unstoppable(const job& next) const { return !by_cpu_ && next.writes && next.started; }

  /// A NIC needs the connection first.
  [[nodiscard]] bool can_move(const job& next) const {
    const target& other = targets_.at(next.work.peer);
    if (network_.is_cut(at_, other.station)) return other.detached || (next.given_up && !is_unstoppable(next));
    return by_cpu_ || other.detached || next.given_up || network_.stations_[other.station].last_arrival.contains(at_);
  }

  status move_piece(job& next) {
    if (!network_.step(at_)) return {errc::closed, "this station is cut off"};
    const target& other = targets_.at(next.work.peer);
    station& owner = network_.stations_[other.station];
    auto& local = next.work.local;
    if (next.writes && local.empty()) return {};
    const bool is_seen_gone = owner.gone && !network_.is_cut(at_, other.station);
    if (other.detached || is_seen_gone) return {errc::peer_lost, "it is gone"};
    if (next.given_up && !is_unstoppable(next)) return {errc::cancelled, "it was given up"};
    if (network_.losses_between(at_, other.station) != other.losses)
      return {errc::peer_lost, "its host stopped answering"};
    if (status refusal = draw_refusal(); !refusal.ok()) return refusal;
    const auto piece = local.first(std::min(local.size(), network_.shape_.piece));
    const auto found = owner.exposures.find(next.work.key[0]);
    if (found == owner.exposures.end() || (!found->second.open && !is_unstoppable(next))) {
      // A reader notices the withdrawal only after copying, so its buffer holds garbage.
      if (!next.writes) std::ranges::fill(piece, std::byte{0xdd});
      return {errc::withdrawn, "the memory has been withdrawn"};
    }
    const auto remote = found->second.memory;
    COMM_ASSERT(next.work.offset + local.size() <= remote.size());
    if (!next.writes) {
      copy_bytes(piece.data(), remote.data() + next.work.offset, piece.size());
    } else if (by_cpu_) {
      found->second.writers.insert(at_);
      own_.writing = late_write{other.station, found->first, next.work.offset, {piece.begin(), piece.end()}};
    } else {
      copy_bytes(remote.data() + next.work.offset, piece.data(), piece.size());
    }
    next.started = true;
    next.work.offset += piece.size();
    local = local.subspan(piece.size());
    return {};
  }

  status attach(int peer, const worker_address& address) override {
    const int owner = network_.station_of_.at(address.id);
    targets_[peer] = {owner, network_.losses_between(at_, owner)};
    return draw_refusal();
  }

  void detach(int peer) override {
    if (const auto found = targets_.find(peer); found != targets_.end()) found->second.detached = true;
  }

  std::unique_ptr<memory_registrar> make_registrar(int peer) override {
    const auto found = targets_.find(peer);
    const bool can_reclaim = by_cpu_ && found != targets_.end();
    return std::make_unique<registrar>(network_, at_,
                                       can_reclaim ? std::optional{found->second.station} : std::nullopt);
  }

  void get(const transfer& work) override { queue_.push_back({.work = work, .writes = false}); }
  void put(const transfer& work) override { queue_.push_back({.work = work, .writes = true}); }

  void give_up(std::uint64_t id) override {
    for (auto& each : queue_) each.given_up |= each.work.id == id;
  }

  sim_network& network_;
  int at_;
  station& own_;
  driver_events& events_;
  bool by_cpu_;
  std::map<int, target> targets_;
  std::deque<job> queue_;
};

std::unique_ptr<driver> sim_network::make_memory(int at, const driver_context& context) {
  return std::make_unique<memory_driver>(*this, at, context);
}

}  // namespace comm::detail
