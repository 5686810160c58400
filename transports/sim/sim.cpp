#include "transports/sim/sim.hpp"

#include <algorithm>

namespace comm::detail {

class sim_network::sim_driver final : public driver, link {
public:
  sim_driver(sim_network& network, const driver_context& context) : network_{network}, context_{context} {
    network_.members_.push_back(this);
    network_.by_id_[context.self.id] = this;
  }
  ~sim_driver() override { leave(); }

  [[nodiscard]] driver_traits describe() const override {
    return {"sim", network_.shape_.max_frame, network_.shape_.longest_delay / 2, 1e9};
  }
  [[nodiscard]] bytes address() const override { return {}; }
  [[nodiscard]] status reach(const worker_address& /*peer*/) const override { return {}; }
  link* as_link() noexcept override { return this; }

  std::size_t poll() override {
    std::size_t done = 0;
    for (; next_arrival() <= network_.now(); ++done) take(std::move(inbox_.extract(inbox_.begin()).mapped()));
    return done;
  }

  bool arm() override { return next_arrival() > network_.now(); }

  [[nodiscard]] time_point next_arrival() const { return inbox_.empty() ? time_point::max() : inbox_.begin()->first; }

  void leave() {
    if (network_.by_id_.erase(context_.self.id) == 0) return;
    std::erase(network_.members_, this);
    inbox_.clear();
    // Also those whose first word has not arrived here yet.
    for (auto* other : network_.members_)
      if (other->peer_of(context_.self.id) >= 0 || peer_of(other->context_.self.id) >= 0)
        post(other->context_.self.id, {packet::closed});
    paths_.clear();
  }

private:
  struct packet {
    enum { opened, frame, room, closed } kind;
    bytes data;
    std::size_t freed = 0;
    worker_id from = 0;
  };

  struct path {
    worker_id id;
    std::size_t on_the_way = 0;
    bool was_full = false;
  };

  [[nodiscard]] int peer_of(worker_id id) const {
    const auto found = peers_.find(id);
    return found != peers_.end() && paths_.contains(found->second) ? found->second : -1;
  }

  /// False if nobody is there.
  bool post(worker_id to, packet item) {
    const auto found = network_.by_id_.find(to);
    if (found == network_.by_id_.end()) return false;
    auto& last = last_arrival_[to];
    last = std::max(last, network_.now() + network_.random_delay());
    item.from = context_.self.id;
    found->second->inbox_.emplace(last, std::move(item));
    return true;
  }

  void take(packet item) {
    int peer = peer_of(item.from);
    if (peer < 0 && item.kind == packet::opened && (peer = context_.events.admit(item.from)) >= 0)
      open(peer, item.from);
    if (peer < 0) return;
    if (item.kind == packet::frame) {
      post(item.from, {packet::room, {}, item.data.size()});
      context_.events.on_frame(peer, item.data);
    } else if (item.kind == packet::room) {
      auto& way = paths_.at(peer);
      way.on_the_way -= item.freed;
      if (std::exchange(way.was_full, false)) context_.events.on_drained(peer);
    } else if (item.kind == packet::closed) {
      paths_.erase(peer);
      context_.events.on_closed(peer, {errc::peer_lost, "its process ended"});
    }
  }

  bool open(int peer, worker_id id) {
    peers_[id] = peer;
    return paths_.emplace(peer, path{id}).second;
  }

  void connect(int peer, const worker_address& address) override {
    if (!network_.by_id_.contains(context_.self.id) || !open(peer, address.id) || post(address.id, {packet::opened}))
      return;
    // Behind whatever it had sent.
    const auto last = inbox_.empty() ? network_.now() : inbox_.rbegin()->first;
    inbox_.emplace(last, packet{packet::closed, {}, 0, address.id});
  }

  send_result try_send(int peer, bytes_view head, bytes_view body) override {
    const auto found = paths_.find(peer);
    if (found == paths_.end()) return send_result::full;
    auto& way = found->second;
    way.was_full = way.on_the_way >= network_.shape_.capacity;
    if (way.was_full) return send_result::full;
    bytes frame{head.begin(), head.end()};
    frame.insert(frame.end(), body.begin(), body.end());
    way.on_the_way += frame.size();
    post(way.id, {packet::frame, std::move(frame)});
    return send_result::sent;
  }

  void close(int peer) override {
    if (const auto entry = paths_.extract(peer)) post(entry.mapped().id, {packet::closed});
  }

  sim_network& network_;
  driver_context context_;
  /// Equal times keep the order of insertion.
  std::multimap<time_point, packet> inbox_;
  std::map<int, path> paths_;
  std::map<worker_id, int> peers_;
  std::map<worker_id, time_point> last_arrival_;
};

duration sim_network::random_delay() {
  return duration{static_cast<std::int64_t>(random_() % static_cast<std::uint64_t>(shape_.longest_delay.count() + 1))};
}

time_point sim_network::next_arrival() const {
  time_point next = time_point::max();
  for (const auto* member : members_) next = std::min(next, member->next_arrival());
  return next;
}

std::unique_ptr<driver> sim_network::make_driver(const driver_context& context) {
  return std::make_unique<sim_driver>(*this, context);
}

void sim_network::kill(worker_id victim) {
  if (const auto found = by_id_.find(victim); found != by_id_.end()) found->second->leave();
}

}  // namespace comm::detail
