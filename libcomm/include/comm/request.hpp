// Operations, and the ways to learn of their end. See docs/tags-and-memory.md.
//
// An operation, a ticket or a request may be used by the threads that may use the team or worker that made it, and a
// request by one of them at a time. After that job or worker has ended, a request may only be read and destroyed.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>
#include <functional>
#include <span>
#include <utility>

#include <comm/buffer.hpp>
#include <comm/detail/borrowing.hpp>
#include <comm/region.hpp>
#include <comm/settings.hpp>
#include <comm/status.hpp>

namespace caf {
class actor_system;
}

namespace comm {

/// A message that a matched probe has set aside. Only a receive with this value can take it, once.
enum class claim : std::uint64_t {};

/// How an operation ended. Every operation ends exactly once, and only then gives its memory back.
struct completion {
  status outcome{};
  /// The other side: the sender of what was received, the receiver of what was sent.
  int peer = -1;
  std::uint64_t tag = 0;
  /// The message's length in bytes, also when it was truncated.
  std::size_t size = 0;
  /// The buffer that the operation was given, or the message if a receive was given no memory.
  buffer data{};
  /// What the caller set with `id`.
  std::uint64_t id = 0;
  /// From a matched probe.
  claim message{};
};

// The messages in which completions reach an actor; <comm/actors.hpp> defines them.
struct sent;
struct received;
struct probed;
struct done;

namespace detail {

struct communicator;
struct request_state;
class dispatcher;
class operation_base;

/// The part of an operation that its `request` reads.
struct request_end {
  /// [ended] the loop releases, the holder of the `request` acquires: `result` is whole before it is read.
  std::atomic<bool> ended{false};
  completion result;
};

/// Starts an operation for an actor; <comm/actors.hpp> defines it.
template <class Result>
struct actor_delivery;

}  // namespace detail

/// Names a started operation. It may outlive the operation. An empty one names none.
class ticket {
public:
  ticket() noexcept = default;

  /// Ends the operation with `errc::cancelled` if it has had no effect yet; otherwise it ends as it would have.
  /// A send that is already on offer learns which from its peer.
  void cancel() const;

private:
  friend struct detail::request_state;
  friend class detail::dispatcher;

  detail::dispatcher* home_ = nullptr;
  std::uint64_t serial_ = 0;
};

/// An operation to test or wait for, outside actors. Dropping one that has not ended stops it if it is a receive or a
/// probe, and lets a send go on with a copy. Any other runs on and still borrows its memory, unless an exception is
/// passing, which stops it.
class request {
public:
  /// An empty request: it is ready, and waiting for it throws `errc::invalid_argument`.
  request() noexcept = default;
  request(request&& other) noexcept : state_{std::exchange(other.state_, nullptr)} {}
  request& operator=(request&& other) noexcept {
    request taken{std::move(other)};
    std::swap(state_, taken.state_);
    return *this;
  }
  ~request() {
    if (state_ != nullptr) release();
  }

  /// Whether it has ended. Makes no progress.
  [[nodiscard]] bool ready() const noexcept {
    return state_ == nullptr || state_->ended.load(std::memory_order_acquire);  // [ended]
  }
  /// Turns the loop once, if this thread may, and says whether it has ended.
  bool test();
  /// Waits for the end, and throws `comm::error` if it failed. The completion belongs to the request.
  completion& wait() & {
    result().outcome.check();
    return state_->result;
  }
  completion wait() && { return std::move(wait()); }
  /// Waits for the end, whatever it is. Like `wait`, it throws `errc::would_deadlock` inside a handler or a
  /// callback on the loop.
  completion& result() & {
    if (state_ == nullptr || !ready()) await();
    return state_->result;
  }
  completion result() && { return std::move(result()); }
  /// As `ticket::cancel`.
  void cancel() const;

private:
  friend class detail::operation_base;

  explicit request(detail::request_end* state) noexcept : state_{state} {}
  void await();
  void release() noexcept;

  detail::request_end* state_ = nullptr;
};

/// Waits until all have ended, then throws the first failure, if there is one. An empty one counts as a failure.
void wait_all(std::span<request> requests);

namespace detail {

/// The handler of `then` that an actor has for a completion. Without a continuation, the actor's behavior takes it.
struct reply_address {
  std::uint64_t response = 0;
  std::uint64_t continuation = 0;
};

/// Hands a finished operation to the actor that `owner` stands for. `system` is the loop's, and null on another thread.
using deliver_function = void (*)(void* owner, reply_address reply, completion& result,
                                  const caf::actor_system* system);

/// The copy of a single value that needs no memory of its own. Words, so that it can stay in registers.
struct small_value {
  static constexpr std::size_t capacity = 16;

  std::size_t size = 0;
  std::uint64_t low = 0;
  std::uint64_t high = 0;

  template <class T>
  static small_value of(const T& value) noexcept {
    std::array<std::uint64_t, 2> words{};
    std::memcpy(words.data(), std::addressof(value), sizeof(T));
    return {sizeof(T), words[0], words[1]};
  }
};

/// A put or a get that has no state yet. One that is done at once through a mapping never gets any.
struct access_draft {
  region remote;
  std::size_t offset;
  bool writes;
  /// Empty if there is a `value`.
  std::span<const std::byte> memory;
  container_ref container;
  small_value value;

  [[nodiscard]] std::span<const std::byte> local() const noexcept {
    return value.size != 0 ? std::span{reinterpret_cast<const std::byte*>(&value.low), value.size} : memory;
  }
};

/// The room for a draft in an operation. It is not cleared, which would take longer than a put.
class draft_slot {
public:
  draft_slot() noexcept {}  // NOLINT(*-member-init,modernize-use-equals-default)
  [[gnu::always_inline]] draft_slot(std::shared_ptr<const communicator> members, const region& remote,
                                    std::size_t offset, bool writes, std::span<const std::byte> memory,
                                    container_ref container, small_value value) noexcept
      : members_{std::move(members)}, draft_{remote, offset, writes, memory, container, value} {}
  draft_slot(draft_slot&& other) noexcept;
  draft_slot& operator=(draft_slot&&) = delete;
  ~draft_slot() = default;

  explicit operator bool() const noexcept { return members_ != nullptr; }
  /// False if the access needs a request. Otherwise it is done, and `peer` is the rank of the region's owner.
  bool try_at_once(int& peer);
  [[nodiscard]] std::size_t size() const noexcept { return draft_.local().size(); }
  /// Throws for an empty team.
  request_state* make_request();

private:
  std::shared_ptr<const communicator> members_;
  union {
    access_draft draft_;
  };
};

class operation_base {
public:
  explicit operation_base(request_state* state) noexcept : state_{state} {}
  operation_base(operation_base&& other) noexcept : state_{std::exchange(other.state_, nullptr)} {}
  operation_base& operator=(operation_base&&) = delete;
  ~operation_base() {
    if (state_ != nullptr) discard(state_);
  }

  void set_timeout(duration limit);
  void set_id(std::uint64_t id);
  void set_mask(std::uint64_t mask);
  void set_synchronous();
  void set_survives_deaths();

  void adopt(request_state* state) noexcept { state_ = state; }

  request start() {
    request_end* started = submit(state_);
    state_ = nullptr;
    return request{started};
  }
  ticket start(std::function<void(completion&)> callback);
  ticket start(deliver_function deliver, void* owner, reply_address reply);
  /// Refuses to start where it could not wait, even if the operation would end at once.
  request start_for_waiting();

private:
  static request_end* submit(request_state* state);
  static void discard(request_state* state) noexcept;
  request_state& state();

  request_state* state_;
};

/// Only an operation whose result is `done` can be a draft.
struct no_draft {};

}  // namespace detail

/// An operation that has not started. Set its options, then end the chain with `post`, `then`, `start` or `wait`.
/// A bad argument is reported like any other failure, by the completion. Dropped unstarted, it has no effect.
/// It would outlive the local variables of a handler that starts it: a send or a put copies them, and any other fails
/// with `errc::invalid_argument`.
template <class Result>
class [[nodiscard]] operation {
public:
  /// For libcomm alone.
  explicit operation(detail::request_state* state) noexcept : base_{state} {}
  template <class... Parts>
  [[gnu::always_inline]] explicit operation(std::in_place_t /*draft*/, Parts&&... parts)
      : base_{nullptr}, draft_{std::forward<Parts>(parts)...} {
    if (!draft_) base_.adopt(draft_.make_request());
  }

  /// Fails with `errc::timed_out` after `limit`. A send that timed out may still have been delivered.
  [[nodiscard]] operation&& timeout(any_duration limit) && {
    base().set_timeout(limit);
    return std::move(*this);
  }
  /// A number that comes back in the completion.
  [[nodiscard]] operation&& id(std::uint64_t value) && {
    base().set_id(value);
    return std::move(*this);
  }
  /// Compares only these bits of the tag; 0 takes any tag.
  [[nodiscard]] operation&& mask(std::uint64_t bits) &&
      requires(std::is_same_v<Result, received> || std::is_same_v<Result, probed>) {
    base().set_mask(bits);
    return std::move(*this);
  }
  /// With `comm::any_source`: keeps waiting when a member of the team dies.
  [[nodiscard]] operation&& survive_deaths() &&
      requires(std::is_same_v<Result, received> || std::is_same_v<Result, probed>) {
    base().set_survives_deaths();
    return std::move(*this);
  }
  /// Ends only once a receive has matched the message.
  [[nodiscard]] operation&& synchronous() && requires std::is_same_v<Result, sent> {
    base().set_synchronous();
    return std::move(*this);
  }

  /// Starts it. `self`, an actor of this process or its handle, gets a `Result` or a `comm::failed` as mail.
  /// It is kept alive until then. If it quits, its sends and puts go on with a copy, and its receives, gets,
  /// collectives and waits for names are cancelled. Throws `errc::invalid_argument` for a null handle.
  template <class Self>
  ticket post(Self&& self) && {
    return detail::actor_delivery<Result>::post(base(), self);
  }
  /// Starts it. `on_done(Result&)` or `on_failure` runs in `self`, an event-based actor; the second takes a
  /// `comm::failed&` or a `caf::error&`. Call it only in `self`'s own handlers.
  template <class Self, class OnDone, class OnFailure>
  ticket then(Self* self, OnDone on_done, OnFailure on_failure) && {
    return detail::actor_delivery<Result>::then(base(), self, std::move(on_done), std::move(on_failure));
  }
  /// As above; a failure ends the actor with its reason.
  template <class Self, class OnDone>
  ticket then(Self* self, OnDone on_done) && {
    return std::move(*this).then(self, std::move(on_done), detail::actor_delivery<Result>::quit_on_failure(self));
  }
  /// Starts it, for code outside actors.
  request start() && { return base().start(); }
  /// Starts it, and then does as `request::wait` or `request::result`. In a handler or a callback on the loop, both
  /// throw `errc::would_deadlock` and start nothing.
  completion wait() && {
    if constexpr (has_draft) {
      if (int peer = -1; draft_ && draft_.try_at_once(peer)) return {.peer = peer, .size = draft_.size()};
    }
    return base().start_for_waiting().wait();
  }
  completion result() && {
    if constexpr (has_draft) {
      if (int peer = -1; draft_ && draft_.try_at_once(peer)) return {.peer = peer, .size = draft_.size()};
    }
    return base().start_for_waiting().result();
  }
  /// Starts it. `callback` runs on the loop, never inside this call, and may start further operations. On a
  /// thread of the library's it must not throw; otherwise its exception leaves the call that turns the loop.
  ticket start(std::function<void(completion&)> callback) && { return base().start(std::move(callback)); }

private:
  static constexpr bool has_draft = std::is_same_v<Result, done>;

  detail::operation_base& base() {
    if constexpr (has_draft) {
      if (draft_) base_.adopt(draft_.make_request());
    }
    return base_;
  }

  detail::operation_base base_;
  [[no_unique_address]] std::conditional_t<has_draft, detail::draft_slot, detail::no_draft> draft_;
};

}  // namespace comm
