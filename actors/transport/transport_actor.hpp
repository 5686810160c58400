#pragma once

#include "actors/transport/transport_protocol.hpp"
#include "libcomm/peer_map.hpp"
#include "libcomm/protocol/outbox.hpp"

namespace comm::detail {

using driver_factory = std::function<std::unique_ptr<driver>(const driver_context&)>;

/// A transport, and the facts about its driver, which never change.
struct transport_handle {
  actor_ref<transport_actor> actor;
  driver_traits traits;
  /// The driver's part of the worker's address.
  bytes address;
  bool has_memory = false;
  bool passes_descriptors = false;

  [[nodiscard]] bool is_link() const noexcept { return traits.max_frame != 0; }
  [[nodiscard]] worker_address::part address_part() const { return {traits.name, traits.latency, address}; }
};

struct opened_transport {
  transport_handle handle;
  /// For the worker's regions. Null without remote memory.
  std::unique_ptr<memory_registrar> registrar;
};

/// The I/O actor that owns one driver. It holds what the link has not yet taken, and passes what arrives to endpoints.
/// It polls while it has peers or transfers, and otherwise waits for a message, a descriptor or a timer.
class transport_actor final : public polling_actor, driver_events, driver_host, descriptor_listener {
public:
  using protocol =
      loop_actor::protocol::with<msg::open_link, msg::bind_link, msg::send_frame, msg::send_eager, msg::send_stream,
                                 msg::send_descriptor, msg::expire_send, msg::close_link, msg::abort_link,
                                 msg::attach_memory, msg::start_transfer, msg::give_up_transfer, msg::detach_memory,
                                 msg::forget_peer, msg::make_probe, msg::shut_down>;

  static constexpr bool is_loop_local = true;

  /// On the loop. Throws `comm::error`.
  static opened_transport open(const runtime_ptr& shared, const std::shared_ptr<peer_table>& peers,
                               const recipient<transport_events>& owner, const driver_factory& make);

  transport_actor(caf::actor_config& config, runtime_ptr shared, std::shared_ptr<peer_table> peers);

  [[nodiscard]] const char* name() const override { return "comm.transport"; }

  using loop_actor::handle;
  void handle(msg::open_link order);
  void handle(msg::bind_link order);
  void handle(const msg::send_frame& order);
  void handle(msg::send_eager order);
  bool try_handle(const msg::send_now& order);
  void handle(msg::send_stream order);
  void handle(msg::send_descriptor order);
  void handle(msg::expire_send order);
  void handle(const msg::close_link& order);
  void handle(const msg::abort_link& order);
  void handle(const msg::attach_memory& order);
  void handle(const msg::start_transfer& order);
  void handle(msg::give_up_transfer order);
  void handle(msg::detach_memory order);
  void handle(msg::forget_peer order);
  void handle(const msg::make_probe& order);
  void handle(msg::shut_down order);

private:
  /// The link to one peer.
  struct lane {
    lane(driver& carrier, std::size_t max_frame, int peer, traffic& backlog)
        : waiting{carrier, max_frame, peer, backlog} {}

    outbox waiting;
    recipient<link_events> endpoint;
    /// What has arrived before the endpoint was known. Most have no descriptor.
    std::vector<msg::descriptor_arrived> early;
    std::optional<msg::link_fell_back> fallback;
    bool is_listed = false;
    bool is_closing = false;
    bool is_forgotten = false;
    /// Why the link is closed, or is to be.
    status end;
  };

  turn_result take_turn() override;
  bool arm() override { return pumping_.empty() && (!driver_ || driver_->arm()); }
  bool fill_poll_hint(poll_hint& hint) override { return pumping_.empty() && driver_ && driver_->fill_poll_hint(hint); }
  [[nodiscard]] bool can_nest() const noexcept override { return true; }
  void on_ready(int fd, std::uint32_t events) override;

  int admit(worker_id id) override;
  void on_frame(int peer, bytes_view frame) override;
  void on_descriptor(int peer, bytes_view frame, descriptor fd) override;
  void on_drained(int peer) override;
  void on_closed(int peer, status reason) override;
  void on_transferred(std::uint64_t transfer, status outcome) override;
  void on_fallback(int peer, const std::string& carrier, const status& reason) override;

  void watch(int fd, std::uint32_t events) override { turns().descriptors().watch(fd, events, *this); }
  void unwatch(int fd) override { turns().descriptors().unwatch(fd); }
  void poll_at(time_point when) override;
  [[nodiscard]] time_point now() const override { return turns().now(); }

  /// Null unless the link takes frames.
  lane* open_lane(int peer) {
    lane* found = lanes_.find(peer);
    return found != nullptr && found->end.ok() ? found : nullptr;
  }
  lane& lane_of(int peer);
  static void bind(lane& link, recipient<link_events> endpoint);
  [[gnu::cold]] void refuse(int peer, request_state& request);
  void list(int peer, lane& link);
  std::size_t pump();
  void abort(int peer, lane& link, const status& reason);

  std::shared_ptr<peer_table> peers_;
  recipient<transport_events> owner_;
  peer_map<lane> lanes_;
  /// The lanes that have something to give to the link, or wait to close.
  std::vector<int> pumping_;
  /// The endpoints that use the driver's remote memory.
  peer_map<recipient<link_events>> attached_;
  timer poll_timer_ = 0;
  time_point poll_time_;
  std::size_t max_frame_ = 0;
  bool sends_at_once_ = false;
  /// A simulated link has no descriptor that could wake it.
  bool may_rest_ = turns().has_real_time();
  std::unique_ptr<driver> driver_;
};

// A small message's way down is here, to be inlined into its endpoint.

inline void transport_actor::handle(const msg::send_frame& order) {
  lane* to = open_lane(order.peer);
  if (to == nullptr) return;
  to->waiting.send(order.head, order.body, nullptr);
  if (!to->waiting.flushed()) turns().note_held_frame();
}

inline void transport_actor::handle(msg::send_eager order) {
  lane* to = open_lane(order.peer);
  if (to == nullptr) return refuse(order.peer, *order.request);
  request_state& request = *order.request;
  to->waiting.send(bytes_of(eager_head(request.context, request.result.tag)), request.memory, &request);
}

inline bool transport_actor::try_handle(const msg::send_now& order) {
  lane* to = sends_at_once_ ? open_lane(order.peer) : nullptr;
  return to != nullptr && to->waiting.try_send(bytes_of(eager_head(order.context, order.tag)), order.data);
}

}  // namespace comm::detail
