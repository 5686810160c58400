#pragma once

#include "actors/mail/mail_receiver.hpp"
#include "actors/mail/mail_sender.hpp"
#include "actors/node/route.hpp"
#include "libcomm/protocol/one_sided.hpp"
#include "libcomm/protocol/reassembly.hpp"
#include "libcomm/protocol/tag_sender.hpp"

namespace comm::detail {

/// Owns all that concerns one peer: the route, order, credit, backlog and liveness. Its protocols are its members;
/// it hands each request and each frame to the one whose business it is. After the peer's loss it stays, to fail
/// whatever still comes with the same reason.
class endpoint_actor final : public loop_actor, peer_port {
public:
  endpoint_actor(caf::actor_config& config, loop_home home, detail::node* owner, int peer);

  [[nodiscard]] const char* name() const override { return "comm.endpoint"; }
  [[nodiscard]] int peer() const noexcept { return peer_; }

  /// Picks the route and connects, once the peer's address is known.
  void start(transport_actor* inbound);
  /// Gives the route as it is now.
  void describe(const std::function<void(const route_choice&)>& answer);

  // Operations: requests
  void submit(request_state& request);
  void interrupt(const ticket& which, errc why);

  // Operations: from the worker and the library's other actors
  void fetch(const bulk_ref& ref, request_state& request);
  void on_revoked(std::uint64_t id) { bulk_in_.on_frame({.kind = frame_kind::revoked, .id = id}); }
  void send_control(const control_head& head, bytes_view body);
  /// Fails what is pending and says goodbye. The peer's answer is to close the link.
  void depart();
  /// Closes the link at once.
  void abort(const status& reason);

  // Operations: mail
  void send_mail(caf::actor_id to, caf::mailbox_element_ptr element) { mail_out_.send(to, std::move(element)); }
  void send_link(frame_kind kind, caf::actor_id remote, const caf::strong_actor_ptr& local);
  void ask_for_room(const caf::actor& receiver, caf::strong_actor_ptr asker) {
    mail_out_.ask_for_room(receiver, std::move(asker));
  }
  void on_actor_ended(caf::actor_id id, const caf::error& reason);
  /// Calls `done` when the peer has delivered all the mail that has been accepted for it so far, or is lost.
  void flush_mail(std::function<void()> done) { mail_out_.flush(std::move(done)); }

  // Operations: from the transports
  void on_frame(transport_actor* via, bytes_view frame);
  void on_descriptor(bytes_view frame, descriptor fd);
  void on_transferred(std::uint64_t id, const status& outcome);
  void on_link_closed(const status& reason) { lose(reason); }

  // On the loop, for the end of the job
  [[nodiscard]] bool is_lost() const noexcept { return !lost_.ok(); }
  [[nodiscard]] bool is_transferring() const noexcept { return !transfers_.empty() || !bulk_in_.idle(); }
  [[nodiscard]] const mail_sender& outgoing_mail() const noexcept { return mail_out_; }

private:
  void send(bytes_view head, bytes_view body) override;
  void send_request(const tag_head& head, request_state& request) override;
  void send_stream(stream data) override;
  void send_descriptor(const control_head& head, int fd) override;
  [[nodiscard]] const route_traits& route() const noexcept override { return traits_; }
  std::optional<remote_key> expose(std::span<std::byte> memory, access mode) override;
  void withdraw(const remote_key& key) override { route_.memory->memory().withdraw(key); }
  bool reclaim(const remote_key& key) override { return route_.memory->memory().reclaim(peer_, key); }
  void release(const remote_key& key) override { tell<&transport_actor::release>(*route_.memory, key); }
  std::uint64_t get(const remote_key& key, std::uint64_t offset, std::span<std::byte> local,
                    transfer_done done) override;
  std::uint64_t put(const remote_key& key, std::uint64_t offset, std::span<std::byte> local,
                    transfer_done done) override;
  void give_up(std::uint64_t transfer) override { tell<&transport_actor::give_up>(*route_.memory, transfer); }
  [[nodiscard]] time_point now() const override { return home().now(); }
  void run_after(duration delay, std::function<void()> action) override { perform_after(delay, std::move(action)); }
  [[nodiscard]] const settings& config() const noexcept override;
  [[nodiscard]] const std::string& peer_name() const noexcept override { return name_; }

  template <class Action>
  void checking(Action action) {
    try {
      action();
    } catch (const error& problem) {
      disown_peer(problem);
    }
  }
  void disown_peer(const error& problem);
  void submit_rare(request_state& request);
  void keep_for_route(bytes_view head, bytes_view body);
  void hear_first(transport_actor* via);
  void dispatch(transport_actor* via, bytes_view frame);
  void dispatch_rare(transport_actor* via, bytes_view frame);
  void on_control(transport_actor* via, const control_head& head, byte_reader& rest);
  void on_chunk(byte_reader& in);
  void on_greeting(transport_actor* via, bytes_view address);
  void show_route();
  void refuse_memory(const status& reason);
  std::uint64_t expect_transfer(transfer_done done);
  void close(request_state& request);
  void say_goodbye_if_idle();
  void fail_sends(const status& reason);
  void lose(const status& reason);

  detail::node& node_;
  int peer_;
  std::string name_;
  peer_meter meter_;
  route_choice route_;
  route_traits traits_;
  /// The link on which the peer has reached us.
  transport_actor* inbound_ = nullptr;
  /// Control frames from before the route was known.
  std::vector<bytes> early_frames_;
  /// Why we cannot reach the peer's memory, though the route has a driver for it.
  status memory_refusal_;
  bool started_ = false;
  bool heard_ = false;
  bool said_goodbye_ = false;
  /// Why new requests fail, and why all has ended.
  status closing_;
  status lost_;
  std::vector<request_state*> closers_;
  std::unordered_map<std::uint64_t, transfer_done> transfers_;
  std::uint64_t last_transfer_ = 0;

  reassembly fragments_;
  bulk_sender bulk_out_{*this};
  bulk_receiver bulk_in_{*this};
  tag_sender tags_{*this, bulk_out_, meter_};
  access_initiator accesses_{*this};
  access_target served_;
  mail_sender mail_out_;
  mail_receiver mail_in_;
};

}  // namespace comm::detail
