#pragma once

#include <caf/actor_system.hpp>
#include <caf/event_based_actor.hpp>

#include "actors/compat.hpp"
#include "actors/loop/actor_host.hpp"
#include "libcomm/log.hpp"

namespace comm::detail {

/// What every actor of a loop needs, and keeps alive: a proxy may hold on to its endpoint beyond the worker's end.
struct loop_home {
  std::shared_ptr<loop> turns;
  std::shared_ptr<actor_host> host;
  bool direct = true;
};

/// An actor that runs only on its worker's loop. Its operations are member functions, which `tell` calls at once
/// when that cannot be told from sending a message, and which its behavior calls otherwise.
class loop_actor : public compat::pinned_actor {
public:
  loop_actor(caf::actor_config& config, loop_home home);

  caf::behavior make_behavior() override;

  /// For timers, and for any caller that has no operation of its own.
  void perform(const std::function<void()>& action) { action(); }  // NOLINT(*-to-static): `tell` needs a member

  /// True if the caller may now run an operation, after which it calls `leave`.
  bool try_enter() noexcept {
    if (!can_skip_mailbox() || running_) return false;
    running_ = true;
    return true;
  }
  void leave() noexcept {
    if (!deferred_.empty()) run_deferred();
    running_ = false;
  }
  /// Behind the running operation if that keeps the order, and otherwise by mail.
  void queue(std::shared_ptr<queued_call> call);
  void queue_by_mail(std::shared_ptr<queued_call> call);

protected:
  /// For the turns and descriptors of an I/O actor, which come from the loop itself and are no messages.
  template <class Action>
  auto as_running(Action action) noexcept {
    COMM_ASSERT(!running_);
    running_ = true;
    const auto result = action();
    leave();
    return result;
  }

  [[nodiscard]] loop& home() const noexcept { return *home_.turns; }
  /// Runs `action` as an operation of this actor, unless the worker ends first.
  timer_id perform_after(duration delay, std::function<void()> action);

private:
  [[nodiscard]] bool can_skip_mailbox() const noexcept {
    return home_.direct && home().is_current() && in_mailbox_.load(std::memory_order_relaxed) == 0;
  }
  void run_deferred() noexcept;

  loop_home home_;
  bool running_ = false;
  std::atomic<std::size_t> in_mailbox_{0};
  std::vector<std::shared_ptr<queued_call>> deferred_;
};

/// Owns one of a loop's actors, and knows its class.
template <class Actor>
class actor_ref {
public:
  actor_ref() = default;
  explicit actor_ref(Actor& actor) : handle_{actor.ctrl()}, actor_{&actor} {}

  template <class... Args>
  static actor_ref spawn(const loop_home& home, Args&&... args) {
    const auto handle =
        home.host->system().template spawn<Actor, caf::hidden + caf::lazy_init>(home, std::forward<Args>(args)...);
    return actor_ref{*static_cast<Actor*>(caf::actor_cast<caf::abstract_actor*>(handle))};
  }

  explicit operator bool() const noexcept { return static_cast<bool>(handle_); }
  Actor& operator*() const noexcept { return *actor_; }
  Actor* operator->() const noexcept { return actor_; }

private:
  caf::strong_actor_ptr handle_;
  Actor* actor_ = nullptr;
};

/// How an argument waits in a queue: views are copied, and a request stays where it is.
template <class T>
auto kept(T&& value) {
  using plain_type = std::remove_cvref_t<T>;
  if constexpr (std::is_same_v<plain_type, bytes_view>)
    return bytes{value.begin(), value.end()};
  else if constexpr (std::is_same_v<plain_type, request_state>)
    return std::ref(value);
  else
    return plain_type(std::forward<T>(value));
}

/// An argument whose address went to the slow path would have to be in memory on the fast one too.
template <class T>
decltype(auto) own_copy(T&& value) noexcept {
  using plain_type = std::remove_cvref_t<T>;
  if constexpr (std::is_trivially_copyable_v<plain_type>)
    return plain_type(value);
  else
    return std::forward<T>(value);
}

template <auto Operation, class Actor, class... Args>
std::shared_ptr<queued_call> make_call(Actor& target, Args&&... args) {
  using arguments = std::tuple<decltype(kept(std::forward<Args>(args)))...>;
  struct call final : queued_call {
    call(Actor& to, arguments with) : actor{to}, values{std::move(with)} {}
    void run() noexcept override {
      std::apply([this](auto&... each) { (actor.*Operation)(std::move(each)...); }, values);
    }

    Actor& actor;
    arguments values;
  };
  return std::make_shared<call>(target, arguments{kept(std::forward<Args>(args))...});
}

template <auto Operation, class Actor, class... Args>
[[gnu::noinline]] void tell_later(Actor& target, Args&&... args) noexcept {
  target.queue(make_call<Operation>(target, std::forward<Args>(args)...));
}

/// Has `target` run one of its operations. Any thread.
template <auto Operation, class Actor, class... Args>
void tell(Actor& target, Args&&... args) noexcept {
  if (!target.try_enter()) [[unlikely]]
    return tell_later<Operation>(target, own_copy(std::forward<Args>(args))...);
  (target.*Operation)(std::forward<Args>(args)...);
  target.leave();
}

/// As `tell`, for code that runs under one of CAF's locks.
template <auto Operation, class Actor, class... Args>
void tell_by_mail(Actor& target, Args&&... args) {
  target.queue_by_mail(make_call<Operation>(target, std::forward<Args>(args)...));
}

}  // namespace comm::detail
