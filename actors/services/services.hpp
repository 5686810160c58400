#pragma once

#include "actors/node/node.hpp"
#include "actors/services/meetings.hpp"
#include "actors/services/name_desk.hpp"
#include "actors/services/signal_trap.hpp"

namespace comm::detail {

/// Serves a rank's actors with names, spawning, meetings, and the news of deaths and of a stop. Its parts are its
/// members; it gives each the notices, descriptors and errands that are its business.
class services final : public loop_actor, descriptor_listener {
public:
  /// Throws `comm::error` to fail.
  using errand = std::function<undo(const answer& reply)>;

  /// Its place in CAF's registry, which no actor's own id reaches.
  static constexpr caf::actor_id registry_key = ~caf::actor_id{0};

  services(caf::actor_config& config, loop_home home, detail::node* owner);

  [[nodiscard]] const char* name() const override { return "comm.services"; }

  // Any thread
  [[nodiscard]] detail::node& owner() const noexcept { return node_; }
  [[nodiscard]] bool is_stop_requested() const noexcept { return stop_requested_; }
  /// Throws `comm::error`.
  void trap_signals();

  // For errands, which run as operations
  [[nodiscard]] switchboard& board() noexcept { return board_; }
  [[nodiscard]] name_desk& names() noexcept { return names_; }
  [[nodiscard]] meetings& meeting_place() noexcept { return meetings_; }

  // Operations
  void start();
  /// Finishes the request with the errand's answer. `doing` is for the message of a timeout.
  void begin(request_state& request, errand work, std::string doing);
  void interrupt(std::uint64_t serial, errc why);
  void open_door(std::shared_ptr<door> entrance);
  void close_door(std::uint16_t port) { meetings_.doors().close(port); }
  void subscribe_to_stop(const caf::strong_actor_ptr& actor);
  void subscribe_to_deaths(const caf::strong_actor_ptr& actor, const communicator* members);
  void stop_job();
  void abort_job(const std::string& reason);
  /// Fails all errands, now and later.
  void close();

  /// The loop will not turn again.
  void retire();

private:
  struct running_errand {
    request_state* request;
    std::string doing;
    undo work;
  };

  struct subscriber {
    caf::strong_actor_ptr actor;
    bool wants_stop = false;
    std::set<const communicator*> teams;
  };

  void on_ready(int fd, std::uint32_t events) override;
  void on_notice(int peer, const control_head& head, bytes_view body);
  undo serve(int peer, verb what, bytes_view body, const answer& reply);
  void on_loss(int peer, const status& reason);
  void on_published_ended(const std::string& name) { names_.drop_if_ended(name); }
  meetings::performer performer();

  subscriber& subscriber_for(const caf::strong_actor_ptr& actor);
  void on_subscriber_ended(caf::actor_id id) { subscribers_.erase(id); }
  void report_death(const subscriber& to, const communicator& members, int peer, const status& reason) const;
  [[nodiscard]] int lowest_living_rank() const;
  void say_to_others(verb what, bytes_view body = {});
  void on_stop();
  void on_abort(int origin, const std::string& reason);

  detail::node& node_;
  switchboard board_;
  name_desk names_;
  meetings meetings_;
  std::map<std::uint64_t, running_errand> errands_;
  std::map<caf::actor_id, subscriber> subscribers_;
  std::once_flag trapping_;
  std::optional<signal_trap> trap_;
  /// The trap's descriptor, once the loop watches it.
  int signal_bell_ = -1;
  std::atomic<bool> stop_requested_{false};
  bool has_spread_stop_ = false;
  /// While this rank aborts the job: why.
  status aborting_;
  bool is_closed_ = false;
};

}  // namespace comm::detail
