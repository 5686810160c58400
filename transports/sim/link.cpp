// The link of the simulated network. As on the real ones, a connection takes a turn of the other side.
#include "transports/sim/sim.hpp"

namespace comm::detail {

class sim_network::link_driver final : public driver, link {
public:
  link_driver(sim_network& network, int at, const driver_context& context)
      : network_{network}, at_{at}, own_{network.stations_[at]}, events_{context.events} {
    own_.id = context.self.id;
    own_.silence_timeout = context.config.silence_timeout;
    network_.station_of_[own_.id] = at;
    if (network_.shape_.memory == sim_memory::by_nic) memory_ = network_.make_memory(at, context);
  }
  ~link_driver() override { network_.leave(at_); }

  [[nodiscard]] driver_traits describe() const override {
    return {"sim", network_.shape_.max_frame, network_.shape_.longest_delay / 2, 1e9};
  }
  [[nodiscard]] bytes address() const override { return {}; }
  [[nodiscard]] status reach(const worker_address& /*peer*/) const override { return {}; }
  [[nodiscard]] std::unique_ptr<death_probe> make_probe(const worker_address& peer) override {
    return network_.make_probe(at_, peer.id);
  }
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
    unsigned generation;
    bool answered = false;
    std::size_t on_the_way = 0;
    std::vector<bytes> held;
  };

  [[nodiscard]] bool is_full(const path& way) const {
    return !way.answered || way.on_the_way >= network_.shape_.capacity;
  }

  void post(const path& way, packet item) {
    item.generation = way.generation;
    if (network_.step(at_)) network_.post(at_, way.station, std::move(item));
  }

  /// True once no `on_drained` is owed any more.
  bool drain(int peer, std::size_t& done) {
    const auto found = paths_.find(peer);
    if (found == paths_.end()) return true;
    for (auto& frame : std::exchange(found->second.held, {})) post(found->second, {packet::frame, frame});
    if (is_full(found->second)) return false;
    ++done;
    events_.on_drained(peer);
    return true;
  }

  void take(packet item) {
    if (item.kind == packet::opened) accept_if_new(item);
    const auto known = own_.connections.find(item.from);
    if (known == own_.connections.end() || !known->second.is_open) return;
    if (item.generation != known->second.generation && item.generation != any_generation) return;
    const int peer = known->second.peer;
    path& way = paths_.at(peer);
    switch (item.kind) {
      case packet::opened: way.answered = true; break;
      case packet::room: way.on_the_way -= item.freed; break;
      case packet::frame:
        network_.post(at_, item.from, {.kind = packet::room, .freed = item.data.size(), .generation = item.generation});
        if (network_.on_delivery) network_.on_delivery(item.from, at_, item.data);
        return events_.on_frame(peer, item.data);
      case packet::closed: return end(peer, {errc::peer_lost, "its process ended"});
      case packet::timed_out: return end_in_silence(peer);
      case packet::given_up:
        return end(peer, {errc::peer_lost, "it gave up the connection, because the network lost its packets"});
    }
  }

  void accept_if_new(const packet& request) {
    if (const auto known = own_.connections.find(request.from); known != own_.connections.end()) {
      if (request.generation <= known->second.generation) return;
      // An instant request can overtake this side's own timeout.
      if (known->second.is_open) end_in_silence(known->second.peer);
    }
    if (const int peer = events_.admit(network_.stations_[request.from].id); peer >= 0)
      open(peer, request.from, request.generation);
    else
      post({request.from, request.generation}, {packet::closed});
  }

  void open(int peer, int station, unsigned generation) {
    own_.connections.insert_or_assign(station, connection{peer, generation});
    post(paths_.emplace(peer, path{station, generation}).first->second, {packet::opened});
    if (network_.is_cut(at_, station)) network_.start_timeout(at_, station);
  }

  void forget(int peer) { own_.connections.at(paths_.extract(peer).mapped().station).is_open = false; }

  void end(int peer, status reason) {
    forget(peer);
    events_.on_closed(peer, std::move(reason));
  }

  void end_in_silence(int peer) {
    end(peer, {paths_.at(peer).answered ? errc::peer_lost : errc::unreachable, "its host stopped answering"});
  }

  void connect(int peer, const worker_address& address) override {
    const int station = network_.station_of_.at(address.id);
    if (const auto generation = network_.generation_to_dial(at_, station)) open(peer, station, *generation);
  }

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
      post(found->second, {packet::frame, std::move(frame)});
      return send_result::sent;
    }
    found->second.held.push_back(std::move(frame));
    undrained_.insert(peer);
    return send_result::held;
  }

  void close(int peer) override {
    if (!paths_.contains(peer)) return;
    post(paths_.at(peer), {packet::closed});
    forget(peer);
  }

  sim_network& network_;
  int at_;
  station& own_;
  driver_events& events_;
  std::unique_ptr<driver> memory_;
  std::map<int, path> paths_;
  std::set<int> undrained_;
};

std::unique_ptr<driver> sim_network::make_link(int at, const driver_context& context) {
  return std::make_unique<link_driver>(*this, at, context);
}

}  // namespace comm::detail
