#pragma once

#include <deque>

#include "actors/collective/collective_task.hpp"
#include "actors/worker/worker_frontend.hpp"
#include "libcomm/collective/flat.hpp"

namespace comm::detail {

namespace msg {

/// To the job's supervisor. The answer is empty while an actor of this rank has mail, or mail waits to leave.
struct count_mail_if_idle {
  std::function<void(std::optional<std::vector<endpoint_report>>)> answer;
};

struct mail_counted {
  std::uint32_t context;
  std::uint64_t sequence;
  std::optional<std::vector<endpoint_report>> endpoints;
};

struct start_collectives {
  const communicator* world;
  /// This rank's number among all that the job has had.
  std::uint32_t own_id;
  recipient<protocol_of<count_mail_if_idle>> mail_counter;
};

/// The request's task is a `collective_task`.
struct begin_collective : with_request {};

/// Only for `offer`, just before `begin_collective`. A call that cannot end at once may have posted all the same.
struct run_collective {
  collective_task& call;
};

/// One of a call's sends or receives has ended.
struct step_ended {
  collective_task* call;
  std::size_t transfer;
  status outcome;
  std::size_t size;
};

/// A `regroup` has begun, so other ranks may soon speak of a team that this one does not have yet.
struct expect_team {
  std::uint64_t ticket;
};

/// That `regroup` has ended. If it has made a team, that goes to `result`, and the request is finished.
struct settle_team {
  std::uint64_t ticket;
  std::optional<communicator> made{};
  team* result = nullptr;
  request_state* request = nullptr;

  void bounce(const status& reason) const {
    if (request != nullptr) finish(*request, reason);
  }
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
/// its parent in a tree of the team's ranks, which compares it with its own. One that has used half of its time is
/// shown to all, and those that do not answer are the ones that it waits for. A rank that has finished fails the calls
/// that wait long for it, and so does one that has dropped the team.
///
/// A revocation names the first call that fails; earlier ones run on, so that a rank's failure or death does not undo
/// a call that it had completed. Every rank passes it on to those at a distance that is a power of two.
///
/// A team on one host runs its small calls in shared memory, which this actor polls while one waits. Calls are run in
/// team_rounds.cpp, and teams are made and freed in team_lifetime.cpp.
class collective_actor final : public polling_actor {
public:
  using protocol = all_of<loop_actor::protocol, peer_events,
                          protocol_of<msg::start_collectives, msg::begin_collective, msg::step_ended, msg::mail_counted,
                                      msg::interrupt_request, msg::expect_team, msg::settle_team, msg::free_team,
                                      msg::rank_finished, msg::rank_stopping, msg::shut_down>>;

  collective_actor(caf::actor_config& config, runtime_ptr shared, worker_ref worker);

  [[nodiscard]] const char* name() const override { return "comm.collectives"; }

  using loop_actor::handle;
  void handle(msg::start_collectives order);
  bool try_handle(msg::run_collective order);
  void handle(msg::begin_collective order);
  void handle(const msg::step_ended& news);
  void handle(const msg::mail_counted& news);
  void handle(msg::interrupt_request order);
  void handle(msg::expect_team order);
  void handle(msg::settle_team order);
  void handle(const msg::free_team& order);
  void handle(const msg::notice_arrived& notice);
  void handle(const msg::peer_lost& loss);
  void handle(msg::rank_finished news);
  void handle(msg::rank_stopping /*news*/) { is_stopping_ = true; }
  void handle(msg::shut_down order);

private:
  enum class news : std::uint16_t { shown, probe, present, revoked, awaited, dropped, posted };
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
    /// All its ranks are on this host, and have a link through shared memory.
    bool shares_memory = false;
    std::unique_ptr<flat_collectives> flat;
    /// The call that later ones wait for: one that has posted to the segment, or that has rounds still to come.
    collective_task* blocker = nullptr;
    std::uint64_t mail_at_post = 0;
    /// See `has_mail_ahead`.
    int turns_for_mail = 0;
    std::uint64_t io_events = 0;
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
  void end(team_state& state, collective_task& call);

  // Rounds
  void set_going(team_state& state, collective_task& call);
  void lay_out(team_state& state);
  void run(team_state& state, collective_task& call);
  void start_round(team_state& state, collective_task& call);
  /// False if the round is too large for the segment.
  bool post(team_state& state, collective_task& call);
  bool spin_until_posted(team_segment& segment, const collective_task& call);
  void end_round(team_state& state, collective_task& call);
  void send_round(team_state& state, collective_task& call);
  void advance(team_state& state, collective_task& call);
  void release_work(collective_task& call);
  void invite(team_state& state, collective_task& call);
  void vote(team_state& state, collective_task& call);
  void adopt_segment(team_state& state, collective_task& call);
  void withdraw_post(team_state& state, collective_task& call);
  void collect(team_state& state, collective_task& call);
  void rouse_neighbours(team_state& state);
  static status take_output(team_state& state, collective_task& call);
  /// Revokes the call that has posted, if a rank that has not is lost.
  void fail_if_hopeless(team_state& state);
  bool has_mail_ahead(team_state& state);
  void count_mail(team_state& state, collective_task& call);
  turn_result take_turn() override;
  bool arm() override;
  bool fill_poll_hint(poll_hint& hint) override;

  // Making and freeing teams
  void adopt(const communicator& members);
  std::uint64_t begin_order();
  void end_order(std::uint64_t number, std::uint32_t made);
  team make_team(communicator formed);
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
  std::uint32_t own_id_ = 0;
  recipient<protocol_of<msg::count_mail_if_idle>> mail_counter_;
  std::map<std::uint32_t, team_state> teams_;
  /// The teams that have calls running.
  std::set<std::uint32_t> busy_;
  /// The teams whose call waits for posts.
  std::vector<team_state*> posted_;
  std::size_t segments_ = 0;
  int idle_turns_ = 0;
  unsigned awaited_calls_ = 0;
  std::uint64_t own_events_ = 0;
  context_table contexts_;
  std::map<int, std::size_t> early_notices_;
  std::map<int, status> lost_;
  std::vector<std::unique_ptr<execution>> spare_;
  std::uint64_t contexts_offered_ = 0;
  std::uint64_t last_order_ = 0;
  /// The order of each `regroup` that runs, by its ticket.
  std::map<std::uint64_t, std::uint64_t> regroups_;
  bool watching_ = false;
  bool root_ended_ = false;
  bool refusing_ = false;
  bool is_stopping_ = false;
};

}  // namespace comm::detail
