#pragma once

#include "actors/endpoint/endpoint_protocol.hpp"
#include "actors/endpoint/route_finder.hpp"
#include "actors/mail/mail_receiver.hpp"
#include "actors/mail/mail_sender.hpp"
#include "libcomm/protocol/one_sided.hpp"
#include "libcomm/protocol/reassembly.hpp"
#include "libcomm/protocol/tag_sender.hpp"

namespace comm::detail {

struct endpoint_setup {
  int peer;
  recipient<endpoint_events> worker;
  transport_list transports;
  /// The worker's, for the greeting.
  address_ptr own_address;
  std::shared_ptr<actor_directory> directory;
};

/// Owns all that concerns one peer: the route, order, credit, backlog, references and liveness. Its protocols are its
/// members; it hands each request and each frame to the one whose business it is. It exits when the peer is gone.
///
/// Frames are handled in endpoint_frames.cpp, and the route and the end in endpoint_lifetime.cpp.
class endpoint_actor final : public loop_actor, peer_port, ref_tracker::mail_state {
public:
  using protocol = all_of<loop_actor::protocol, link_events, peer_orders, common_orders,
                          protocol_of<msg::submit_request, msg::interrupt_request, msg::fetch_offer, msg::offer_revoked,
                                      msg::peer_arrived>>;
  static constexpr bool is_loop_local = true;

  endpoint_actor(caf::actor_config& config, runtime_ptr shared, endpoint_setup setup);

  [[nodiscard]] const char* name() const override { return "comm.endpoint"; }

  using loop_actor::handle;

  // Requests, and the worker's protocols
  void handle(msg::submit_request order);
  bool try_handle(const msg::access_mapping& order) { return closing_.ok() && accesses_.try_at_once(order.draft); }
  bool try_handle(const msg::send_now& order);
  void handle(msg::interrupt_request order);
  void handle(const msg::fetch_offer& order);
  void handle(msg::offer_revoked order) { bulk_in_.on_frame({.kind = frame_kind::revoked, .id = order.id}); }
  void handle(const msg::send_control& order) { send(bytes_of(order.head), order.body); }
  void handle(msg::send_stream order) { send_stream(std::move(order.data)); }
  void handle(const msg::send_notice& order);
  void handle(msg::announce_finished order);

  // Mail
  void handle(msg::send_mail&& order) { mail_out_.send(*order.to, std::move(order.element)); }
  void handle(const msg::send_packed& order) { mail_out_.send(order); }
  void handle(const msg::send_link& order);
  void handle(msg::ask_room order) { mail_out_.ask_for_room(order.receiver, std::move(order.asker)); }
  void handle(const msg::send_down& order);
  void handle(msg::imports_changed /*news*/) { refs_.announce_imports(); }
  void handle(msg::confirm_imports order) { refs_.confirm_imports(std::move(order.token)); }
  void handle(const msg::pass_probe& order) { mail_out_.pass_probe_on(order.probe); }
  void handle(msg::introduce_peer order) { addresses_.introduce(order.subject); }
  void handle(msg::flush_mail order);

  // The route
  void handle(msg::watch_peer /*order*/) {}
  void handle(msg::find_route order);
  void handle(msg::finish_handshake order);
  void handle(msg::peer_arrived news);
  void handle(const msg::link_answer& answer);
  void handle(msg::memory_answer answer);
  void handle(msg::link_fell_back news);
  void handle(msg::describe_route order);

  // From the transports
  void handle(const msg::frame_arrived& arrival);
  void handle(msg::descriptor_arrived arrival);
  void handle(const msg::transfer_ended& news);
  void handle(const msg::link_closed& news);
  void handle(msg::driver_closed news);

  // The end
  void handle(const msg::take_survey& order);
  void handle(msg::depart order);
  void handle(const msg::drop_peer& order) { abort(order.reason); }
  void handle(const msg::drop_all& order) { abort(order.reason); }

private:
  enum class phase : std::uint8_t { awaiting_address, routing, connecting, connected, lost };

  // For the protocols
  void send(bytes_view head, bytes_view body) override;
  using peer_port::send;
  void send_eager(request_state& request) override;
  void send_stream(stream data) override;
  void send_descriptor(const control_head& head, int fd) override;
  [[nodiscard]] const route_traits& route() const noexcept override { return traits_; }
  std::optional<remote_key> expose(std::span<std::byte> memory, access mode) override;
  void withdraw(const remote_key& key) override { registrar_->withdraw(key); }
  bool reclaim(const remote_key& key) override { return registrar_->reclaim(key); }
  void release(const remote_key& key) override { registrar_->release(key); }
  std::uint64_t get(const remote_key& key, std::uint64_t offset, std::span<std::byte> local,
                    transfer_done done) override;
  std::uint64_t put(const remote_key& key, std::uint64_t offset, std::span<std::byte> local,
                    transfer_done done) override;
  void give_up(std::uint64_t transfer) override { tell(memory_transport(), msg::give_up_transfer{transfer}); }
  [[nodiscard]] time_point now() const override { return turns().now(); }
  void run_after(duration delay, std::function<void()> action) override;
  [[nodiscard]] const settings& config() const noexcept override { return env().config; }
  [[nodiscard]] const std::string& peer_name() const noexcept override { return name_; }

  void drop_cached_proxies() override { mail_in_.drop_cached_proxy(); }
  [[nodiscard]] bool has_mail_for(caf::actor_id remote) const override { return mail_out_.has_mail_for(remote); }
  void forget_remote(caf::actor_id remote) override { mail_out_.forget(remote); }
  void forget_local(caf::actor_id local) override { mail_in_.forget(local); }

  // Requests
  void submit_rare(request_state& request);
  void send_rarely(bytes_view head, bytes_view body);
  std::uint64_t expect_transfer(transfer_done done);
  [[nodiscard]] transport_actor& memory_transport() const { return *finder_.route().memory->actor; }

  // Frames
  template <class Action>
  void checking(Action action) {
    try {
      action();
    } catch (const error& problem) {
      disown_peer(problem);
    }
  }
  void disown_peer(const error& problem);
  /// False if the frame is not to be handled now.
  bool accepts_early(bytes_view frame, descriptor* fd);
  void dispatch(bytes_view frame);
  void dispatch_rare(bytes_view frame);
  void on_control(const control_head& head, byte_reader& rest);
  void on_chunk(byte_reader& in);
  void on_greeting(bytes_view address);
  void on_handles(byte_reader& names);

  // The route and the end
  [[nodiscard]] recipient<link_events> for_transports();
  [[nodiscard]] peer_table& peers() const noexcept { return directory_->peers(); }
  [[nodiscard]] bool is_lost() const noexcept { return phase_ == phase::lost; }
  void start_routing(const transport_actor* inbound);
  void open_route();
  void enter(phase next);
  void show_route();
  [[nodiscard]] route_info describe() const;
  void refuse_memory(const status& reason);
  [[nodiscard]] bool is_transferring() const noexcept { return !transfers_.empty() || !bulk_in_.idle(); }
  /// Does what had to wait for the protocols to be idle: `finished`, a goodbye, or the exit.
  void check_idle() {
    if (waits_for_idle_) on_idle();
  }
  void on_idle();
  void close(request_state& request);
  void say_goodbye();
  void abort(const status& reason);
  void fail_sends(const status& reason);
  void lose(const status& cause);
  void exit_if_drained();

  int peer_;
  phase phase_ = phase::awaiting_address;
  /// Null while there is no route, and after a goodbye.
  transport_actor* link_ = nullptr;
  bool waits_for_idle_ = false;
  recipient<endpoint_events> worker_;
  std::shared_ptr<actor_directory> directory_;
  std::string name_;
  peer_meter meter_;

  route_finder finder_;
  route_traits traits_;
  /// The transports that may have state for the peer.
  transport_list transports_;
  address_ptr own_address_;
  bool has_greeted_ = false;
  timer return_hold_ = 0;
  /// The link on which the peer has reached us.
  transport_actor* inbound_ = nullptr;
  std::shared_ptr<memory_registrar> registrar_;
  /// Why we cannot reach the peer's memory, though the route has a driver for it.
  status memory_refusal_;
  /// What has to wait until the route is complete.
  std::vector<bytes> early_output_;
  std::vector<msg::descriptor_arrived> early_input_;
  std::vector<msg::describe_route> route_queries_;
  status early_close_;

  bool owes_finished_ = false;
  /// A close has nothing left to wait for but references.
  bool has_sent_all_ = false;
  bool said_goodbye_ = false;
  /// Why new requests fail.
  status closing_;
  request_list closers_;
  std::map<std::uint64_t, transfer_done> transfers_;
  std::uint32_t last_transfer_ = 0;
  /// For the next notice.
  std::vector<caf::strong_actor_ptr> notice_handles_;

  reassembly fragments_;
  bulk_sender bulk_out_{*this};
  bulk_receiver bulk_in_{*this};
  tag_sender tags_{*this, bulk_out_, meter_};
  access_initiator accesses_{*this};
  address_exchange addresses_{*this, *directory_, peer_};
  ref_tracker refs_{*this, *directory_, addresses_, *this, peer_};
  mail_sender mail_out_{*this, bulk_out_, meter_, *directory_, refs_, peer_};
  mail_receiver mail_in_{*this, bulk_in_, mail_out_, meter_, *directory_, refs_, peer_};
};

// A small message's way down is here, to be inlined into the worker.

inline void endpoint_actor::handle(msg::submit_request order) {
  request_state& request = *order.request;
  if (request.kind != op::send || !closing_.ok()) return submit_rare(request);
  if (tags_.admits_at_once(request))
    tell(*link_, msg::send_eager{peer_, &request});
  else
    tags_.send(request);
}

inline bool endpoint_actor::try_handle(const msg::send_now& order) {
  if (!closing_.ok() || link_ == nullptr || !tags_.would_admit(order.context, order.data.size()) ||
      !offer(*link_, order))
    return false;
  tags_.charge(order.context, order.tag, order.data.size(), order.data.size());
  return true;
}

}  // namespace comm::detail
