#pragma once

#include "actors/node/node.hpp"
#include "libcomm/protocol/frames.hpp"

namespace comm::detail {

class mail_sender;

/// Sees a rank through the end of its job, and spreads the news of deaths.
///
/// The lowest living rank coordinates. It watches all the others and tells everyone of each death. When every root
/// has ended or died it calls rounds, in which each rank has its mail so far delivered and says whether anything has
/// happened since the round before. A quiet round ends the job: each rank tells its remaining actors to exit, and
/// says goodbye to its peers.
class steward final : public loop_actor {
public:
  steward(caf::actor_config& config, loop_home home, detail::node* owner);

  [[nodiscard]] const char* name() const override { return "comm.steward"; }

  // Operations
  void start();
  /// Without a failure, the rank serves on until the job ends. With one it dies to the others at once.
  void on_root_ended(const status& failure);
  /// Gives the root its deadline.
  void on_stop_requested();
  /// The rank's outcome is its first failure.
  void note_failure(const status& failure);
  /// The rank dies to the others at once, and tells its actors to exit.
  void fail(const status& failure);

  // On the loop
  [[nodiscard]] bool is_over() const noexcept { return phase_ == phase::over; }
  /// The job is past the point where a rank's leaving is a loss.
  [[nodiscard]] bool is_stopping() const noexcept { return phase_ >= phase::exiting; }
  [[nodiscard]] const status& outcome() const noexcept { return outcome_; }
  /// Actors that did not exit in time are still there.
  [[nodiscard]] bool left_actors_running() const noexcept { return left_actors_; }

private:
  enum class phase { serving, draining, exiting, leaving, over };
  enum class news : std::uint64_t { finished, died, round, report, progress, stop };

  void on_notice(int peer, const control_head& head);
  void on_loss(int peer, const status& reason);
  void notify(int rank, news what, std::uint64_t number = 0, std::uint64_t value = 0);
  void notify_all(news what, std::uint64_t number = 0);
  [[nodiscard]] bool coordinates() const noexcept { return coordinator_ == node_.where().rank; }
  void follow_coordinator();

  void coordinate();
  void call_round();
  void take_part(int caller, std::uint64_t round);
  void report(int caller, std::uint64_t round, std::uint64_t mail_before);
  void enter(phase next);
  void keep_deadline();
  [[nodiscard]] std::size_t count_mail(std::size_t (mail_sender::*count)() const noexcept) const;
  void give_up();
  [[nodiscard]] std::string name_remaining_actors() const;
  [[nodiscard]] status report_overdue(const std::string& what) const;

  void exit_actors();
  [[nodiscard]] std::vector<caf::strong_actor_ptr> remaining_actors() const;
  void check_exits();
  void drop_links();
  void say_goodbyes();
  void check_goodbyes();

  detail::node& node_;
  phase phase_ = phase::serving;
  status outcome_;
  bool root_ended_ = false;
  bool left_actors_ = false;
  int coordinator_ = 0;
  std::vector<bool> gone_;
  std::vector<bool> finished_;

  // The coordinator's
  std::uint64_t round_ = 0;
  std::set<int> unreported_;
  bool round_open_ = false;
  bool round_was_quiet_ = true;
  time_point first_round_;

  // Every rank's
  std::uint64_t mail_at_last_round_ = 0;
  time_point deadline_;
  std::size_t awaited_at_last_look_ = 0;
  std::set<caf::actor_id> told_to_exit_;
};

}  // namespace comm::detail
