#pragma once

#include "actors/loop/loop_actor.hpp"
#include "libcomm/protocol/outbox.hpp"

namespace comm::detail {

class node;
class endpoint_actor;

using driver_factory = std::function<std::unique_ptr<driver>(const driver_context&)>;

/// The I/O actor around one driver. It holds what the link has not yet taken, and passes what arrives to endpoints.
class transport_actor final : public loop_actor, public poller, driver_events, driver_host, descriptor_listener {
public:
  /// The low bits of a transfer's id hold its peer.
  static constexpr int transfer_peer_bits = 24;

  transport_actor(caf::actor_config& config, loop_home home, detail::node* owner);

  /// Before anything else. Throws `comm::error`.
  void open(const driver_factory& make);
  [[nodiscard]] const char* name() const override { return "comm.transport"; }

  // Fixed once open; any thread.
  [[nodiscard]] const driver_traits& traits() const noexcept { return traits_; }
  [[nodiscard]] const bytes& driver_address() const noexcept { return address_; }
  [[nodiscard]] status reach(const worker_address& peer) const { return driver_->reach(peer); }
  [[nodiscard]] bool is_link() const noexcept { return traits_.max_frame != 0; }
  [[nodiscard]] bool has_memory() const noexcept { return driver_->as_remote_memory() != nullptr; }
  [[nodiscard]] bool passes_descriptors() const noexcept { return driver_->as_descriptor_link() != nullptr; }

  /// Lent to the loop's other actors for the calls that must answer at once: attaching, exposing and withdrawing.
  [[nodiscard]] remote_memory& memory() const noexcept;

  // Operations
  void connect(int peer, const worker_address* address);
  void send(int peer, bytes_view head, bytes_view body);
  void send_request(int peer, const tag_head& head, request_state& request);
  void send_stream(int peer, stream data);
  void send_descriptor(int peer, const control_head& head, descriptor fd);
  void expire(int peer, const ticket& which);
  /// Closes the link once its frames have left.
  void close(int peer, const status& reason);
  void abort(int peer, const status& reason);
  void get(const remote_memory::transfer& work);
  void put(const remote_memory::transfer& work);
  void give_up(std::uint64_t transfer) { memory().give_up(transfer); }
  void release(const remote_key& key) { memory().release(key); }
  void forget_peer(int peer) { memory().detach(peer); }
  /// Releases the driver.
  void shut_down();

private:
  struct lane {
    outbox waiting;
    endpoint_actor* endpoint = nullptr;
    bool listed = false;
    bool closing = false;
    /// Why the link is closed, or is to be.
    status end;
  };

  std::size_t take_turn() override;
  bool arm() override;
  bool fill_poll_hint(poll_hint& watcher) override { return pumping_.empty() && driver_->fill_poll_hint(watcher); }
  void on_ready(int fd, std::uint32_t events) override;

  int admit(worker_id id) override;
  void on_frame(int peer, bytes_view frame) override;
  void on_descriptor(int peer, bytes_view frame, descriptor fd) override;
  void on_drained(int peer) override;
  void on_closed(int peer, status reason) override;
  void on_transferred(std::uint64_t transfer, status outcome) override;

  void watch(int fd, std::uint32_t events) override { home().descriptors().watch(fd, events, *this); }
  void unwatch(int fd) override { home().descriptors().unwatch(fd); }
  void poll_at(time_point when) override;
  [[nodiscard]] time_point now() const override { return home().now(); }

  lane& lane_of(int peer) {
    const auto index = static_cast<std::size_t>(peer);
    return index < lanes_.size() && lanes_[index] ? *lanes_[index] : make_lane(peer);
  }
  lane& make_lane(int peer);
  void list(int peer);
  std::size_t pump();

  detail::node& node_;
  std::vector<std::unique_ptr<lane>> lanes_;
  /// The lanes that have something to give to the link, or wait to close.
  std::vector<int> pumping_;
  timer_id wish_;
  driver_traits traits_;
  bytes address_;
  std::unique_ptr<driver> driver_;
};

}  // namespace comm::detail
