#pragma once

#include <deque>
#include <unordered_map>

#include "libcomm/protocol/tag_sender.hpp"

namespace comm::detail {

/// The worker, as its matcher sees it.
class match_port {
public:
  /// Hands a matched offer to the sender's endpoint, which finishes the request.
  virtual void fetch(int peer, const bulk_ref& ref, request_state& request) = 0;
  /// Tells the endpoint that the sender has given up an offer that it may be fetching.
  virtual void revoke(int peer, std::uint64_t id) = 0;
  virtual void send(int peer, const control_head& head) = 0;
  /// Makes sure that the peer's death would be noticed.
  virtual void watch(int peer) = 0;
  /// The actor that posted the request has ended.
  [[nodiscard]] virtual bool orphaned(const request_state& request) const = 0;
  virtual void run_after(duration delay, std::function<void()> action) = 0;
  [[nodiscard]] virtual std::string name_of(int peer) const = 0;
  [[nodiscard]] virtual telemetry& view() const = 0;

protected:
  ~match_port() = default;
};

/// Pairs receives with tagged messages on (context, source, tag), oldest first on both sides, and returns credit.
class matcher {
public:
  matcher(match_port& port, const settings& config) : port_{port}, config_{config} {}
  matcher(const matcher&) = delete;
  matcher& operator=(const matcher&) = delete;
  ~matcher();

  /// A receive or a probe.
  void post(request_state& request);

  /// These two give false if the peer has overdrawn its credit.
  [[nodiscard]] bool on_eager(int peer, const tag_head& head, bytes_view payload);
  [[nodiscard]] bool on_offer(int peer, const tag_head& head, const bulk_ref& ref, buffer shared);
  void on_starved(int peer, std::size_t pool);
  /// The sender takes an offer back, which works if nothing has matched it, or if it insists.
  void on_recall(int peer, std::uint64_t id, bool insists);
  /// What the peer had sent whole can still be received.
  void on_peer_lost(int peer, const status& reason);

  bool interrupt(const ticket& which, errc why);
  /// Fails the posted requests that `selects` picks.
  void fail_if(const std::function<bool(const request_state&)>& selects, const status& reason);
  /// Drops the unmatched messages that `selects` picks by context and tag; their senders see success.
  void discard_if(const std::function<bool(std::uint32_t, std::uint64_t)>& selects);

private:
  /// Receives of a burst that are shown as they are posted. The rest are shown 10 ms later, if they still wait.
  static constexpr std::size_t shown_at_once = 4;

  struct message {
    int peer;
    std::uint32_t context;
    std::uint64_t tag;
    std::size_t size;
    std::size_t cost;
    /// The payload, unless it is still with the sender.
    buffer data;
    bulk_ref ref;
    bool whole;
    /// See `peer_meter::arrived_tag`.
    std::uint64_t trace_number;
    status lost;
    list_hook in_all;
    list_hook in_source;
  };

  struct pool {
    /// Cost of the messages that have arrived and whose credit has not gone back.
    std::size_t owed = 0;
    std::size_t returnable = 0;
    bool starved = false;
    bool timing = false;
    std::uint64_t returns = 0;
  };

  struct source {
    source(int number, const peer_meter& counts) noexcept : peer{number}, meter{counts} {}

    int peer;
    peer_meter meter;
    request_list posted;
    /// Receives shown since there was none.
    std::size_t burst = 0;
    list_of<message, &message::in_source> unexpected;
    std::array<pool, tag_pools> pools;
    bool watched = false;
    status lost;
  };

  source& source_of(int peer) {
    if (static_cast<std::size_t>(peer) >= sources_.size()) add_sources(peer);
    return *sources_[peer];
  }
  [[gnu::cold]] void add_sources(int last);
  [[gnu::cold]] void truncate(request_state& request, int peer);
  bool charge(source& from, std::uint32_t context, std::size_t cost) const;
  void refund(source& from, std::uint32_t context, std::size_t cost);
  void return_credit(int peer, std::size_t index);
  void time_stall(int peer, std::size_t index);

  static bool matches(const request_state& request, std::uint32_t context, std::uint64_t tag) noexcept {
    return request.context == context && ((request.result.tag ^ tag) & request.mask) == 0;
  }
  static void describe(request_state& request, int peer, std::uint64_t tag, std::size_t size);
  request_state* take_posted(source& from, std::uint32_t context, std::uint64_t tag);
  [[gnu::cold]] static void dismiss_orphan(request_state& request);
  void append(request_state& request, request_list& posted, std::size_t& burst);
  void show_posted(request_state& request, std::size_t& burst);
  bool ends_at_once(request_state& request);
  void arrive_eager(int peer, const tag_head& head, bytes_view payload, request_state* first);
  message* find_unexpected(const request_state& request);
  void arrive(message arrival, request_state* first);
  void unlink(message& waiting);
  void discard(message& waiting, errc answer);
  void post_claimed(request_state& request);
  void satisfy(request_state& request, message& waiting);
  void deliver(request_state& request, message& arrival);
  bool accept(request_state& request, int peer, std::uint64_t tag, std::size_t size);
  [[nodiscard]] status why_hopeless(const request_state& request);

  match_port& port_;
  const settings& config_;
  std::vector<std::unique_ptr<source>> sources_;
  request_list any_posted_;
  std::size_t any_burst_ = 0;
  bool shows_later_ = false;
  list_of<message, &message::in_all> unexpected_;
  std::unordered_map<std::uint64_t, std::unique_ptr<message>> claimed_;
  std::vector<int> lost_peers_;
  std::uint64_t last_order_ = 0;
};

// What a small message and its receive pass through is here, to be inlined into the worker.

inline void matcher::append(request_state& request, request_list& posted, std::size_t& burst) {
  // Showing every receive of a long burst would cost a tenth of the message rate, and most end within microseconds.
  if (posted.empty()) burst = 0;
  posted.push_back(request);
  if (burst < shown_at_once || !shows_later_) show_posted(request, burst);
}

inline void matcher::post(request_state& request) {
  const bool may_end = !unexpected_.empty() || !lost_peers_.empty() || request.kind == op::recv_claimed;
  if (may_end && ends_at_once(request)) return;
  request.order = ++last_order_;
  if (request.peer == any_source) return append(request, any_posted_, any_burst_);
  source& from = source_of(request.peer);
  append(request, from.posted, from.burst);
  if (from.watched) return;
  from.watched = true;
  port_.watch(from.peer);
}

inline bool matcher::charge(source& from, std::uint32_t context, std::size_t cost) const {
  return (from.pools[pool_of(context)].owed += cost) <= config_.tag_budget;
}

inline void matcher::refund(source& from, std::uint32_t context, std::size_t cost) {
  auto& credit = from.pools[pool_of(context)];
  credit.returnable += cost;
  if (credit.starved || credit.returnable >= config_.tag_budget / 4) return_credit(from.peer, pool_of(context));
}

inline request_state* matcher::take_posted(source& from, std::uint32_t context, std::uint64_t tag) {
  const auto first_in = [&](request_list& list) -> request_state* {
    for (auto& request : list)
      if (matches(request, context, tag)) return &request;
    return nullptr;
  };
  for (;;) {
    auto* request = first_in(from.posted);
    if (auto* any = first_in(any_posted_); any != nullptr && (request == nullptr || any->order < request->order))
      request = any;
    if (request == nullptr) return nullptr;
    (request->peer == any_source ? any_posted_ : from.posted).erase(request_list::s_iterator_to(*request));
    // The news of an actor's exit comes by mail, and its memory may be gone before that.
    if (request->owner == nullptr || !port_.orphaned(*request)) return request;
    dismiss_orphan(*request);
  }
}

inline void matcher::describe(request_state& request, int peer, std::uint64_t tag, std::size_t size) {
  // A receive that names its source has that rank already.
  if (request.peer == any_source) request.result.peer = request.members->rank_of(peer);
  request.result.tag = tag;
  request.result.size = size;
}

inline bool matcher::accept(request_state& request, int peer, std::uint64_t tag, std::size_t size) {
  describe(request, peer, tag, size);
  if (size <= request.memory.size() || request.allocates) return true;
  truncate(request, peer);
  return false;
}

inline bool matcher::on_eager(int peer, const tag_head& head, bytes_view payload) {
  source& from = source_of(peer);
  const std::size_t cost = tag_cost(payload.size());
  if (!charge(from, head.context, cost)) return false;
  auto* request = take_posted(from, head.context, head.tag);
  if (request == nullptr || request->kind != op::recv || (request->allocates && !payload.empty()) ||
      from.meter.is_tracing()) {
    arrive_eager(peer, head, payload, request);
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
