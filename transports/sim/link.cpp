// The link of the simulated network. As on the real ones, a connection takes a turn of the other side.
#include "transports/sim/sim.hpp"

namespace comm::detail {

class sim_network::link_driver final : public driver, link {
public:
  link_driver(sim_network& network, int at, const driver_context& context)
      : network_{network}, at_{at}, own_{network.stations_[at]}, events_{context.events} {
    own_.id = context.self.id;
    network_.station_of_[own_.id] = at;
    if (network_.shape_.memory == sim_memory::by_nic) memory_ = network_.make_memory(at, context);
  }
  ~link_driver() override { network_.leave(at_); }

  [[nodiscard]] driver_traits describe() const override {
    return {"sim", network_.shape_.max_frame, network_.shape_.longest_delay / 2, 1e9};
  }
  [[nodiscard]] bytes address() const override { return {}; }
  [[nodiscard]] status reach(const worker_address& /*peer*/) const override { return {}; }
  link* as_link() noexcept override { return this; }
  remote_memory* as_remote_memory() noexcept override { return memory_ ? memory_->as_remote_memory() : nullptr; }

  std::size_t poll() override {
    std::size_t done = 0;
    // Connection requests with an arrival time of zero are taken beyond the limit.
    const time_point now = network_.now();
    for (const std::size_t most = 1 + network_.random_.scaled(31);
         network_.next_arrival(at_) <= (done < most ? now : time_point{}); ++done)
      take(std::move(own_.inbox.extract(own_.inbox.begin()).mapped()));
    std::erase_if(undrained_, [&](int peer) { return drain(peer, done); });
    return memory_ ? done + memory_->poll() : done;
  }

  /// Simulated loops never sleep.
  bool arm() override { return false; }

private:
  struct path {
    int station;
    bool answered = false;
    std::size_t on_the_way = 0;
    std::vector<bytes> held;
  };

  [[nodiscard]] bool is_full(const path& way) const {
    return !way.answered || way.on_the_way >= network_.shape_.capacity;
  }

  void post(int to, packet item) {
    if (network_.step(at_)) network_.post(at_, to, std::move(item));
  }

  /// True once no `on_drained` is owed any more.
  bool drain(int peer, std::size_t& done) {
    const auto found = paths_.find(peer);
    if (found == paths_.end()) return true;
    for (auto& frame : std::exchange(found->second.held, {})) post(found->second.station, {packet::frame, frame});
    if (is_full(found->second)) return false;
    ++done;
    events_.on_drained(peer);
    return true;
  }

  void take(packet item) {
    if (item.kind == packet::opened && !peers_.contains(item.from)) accept(item.from);
    const auto known = peers_.find(item.from);
    const auto found = known == peers_.end() ? paths_.end() : paths_.find(known->second);
    if (found == paths_.end()) return;
    const int peer = found->first;
    switch (item.kind) {
      case packet::opened: found->second.answered = true; break;
      case packet::room: found->second.on_the_way -= item.freed; break;
      case packet::frame:
        network_.post(at_, item.from, {packet::room, {}, item.data.size()});
        if (network_.on_delivery) network_.on_delivery(item.from, at_, item.data);
        return events_.on_frame(peer, item.data);
      case packet::closed: paths_.erase(found); return events_.on_closed(peer, {errc::peer_lost, "its process ended"});
    }
  }

  void accept(int caller) {
    if (const int peer = events_.admit(network_.stations_[caller].id); peer >= 0)
      open(peer, caller);
    else
      post(caller, {packet::closed});
  }

  void open(int peer, int station) {
    if (!peers_.emplace(station, peer).second) return;
    paths_.emplace(peer, path{station});
    post(station, {packet::opened});
  }

  void connect(int peer, const worker_address& address) override { open(peer, network_.station_of_.at(address.id)); }

  send_result try_send(int peer, bytes_view head, bytes_view body) override {
    COMM_ASSERT(!head.empty() && head.size() + body.size() <= network_.shape_.max_frame);
    const auto found = paths_.find(peer);
    if (found == paths_.end() || is_full(found->second)) {
      undrained_.insert(peer);
      return send_result::full;
    }
    bytes frame(head.size() + body.size());
    copy_bytes(frame.data(), head.data(), head.size());
    copy_bytes(frame.data() + head.size(), body.data(), body.size());
    found->second.on_the_way += frame.size();
    if (!network_.shape_.holds_frames) {
      post(found->second.station, {packet::frame, std::move(frame)});
      return send_result::sent;
    }
    found->second.held.push_back(std::move(frame));
    undrained_.insert(peer);
    return send_result::held;
  }

  void close(int peer) override {
    if (const auto entry = paths_.extract(peer)) post(entry.mapped().station, {packet::closed});
  }

  sim_network& network_;
  int at_;
  station& own_;
  driver_events& events_;
  std::unique_ptr<driver> memory_;
  /// The peer's number for each station that has ever been connected.
  std::map<int, int> peers_;
  std::map<int, path> paths_;
  std::set<int> undrained_;
};

std::unique_ptr<driver> sim_network::make_link(int at, const driver_context& context) {
  return std::make_unique<link_driver>(*this, at, context);
}

}  // namespace comm::detail
