#pragma once

#include "libcomm/peer_map.hpp"
#include "libcomm/protocol/context_table.hpp"
#include "libcomm/protocol/posted_index.hpp"
#include "libcomm/protocol/tag_sender.hpp"
#include "libcomm/protocol/unexpected_queue.hpp"

namespace comm::detail {

/// The worker, as its matcher sees it.
class match_port {
public:
  /// Hands a matched offer to the sender's endpoint, which finishes the request.
  virtual void fetch(int peer, const bulk_ref& ref, request_state& request) = 0;
  /// Tells the endpoint that the sender has given up an offer that it may be fetching.
  virtual void revoke(int peer, std::uint64_t id) = 0;
  virtual void send(int peer, const control_head& head) = 0;
  /// Makes sure that the peer's death would be noticed. Gives the reason for its loss if it is gone already.
  virtual status watch(int peer) = 0;
  /// The actor that posted the request has ended.
  [[nodiscard]] virtual bool orphaned(const request_state& request) const = 0;
  [[nodiscard]] virtual time_point now() const = 0;
  virtual void run_after(duration delay, std::function<void()> action) = 0;
  [[nodiscard]] virtual std::string name_of(int peer) const = 0;
  [[nodiscard]] virtual telemetry& view() const = 0;
  [[nodiscard]] virtual const logger& log() const = 0;

protected:
  ~match_port() = default;
};

/// Pairs receives with tagged messages on (context, source, tag), oldest first on both sides, and returns credit.
/// Matching is in matcher.cpp, credit in tag_credit.cpp, and what ends in matcher_endings.cpp.
class matcher {
public:
  /// A worker's unmatched messages may exceed their senders' budgets by this many budgets in all.
  static constexpr std::size_t overdraft_budgets = 64;

  matcher(match_port& port, const settings& config) : port_{port}, config_{config} {}

  /// A receive or a probe.
  void post(request_state& request);
  /// For a request that is `wait_stage::posted` or `wait_stage::indexed`.
  void interrupt(request_state& request, errc why);
  void fail(request_state& request, const status& reason);

  /// These two give false if the peer has overdrawn its credit.
  [[nodiscard]] bool on_eager(int peer, const tag_head& head, bytes_view payload);
  [[nodiscard]] bool on_offer(int peer, const tag_head& head, const bulk_ref& ref, buffer shared);
  void on_starved(int peer, std::size_t pool);
  /// The sender takes an offer back, which works if nothing has matched it, or if it insists.
  void on_recall(int peer, std::uint64_t id, bool insists);

  /// What the peer had sent whole can still be received. Nothing stays of a peer outside the job once that is gone.
  void on_peer_lost(int peer, const status& reason, bool is_member);
  /// The rank will send no more tagged messages.
  void on_peer_finished(int peer);
  /// The first of the other members that has neither finished nor died, as a peer; -1 if there is none.
  [[nodiscard]] int first_unfinished(const communicator& members) const;
  /// Fails a posted receive from any source, when there is none.
  void fail_unsent(request_state& request) { fail(request, unsent(request, "all the other ranks have")); }
  /// This rank will post no more receives, so messages that match none are refused.
  void stop_receiving();
  /// The actor's unused claims are dropped after a while; it may have passed them on.
  void on_claimant_ended(const void* claimant);

  /// See `context_table`. The messages of a context that belongs to no team are dropped.
  void begin_team(std::uint64_t call) { contexts_.begin_call(call); }
  void end_team(std::uint64_t call, std::uint32_t made);
  void close_team(std::uint32_t context);
  /// Drops the context's unmatched messages. A sender that waits for a receive gets `answer`.
  void discard_context(std::uint32_t context, errc answer);
  /// Fails every posted request.
  void close(const status& reason);

private:
  using message = unexpected_message;

  /// Receives of a burst that are shown as they are posted. The rest are shown 10 ms later, if they still wait.
  static constexpr std::size_t shown_at_once = 4;

  struct pool {
    /// Cost of the messages that have arrived and whose credit has not gone back.
    std::size_t owed = 0;
    std::size_t returnable = 0;
    /// Credit that has gone back for messages that are still here.
    std::size_t overdraft = 0;
    bool starved = false;
    bool timing_stall = false;
    bool timing_overdraft = false;
    std::uint64_t returns = 0;
  };

  struct source {
    source(int number, const peer_meter& counts) noexcept : peer{number}, meter{counts} {}

    int peer;
    peer_meter meter;
    request_list posted;
    /// Receives shown since there was none.
    std::size_t burst = 0;
    unexpected_queue::share unexpected;
    std::array<pool, tag_pools> pools;
    bool has_finished = false;
    status lost;
    /// Its key in `departed_`, or 0.
    std::uint64_t departure = 0;
  };

  struct departed_peer {
    int peer;
    /// Until then its messages stay, however many there are.
    time_point due;
  };

  // Matching
  source& source_of(int peer) {
    source* known = sources_.find(peer);
    return known != nullptr ? *known : add_source(peer);
  }
  [[gnu::cold]] source& add_source(int peer);
  void post_slowly(request_state& request);
  void append(request_state& request, request_list& posted, std::size_t& burst);
  void show_posted(request_state& request, std::size_t& burst);
  request_state* take_posted(source& from, std::uint32_t context, std::uint64_t tag);
  request_state* search_posted(source& from, std::uint32_t context, std::uint64_t tag);
  request_state* search(request_list& posted, std::uint32_t context, std::uint64_t tag);
  /// The news of a drop or of an actor's exit may come by mail, and the memory may be gone before that.
  [[nodiscard]] bool is_unwanted(const request_state& request) const {
    return request.is_dropped.load(std::memory_order_relaxed) || (request.owner != nullptr && port_.orphaned(request));
  }
  void unpost(request_state& request);
  static void describe(request_state& request, int peer, std::uint64_t tag, std::size_t size);
  bool accept(request_state& request, int peer, std::uint64_t tag, std::size_t size);
  bool accept_other_length(request_state& request, int peer);
  void arrive_eager(source& from, const tag_head& head, bytes_view payload, request_state* first);
  void arrive(source& from, message arrival, request_state* first);
  void satisfy(request_state& request, message& waiting);
  void deliver(request_state& request, source& from, message& arrival);
  std::unique_ptr<message> take(message& known, source& from);

  // Credit
  bool charge(source& from, std::uint32_t context, std::size_t cost) const;
  void refund(source& from, std::uint32_t context, std::size_t cost);
  std::size_t repay(pool& credit, std::size_t cost) noexcept;
  void return_credit(source& from, std::size_t index);
  void time_overdraft(source& from);
  void time_overdrafts_for(const request_state& request);
  void grant_overdraft(source& from);
  void time_stall(source& from, std::size_t index);

  // Endings
  [[nodiscard]] status why_hopeless(const request_state& request, const source* from) const;
  [[nodiscard]] static status unsent(const request_state& request, const std::string& who);
  /// Of the receives that name `peer`, which may be `any_source`, fails those for which `reason` gives a failure.
  void fail_posted(int peer, const std::function<status(const request_state&)>& reason);
  void refuse(source& from, const message& arrival, errc answer);
  void discard(message& known, errc answer);
  void forget_if_done(source& from);
  void trim_departed();

  match_port& port_;
  const settings& config_;
  peer_map<source> sources_;
  request_list any_posted_;
  std::size_t any_burst_ = 0;
  bool shows_later_ = false;
  /// Some peer is lost or has finished, so a receive may be hopeless.
  bool has_endings_ = false;
  bool is_receiving_ = true;
  posted_index indexed_;
  unexpected_queue unexpected_;
  context_table contexts_;
  std::uint64_t last_order_ = 0;

  std::size_t overdraft_ = 0;
  /// Starved peers that get an overdraft if a receive has to wait.
  std::set<int> starved_;

  std::vector<int> lost_members_;
  /// Peers outside the job that have gone and left messages, oldest first, and the cost of those.
  std::map<std::uint64_t, departed_peer> departed_;
  std::size_t departed_cost_ = 0;
  bool is_timing_departed_ = false;
  bool has_dropped_departed_ = false;
};

// What a small message and its receive pass through is here, to be inlined into the worker.

inline void matcher::append(request_state& request, request_list& posted, std::size_t& burst) {
  request.waits_in = wait_stage::posted;
  request.key = ++last_order_;
  // Showing every receive of a long burst would cost a tenth of the message rate, and most end within microseconds.
  if (posted.empty()) burst = 0;
  posted.push_back(request);
  if (burst < shown_at_once || !shows_later_) show_posted(request, burst);
}

inline void matcher::post(request_state& request) {
  if (!unexpected_.empty() || has_endings_ || !starved_.empty() || request.kind == op::recv_claimed)
    return post_slowly(request);
  if (request.peer == any_source) return append(request, any_posted_, any_burst_);
  source* from = sources_.find(request.peer);
  if (from == nullptr) return post_slowly(request);
  append(request, from->posted, from->burst);
}

inline bool matcher::charge(source& from, std::uint32_t context, std::size_t cost) const {
  return (from.pools[pool_of(context)].owed += cost) <= config_.tag_budget;
}

inline void matcher::refund(source& from, std::uint32_t context, std::size_t cost) {
  auto& credit = from.pools[pool_of(context)];
  credit.returnable += credit.overdraft == 0 ? cost : repay(credit, cost);
  if (credit.starved || credit.returnable >= config_.tag_budget / 4) return_credit(from, pool_of(context));
}

inline request_state* matcher::take_posted(source& from, std::uint32_t context, std::uint64_t tag) {
  request_list& only = any_posted_.empty() ? from.posted : any_posted_;
  if (indexed_.empty() && (any_posted_.empty() || from.posted.empty())) {
    if (only.empty()) return nullptr;
    request_state& first = only.front();
    if (matches(first, context, tag) && !is_unwanted(first)) {
      only.pop_front();
      return &first;
    }
  }
  return search_posted(from, context, tag);
}

inline void matcher::describe(request_state& request, int peer, std::uint64_t tag, std::size_t size) {
  // A receive that names its source has that rank already.
  if (request.peer == any_source) request.result.peer = request.members->rank_of(peer);
  request.result.tag = tag;
  request.result.size = size;
}

inline bool matcher::accept(request_state& request, int peer, std::uint64_t tag, std::size_t size) {
  describe(request, peer, tag, size);
  if (size == request.memory.size() || request.allocates) return true;
  return (size < request.memory.size() && request.element_size == 1) || accept_other_length(request, peer);
}

inline bool matcher::on_eager(int peer, const tag_head& head, bytes_view payload) {
  source& from = source_of(peer);
  const std::size_t cost = tag_cost(payload.size());
  if (!charge(from, head.context, cost)) return false;
  auto* request = take_posted(from, head.context, head.tag);
  if (request == nullptr || request->kind != op::recv || (request->allocates && !payload.empty()) ||
      from.meter.is_tracing()) {
    arrive_eager(from, head, payload, request);
    return true;
  }
  from.meter.row().received.add(payload.size());
  if (accept(*request, peer, head.tag, payload.size())) {
    copy_bytes(request->memory.data(), payload.data(), payload.size());
    finish(*request);
  }
  refund(from, head.context, cost);
  return true;
}

}  // namespace comm::detail
