#include "transports/sim/sim.hpp"

namespace comm::detail {

sim_network::sim_network(int stations, const sim_options& shape, rng random)
    : shape_{shape}, random_{random}, stations_(stations) {}

int sim_network::add_station() {
  stations_.emplace_back();
  return static_cast<int>(stations_.size()) - 1;
}

time_point sim_network::next_arrival(int at) const {
  const auto& inbox = stations_[at].inbox;
  return inbox.empty() ? time_point::max() : inbox.begin()->first;
}

void sim_network::post(int from, int to, packet item) {
  item.from = from;
  if (is_cut(from, to)) {
    if (item.kind == packet::opened) stations_[from].contacts.insert(to);
    return cable_between(from, to)->withheld.push_back(std::move(item));
  }
  const auto [last, is_first] = stations_[from].last_arrival.try_emplace(to);
  // Within a host, a connection request arrives before its sender can access the receiver's memory.
  const bool is_instant = is_first && shape_.memory == sim_memory::by_cpu;
  if (!is_instant) last->second = std::max(last->second, now_ + random_.up_to(shape_.longest_delay));
  if (stations_[to].gone) {
    if (item.kind == packet::opened) post(to, from, {.kind = packet::closed, .generation = item.generation});
    return;
  }
  if (item.kind == packet::opened) {
    stations_[from].contacts.insert(to);
    stations_[to].contacts.insert(from);
  }
  stations_[to].inbox.emplace(last->second, std::move(item));
  on_posted(to, last->second);
}

bool sim_network::step(int at) {
  station& own = stations_[at];
  if (own.steps >= own.last_step) kill(at);
  if (own.gone) return false;
  ++own.steps;
  finish_write(at);
  return true;
}

void sim_network::finish_write(int at) {
  const auto write = std::exchange(stations_[at].writing, {});
  if (!write || stations_[write->owner].gone) return;
  exposure& target = stations_[write->owner].exposures.at(write->number);
  target.writers.erase(at);
  copy_bytes(target.memory.data() + write->offset, write->data.data(), write->data.size());
}

void sim_network::kill(int at) {
  stations_[at].killed |= !stations_[at].gone;
  leave(at);
}

void sim_network::leave(int at) {
  station& own = stations_[at];
  if (std::exchange(own.gone, true)) return;
  finish_write(at);
  own.inbox.clear();
  for (const int peer : own.contacts) post(at, peer, {.kind = packet::closed, .generation = any_generation});
}

}  // namespace comm::detail
