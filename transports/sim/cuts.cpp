// Cuts between two stations of the simulated network, and the probe that asks whether a station is gone.
#include "transports/sim/sim.hpp"

namespace comm::detail {

sim_network::cable* sim_network::cable_between(int a, int b) {
  const auto found = cables_.find(std::minmax(a, b));
  return found == cables_.end() ? nullptr : &found->second;
}

bool sim_network::is_cut(int a, int b) const {
  const auto found = cables_.find(std::minmax(a, b));
  return found != cables_.end() && found->second.is_cut;
}

void sim_network::cut(int a, int b) {
  COMM_ASSERT(a != b);
  cable& line = cables_[std::minmax(a, b)];
  if (std::exchange(line.is_cut, true)) return;
  for (const auto& [from, to] : {std::pair{a, b}, {b, a}}) {
    if (stations_[from].writing && stations_[from].writing->owner == to) finish_write(from);
    auto& inbox = stations_[to].inbox;
    for (auto next = inbox.upper_bound(now_); next != inbox.end();)
      if (next->second.from == from)
        line.withheld.push_back(std::move(inbox.extract(next++).mapped()));
      else
        ++next;
    const auto own = stations_[to].connections.find(from);
    if (own != stations_[to].connections.end() && own->second.is_open) start_timeout(to, from);
  }
}

void sim_network::start_timeout(int at, int other) {
  station& own = stations_[at];
  if (own.gone) return;
  const time_point when = after(now_, own.silence_timeout - random_.up_to(own.silence_timeout / 10));
  const unsigned generation = own.connections.at(other).generation;
  cable_between(at, other)->timeouts.push_back({at, generation, when});
  own.inbox.emplace(when, packet{.kind = packet::timed_out, .from = other, .generation = generation});
  on_posted(at, when);
}

void sim_network::expire_timeouts(cable& line) {
  for (const timeout& each : line.timeouts) {
    if (each.when > now_) continue;
    std::erase_if(line.withheld,
                  [&](const packet& item) { return item.from == each.station && item.generation == each.generation; });
    line.withheld.push_back({.kind = packet::given_up, .from = each.station, .generation = each.generation});
    line.generation = std::max(line.generation, each.generation + 1);
    ++line.losses;
  }
  std::erase_if(line.timeouts, [this](const timeout& each) { return each.when <= now_; });
}

void sim_network::heal(int a, int b) {
  if (!is_cut(a, b)) return;
  cable& line = *cable_between(a, b);
  // A paused station has not seen its timeout yet, but its kernel has given up.
  expire_timeouts(line);
  line.timeouts.clear();
  line.is_cut = false;
  for (const auto& [from, to] : {std::pair{a, b}, {b, a}}) {
    auto& inbox = stations_[to].inbox;
    for (auto next = inbox.upper_bound(now_); next != inbox.end();)
      next = next->second.from == from ? inbox.erase(next) : std::next(next);
    // Its remote memory can move again.
    if (!stations_[to].gone) on_posted(to, now_);
  }
  for (packet& item : std::exchange(line.withheld, {})) {
    const int from = item.from;
    post(from, from == a ? b : a, std::move(item));
  }
}

std::optional<unsigned> sim_network::generation_to_dial(int at, int other) {
  const auto known = stations_[at].connections.find(other);
  const bool is_first = known == stations_[at].connections.end();
  cable* line = cable_between(at, other);
  // It is refused, as often as it is tried.
  if (!is_first && !known->second.is_open && stations_[other].gone) return known->second.generation + 1;
  if (line == nullptr) return is_first ? std::optional{0U} : std::nullopt;
  if (!is_first && known->second.is_open) return std::nullopt;
  expire_timeouts(*line);
  if (!is_first) line->generation = std::max(line->generation, known->second.generation + 1);
  return line->generation;
}

unsigned sim_network::losses_between(int a, int b) {
  cable* line = cable_between(a, b);
  if (line == nullptr) return 0;
  expire_timeouts(*line);
  return line->losses;
}

class sim_network::probe final : public death_probe {
public:
  probe(sim_network& network, int at, int other) : network_{network}, at_{at}, other_{other} {}

  finding poll() override {
    if (is_dead_) return finding::dead;
    if (network_.is_cut(at_, other_)) {
      answer_due_.reset();
      return finding::unknown;
    }
    if (!answer_due_) answer_due_ = network_.now_ + network_.random_.up_to(2 * network_.shape_.longest_delay);
    if (network_.now_ < *answer_due_) return finding::unknown;
    answer_due_.reset();
    is_dead_ = network_.stations_[other_].gone;
    return is_dead_ ? finding::dead : finding::alive;
  }

private:
  sim_network& network_;
  int at_;
  int other_;
  std::optional<time_point> answer_due_;
  bool is_dead_ = false;
};

std::unique_ptr<death_probe> sim_network::make_probe(int at, worker_id peer) {
  const auto found = station_of_.find(peer);
  return found == station_of_.end() ? nullptr : std::make_unique<probe>(*this, at, found->second);
}

}  // namespace comm::detail
