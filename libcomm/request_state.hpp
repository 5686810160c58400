// An operation as the actors see it.
#pragma once

#include <boost/intrusive/list.hpp>
#include <memory>
#include <unordered_map>

#include <comm/messenger.hpp>

#include "libcomm/address.hpp"
#include "libcomm/reactor/timers.hpp"
#include "libcomm/recycled.hpp"
#include "libcomm/telemetry/telemetry.hpp"

namespace comm::detail {

/// A set of peers with tags of its own: a team, or all the peers of a worker. It lives as long as its worker.
struct communicator {
  dispatcher* home = nullptr;
  /// Even. The next number is the context of the scope's collectives.
  std::uint32_t context = 0;
  int rank = 0;
  /// 0 for a worker's scope, which has no fixed members.
  int size = 0;
  /// The worker's peer number for each rank, and back. Both are empty if the two are the same.
  std::vector<int> peers;
  std::unordered_map<int, int> ranks;

  [[nodiscard]] int peer_of(int member) const { return peers.empty() ? member : peers[member]; }
  /// -1 for a peer that is no member.
  [[nodiscard]] int rank_of(int peer) const {
    if (peers.empty()) return size == 0 || peer < size ? peer : -1;
    const auto found = ranks.find(peer);
    return found == ranks.end() ? -1 : found->second;
  }
};

enum class op : std::uint8_t {
  // For the worker.
  recv,
  probe,
  matched_probe,
  recv_claimed,
  withdraw,
  task,
  // For an endpoint.
  send,
  put,
  get,
  flush,
  fence,
  close,
  abort,
};

/// An operation that is made of other work, such as a collective. Both calls come on the loop.
class task {
public:
  task() = default;
  task(const task&) = delete;
  task& operator=(const task&) = delete;
  virtual ~task() = default;

  /// Leads to one `finish(self, ...)`, which destroys the task.
  virtual void start(request_state& self) = 0;
  /// The caller cancelled, or its time is up. The task still has to finish.
  virtual void interrupt(errc why) = 0;
  /// A few words for those who watch. Asked before `start`.
  [[nodiscard]] virtual std::string_view title() const = 0;
};

using list_hook = boost::intrusive::list_member_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>>;

[[gnu::cold]] std::uint64_t first_serial();

/// Tells a request from an earlier one at the same address. Each thread counts from a start of its own.
inline std::uint64_t next_serial() {
  [[gnu::tls_model("initial-exec")]] static constinit thread_local std::uint64_t serial = 0;
  if (serial == 0) serial = first_serial();
  return ++serial;
}

/// Whoever holds it owes it one `finish`.
struct request_state final : request_end, recycled<request_state> {
  static constexpr duration no_timeout = duration::max();

  /// What few operations need.
  struct extras {
    scatter_list pieces;
    region remote;
    std::size_t offset = 0;
    std::unique_ptr<task> work;
  };

  request_state(const communicator& peers, op what) noexcept : members{&peers}, kind{what}, context{peers.context} {}

  [[nodiscard]] ticket make_ticket() const noexcept {
    ticket name;
    name.home_ = members->home;
    name.state_ = this;
    name.serial_ = serial;
    name.peer_ = for_endpoint() ? peer : -1;
    return name;
  }
  [[nodiscard]] bool has_ticket(const ticket& name) const noexcept {
    return name.state_ == this && name.serial_ == serial;
  }
  [[nodiscard]] bool for_endpoint() const noexcept { return kind >= op::send; }
  extras& more() {
    if (!extra) extra = std::make_unique<extras>();
    return *extra;
  }

  const communicator* members;
  op kind;
  bool synchronous = false;
  bool survives_deaths = false;
  /// A receive that was given no memory.
  bool allocates = false;
  /// Nobody holds a `request` for it, so its end also frees it.
  bool detached = false;
  std::uint32_t context;
  /// The worker's number for the peer.
  int peer = any_source;
  std::uint64_t mask = ~std::uint64_t{0};
  std::span<std::byte> memory;

  std::uint64_t serial = 0;
  /// Its place among the posted receives.
  std::uint64_t order = 0;
  list_hook hook;
  wait_slot* shown = nullptr;
  duration timeout = no_timeout;
  timer_id timer;

  deliver_function deliver = nullptr;
  void* owner = nullptr;
  std::uint64_t response = 0;
  std::function<void(completion&)> callback;
  std::unique_ptr<extras> extra;
};

inline bool is_ticket_of(const ticket& name, const request_state& request) noexcept {
  return request.has_ticket(name);
}

template <class T, list_hook T::*Hook>
using list_of = boost::intrusive::list<T, boost::intrusive::member_hook<T, list_hook, Hook>,
                                       boost::intrusive::constant_time_size<false>>;
using request_list = list_of<request_state, &request_state::hook>;

/// A worker, as the public classes see it.
class dispatcher {
public:
  /// Hands the request to the actor that serves it. Gives `&request`, so that the caller can make this a tail call.
  virtual request_state* submit(request_state& request) = 0;
  /// Delivers the completion. On the loop only.
  void finish(request_state& request) {
    if (request.shown != nullptr) view_->end_wait(*request.shown);
    if (request.detached || request.timer || request.extra || distant_waiters_ != 0) return finish_fully(request);
    request.ended.store(true, std::memory_order_release);  // [ended]
  }
  /// Lets those who watch see that the request has to wait, until it is finished. On the loop only.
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
  virtual void interrupt(const ticket& which, errc why) = 0;
  /// The holder no longer wants the completion.
  virtual void abandon(request_state& request) = 0;
  virtual void turn_once() = 0;
  /// Throws `errc::would_deadlock` if the caller is the one who would have to do the work.
  virtual void refuse_hopeless_wait() = 0;
  virtual void wait(const request_state& request) = 0;

  virtual region expose(std::span<const std::byte> memory, permission mode) = 0;
  /// -1 if there is no such peer.
  [[nodiscard]] virtual int find_peer(worker_id id) const = 0;
  [[nodiscard]] virtual int peer_count() const = 0;
  [[nodiscard]] virtual const settings& config() const noexcept = 0;

protected:
  ~dispatcher() = default;

  /// The peer whose endpoint serves the request, or -1 if the worker does.
  static int endpoint_of(const ticket& which) noexcept { return which.peer_; }
  virtual void finish_fully(request_state& request) = 0;

  /// Other threads that wait for a request.
  int distant_waiters_ = 0;
  telemetry* view_ = nullptr;
};

inline void show(request_state& request) {
  request.members->home->show(request);
}

inline void finish(request_state& request) {
  request.members->home->finish(request);
}

inline void finish(request_state& request, status outcome) {
  request.result.outcome = std::move(outcome);
  finish(request);
}

/// The failure of a request that was cancelled or timed out while it was `doing` something.
status interruption(const request_state& request, errc why, std::string_view doing);

struct messenger_access {
  static const communicator& communicator_of(const messenger& peers);
  static void lend(request_state& request, source_data&& data) noexcept;
  static void lend(request_state& request, target_data&& data);

  static region make_region(worker_id owner, std::uint64_t number, std::size_t size, permission mode) noexcept;
  static worker_id owner_of(const region& handle) noexcept { return handle.owner_; }
  static std::uint64_t number_of(const region& handle) noexcept { return handle.number_; }
  /// One key for each kind of remote memory; zeros where there is none.
  static auto& keys_of(region& handle) noexcept { return handle.keys_; }
};

[[nodiscard]] status no_such_rank(int rank, int size);
[[gnu::cold]] void refuse_rank(request_state& state, int rank);

/// Starts building an operation. `rank` is checked against the scope.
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

/// An operation that runs `work`.
request_state* make_task(const communicator& members, std::unique_ptr<task> work);

}  // namespace comm::detail
