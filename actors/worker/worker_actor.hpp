#pragma once

#include "actors/caf/exit_watch.hpp"
#include "actors/endpoint/endpoint_actor.hpp"
#include "actors/worker/worker_protocol.hpp"
#include "libcomm/loans.hpp"
#include "libcomm/protocol/matcher.hpp"
#include "libcomm/protocol/region_table.hpp"

namespace comm::detail {

/// Owns matching, exposed memory, the transports and the endpoints. Every request starts here. It makes an endpoint
/// when a peer is first used or connects, and passes the news of its exit on.
///
/// Requests are handled in worker_actor.cpp, those whose caller has gone in worker_recall.cpp, and its children and its
/// end in worker_lifetime.cpp.
class worker_actor final : public loop_actor, match_port, region_port {
public:
  using protocol = all_of<loop_actor::protocol, worker_orders, transport_events, endpoint_events, peer_orders,
                          common_orders, protocol_of<msg::export_ended, msg::requests_expired>>;

  worker_actor(caf::actor_config& config, runtime_ptr shared, loop_dispatcher* completions,
               std::shared_ptr<actor_directory> directory);

  [[nodiscard]] const char* name() const override { return "comm.worker"; }
  /// These two are made where the handlers for a small message can be inlined into them.
  [[nodiscard]] mail_port as_mail_port();
  [[nodiscard]] recipient<endpoint_events> for_endpoints();

  /// Any thread. The address has no guest key, and only the transports that the worker started with.
  [[nodiscard]] transport_list transports() const;
  [[nodiscard]] address_ptr address() const;
  // For its owner, on the loop
  /// The one call that is no message: its caller may be a handler, which cannot wait. Its order does not matter.
  region expose(bytes_view memory, permission mode, std::shared_ptr<const void> lender);
  [[nodiscard]] std::size_t finished_ranks() const noexcept { return finished_ranks_; }
  using loop_actor::has_exited;

  using loop_actor::handle;

  // Requests
  void handle(msg::submit_request order);
  bool try_handle(const msg::access_mapping& order) { return offer_to_endpoint(order); }
  bool try_handle(const msg::send_now& order) { return closed_.ok() && offer_to_endpoint(order); }
  void handle(msg::interrupt_request order);
  void handle(msg::cancel_request order);
  void handle(const msg::abandon_request& order);
  void handle(msg::check_wildcard order);
  void handle(msg::expose_memory order) {
    order.answer.set_value(expose(order.memory, order.mode, std::move(order.lender)));
  }
  void handle(msg::poster_ended news);
  void handle(const msg::recall_loans& order);

  // From the endpoints
  void handle(const msg::eager_arrived& arrival);
  void handle(msg::offer_arrived arrival);
  void handle(const msg::control_arrived& arrival);
  void handle(const msg::chunk_arrived& arrival);
  void handle(msg::notice_arrived arrival);
  void handle(const msg::peer_lost& news);
  void handle(msg::writer_cut_off news) { regions_.on_writer_cut_off(news.driver, std::move(news.probe)); }
  void handle(msg::endpoint_exited news);

  // For one endpoint, or for all
  template <class Message>
  requires peer_orders::has<std::remove_cvref_t<Message>>
  void handle(Message&& order) { route(order.peer, std::forward<Message>(order)); }
  template <class Message>
  requires common_orders::has<Message>
  void handle(Message order) { tell_all(order); }
  void handle(msg::describe_route order);

  // From the transports, the mail and the rank
  void handle(msg::peer_arrived news);
  void handle(const msg::export_ended& news) { directory_->exports().on_ended(news.id, news.reason); }
  void handle(const msg::requests_expired& news) { directory_->exports().on_expired(news.requester, news.responses); }
  void handle(msg::subscribe order);
  void handle(msg::add_transport order);
  void handle(msg::begin_team news) { matcher_.begin_team(news.call); }
  void handle(msg::end_team news) { matcher_.end_team(news.call, news.context); }
  void handle(msg::close_team news) { matcher_.close_team(news.context); }
  void handle(msg::discard_messages order) { matcher_.discard_context(order.context, errc::ok); }
  void handle(msg::finish_when_idle order);

  // The end
  void handle(const msg::close_worker& order);
  void handle(const msg::force_close& order);

private:
  struct child {
    actor_ref<endpoint_actor> actor;
    /// It has reported its peer's loss.
    bool is_down = false;
  };

  struct poster {
    /// Keeps the actor's address from being reused before its end has been handled.
    caf::weak_actor_ptr actor;
    exit_watch watch;
  };

  // For the matcher and the regions
  void fetch(int peer, const bulk_ref& ref, request_state& request) override;
  void revoke(int peer, std::uint64_t id) override { route(peer, msg::offer_revoked{peer, id}); }
  void send(int peer, const control_head& head) override { send(peer, head, {}); }
  void send(int peer, const control_head& head, bytes_view body) override;
  void send_stream(int peer, stream data) override { route(peer, msg::send_stream{peer, std::move(data)}); }
  status watch(int peer) override;
  void list_accessors(std::function<void(const std::vector<int>&)> use) override;
  [[nodiscard]] bool orphaned(const request_state& request) const override {
    return compat::has_quit(*static_cast<const caf::abstract_actor*>(request.owner));
  }
  [[nodiscard]] time_point now() const override { return turns().now(); }
  void run_after(duration delay, std::function<void()> action) override { start_timer(delay, std::move(action)); }
  [[nodiscard]] std::string name_of(int peer) const override { return peers().name_of(peer); }
  [[nodiscard]] telemetry& view() const override { return turns().view(); }
  [[nodiscard]] const logger& log() const override { return env().log; }

  // Requests
  /// False if the request has ended.
  bool admit(request_state& request);
  void submit_rare(request_state& request);
  void watch_poster(caf::abstract_actor& actor);
  void interrupt(request_state& request, errc why);
  void end_requests_of(const caf::abstract_actor* actor, const recall_token& token);
  void recall(request_state& request, const recall_token& token, loan_copies& copies);
  template <class Action>
  void checking(int peer, Action action);
  [[gnu::cold]] void overdrawn(int peer);

  // Children
  [[nodiscard]] peer_table& peers() const noexcept { return directory_->peers(); }
  template <class Message>
  void route(int peer, Message&& message) {
    child* to = endpoints_.find(peer);
    if (to == nullptr) [[unlikely]]
      return route_slowly(peer, std::remove_cvref_t<Message>{std::forward<Message>(message)});
    tell(*to->actor, std::forward<Message>(message));
  }
  template <class Message>
  [[gnu::noinline]] void route_slowly(int peer, Message&& message) {
    if (const status loss = add_endpoint(peer); !loss.ok()) return bounce_message(message, loss);
    tell(*endpoints_.find(peer)->actor, std::forward<Message>(message));
  }
  template <class Message>
  bool offer_to_endpoint(const Message& message) {
    const child* to = endpoints_.find(message.peer);
    return to != nullptr && offer(*to->actor, message);
  }
  template <class Message>
  void tell_all(const Message& message) {
    for (const auto& [peer, each] : endpoints_) tell(*each.actor, message);
  }
  /// Gives the reason if there can be none.
  status add_endpoint(int peer);
  void check_idle(duration delay);
  void shut_down_transports();
  void begin_closing(const status& reason);
  void exit_if_childless();

  loop_dispatcher& completions_;
  std::shared_ptr<actor_directory> directory_;
  /// Why requests fail.
  status closed_;
  peer_map<child> endpoints_;
  matcher matcher_;
  region_table regions_;
  std::uint64_t last_region_ = 0;
  std::unordered_map<caf::actor_id, poster> posters_;
  caf::actor_id last_poster_ = 0;

  /// The loop takes it only to write.
  mutable std::mutex transports_mutex_;
  transport_list transports_;
  address_ptr address_;

  std::map<topic, recipient<peer_events>> subscribers_;
  /// Of the ranks that are lost.
  std::vector<msg::peer_lost> losses_;
  std::map<int, route_info> last_routes_;
  std::size_t finished_ranks_ = 0;
  bool has_finished_ = false;
};

// A request's way in is here, to be inlined into the application's call.

inline void worker_actor::handle(msg::submit_request order) {
  request_state& request = *order.request;
  const bool is_plain = request.timeout == request_state::no_timeout && request.result.outcome.ok() && closed_.ok();
  if (!is_plain && !admit(request)) return;
  if (request.detached) completions_.pending().add(request);
  if (request.kind == op::send) return route(request.peer, order);
  auto* actor = static_cast<caf::abstract_actor*>(request.owner);
  if (actor != nullptr && compat::control_of(*actor)->id() != last_poster_) watch_poster(*actor);
  if (request.for_endpoint()) return route(request.peer, order);
  if (request.kind > op::recv_claimed) return submit_rare(request);
  matcher_.post(request);
}

}  // namespace comm::detail
