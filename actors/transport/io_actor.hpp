// What the I/O actors that the application owns have in common.
#pragma once

#include "actors/runtime/loop_dispatcher.hpp"

namespace comm::detail {

namespace msg {

/// The application has let go of the actor, which ends its requests and exits.
struct retire : with_request {};

}  // namespace msg

/// The application's hold on an I/O actor. All that it asks for is an `actor_task`, and so stays in order.
class io_handle {
public:
  explicit io_handle(const messenger& home) : home_{home} {}
  io_handle(const io_handle&) = delete;
  io_handle& operator=(const io_handle&) = delete;
  virtual ~io_handle() = default;

  [[nodiscard]] const messenger& home() const noexcept { return home_; }

private:
  messenger home_;
};

template <class Actor>
class io_handle_of final : public io_handle {
public:
  template <class... Args>
  explicit io_handle_of(const messenger& home, Args&&... args)
      : io_handle{home},
        actor_{actor_ref<Actor>::spawn(loop_dispatcher::of(home).shared_env(), std::forward<Args>(args)...)} {
    loop_dispatcher::of(home).count_sources(Actor::calls_application ? 1 : 0);
  }
  io_handle_of(const io_handle_of&) = delete;
  io_handle_of& operator=(const io_handle_of&) = delete;
  ~io_handle_of() override {
    if constexpr (Actor::calls_application) {
      actor_->abandon();
      loop_dispatcher::of(home()).count_sources(-1);
    }
    send(msg::retire{});
  }

  /// Throws `comm::error` if it is null. `what` names the public class.
  static const io_handle_of& of(const std::shared_ptr<io_handle>& handle, const char* what) {
    if (!handle) throw error{errc::invalid_argument, std::string{"this "} + what + " is empty"};
    return static_cast<const io_handle_of&>(*handle);
  }

  [[nodiscard]] const Actor& actor() const noexcept { return *actor_; }

  template <class Message>
  [[nodiscard]] request_state* request(Message message) const {
    return make_actor_task(home(), *actor_, actor_->title(), std::move(message));
  }
  /// For a message whose completion nobody wants.
  template <class Message>
  void send(Message message) const {
    request_state* state = request(std::move(message));
    state->detached = true;
    state->members->home->submit(*state);
  }

private:
  actor_ref<Actor> actor_;
};

}  // namespace comm::detail
