// The base of libcomm's own actors, and how messages reach them.
//
// A message is a plain struct, and an actor lists the ones that it takes in its `protocol`, with a `handle` for each.
// A message may also have:
//   void own(message_storage&)     if it borrows, to take what it needs to wait in a mailbox; it may name another
//                                  type for that as its `storage`
//   void bounce(const status&)     if someone waits for its effect, to tell them that the actor has exited
//   static constexpr bool is_hot   if every small message passes through it, to have its handlers inlined
#pragma once

#include <caf/actor_system.hpp>
#include <caf/event_based_actor.hpp>
#include <map>

#include "actors/caf/compat.hpp"
#include "actors/runtime/runtime.hpp"

namespace comm::detail {

template <class... Messages>
struct protocol_of {
  template <class Message>
  static constexpr bool has = (std::is_same_v<Message, Messages> || ...);
  /// This protocol and more.
  template <class... More>
  using with = protocol_of<Messages..., More...>;
};

template <class First, class... Rest>
struct joined_protocols : std::type_identity<First> {};
template <class First, class... Second, class... Rest>
struct joined_protocols<First, protocol_of<Second...>, Rest...>
    : joined_protocols<typename First::template with<Second...>, Rest...> {};
/// The messages of all these protocols.
template <class... Protocols>
using all_of = typename joined_protocols<Protocols...>::type;

/// What a message borrows while it is handled at once, and has to own if it waits.
class message_storage {
public:
  void copy(bytes_view& view) { view = copies_.emplace_back(view.begin(), view.end()); }

private:
  std::vector<bytes> copies_;
};

template <class Message>
struct storage_of : std::type_identity<message_storage> {};
template <class Message>
requires requires {
  typename Message::storage;
}
struct storage_of<Message> : std::type_identity<typename Message::storage> {};

namespace msg {

/// An actor's own timer has fired.
struct timeout {
  std::uint64_t timer;
};

}  // namespace msg

/// An actor that runs only on its worker's loop. `tell` calls its handler at once where that cannot be told from
/// sending the message, and uses its CAF mailbox otherwise.
class loop_actor : public compat::pinned_actor {
public:
  using protocol = protocol_of<msg::timeout>;
  /// 0 stands for none.
  using timer = std::uint64_t;

  loop_actor(caf::actor_config& config, runtime_ptr shared);

  caf::behavior make_behavior() override;
  void handle(msg::timeout fired);

  // For `tell`
  /// A class sets this if only the actors of its own loop send to it, which saves `tell` a check.
  static constexpr bool is_loop_local = false;
  [[nodiscard]] bool is_on_loop() const noexcept { return loop_.is_current(); }
  /// On the loop. One of its handlers is among the callers.
  [[nodiscard]] bool is_running() const noexcept { return (gate_ & running) != 0; }
  /// On the loop. True if the caller may now run a handler, after which it calls `leave`.
  bool try_enter() noexcept {
    if (gate_ != 0 || in_mailbox_.load(std::memory_order_relaxed) != 0) return false;
    gate_ = running;
    return true;
  }
  void leave() noexcept {
    if (!deferred_.empty()) run_deferred();
    gate_ &= ~running;
  }
  /// Behind the running handler if that keeps the order, and otherwise by mail.
  void queue(std::unique_ptr<letter> message);
  void queue_by_mail(std::unique_ptr<letter> message);
  /// What a message that is never handled gets. Any thread.
  [[nodiscard]] status exit_reason() const;

protected:
  [[nodiscard]] const runtime& env() const noexcept { return *runtime_; }
  [[nodiscard]] const runtime_ptr& shared_env() const noexcept { return runtime_; }
  [[nodiscard]] loop& turns() const noexcept { return loop_; }

  /// For an I/O actor's polls and descriptors, which come from the loop itself.
  template <class Action>
  void as_running(Action action) noexcept {
    COMM_ASSERT((gate_ & running) == 0);
    gate_ |= running;
    action();
    leave();
  }

  /// For a handler's last act. The actor counts as idle meanwhile, so that those whom `action` calls can call it back.
  template <class Action>
  void as_tail_call(Action action) noexcept {
    if (!deferred_.empty()) return action();
    gate_ &= ~running;
    action();
    gate_ |= running;
  }

  /// Runs `action` as a handler of this actor, which lives until then unless it exits.
  timer start_timer(duration delay, std::function<void()> action) {
    return start_timer_at(after(loop_.now(), delay), std::move(action));
  }
  timer start_timer_at(time_point when, std::function<void()> action);
  void cancel_timer(timer& pending);

  /// Cancels its timers and ends the CAF actor. Messages bounce from now on.
  void exit(status reason);
  [[nodiscard]] bool has_exited() const noexcept { return (gate_ & exited) != 0; }

private:
  /// Bits of `gate_`, each of which rules out a direct call.
  static constexpr std::uint8_t running = 1;
  static constexpr std::uint8_t mail_only = 2;
  static constexpr std::uint8_t exited = 4;

  struct pending_timer {
    timer_id id;
    std::function<void()> action;
  };

  void open(letter& message) noexcept;
  void run_deferred() noexcept;

  runtime_ptr runtime_;
  loop& loop_;
  std::uint8_t gate_;
  std::atomic<std::size_t> in_mailbox_{0};
  std::vector<std::unique_ptr<letter>> deferred_;
  std::map<timer, pending_timer> timers_;
  timer last_timer_ = 0;
  status exit_reason_;
  /// [reason] the loop releases; a thread whose letter the ended actor's mailbox has refused acquires.
  std::atomic<bool> has_exit_reason_{false};
};

/// Owns one of a loop's actors, and knows its class.
template <class Actor>
class actor_ref {
public:
  actor_ref() = default;
  explicit actor_ref(Actor& actor) : handle_{actor.ctrl()}, actor_{&actor} {}

  template <class... Args>
  static actor_ref spawn(const runtime_ptr& shared, Args&&... args) {
    const auto handle =
        shared->system().template spawn<Actor, caf::hidden + caf::lazy_init>(shared, std::forward<Args>(args)...);
    return actor_ref{*static_cast<Actor*>(caf::actor_cast<caf::abstract_actor*>(handle))};
  }

  explicit operator bool() const noexcept { return static_cast<bool>(handle_); }
  Actor& operator*() const noexcept { return *actor_; }
  Actor* operator->() const noexcept { return actor_; }

private:
  caf::strong_actor_ptr handle_;
  Actor* actor_ = nullptr;
};

/// Does nothing for a message that nobody waits for.
template <class Message>
void bounce_message(Message& message, const status& reason) {
  if constexpr (requires { message.bounce(reason); }) message.bounce(reason);
}

template <class Actor, class Message>
class typed_letter final : public letter {
public:
  typed_letter(Actor& to, Message&& message) : to_{to}, message_{std::move(message)} {
    if constexpr (requires { message_.own(storage_); }) message_.own(storage_);
  }
  /// CAF drops the mail of an actor that has ended.
  ~typed_letter() override {
    if (!is_settled_) bounce_message(message_, to_.exit_reason());
  }

  void deliver() noexcept override {
    is_settled_ = true;
    to_.handle(std::move(message_));
  }
  void bounce(const status& reason) noexcept override {
    is_settled_ = true;
    bounce_message(message_, reason);
  }

private:
  Actor& to_;
  Message message_;
  typename storage_of<Message>::type storage_;
  bool is_settled_ = false;
};

/// Not by `make_unique`, since a smart pointer for each type of letter adds much to the build's time.
template <class Actor, class Message>
std::unique_ptr<letter> make_letter(Actor& target, Message&& message) {
  return std::unique_ptr<letter>{new typed_letter<Actor, Message>{target, std::forward<Message>(message)}};
}

template <class Actor, class Message>
concept takes = Actor::protocol::template has<std::remove_cvref_t<Message>>;

template <class Actor, class Message>
[[gnu::noinline]] void tell_later(Actor& target, Message&& message) noexcept {
  target.queue(make_letter(target, std::forward<Message>(message)));
}

/// On the loop only.
template <class Actor, class Message>
requires takes<Actor, Message>
void tell_here(Actor& target, Message&& message) noexcept {
  // A copy, because a message whose address went to the slow path would have to be in memory on the fast one too.
  if (!target.try_enter()) [[unlikely]]
    return tell_later(target, std::remove_cvref_t<Message>{std::forward<Message>(message)});
  target.handle(std::forward<Message>(message));
  target.leave();
}

/// Sends `target` a message. Any thread. The message is not copied on the way, because a CPU stalls when it reads as
/// one what it has just written in parts.
template <class Actor, class Message>
requires takes<Actor, Message>
void tell(Actor& target, Message&& message) noexcept {
  if (Actor::is_loop_local || target.is_on_loop()) [[likely]]
    return tell_here(target, std::forward<Message>(message));
  tell_later(target, std::remove_cvref_t<Message>{std::forward<Message>(message)});
}

/// On the loop only. Has an idle actor take a message at once, if it can do all the work for it right then. False means
/// that nothing has happened, and the caller takes the long way.
template <class Actor, class Message>
bool offer(Actor& target, const Message& message) noexcept {
  if (!target.try_enter()) return false;
  const bool is_done = target.try_handle(message);
  target.leave();
  return is_done;
}

/// As `tell`, for code that runs under a lock, or that wants a later turn.
template <class Actor, class Message>
requires takes<Actor, Message>
void tell_by_mail(Actor& target, Message message) {
  target.queue_by_mail(make_letter(target, std::move(message)));
}

/// Owns an actor of which only a protocol is known, as a `caf::typed_actor` does. A lower layer reports through one.
template <class Protocol>
class recipient;

template <class... Messages>
class recipient<protocol_of<Messages...>> {
public:
  recipient() = default;
  template <std::derived_from<loop_actor> Actor>
  explicit recipient(Actor& actor) : handle_{actor.ctrl()}, actor_{&actor}, table_{&table_for<Actor>} {}

  explicit operator bool() const noexcept { return static_cast<bool>(handle_); }
  [[nodiscard]] bool is_running() const noexcept { return actor_->is_running(); }

  template <class Message>
  friend void tell(const recipient& to, Message&& message) noexcept {
    if constexpr (std::is_reference_v<Message>)
      tell(to, std::remove_cvref_t<Message>{message});
    else
      std::get<entry<Message>>(*to.table_).tell(*to.actor_, message);
  }
  template <class Message>
  friend void tell_by_mail(const recipient& to, Message message) {
    std::get<entry<Message>>(*to.table_).tell_by_mail(*to.actor_, message);
  }

private:
  template <class Message>
  struct entry {
    void (*tell)(loop_actor&, Message&) noexcept;
    void (*tell_by_mail)(loop_actor&, Message&);
  };

  template <class Actor, class Message>
  static void tell_now(loop_actor& actor, Message& message) noexcept {
    comm::detail::tell(static_cast<Actor&>(actor), std::move(message));
  }
  /// The handlers that are visible where the recipient is made then cost no further call.
  template <class Actor, class Message>
  [[gnu::flatten]] static void tell_flattened(loop_actor& actor, Message& message) noexcept {
    comm::detail::tell(static_cast<Actor&>(actor), std::move(message));
  }
  template <class Actor, class Message>
  static void tell_later(loop_actor& actor, Message& message) {
    comm::detail::tell_by_mail(static_cast<Actor&>(actor), std::move(message));
  }
  template <class Actor, class Message>
  static constexpr entry<Message> entry_for() noexcept {
    if constexpr (requires { requires Message::is_hot; })
      return {tell_flattened<Actor, Message>, tell_later<Actor, Message>};
    else
      return {tell_now<Actor, Message>, tell_later<Actor, Message>};
  }
  template <class Actor>
  static constexpr std::tuple<entry<Messages>...> table_for{entry_for<Actor, Messages>()...};

  caf::strong_actor_ptr handle_;
  loop_actor* actor_ = nullptr;
  const std::tuple<entry<Messages>...>* table_ = nullptr;
};

/// An actor that polls. It is in the run queue from `ask_for_turn` until a turn in which it does not ask for the next.
class polling_actor : public loop_actor, pollable {
public:
  using loop_actor::loop_actor;

protected:
  using pollable::turn_result;

  /// Harmless if it is in the queue, but not for use within `take_turn`, whose result decides.
  void ask_for_turn() {
    if (queued_) return;
    queued_ = ctrl();
    turns().schedule(static_cast<pollable&>(*this));
  }

private:
  void on_dequeued() noexcept final { const auto last = std::move(queued_); }

  caf::strong_actor_ptr queued_;
};

}  // namespace comm::detail
