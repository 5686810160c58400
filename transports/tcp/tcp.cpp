#include "transports/tcp/tcp.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <set>
#include <thread>
#include <unordered_map>

#include "libcomm/peer_map.hpp"
#include "libcomm/units.hpp"
#include "transports/tcp/liveness.hpp"

namespace comm::detail {
namespace tcp {
namespace {

/// Each active connection costs a system call in every poll. The others are read when the loop finds them ready.
constexpr std::size_t most_active = 4;
constexpr std::uint64_t turns_until_idle = 4096;

class tcp_driver final : public driver, link, connector::owner {
public:
  explicit tcp_driver(const driver_context& context)
      : context_{context}, connector_{context, *this}, liveness_{context_} {}
  ~tcp_driver() override { flush_before_exit(); }

  [[nodiscard]] driver_traits describe() const override {
    std::vector<std::string> places{connector_.where().loopback.text()};
    for (const auto& place : connector_.where().places) places.push_back(place.text());
    return {.name = "tcp",
            .max_frame = context_.config.encryption ? max_encrypted_frame : max_frame,
            .latency = std::chrono::microseconds{20},
            .bytes_per_second = 1.25e9,
            .details = "listens on " + joined(places, ", ")};
  }
  [[nodiscard]] bytes address() const override { return connector_.where().encode(); }
  [[nodiscard]] status reach(const worker_address& peer) const override { return connector_.reach(peer); }
  [[nodiscard]] std::unique_ptr<death_probe> make_probe(const worker_address& peer) override {
    return connector_.make_probe(peer);
  }
  link* as_link() noexcept override { return this; }

  void connect(int peer, const worker_address& address) override {
    if (!is_connected(peer)) connector_.connect(peer, address);
  }

  send_result try_send(int peer, bytes_view head, bytes_view body) override {
    COMM_ASSERT(head.size() + body.size() - 1 < max_frame);
    peer_state* state = peers_.find(peer);
    if (state == nullptr || state->live == nullptr) {
      if (connector_.is_pending(peer)) peers_.try_emplace(peer).owed_drained = true;
      return send_result::full;
    }
    const send_result result = state->live->send(head, body, turn_);
    liveness_.on_output(*state->live);
    if (result != send_result::sent && !std::exchange(state->owed_drained, true)) unflushed_.push_back(peer);
    mark_active(peer);
    return result;
  }

  void close(int peer) override {
    connector_.cancel(peer);
    connection* live = retire(peer);
    if (live == nullptr) return;
    live->close();
    liveness_.on_output(*live);
    remove_if_ended(*live);
  }

  std::size_t poll() override {
    ++turn_;
    std::size_t done = unflushed_.empty() ? 0 : flush_gathered();
    // Backwards, because a peer may leave the list.
    for (std::size_t i = active_.size(); i-- > 0;) {
      const peer_state& state = state_of(active_[i]);
      if (turn_ - state.active_in_turn > turns_until_idle) {
        mark_idle(active_[i]);
      } else {
        done += receive(*state.live);
      }
    }
    for (auto next = lost_.begin(); next != lost_.end();) done += receive(*state_of(*next++).live);
    if (connector_.due() != time_point::max() && context_.host.now() >= connector_.due()) {
      connector_.poll();
      ++done;
    }
    return done;
  }

  void on_ready(int fd, std::uint32_t events) override {
    if (fd == liveness_.fd()) return check_liveness();
    const auto monitored = monitors_.find(fd);
    if (monitored != monitors_.end()) return on_monitor_ready(*monitored->second);
    const auto found = connections_.find(fd);
    if (found == connections_.end()) return connector_.on_ready(fd);
    if ((events & EPOLLOUT) != 0) flush(found->second);
    if (events != EPOLLOUT) receive(found->second);
  }

  bool arm() override {
    if (!unflushed_.empty()) return false;
    time_point due = connector_.due();
    for (const int peer : lost_) due = std::min(due, state_of(peer).live->due());
    if (due == time_point::max()) return true;
    if (due <= context_.host.now()) return false;
    context_.host.poll_at(due);
    return true;
  }

private:
  struct peer_state {
    connection* live = nullptr;
    std::uint64_t active_in_turn = 0;
    bool active = false;
    bool owed_drained = false;
  };

  peer_state& state_of(int peer) {
    peer_state* state = peers_.find(peer);
    COMM_ASSERT(state != nullptr);
    return *state;
  }

  [[nodiscard]] connection* connection_of(int peer) const {
    const peer_state* state = peers_.find(peer);
    return state != nullptr ? state->live : nullptr;
  }

  [[nodiscard]] bool is_connected(int peer) const override { return connection_of(peer) != nullptr; }

  void on_connected(int peer, channel made) override {
    const int fd = made.socket.get();
    connection& added = connections_.try_emplace(fd, context_, peer, std::move(made), pool_).first->second;
    if (added.parts().monitor) monitors_[added.parts().monitor.get()] = &added;
    if (!added.parts().same_host) liveness_.add(added);
    peers_.try_emplace(peer).live = &added;
    flush(added);
  }

  void on_failed(int peer, status reason) override {
    retire(peer);
    context_.events.on_closed(peer, std::move(reason));
  }

  std::size_t flush_gathered() {
    for (const int peer : unflushed_)
      if (connection* live = connection_of(peer); live != nullptr && !live->is_blocked()) flush(*live);
    const std::size_t count = unflushed_.size();
    unflushed_.clear();
    return count;
  }

  void flush(connection& which) {
    liveness_.on_output(which);
    if (which.flush() && !which.is_closing() && std::exchange(state_of(which.peer()).owed_drained, false))
      context_.events.on_drained(which.peer());
  }

  std::size_t receive(connection& from) {
    const std::size_t done = from.receive();
    if (done != 0) mark_active(from.peer());
    return done + (remove_if_ended(from) ? 1 : 0);
  }

  void on_monitor_ready(connection& which) {
    const int fd = which.parts().monitor.get();
    which.on_monitor_ready();
    if (!which.parts().monitor) on_monitor_closed(which, fd);
  }

  void check_liveness() {
    for (auto& [which, reason] : liveness_.find_lost()) {
      const int fd = which->parts().monitor.get();
      which->give_up(std::move(reason));
      on_monitor_closed(*which, fd);
    }
  }

  void on_monitor_closed(connection& which, int fd) {
    monitors_.erase(fd);
    liveness_.remove(which);
    if (which.due() != time_point::max()) lost_.insert(which.peer());
    remove_if_ended(which);
  }

  bool remove_if_ended(connection& which) {
    if (which.end().ok()) return false;
    if (!which.is_closing()) on_failed(which.peer(), which.end());
    monitors_.erase(which.parts().monitor.get());
    liveness_.remove(which);
    connections_.erase(which.parts().socket.get());
    return true;
  }

  /// Forgets the peer, and gives its connection, if it has one.
  connection* retire(int peer) {
    connection* live = connection_of(peer);
    std::erase(active_, peer);
    lost_.erase(peer);
    peers_.erase(peer);
    return live;
  }

  void mark_active(int peer) {
    peer_state& state = state_of(peer);
    state.active_in_turn = turn_;
    if (std::exchange(state.active, true)) return;
    if (active_.size() == most_active)
      mark_idle(std::ranges::min(active_, {}, [&](int other) { return state_of(other).active_in_turn; }));
    active_.push_back(peer);
  }

  void mark_idle(int peer) {
    state_of(peer).active = false;
    std::erase(active_, peer);
  }

  /// Waits until the peers' kernels have all frames. Input on a closed socket resets it, which discards unsent data.
  void flush_before_exit() {
    const auto start = std::chrono::steady_clock::now();
    while (true) {
      for (auto item = connections_.begin(); item != connections_.end();)
        item = item->second.push_undelivered() ? std::next(item) : connections_.erase(item);
      if (connections_.empty()) return;
      if (std::chrono::steady_clock::now() - start >= context_.config.shutdown_timeout) break;
      std::this_thread::sleep_for(std::chrono::milliseconds{1});
    }
    context_.log.warning("tcp: " + std::to_string(connections_.size()) +
                         " peer(s) did not take the last frames within COMM_SHUTDOWN_TIMEOUT; those may be lost");
  }

  driver_context context_;
  buffer_pool pool_;
  connector connector_;
  liveness_check liveness_;
  /// By socket. A connection that is closing has no entry in `peers_`.
  std::unordered_map<int, connection> connections_;
  std::unordered_map<int, connection*> monitors_;
  peer_map<peer_state> peers_;
  std::vector<int> active_;
  std::vector<int> unflushed_;
  /// Peers that are gone, and whose last frames are being read.
  std::set<int> lost_;
  std::uint64_t turn_ = 1;
};

}  // namespace
}  // namespace tcp

std::unique_ptr<driver> make_tcp_driver(const driver_context& context) {
  return std::make_unique<tcp::tcp_driver>(context);
}

driver_entry tcp_driver_entry() {
  return {.name = "tcp",
          .order = 30,
          .is_link = true,
          .crosses_hosts = true,
          .opens_on_demand = true,
          .default_use = [](const driver_situation& job) { return job.spans_hosts ? driver_use::yes : driver_use::no; },
          .make = make_tcp_driver};
}

}  // namespace comm::detail
