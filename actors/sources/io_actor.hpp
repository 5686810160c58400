// What the I/O actors that the application owns have in common.
#pragma once

#include "actors/loop/loop_actor.hpp"

namespace comm::detail {

class node;

class io_actor : public loop_actor {
public:
  io_actor(caf::actor_config& config, loop_home home, detail::node* owner);

  /// What its requests are called by those who watch.
  [[nodiscard]] virtual std::string_view title() const { return "removing a source"; }

  // Operations
  /// One of its requests is cancelled or out of time.
  virtual void interrupt(const ticket& /*which*/, errc /*why*/) {}
  /// The application has let go of it.
  void retire();

  /// Any thread. From now on the application's functions are not called.
  void abandon() noexcept { abandoned_.store(true, std::memory_order_relaxed); }

protected:
  /// Ends its requests, and takes it out of the loop.
  virtual void stop() = 0;
  [[nodiscard]] bool is_wanted() const noexcept;

  detail::node& node_;

private:
  std::atomic<bool> abandoned_{false};
};

/// The application's hold on an I/O actor. All that it asks for passes through the worker, and so stays in order.
class io_handle {
public:
  io_handle(const communicator& members, io_actor& actor) : members_{members}, actor_{actor} {}
  io_handle(const io_handle&) = delete;
  io_handle& operator=(const io_handle&) = delete;
  ~io_handle();

  /// Throws `comm::error` if it is null. `what` names the public class.
  static const io_handle& of(const std::shared_ptr<io_handle>& handle, const char* what);

  [[nodiscard]] node& home() const noexcept;
  [[nodiscard]] io_actor& actor() const noexcept { return *actor_; }

  /// Runs `action` as an operation of the actor.
  void perform(std::function<void()> action) const;
  /// A request that `begin` gets as an operation of the actor.
  [[nodiscard]] request_state* request(std::function<void(request_state&)> begin) const;

private:
  const communicator& members_;
  actor_ref<io_actor> actor_;
};

/// Runs `action` as an operation of the worker, for a caller outside.
void perform_in_worker(node& home, const std::function<void()>& action);

}  // namespace comm::detail
