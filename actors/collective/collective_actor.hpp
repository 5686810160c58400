#pragma once

#include <deque>

#include "actors/collective/collective_task.hpp"
#include "actors/worker/worker_frontend.hpp"
#include "libcomm/collective/layout.hpp"

namespace comm::detail {

namespace msg {

struct start_collectives {
  const communicator* world;
  /// For each rank of the job, whether it shares its CPUs.
  std::vector<bool> crowded;
};

/// The request's task is a `collective_task`.
struct begin_collective : with_request {};

/// One of a call's sends or receives has ended.
struct step_ended {
  collective_task* call;
  std::size_t transfer;
  status outcome;
  std::size_t size;
};

/// The last handle of a team is gone.
struct free_team {
  std::shared_ptr<const communicator> members;
};

/// The rank's root has ended.
struct rank_finished {};

/// The job is ending, so other ranks are told nothing more.
struct rank_stopping {};

}  // namespace msg

/// Owns the collectives of all of a rank's teams: their sequence, their turns, and their revocation.
///
/// A message matches only the very same call, so ranks that disagree just wait. A call that waits for long is shown to
/// the team's rank 0, which compares it with its own. One that has used half of its time is shown to all, and those
/// that do not answer are the ones that it waits for. A rank that has finished fails the calls that wait long for it,
/// and so does one that has dropped the team.
///
/// A revocation names the first call that fails; earlier ones run on, so that a rank's failure or death does not undo
/// a call that it had completed. Every rank passes it on to those at a distance that is a power of two.
class collective_actor final : public loop_actor {
public:
  using protocol =
      all_of<loop_actor::protocol, peer_events,
             protocol_of<msg::start_collectives, msg::begin_collective, msg::step_ended, msg::interrupt_request,
                         msg::free_team, msg::rank_finished, msg::rank_stopping, msg::shut_down>>;

  collective_actor(caf::actor_config& config, runtime_ptr shared, worker_ref worker);

  [[nodiscard]] const char* name() const override { return "comm.collectives"; }

  using loop_actor::handle;
  void handle(msg::start_collectives order);
  void handle(msg::begin_collective order);
  void handle(const msg::step_ended& news);
  void handle(msg::interrupt_request order);
  void handle(const msg::free_team& order);
  void handle(const msg::notice_arrived& notice);
  void handle(const msg::peer_lost& loss);
  void handle(msg::rank_finished news);
  void handle(msg::rank_stopping /*news*/) { is_stopping_ = true; }
  void handle(msg::shut_down /*order*/) { exit(exit_reason()); }

private:
  enum class news : std::uint16_t { shown, probe, present, revoked, awaited, dropped };
  static constexpr std::uint64_t never = ~std::uint64_t{0};
  /// The most calls of one team that run at a time.
  static constexpr std::size_t widest_window = 16;
  /// The time that a rank has to make a call that others wait for, after its root's end.
  static constexpr duration last_call = std::chrono::milliseconds{250};

  /// Another rank's call.
  struct shown_call {
    int peer;
    std::uint64_t tag;
    std::string description;
    bool wants_answer;
  };

  struct team_state {
    /// Null while only other ranks have spoken of the team.
    const communicator* members = nullptr;
    /// The peer that spoke of it first, if any did before it was made.
    std::optional<int> early_notice_from;
    std::optional<team_layout> ranks;
    /// The calls from the oldest that has not ended on; null for those that have.
    std::deque<collective_task*> calls;
    std::uint64_t oldest = 0;
    /// The first call that has not had its turn.
    std::uint64_t waiting = 0;
    /// Calls that this rank has yet to make, by their place in the sequence.
    std::multimap<std::uint64_t, shown_call> shown;
    /// How many calls another rank has waited for this one to make.
    std::uint64_t expected = 0;
    /// The latest call for which each peer has waited.
    std::map<int, std::uint64_t> awaited_by;
    /// It is in `busy_`.
    bool is_busy = false;
    /// How many calls run at a time.
    std::size_t window = 1;
    /// The teams that its calls have made here, by their place in the sequence; and the reverse.
    std::map<std::uint64_t, team_state*> children;
    team_state* parent = nullptr;
    std::uint64_t place_in_parent = 0;
    std::uint64_t revoked_from = never;
    std::uint64_t announced_from = never;
    status reason;

    [[nodiscard]] std::uint64_t next() const noexcept { return oldest + calls.size(); }
    [[nodiscard]] collective_task* find(std::uint64_t sequence) const {
      return sequence >= oldest && sequence < next() ? calls[sequence - oldest] : nullptr;
    }
  };

  // Running
  void give_turns(team_state& state);
  void set_going(team_state& state, collective_task& call);
  void advance(team_state& state, collective_task& call);
  void end(team_state& state, collective_task& call);

  // Making and freeing teams
  void adopt(const communicator& members);
  void end_order(const collective_task& call, std::uint32_t made);
  status fulfil_order(team_state& parent, const collective_task& call);
  status offer_context(collective_task& call);

  // Comparing
  void watch(team_state& state);
  void check_ages();
  void probe_ranks(team_state& state, collective_task& call);
  void show(const collective_task& call, int rank, news what);
  void compare(team_state& state, collective_task& call, const shown_call& theirs);
  bool may_speak_of(int peer, std::uint32_t context);
  void on_dropped(int peer, std::uint32_t context, std::uint64_t sequence);
  void notify(int peer, news what, std::uint32_t context, control_head head, std::string_view text = {});

  // Failing
  /// Fails the calls that others wait for, once no actor is left here that could make them.
  void refuse_expected();
  void on_member_failed(team_state& state, const status& reason);
  void revoke(team_state& state, std::uint64_t from, const status& reason);
  void notify_revoked(int peer, const team_state& state);
  void announce(team_state& state, std::vector<int> ranks);

  worker_ref worker_;
  std::vector<bool> crowded_;
  std::map<std::uint32_t, team_state> teams_;
  /// The teams that have calls running.
  std::set<std::uint32_t> busy_;
  context_table contexts_;
  std::map<int, std::size_t> early_notices_;
  std::map<int, status> lost_;
  std::vector<std::unique_ptr<execution>> spare_;
  std::uint64_t contexts_offered_ = 0;
  bool watching_ = false;
  bool root_ended_ = false;
  bool refusing_ = false;
  bool is_stopping_ = false;
};

}  // namespace comm::detail
