#pragma once

#include <comm/control.hpp>
#include <comm/names.hpp>

#include <comm/detail/pipeline_message.hpp>
#include "actors/pipeline/layout.hpp"
#include "actors/worker/worker_frontend.hpp"

namespace comm::detail {

/// What the actors of one rank's part of a pipeline have in common.
struct pipeline_part {
  team members;
  plan_layout plan;
  /// This rank's, among the plan's.
  std::size_t place = 0;
  /// The actor that gets the report sees to the exit status after a failure.
  bool owner_sets_status = false;
};

end_cause loss_of_replica(const plan_layout& plan, const placed_stage& stage, std::size_t place, const status& reason);

/// An actor of a pipeline. It lives on the loop, where handles in items can be decoded, until it quits.
class pipeline_actor : public compat::pinned_actor {
public:
  pipeline_actor(caf::actor_config& config, std::shared_ptr<const pipeline_part> part);

  caf::behavior make_behavior() final;

  template <class Actor, class... Args>
  static caf::actor launch_as(const std::shared_ptr<const pipeline_part>& part, Args... args) {
    caf::actor_system& home = worker_frontend::of(part->members).env().system();
    return caf::actor_cast<caf::actor>(home.spawn<Actor, caf::hidden>(part, std::move(args)...));
  }

protected:
  /// The next four may throw, which calls `on_trouble`.
  virtual void begin() = 0;
  virtual void on_message(pipeline_message& message) = 0;
  virtual void on_rank_down(std::size_t /*place*/, const status& /*reason*/) {}
  virtual void on_stop() {}
  virtual void on_trouble(const status& problem) = 0;

  /// Does nothing without a receiver.
  void dispatch(const caf::actor& to, pipeline_message message);
  [[nodiscard]] caf::actor handle() { return caf::actor_cast<caf::actor>(ctrl()); }

  /// Gives a call for any thread, at any time, that has this actor run `action` unless it has ended.
  [[nodiscard]] std::function<void()> deferred(std::function<void()> action) const;
  void run_after(duration delay, std::function<void()> action);
  /// Calls `on_down(status)` when `other` has ended; by mail if it is null.
  void watch(const caf::actor& other, std::function<void(const status&)> on_down);
  void guarded(const std::function<void()>& action);
  /// Quits, after which nothing that was deferred reaches the actor's system.
  void depart(const status& reason);

  [[nodiscard]] const runtime& env() const { return worker_frontend::of(part_->members).env(); }
  [[nodiscard]] actor_directory& directory() const { return *worker_frontend::of(part_->members).worker().directory; }
  [[nodiscard]] const plan_layout& plan() const noexcept { return part_->plan; }

  const std::shared_ptr<const pipeline_part> part_;

private:
  struct weak_self;

  std::shared_ptr<weak_self> self_;
  /// The timers that have not fired, by a number of their own.
  std::map<std::uint64_t, timer_id> timers_;
  std::uint64_t last_timer_ = 0;
  /// Resets `self_` for an actor that is dropped without departing.
  std::shared_ptr<void> self_guard_;
};

}  // namespace comm::detail
