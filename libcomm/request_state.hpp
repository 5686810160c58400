// An operation as the actors see it.
#pragma once

#include <boost/intrusive/list.hpp>
#include <memory>

#include <comm/messenger.hpp>

#include "libcomm/address.hpp"
#include "libcomm/communicator.hpp"
#include "libcomm/reactor/timers.hpp"
#include "libcomm/recycled.hpp"
#include "libcomm/telemetry/telemetry.hpp"

namespace comm::detail {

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

/// Where a request waits, so that cancelling it needs no search. `request_state::key` finds it there.
enum class wait_stage : std::uint8_t {
  in_transit,
  // In the worker.
  posted,
  indexed,
  // In an endpoint.
  awaiting_credit,
  offered,
  fetching,
  awaiting_window,
  awaiting_flush,
  accessing,
  closing,
  // In a transport.
  queued_frame,
  held_frame,
};

/// Borrowed memory, as far as is needed to tell how long it lasts.
struct loan {
  /// Null for none.
  const void* data = nullptr;
  container_ref container;
};

/// Whoever wants borrowed memory back waits until the last copy of this is dropped.
using recall_token = std::shared_ptr<void>;

/// As the reason of an interruption: the operation's memory is about to be freed.
inline constexpr errc memory_recalled = errc::withdrawn;

/// An operation that is made of other work, such as a collective. All calls come on the loop.
class compound_work {
public:
  compound_work() = default;
  compound_work(const compound_work&) = delete;
  compound_work& operator=(const compound_work&) = delete;
  virtual ~compound_work() = default;

  /// Before `start`. True if it has done all its work right now, and the caller is to finish the request.
  virtual bool try_at_once(request_state& /*self*/) { return false; }
  /// Leads to one `finish(self, ...)`, which destroys this.
  virtual void start(request_state& self) = 0;
  /// The caller cancelled, or its time is up. It still has to finish.
  virtual void interrupt(errc why) = 0;
  /// A few words for `comm-top` and the trace. Asked before `start`.
  [[nodiscard]] virtual std::string_view title() const = 0;
  /// True if it has no effect but its result. Like a receive, it is then cancelled when nobody is left to take that.
  [[nodiscard]] virtual bool only_waits() const { return false; }

  // For one that borrows memory beside its request's
  [[nodiscard]] virtual std::array<loan, 2> loans(const communicator& /*members*/) const { return {}; }
  /// Before `start`. False leaves it to the caller to fail the request.
  virtual bool refuse(const status& /*reason*/) { return false; }
  /// True if it can go on without that memory, and does so from now on.
  virtual bool give_memory_back() { return false; }
};

using list_hook = boost::intrusive::list_member_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>>;

[[gnu::cold]] std::uint64_t first_serial();

/// Names a request for good. Each thread counts from a random start of its own.
inline std::uint64_t next_serial() {
  [[gnu::tls_model("initial-exec")]] static constinit thread_local std::uint64_t serial = 0;
  if (serial == 0) serial = first_serial();
  return ++serial;
}

/// Whoever holds it owes it one `finish`.
struct request_state final : request_end, recycled<request_state> {
  static constexpr duration no_timeout = duration::max();

  /// What few operations need.
  struct extras : recycled<extras> {
    scatter_list pieces;
    region remote;
    std::size_t offset = 0;
    /// A get with one of these changes the word that it reads.
    atomic_update update;
    std::unique_ptr<compound_work> work;
    /// What `memory` views, once it is no longer borrowed.
    buffer copy;
    recall_token recall;
    /// Keeps an `owner` that gets no completion.
    std::shared_ptr<const void> lender;

    /// Lets a recall go on, and gives the hold on the lender to the caller.
    std::shared_ptr<const void> end_loan() noexcept {
      recall = nullptr;
      return std::move(lender);
    }
  };

  enum class tracking : std::uint8_t { none, listed, indexed };

  // NOLINTNEXTLINE(*-member-init)
  request_state(const communicator& peers, op what) noexcept : members{&peers}, kind{what}, context{peers.context} {}

  [[nodiscard]] ticket make_ticket() const noexcept {
    ticket name;
    name.home_ = members->home;
    name.serial_ = serial;
    return name;
  }
  [[nodiscard]] bool for_endpoint() const noexcept { return kind >= op::send; }
  /// See `compound_work::only_waits`.
  [[nodiscard]] bool only_waits() const {
    return kind <= op::matched_probe || (kind == op::task && extra->work->only_waits());
  }
  /// It can go on with a copy of `memory`. The only task that has any is a send to a named queue.
  [[nodiscard]] bool only_reads() const noexcept {
    return kind == op::send || kind == op::put || (kind == op::task && !memory.empty());
  }
  /// True for the last of its holders.
  [[nodiscard]] bool let_go() noexcept { return holders.fetch_sub(1, std::memory_order_acq_rel) == 1; }
  void keep(const small_value& given) noexcept {
    value = {given.low, given.high};
    memory = std::as_writable_bytes(std::span{value}).first(given.size);
    result.size = given.size;
  }
  extras& more() {
    if (!extra) extra = std::make_unique<extras>();
    return *extra;
  }

  const communicator* members;
  /// Keeps a team that `dup` or `split` made.
  std::shared_ptr<const communicator> team;
  op kind;
  wait_stage waits_in = wait_stage::in_transit;
  /// See `request_index`.
  tracking tracked = tracking::none;
  bool synchronous = false;
  bool survives_deaths = false;
  /// Its caller does nothing but wait for it.
  bool is_awaited = false;
  /// A receive that was given no memory.
  bool allocates = false;
  /// It uses the application's memory in place.
  bool borrows = false;
  /// Nobody holds a `request` for it, so its end also frees it.
  bool detached = false;
  /// Set by the holder of its `request`. The message that cancels it is a second holder, and the last one frees it.
  bool was_cancelled = false;
  /// Its `request` has been dropped, of which the worker may not have heard yet.
  std::atomic<bool> is_dropped{false};
  std::atomic<std::uint32_t> holders{1};
  std::uint32_t context;
  /// The worker's number for the peer.
  int peer = any_source;
  std::uint64_t mask = ~std::uint64_t{0};
  std::span<std::byte> memory;
  /// What `memory` views for a small single value. It is not initialised.
  std::array<std::uint64_t, 2> value;
  container_ref container;
  /// A receive takes only whole elements, or `whole_variable`.
  std::uint32_t element_size = 1;

  std::uint64_t serial = 0;
  /// Its number in the place that `waits_in` names.
  std::uint64_t key = 0;
  list_hook hook;
  list_hook index_hook;
  wait_slot* shown = nullptr;
  duration timeout = no_timeout;
  timer_id timer;

  deliver_function deliver = nullptr;
  /// The actor that gets the completion, or else whose memory it uses.
  void* owner = nullptr;
  reply_address reply;
  std::function<void(completion&)> callback;
  std::unique_ptr<extras> extra;
};

template <class T, list_hook T::*Hook>
using list_of = boost::intrusive::list<T, boost::intrusive::member_hook<T, list_hook, Hook>,
                                       boost::intrusive::constant_time_size<false>>;
using request_list = list_of<request_state, &request_state::hook>;

inline void unlink(request_list& list, request_state& request) noexcept {
  list.erase(request_list::s_iterator_to(request));
}

/// Gives a failure that names no rank the one that the request was with.
[[gnu::cold]] status about_peer(const request_state& request, const status& failure);
/// The failure of a request that was cancelled or timed out while it was `doing` something.
status interruption(const request_state& request, errc why, std::string_view doing);

struct messenger_access {
  /// Throws for an empty team.
  static const communicator& communicator_of(const messenger& peers);
  static const std::shared_ptr<const communicator>& share(const messenger& peers) noexcept {
    return peers.communicator_;
  }
  static void lend(request_state& request, source_data&& data) noexcept;
  static void lend(request_state& request, target_data&& data);

  static region make_region(worker_id owner, std::uint64_t number, std::size_t size, permission mode) noexcept;
  static worker_id owner_of(const region& handle) noexcept { return handle.owner_; }
  static std::uint64_t number_of(const region& handle) noexcept { return handle.number_; }
  static const mapping_key& mapping_of(const region& handle) noexcept { return handle.mapping_; }
  static void set_mapping(region& handle, const mapping_key& key) noexcept { handle.mapping_ = key; }
  /// A handle has room for the keys of two drivers. Peers that use another ask the owner.
  static void add_key(region& handle, std::uint16_t driver, const std::array<std::uint64_t, 4>& key) noexcept;
  /// Null if the handle has none for that driver.
  static const std::array<std::uint64_t, 4>* key_of(const region& handle, std::uint16_t driver) noexcept;
};

}  // namespace comm::detail
