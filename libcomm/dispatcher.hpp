// How a request gets from the public classes to its actor, and how its completion gets back.
#pragma once

#include "libcomm/request_index.hpp"

namespace comm::detail {

/// A worker, as the public classes and the holders of requests see it.
class dispatcher {
public:
  // For callers
  /// Sends the request to the worker. Gives `&request`, so that the caller can make this a tail call.
  virtual request_state* submit(request_state& request) = 0;
  virtual void interrupt(const ticket& which, errc why) = 0;
  /// These two are for the holder of a `request`. After `abandon` it no longer wants the completion.
  virtual void cancel(request_state& request) = 0;
  virtual void abandon(request_state& request) = 0;
  virtual void turn_once() = 0;
  /// Throws `errc::would_deadlock` if the caller is the one who would have to do the work.
  virtual void refuse_hopeless_wait() = 0;
  virtual void wait(request_state& request) = 0;
  virtual void wait_any(std::span<request_state* const> requests) = 0;

  /// False if the access needs a request. Otherwise it is done, and `peer` is the number of the region's owner.
  virtual bool access_at_once(const access_draft& draft, int& peer) = 0;
  /// False if the send needs a request. Otherwise the message has left.
  virtual bool send_at_once(int peer, std::uint32_t context, std::uint64_t tag, bytes_view data,
                            caller_kind caller) = 0;
  virtual region expose(std::span<const std::byte> memory, container_ref container, permission mode) = 0;
  /// -1 if there is no such peer.
  [[nodiscard]] virtual int find_peer(worker_id id) const = 0;
  /// No peer has had this number or a higher one.
  [[nodiscard]] virtual int peer_count() const = 0;
  /// The peer's rank in the job, or -1.
  [[nodiscard]] virtual int job_rank_of(int peer) const = 0;
  [[nodiscard]] virtual const settings& config() const noexcept = 0;

  // For the actors, on the loop
  /// Delivers the completion.
  void finish(request_state& request) {
    if (request.shown != nullptr) view_->end_wait(*request.shown);
    if (request.tracked != request_state::tracking::none || request.detached || request.extra || distant_waiters_ != 0)
      return finish_fully(request);
    request.ended.store(true, std::memory_order_release);  // [ended]
  }
  /// Shows `comm-top` and the trace that the request has to wait, until it is finished.
  void show(request_state& request) {
    static_assert(static_cast<int>(op::abort) + 1 == static_cast<int>(wait_kind::abort));
    if (request.shown != nullptr) return;
    request.shown = view_->begin_wait([&](wait_slot& slot) {
      slot.peer = request.peer;
      slot.context = request.context;
      slot.tag = request.result.tag;
      slot.mask = request.mask;
      slot.size = request.memory.size();
      if (request.kind == op::task) slot.title.assign(request.extra->work->title());
      slot.kind = static_cast<wait_kind>(static_cast<int>(request.kind) + 1);
    });
  }
  [[nodiscard]] request_index& pending() noexcept { return pending_; }
  /// Null if the request has finished.
  [[nodiscard]] static request_state* find(const ticket& which) { return which.home_->pending_.find(which.serial_); }

protected:
  ~dispatcher() = default;

  virtual void finish_fully(request_state& request) = 0;

  /// Other threads that wait for a request.
  int distant_waiters_ = 0;
  telemetry* view_ = nullptr;
  request_index pending_;
};

inline void show(request_state& request) {
  request.members->home->show(request);
}

inline void finish(request_state& request) {
  request.members->home->finish(request);
}

inline void finish(request_state& request, status outcome) {
  request.result.outcome = outcome.ok() ? std::move(outcome) : about_peer(request, outcome);
  finish(request);
}

/// Finishes every request in the list with that failure.
inline void fail_all(request_list& requests, const status& reason) {
  requests.clear_and_dispose([&](request_state* request) { finish(*request, reason); });
}

[[nodiscard]] status no_such_rank(int rank, int size);
[[gnu::cold]] void refuse_rank(request_state& state, int rank);
/// Why the world of a rank that has joined later carries no tags and no collectives.
[[gnu::cold]] status not_in_first_team();

/// Starts building an operation. `rank` is checked against the communicator, which must outlast the operation.
inline request_state* make_request(const communicator& members, op kind, int rank) {
  auto* state = new request_state{members, kind};
  state->result.peer = rank;
  state->serial = next_serial();
  if (rank == any_source && !state->for_endpoint()) return state;
  if (rank >= 0 && rank < (members.size != 0 ? members.size : members.home->peer_count()))
    state->peer = members.peer_of(rank);
  else
    refuse_rank(*state, rank);
  return state;
}

/// As above, and the operation keeps its team.
inline request_state* make_request(const std::shared_ptr<const communicator>& team, op kind, int rank) {
  auto* state = make_request(*team, kind, rank);
  if (state->context < first_team_context) return state;
  state->team = team;
  if (state->context == late_world_context && kind != op::task) state->result.outcome = not_in_first_team();
  return state;
}

/// The same. Throws for an empty team.
inline request_state* make_request(const messenger& peers, op kind, int rank) {
  messenger_access::communicator_of(peers);
  return make_request(messenger_access::share(peers), kind, rank);
}

/// An operation that runs `work`.
request_state* make_task(const messenger& peers, std::unique_ptr<compound_work> work);

}  // namespace comm::detail
