#pragma once

#include "actors/collective/collective_actor.hpp"
#include "actors/job/drain_watch.hpp"
#include "actors/services/services_actor.hpp"

namespace comm::detail {

namespace msg {

struct start_supervising {
  bool has_root;
  /// A peer may spawn actors here at any time.
  bool has_actor_types;
  /// Tells the launcher that the job is aborted. It may be empty.
  std::function<void(abort_role)> abort_launcher;
};

/// Without a failure, the rank serves on until the job ends. With one it dies to the others at once.
struct root_ended {
  status failure;
};

/// A pipeline is still handling items after `comm::stop`, so the root's deadline starts anew.
struct extend_stop_deadline {};

/// Accepted work is lost. The rank says so and goes on, but its outcome is that failure.
struct work_discarded {
  status reason;
};

/// All endpoints have flushed their mail for this round.
struct round_flushed {
  std::uint64_t round;
  std::uint64_t mail_before;
};

struct survey_taken {
  std::uint64_t number;
  std::vector<endpoint_report> reports;
};

}  // namespace msg

/// Sees a rank through the end of its job.
///
/// The lowest rank of the view coordinates, along the view's tree. When every member's root has ended it calls rounds,
/// in which each rank has its mail so far delivered and says whether anything has happened since the round before, or
/// is left to do. A quiet round ends the job: each rank tells its remaining actors to exit, and says goodbye to its
/// peers. While any rank's queues fall, no rank's deadline passes. A new view starts all that anew.
///
/// News is handled in job_supervisor.cpp, and the end in job_rounds.cpp, job_deadlines.cpp and job_exit.cpp.
class job_supervisor final : public loop_actor {
public:
  using protocol = all_of<
      loop_actor::protocol, job_events, peer_events, membership_events,
      protocol_of<msg::successors_awaited, msg::rank_left>,
      protocol_of<msg::extend_stop_deadline, msg::work_discarded, msg::count_mail_if_idle>,
      protocol_of<msg::start_supervising, msg::root_ended, msg::round_flushed, msg::survey_taken, msg::shut_down>>;

  job_supervisor(caf::actor_config& config, runtime_ptr shared, worker_ref worker,
                 actor_ref<collective_actor> collectives, actor_ref<membership_actor> membership,
                 actor_ref<services_actor> services);

  [[nodiscard]] const char* name() const override { return "comm.supervisor"; }

  using loop_actor::handle;
  void handle(msg::start_supervising order);
  void handle(const msg::root_ended& ended);
  void handle(msg::count_mail_if_idle order);
  void handle(msg::stop_was_requested news);
  void handle(msg::extend_stop_deadline /*order*/) { stop_deadline_extended_ = true; }
  void handle(const msg::work_discarded& news);
  void handle(const msg::abort_begun& news);
  void handle(const msg::fail_rank& order) { fail(order.reason); }
  void handle(const msg::notice_arrived& notice) { on_notice(notice.peer, notice.head); }
  void handle(const msg::peer_lost& loss);
  void handle(const msg::entry_applied& entry);
  void handle(msg::log_stable /*news*/) {}
  void handle(const msg::command_applied& /*news*/) {}
  void handle(msg::majority_changed /*news*/) {}
  void handle(msg::member_leaving news);
  void handle(msg::successors_awaited news);
  void handle(msg::rank_left news);
  void handle(msg::round_flushed flushed);
  void handle(const msg::survey_taken& survey) { surveys_.extract(survey.number).mapped()(survey.reports); }
  /// Exits, with the rank's other actors.
  void handle(msg::shut_down order);

  // For its owner, between turns of the loop
  [[nodiscard]] bool is_over() const noexcept { return phase_ == phase::over; }
  /// The job is past the point where a rank's leaving is a loss.
  [[nodiscard]] bool is_stopping() const noexcept { return phase_ >= phase::exiting; }
  /// The rank's first failure.
  [[nodiscard]] const status& outcome() const noexcept { return outcome_; }
  /// Actors that did not exit in time are still there.
  [[nodiscard]] bool left_actors_running() const noexcept { return left_actors_; }

private:
  enum class phase { serving, draining, exiting, leaving, over };
  enum class news : std::uint64_t { finished, round, report, progress, stop };
  /// What a rank reports of a round, and what the coordinator has cut off by ending the job.
  enum class activity : std::uint64_t { none, busy, mail };
  using reports = std::vector<endpoint_report>;

  void on_notice(int peer, const control_head& head);
  void notify(int peer, news what, std::uint64_t number = 0, std::uint64_t value = 0);
  void notify_children(news what, std::uint64_t number = 0, std::uint64_t value = 0);
  [[nodiscard]] bool coordinates() const noexcept { return parent_ < 0; }
  void survey(std::function<void(const reports&)> use);
  /// The mail that peers which are not lost may not have delivered.
  [[nodiscard]] static std::size_t unconfirmed_in(const reports& endpoints) noexcept;
  void note_failure(const status& failure);
  void fail(const status& failure);

  void take_view(peer_view_ptr next);
  void report_if_finished();
  void take_part(std::uint64_t round);
  void on_report(int peer, std::uint64_t round, activity found);
  void judge_round();
  void report_progress(drain_watch::progress made);
  void on_progress(drain_watch::progress made);
  void on_stop(activity cut_off);
  void enter(phase next);
  void keep_deadline();
  void put_deadline_off(drain_watch::progress made);
  /// Until the first round comes, which may be far back on a link that a slow actor leaves little time to read.
  void report_activity();
  void check_deadline(const reports& endpoints);
  void give_up(const reports& endpoints);
  [[nodiscard]] std::string name_remaining_actors() const;
  [[nodiscard]] status report_overdue(const std::string& what, const reports& endpoints) const;

  void exit_actors();
  [[nodiscard]] std::vector<caf::strong_actor_ptr> remaining_actors() const;
  /// Those and, in the application's own system, the actors that other processes know.
  [[nodiscard]] std::vector<caf::strong_actor_ptr> watched_actors() const;
  void check_exits();
  void drop_links();
  void say_goodbyes();
  void check_goodbyes();
  void end();

  worker_ref worker_;
  actor_ref<collective_actor> collectives_;
  actor_ref<membership_actor> membership_;
  actor_ref<services_actor> services_;
  msg::start_supervising setup_{};
  phase phase_ = phase::serving;
  status outcome_;
  bool root_ended_ = false;
  bool left_actors_ = false;
  bool stop_deadline_extended_ = false;
  bool awaits_successors_ = false;
  peer_view_ptr view_;
  /// -1 for the coordinator.
  int parent_ = -1;
  std::vector<int> children_;
  /// The last view in which each child has said that all below it have finished.
  std::map<int, std::uint64_t> finished_in_;
  bool has_reported_finished_ = false;
  bool has_word_to_stop_ = false;
  /// Keeps this rank in the job until its root has ended.
  std::shared_ptr<void> leaving_hold_;
  std::map<std::uint64_t, std::function<void(const reports&)>> surveys_;
  std::uint64_t last_survey_ = 0;

  // The round, as far as this rank and those below it go. Its number starts with that of its view.
  std::uint64_t round_ = 0;
  std::set<int> unreported_;
  activity round_activity_ = activity::none;

  // The coordinator's
  std::uint64_t rounds_called_ = 0;
  timer next_round_ = 0;
  time_point last_progress_;
  std::optional<time_point> overdue_since_;

  // Every rank's
  std::uint64_t mail_at_last_round_ = 0;
  std::uint64_t mail_at_last_check_ = 0;
  time_point deadline_;
  bool keeps_deadline_ = false;
  /// When the deadline was last put off by more than mere activity.
  time_point deadline_set_;
  drain_watch drain_{env()};
  /// If the job was ended while an actor was busy: the mail that had been counted by then.
  std::optional<std::uint64_t> mail_at_cut_;
  std::size_t awaited_at_last_check_ = 0;
  /// Mail to lost ranks that they may not have delivered.
  std::size_t lost_mail_ = 0;
  std::set<caf::actor_id> told_to_exit_;
  std::size_t losses_ = 0;
  bool is_checking_goodbyes_ = false;
};

}  // namespace comm::detail
