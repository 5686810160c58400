#pragma once

#include "actors/collective/collective_actor.hpp"
#include "actors/membership/membership_protocol.hpp"
#include "actors/membership/rank_orders.hpp"
#include "libcomm/membership/log_replica.hpp"

namespace comm::detail {

/// Owns this rank's copy of the job's log, and so knows who is in the job. It watches its neighbours in the view's
/// tree, and tells its followers what the members have agreed on. While nothing changes it sends nothing.
///
/// The log is in membership_actor.cpp. Lost members are looked into in member_losses.cpp, new ones come by
/// member_joins.cpp, and `regroup` and `agree` are in member_gatherings.cpp.
class membership_actor final : public loop_actor, log_replica::port, descriptor_listener {
public:
  using protocol = all_of<loop_actor::protocol, membership_orders, rank_orders, peer_events,
                          protocol_of<msg::interrupt_request, msg::rank_finished, msg::shut_down>>;

  membership_actor(caf::actor_config& config, runtime_ptr shared, worker_ref worker,
                   actor_ref<collective_actor> collectives);

  [[nodiscard]] const char* name() const override { return "comm.membership"; }

  /// Any thread. The last view that had this rank in it; null until there is one.
  [[nodiscard]] peer_view_ptr current_view() const;
  /// For the owner of a founder, before the loop first turns.
  void show_first_view(view_ptr founders);
  /// For its owner, between turns of the loop. Nothing until a rank that joins late may start, or cannot.
  [[nodiscard]] const std::optional<status>& admission() const noexcept { return admission_; }

  using loop_actor::handle;
  void handle(msg::found_job order);
  void handle(msg::join_job order);
  void handle(msg::follow_log order);
  void handle(msg::await_departure order) { departure_listeners_.push_back(std::move(order.listener)); }
  void handle(msg::submit_command order);
  void handle(msg::begin_gathering order);
  void handle(msg::interrupt_request order);
  void handle(msg::leave_job order);
  void handle(msg::rank_finished news);
  void handle(const msg::quit_membership& order);
  void handle(msg::shut_down order);
  void handle(const msg::notice_arrived& notice);
  void handle(const msg::peer_lost& loss);
  void handle(msg::probe_made news);
  void handle(msg::entry_released news);
  void handle(msg::advance_log order);

private:
  /// On the wire it is a notice's `offset`. Its `size` proves the job's key.
  enum class news : std::uint64_t {
    log,
    resigned,  ///< the sender has failed, and will never vote or serve again
    apply,     ///< a rank and a record
    snapshot,  ///< a piece of the job's state; an empty one ends it
    refused,   ///< the reason
    no_member,
    ping,
    pong,
  };

  /// A member that has lost its link to this one, and may be dead or alive.
  struct inquiry {
    std::vector<std::shared_ptr<death_probe>> probes;
    time_point since;
    timer next_look = 0;
  };

  struct applicant {
    int rank = 0;
    /// The body of its `admit`.
    bytes application;
    /// The member that has its rank, once that has been asked whether it lives.
    member_id predecessor = no_member;
  };

  /// What a rank that joins late has until it is sent the job's state.
  struct application {
    bytes body;
    std::deque<worker_address> unasked;
    /// The peers that have been asked, each with what it has sent of the state.
    std::map<int, bytes> asked;
    /// Messages of the log, with their peers.
    std::vector<std::pair<int, bytes>> early;
    timer next_contact = 0;
  };

  struct open_gathering {
    msg::begin_gathering call;
    gathering_key key;
    std::vector<member_id> team;
    timer deadline = 0;
  };

  // The log
  void start(member_id self, job_state known);
  void advance();
  void send(member_id to, bytes_view message) override;
  void on_applied(state_changes changes) override;
  [[nodiscard]] bool is_active() const noexcept { return log_ && !has_quit_; }
  [[nodiscard]] const job_state& state() const noexcept { return log_->state(); }
  void take_view();
  void follow_view();
  void ask_to_clear_leavers();
  void notify(int peer, news what, bytes_view body = {}, errc code = errc::ok);
  [[nodiscard]] std::uint64_t proof_for(worker_id sender) const;
  /// Spares the others the wait for this process to end.
  void resign();
  void fail(const status& reason);
  template <class Message>
  void tell_followers(const Message& message) {
    for (const auto& each : followers_) tell(each, message);
  }

  // Losses
  void inquire(member_id lost);
  void look_into(member_id lost);
  void part_from(const member_info& gone, departure how, int peer);
  void on_own_removal(departure how);
  void check_majority();

  // Joins
  void ask_next_contact();
  void drop_contact(int peer);
  void on_answer(int peer, news what, errc code, bytes_view body);
  void on_application(int peer, bytes_view body);
  void sponsor();
  /// Takes the next step for it. True if it has had its answer.
  bool is_settled(int peer, applicant& asking);
  void send_snapshot(int peer);
  void use_gate(const std::function<void()>& action);
  void show_view_to_gate();
  void on_ready(int fd, std::uint32_t events) override;

  // Gatherings
  void on_deadline(std::uint64_t serial);
  void on_gathered(const gathering_result& result);
  void withdraw(std::uint64_t serial, const status& reason);
  void finish_if_awaited();

  worker_ref worker_;
  actor_ref<collective_actor> collectives_;
  recipient<rank_reports> supervisor_;
  std::vector<recipient<membership_events>> followers_;
  std::vector<recipient<protocol_of<msg::rank_left>>> departure_listeners_;
  std::optional<log_replica> log_;
  timer log_timer_ = 0;
  bool is_advance_due_ = false;
  /// The loop takes it only to write.
  mutable std::mutex view_mutex_;
  peer_view_ptr view_;
  std::shared_ptr<const std::map<std::string, kind_declaration>> kinds_;
  /// The entries whose holds are still out.
  std::set<std::uint64_t> held_;
  std::uint64_t told_stable_ = 0;
  std::map<std::uint64_t, msg::submit_command> submitted_;
  std::set<member_id> known_leavers_;
  std::optional<std::uint64_t> own_proof_;
  bool has_quit_ = false;

  std::map<member_id, inquiry> inquiries_;
  bool is_with_majority_ = true;
  timer isolation_timer_ = 0;

  std::optional<application> application_;
  std::optional<status> admission_;
  timer admission_timer_ = 0;
  /// The entry that all must have applied before this rank may start.
  std::uint64_t admitted_at_ = 0;
  std::map<int, applicant> applicants_;
  std::uint64_t last_admit_ = 0;
  /// While a rank joins: the state as of its entry. Its contacts may die, so every member keeps that.
  bytes joiners_state_;
  std::unique_ptr<join_gate> gate_;
  int gate_fd_ = -1;
  timer gate_timer_ = 0;
  bool awaits_successors_ = false;

  /// By the serial of their commands.
  std::map<std::uint64_t, open_gathering> gatherings_;
  /// Why this rank takes part in no more of them.
  status refusal_;
  bool root_ended_ = false;
  bool is_checking_idleness_ = false;
};

}  // namespace comm::detail
