#pragma once

#include "actors/membership/membership_actor.hpp"
#include "actors/services/name_table.hpp"
#include "actors/services/peer_connector.hpp"
#include "actors/services/services_protocol.hpp"
#include "actors/services/signal_trap.hpp"
#include "actors/services/subscribers.hpp"

namespace comm::detail {

/// Serves a rank's actors with names, spawning, connections to other jobs, and the news of joins, deaths and a stop.
/// Its parts are its members; it gives each the notices, descriptors and operations that are its business.
class services_actor final : public loop_actor, descriptor_listener, peer_connector::owner {
public:
  using protocol =
      all_of<loop_actor::protocol, service_orders, peer_events, membership_events, protocol_of<msg::shut_down>>;

  /// Its place in CAF's registry, which no actor's own id reaches.
  static constexpr caf::actor_id registry_key = ~caf::actor_id{0};

  services_actor(caf::actor_config& config, runtime_ptr shared, worker_ref worker,
                 actor_ref<membership_actor> membership, team world);

  [[nodiscard]] const char* name() const override { return "comm.services"; }

  // Any thread
  [[nodiscard]] const team& world() const noexcept { return world_; }
  [[nodiscard]] bool is_stop_requested() const noexcept { return stop_requested_; }
  /// Throws `comm::error`.
  void trap_signals();
  /// For its owner, once the loop will not turn again.
  void release_signals() { trap_.reset(); }

  using loop_actor::handle;

  // Operations
  void handle(const msg::publish_name& order);
  void handle(const msg::unpublish_name& order);
  void handle(const msg::look_up_name& order);
  void handle(const msg::spawn_remotely& order);
  void handle(const msg::await_loss& order);
  void handle(const msg::await_stop& order);
  void handle(const msg::connect_to& order);
  void handle(msg::interrupt_request order);

  // Other calls
  void handle(msg::open_listener order);
  void handle(msg::close_listener order) { connector_.listeners().close(order.port); }
  void handle(const msg::subscribe_to_stop& order);
  void handle(const msg::subscribe_to_deaths& order);
  void handle(const msg::subscribe_to_joins& order);
  void handle(msg::watch_signals order);
  void handle(msg::stop_job order);
  void handle(const msg::abort_job& order);

  // From the rank, the worker and its own helpers
  void handle(msg::start_services order);
  void handle(msg::close_services order);
  void handle(msg::shut_down order);
  void handle(const msg::notice_arrived& notice);
  void handle(const msg::peer_lost& news);
  void handle(const msg::published_ended& news) { names_.drop_if_ended(news.name); }
  void handle(msg::subscriber_ended news) { subscribers_.remove(news.id); }
  void handle(const msg::address_resolved& news);

  // From the job's log
  void handle(const msg::entry_applied& entry);
  void handle(msg::log_stable news) { names_.on_stable(news.index); }
  void handle(const msg::command_applied& news) { names_.on_command(news); }
  void handle(msg::majority_changed news) { names_.on_majority(news.is_with_majority); }
  void handle(const msg::member_leaving& /*news*/) {}

private:
  /// `start` may throw `comm::error` to fail the request.
  void begin(request_state& request, const std::function<async_op(const completion_handler&)>& start);
  void end(request_state& request, const status& outcome);

  void watch(int fd) override;
  void unwatch(int fd) override { turns().descriptors().unwatch(fd); }
  async_op run_after(duration delay, std::function<void()> action) override;
  async_op resolve(const host_port& address, peer_connector::on_resolved use) override;
  void on_ready(int fd, std::uint32_t events) override;
  async_op serve(int peer, verb what, bytes_view body, const completion_handler& reply);

  /// The members that serve, but for this one.
  [[nodiscard]] std::vector<int> other_ranks() const;
  void pass_stop_on();
  void say_to_others(verb what, bytes_view body = {});
  void on_stop();
  void on_abort(int origin, const std::string& reason);
  void fail_for_abort();

  worker_ref worker_;
  actor_ref<membership_actor> membership_;
  team world_;
  peer_view_ptr view_;
  recipient<job_events> supervisor_;
  control_rpc rpc_;
  name_table names_;
  peer_connector connector_;
  /// By a number of their own, which is also the request's key.
  std::map<std::uint64_t, std::pair<request_state*, async_op>> operations_;
  std::map<std::uint64_t, peer_connector::on_resolved> resolutions_;
  std::uint64_t last_number_ = 0;
  subscribers subscribers_;
  std::map<std::uint64_t, completion_handler> stop_waiters_;
  std::once_flag trapping_;
  std::optional<signal_trap> trap_;
  /// The trap's descriptor, once the loop watches it.
  int signal_fd_ = -1;
  std::atomic<bool> stop_requested_{false};
  bool has_spread_stop_ = false;
  /// The view along whose tree it has last passed the stop on.
  std::uint64_t stop_passed_in_ = 0;
  /// Once this rank knows that the job is aborted: why.
  status aborting_;
  bool is_closed_ = false;
};

}  // namespace comm::detail
