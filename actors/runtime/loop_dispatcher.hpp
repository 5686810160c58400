#pragma once

#include "actors/runtime/loop_actor.hpp"

namespace comm::detail {

enum class turned_by {
  /// Whichever one thread uses the worker at the time.
  application,
  /// One thread for good; the others reach the actors by mail.
  library,
};

namespace msg {

/// A request is cancelled or out of time. It may have finished since.
struct interrupt_request {
  ticket which;
  errc why;
};

/// The base of a message that hands over a request.
struct with_request {
  request_state* request = nullptr;

  void bounce(const status& reason) const { finish(*request, reason); }
};

}  // namespace msg

/// The part of a dispatcher that concerns the loop: delivering completions, and waiting for them.
class loop_dispatcher : public dispatcher {
public:
  /// The one behind a team or a worker. Throws for an empty team.
  static loop_dispatcher& of(const messenger& peers) {
    return *static_cast<loop_dispatcher*>(messenger_access::communicator_of(peers).home);
  }

  // Any thread
  [[nodiscard]] const runtime& env() const noexcept { return *runtime_; }
  [[nodiscard]] const runtime_ptr& shared_env() const noexcept { return runtime_; }
  [[nodiscard]] loop& turns() const noexcept { return loop_; }
  [[nodiscard]] const settings& config() const noexcept final { return runtime_->config; }
  [[nodiscard]] bool is_turned_by_application() const noexcept { return turner_ == turned_by::application; }
  /// Call before using the worker from outside. If the application turns it, the caller becomes its thread.
  void enter() noexcept {
    if (is_turned_by_application()) loop_.claim();
  }
  /// Throws `errc::would_deadlock` inside a handler or callback.
  void refuse_nesting(const char* call) const;
  void count_sources(int change) noexcept { sources_ += change; }

  void turn_once() final;
  void refuse_hopeless_wait() final;

  /// On the loop. The application has a source, a callback or a waiting thread, from which it may start operations.
  [[nodiscard]] bool has_callers();

protected:
  loop_dispatcher(runtime_ptr shared, turned_by turner);
  ~loop_dispatcher() = default;

  static bool has_any_ended(std::span<request_state* const> requests) noexcept {
    return std::ranges::any_of(requests, [](auto* each) { return each->ended.load(std::memory_order_acquire); });
  }
  /// Until one of them has ended.
  void wait_from_afar(std::span<request_state* const> requests);
  void wake_distant_waiters();
  /// For a request that has never reached the loop. Throws `reason` if it has a callback, which nothing could run.
  static void refuse(request_state& request, const status& reason);

private:
  void finish_fully(request_state& request) final;

  runtime_ptr runtime_;
  loop& loop_;
  const caf::actor_system* system_ = &runtime_->system();
  turned_by turner_;
  bool is_simulated_ = runtime_->is_simulated();
  std::atomic<int> sources_{0};
  /// Counts completions while another thread waits.
  std::atomic<std::uint32_t> endings_{0};
};

/// An operation that an actor serves. `Message` derives from `msg::with_request`, and the actor also takes
/// `msg::interrupt_request`. It passes through the worker, so such operations keep their order.
template <class Actor, class Message>
class actor_task final : public compound_work {
public:
  actor_task(Actor& server, std::string title, Message message)
      : server_{server}, hold_{server}, title_{std::move(title)}, message_{std::move(message)} {}

  void start(request_state& self) override {
    name_ = self.make_ticket();
    message_.request = &self;
    // The actor ends its requests before it goes, and a finished request may outlive the worker.
    const auto hold = std::exchange(hold_, {});
    tell(server_, std::move(message_));
  }
  void interrupt(errc why) override { tell(server_, msg::interrupt_request{name_, why}); }
  [[nodiscard]] std::string_view title() const override { return title_; }
  [[nodiscard]] bool only_waits() const override {
    return requires {
      requires Message::only_waits;
    };
  }

private:
  Actor& server_;
  actor_ref<Actor> hold_;
  std::string title_;
  Message message_;
  ticket name_;
};

template <class Actor, class Message>
request_state* make_actor_task(const messenger& peers, Actor& server, std::string title, Message message) {
  return make_task(peers, std::make_unique<actor_task<Actor, Message>>(server, std::move(title), std::move(message)));
}

}  // namespace comm::detail
