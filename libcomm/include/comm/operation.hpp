// Operations that have not started, and the ways to start them. See docs/tags-and-memory.md.
#pragma once

#include <array>
#include <cstring>
#include <functional>

#include <comm/detail/borrowing.hpp>
#include <comm/region.hpp>
#include <comm/request.hpp>
#include <comm/settings.hpp>

namespace caf {
class actor_system;
template <class T>
class expected;
}  // namespace caf

namespace comm {
namespace detail {

/// Starts an operation for an actor; <comm/actors.hpp> defines it.
template <class Result>
struct actor_delivery;
struct operation_access;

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

/// The bytes that a draft borrows, or its copy of a single value.
struct draft_data {
  /// Empty if there is a `value`.
  std::span<const std::byte> memory;
  container_ref container;
  small_value value;

  [[nodiscard]] std::span<const std::byte> local() const noexcept {
    return value.size != 0 ? std::span{reinterpret_cast<const std::byte*>(&value.low), value.size} : memory;
  }
};

/// A put or a get that has no state yet. One that is done at once through a mapping never gets any.
struct access_draft : draft_data {
  region remote;
  std::size_t offset;
  bool writes;

  [[nodiscard]] completion result(int peer) const noexcept { return {.peer = peer, .size = local().size()}; }
};

/// The same for a send, which is done at once if a ring takes it.
struct send_draft : draft_data {
  int to;
  std::uint64_t tag;

  [[nodiscard]] completion result(int peer) const noexcept {
    return {.peer = peer, .tag = tag, .size = local().size()};
  }
};

/// A handler may start an operation, but must not wait for one, even if that would end at once.
enum class caller_kind : std::uint8_t { waits, goes_on };

/// The room for a draft in an operation. It is not cleared, which would take longer than a put.
template <class Draft>
class draft_slot {
public:
  draft_slot() noexcept {}  // NOLINT(*-member-init,modernize-use-equals-default)
  template <class... Fields>
  [[gnu::always_inline]] draft_slot(std::shared_ptr<const communicator> members, std::span<const std::byte> memory,
                                    container_ref container, small_value value, const Fields&... fields) noexcept
      : members_{std::move(members)}, draft_{{memory, container, value}, fields...} {}
  draft_slot(draft_slot&& other) noexcept;
  draft_slot& operator=(draft_slot&&) = delete;
  ~draft_slot() = default;

  explicit operator bool() const noexcept { return members_ != nullptr; }
  /// False if the operation needs a request. Otherwise it is done, and `peer` is the other side's rank.
  bool try_at_once(int& peer, caller_kind caller = caller_kind::waits);
  [[nodiscard]] completion result(int peer) const noexcept { return draft_.result(peer); }
  /// Throws for an empty team.
  request_state* make_request();
  /// A request that has ended if the operation could be done at once, and otherwise null.
  request_end* start_at_once();

private:
  std::shared_ptr<const communicator> members_;
  union {
    Draft draft_;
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
  /// The operation writes only the value in `holder`, and so borrows nothing.
  void set_value(buffer holder);

  void check_unstarted() {
    if (state_ == nullptr) state();
  }
  void adopt(request_state* state) noexcept { state_ = state; }

  static request hold(request_end* started) noexcept { return request{started}; }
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

struct no_draft {};

template <class Result>
using draft_slot_for =
    std::conditional_t<std::is_same_v<Result, done>, draft_slot<access_draft>,
                       std::conditional_t<std::is_same_v<Result, sent>, draft_slot<send_draft>, no_draft>>;

}  // namespace detail

/// An operation that has not started. Set its options, then `co_await` it, or end the chain with `then`, `post`,
/// `start` or `wait`. Each gives the `Result`: a `sent`, `received`, `probed` or `done`, a value, or `void`. A bad
/// argument is reported like any other failure, by the completion. Dropped unstarted, it has no effect. It would
/// outlive the local variables of a handler that starts it: a send or a put copies them, and any other fails with
/// `errc::invalid_argument`.
template <class Result>
class [[nodiscard]] operation {
public:
  /// For libcomm alone.
  explicit operation(detail::request_state* state) noexcept : base_{state} {}
  /// For libcomm alone.
  explicit operation(operation<done>&& work, buffer value) : base_{std::move(work.base())} {
    base_.set_value(std::move(value));
  }
  /// For libcomm alone.
  template <class... Parts>
  [[gnu::always_inline]] explicit operation(std::in_place_t /*draft*/, Parts&&... parts)
      : base_{nullptr}, draft_{std::forward<Parts>(parts)...} {
    if (!draft_) base_.adopt(draft_.make_request());
  }

  /// Lets operations of several kinds share a container.
  template <detail::completion_kind Other>
  requires std::is_same_v<Result, done> operation(operation<Other>&& other) : base_{std::move(other.base())} {}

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

  /// Starts it. `self`, an actor of this process or its handle, gets a `Result` or a `comm::failed` as mail; for
  /// `void`, a `done`. It is kept alive until then. If it quits, its sends and puts go on with a copy, and its
  /// receives, gets, collectives and waits for names are cancelled. Throws `errc::invalid_argument` for a null handle.
  template <class Self>
  ticket post(Self&& self) && {
    return detail::actor_delivery<Result>::post(base(), self);
  }
  /// Starts it. `on_done(Result)` or `on_failure` runs in `self`, an event-based actor; the second takes a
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
  /// Starts it, for code outside actors. The request's `wait` gives the `Result`.
  request_for<Result> start() && {
    if constexpr (std::is_same_v<Result, sent>) {
      if (detail::request_end* ended = draft_ ? draft_.start_at_once() : nullptr)
        return request_for<Result>{detail::operation_base::hold(ended)};
    }
    return request_for<Result>{base().start()};
  }
  /// Starts it, waits for the end, and throws `comm::error` if it failed. In a handler or a callback on the loop, it
  /// throws `errc::would_deadlock` and starts nothing.
  Result wait() && {
    if constexpr (has_draft) {
      if (int peer = -1; draft_ && draft_.try_at_once(peer)) return draft_.result(peer);
    }
    request started = base().start_for_waiting();
    return detail::take_result<Result>(started.wait());
  }
  /// As `wait`, but a failure is in the result's `outcome`.
  Result result() && requires detail::completion_kind<Result> {
    if constexpr (has_draft) {
      if (int peer = -1; draft_ && draft_.try_at_once(peer)) return draft_.result(peer);
    }
    request started = base().start_for_waiting();
    return std::move(started.result());
  }
  /// As `wait`, but gives a failure, which `comm::to_status` reads. It needs <comm/actors.hpp>.
  caf::expected<Result> result() && requires(!detail::completion_kind<Result>) {
    request started = base().start_for_waiting();
    return detail::actor_delivery<Result>::to_expected(started.result());
  }
  /// Starts it. `callback` runs on the loop, never inside this call, and may start further operations. On a
  /// thread of the library's it must not throw; otherwise its exception leaves the call that turns the loop.
  template <class Callback = std::function<void(completion&)>>
  requires detail::completion_kind<Result> ticket start(Callback callback) && {
    if constexpr (std::is_invocable_v<Callback&, completion&>)
      return base().start(std::move(callback));
    else
      return base().start(
          [use = std::move(callback)](completion& end) mutable { detail::use_result<Result>(use, end); });
  }
  /// The same with two callbacks: `on_done(Result)` and `on_failure(const status&)`.
  template <class OnDone, class OnFailure>
  ticket start(OnDone on_done, OnFailure on_failure) && {
    return base().start([on_done = std::move(on_done), on_failure = std::move(on_failure)](completion& end) mutable {
      end.outcome.ok() ? void(detail::use_result<Result>(on_done, end)) : void(on_failure(end.outcome));
    });
  }

private:
  template <class>
  friend class operation;
  friend struct detail::operation_access;

  static constexpr bool has_draft = !std::is_same_v<detail::draft_slot_for<Result>, detail::no_draft>;

  detail::operation_base& base() {
    if constexpr (has_draft) {
      if (draft_) base_.adopt(draft_.make_request());
    }
    return base_;
  }

  detail::operation_base base_;
  [[no_unique_address]] detail::draft_slot_for<Result> draft_;
};

/// An operation that asks another process for a `T`.
template <class T>
using pending = operation<T>;

namespace detail {

struct operation_access {
  template <class Result>
  static operation_base& base_of(operation<Result>& work) {
    return work.base();
  }
  /// One of the two is empty.
  static std::pair<operation_base&, draft_slot<send_draft>&> parts_of(operation<sent>& work) noexcept {
    return {work.base_, work.draft_};
  }
};

/// Gives what `make` does once `work` has succeeded.
template <class Make, class T = std::invoke_result_t<Make>>
operation<T> with_value(operation<done>&& work, Make make) {
  return operation<T>{std::move(work), boxed<late_value<T, Make>>{std::in_place, std::move(make)}.holder};
}

}  // namespace detail
}  // namespace comm
