#pragma once

#include <deque>

#include "actors/collective/collective_task.hpp"
#include "actors/node/node.hpp"
#include "libcomm/collective/layout.hpp"
#include "libcomm/protocol/frames.hpp"

namespace comm::detail {

/// Owns the collectives of all of a rank's teams: their sequence, their turns, and their revocation.
///
/// A message matches only the very same call, so ranks that disagree just wait. A call that waits for long is shown to
/// the team's rank 0, which compares it with its own. One that has used half of its time is shown to all, and those
/// that do not answer are the ones that it waits for. A rank that has finished fails the calls that wait long for it.
///
/// A revocation names the first call that fails; earlier ones run on, so that a rank's failure or death does not undo
/// a call that it had completed. Every rank passes it on to those at a distance that is a power of two.
class collective_actor final : public loop_actor {
public:
  collective_actor(caf::actor_config& config, loop_home home, detail::node* owner);

  [[nodiscard]] const char* name() const override { return "comm.collectives"; }

  // Operations
  /// `crowded` says for each rank of the job whether it shares its CPUs.
  void start(const communicator* world, std::vector<bool> crowded);
  void begin(collective_task* call);
  void on_transferred(collective_task* call, std::size_t transfer, const status& outcome, std::size_t size);
  void interrupt(std::uint32_t context, const ticket& which, errc why);
  void on_root_ended();

private:
  enum class news : std::uint16_t { shown, roll_call, present, revoked, awaited };
  static constexpr std::uint64_t never = ~std::uint64_t{0};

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
    std::optional<int> foretold_by;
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
    /// How many calls run at a time.
    std::size_t window = 1;
    /// The teams that its calls have made here, by their place in the sequence.
    std::map<std::uint64_t, team_state*> offspring;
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
  void adopt(const communicator& members);
  status fulfil_order(team_state& parent, const collective_task& call);
  status offer_context(collective_task& call);

  // Comparing
  void watch();
  void call_roll(team_state& state, collective_task& call);
  void show(const collective_task& call, int rank, news what);
  void compare(team_state& state, collective_task& call, const shown_call& theirs);
  bool may_speak_of(int peer, std::uint32_t context);
  void on_notice(int peer, const control_head& head, bytes_view body);
  void notify(int peer, news what, const communicator& members, control_head head, std::string_view text = {});

  // Failing
  void on_loss(int peer, const status& reason);
  /// Fails the calls that others wait for, once no actor is left here that could make them.
  void refuse_expected();
  void mourn(team_state& state, const status& reason);
  void revoke(team_state& state, std::uint64_t from, const status& reason);
  void announce(team_state& state, std::vector<int> ranks);

  detail::node& node_;
  std::vector<bool> crowded_;
  std::map<std::uint32_t, team_state> teams_;
  std::map<int, std::size_t> foretold_;
  std::map<int, status> lost_;
  std::vector<std::unique_ptr<execution>> spare_;
  std::uint64_t contexts_offered_ = 0;
  bool watching_ = false;
  bool root_ended_ = false;
  bool refusing_ = false;
};

}  // namespace comm::detail
