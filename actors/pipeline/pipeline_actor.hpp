#pragma once

#include <comm/control.hpp>
#include <comm/names.hpp>

#include <comm/detail/pipeline_message.hpp>
#include "actors/pipeline/layout.hpp"
#include "actors/worker/worker_frontend.hpp"

namespace comm::detail {

struct checkpoint_shelf;

/// One of the tries of a plan with checkpoints. Another follows when a rank dies or joins.
struct attempt {
  /// These tell the plan from the others, among the job's names and in its store.
  std::string name;
  std::string store_name;
  std::uint64_t job = 0;
  std::uint64_t epoch = 0;
  std::uint64_t recoveries = 0;
  /// By place: the actor that stands for the rank, and its host.
  std::vector<caf::actor> runners;
  std::vector<std::uint64_t> hosts;
  /// This rank's.
  std::shared_ptr<checkpoint_shelf> shelf;
};

/// What the actors of one rank's part of a pipeline have in common.
struct pipeline_part {
  team members;
  /// Its ranks count in the team, or with checkpoints in the job.
  plan_layout plan;
  /// This rank's, among the plan's.
  std::size_t place = 0;
  /// The actor that gets the report sees to the exit status after a failure.
  bool owner_sets_status = false;
  std::optional<detail::attempt> attempt{};
};

end_cause loss_of_replica(const plan_layout& plan, const placed_stage& stage, std::size_t place, const status& reason);
/// Names the stage and the rank in it.
status failure_of_stage(const plan_layout& plan, std::size_t stage, std::size_t place, const status& problem);
/// For users' code.
status run_catching(const std::function<void()>& code);

/// An actor of a pipeline. It lives on the loop, where handles in items can be decoded, until it quits.
class pipeline_actor : public compat::pinned_actor {
public:
  pipeline_actor(caf::actor_config& config, std::shared_ptr<const pipeline_part> part);

  caf::behavior make_behavior() final;
  void on_exit() override;

  template <class Actor, class... Args>
  static caf::actor launch_as(const std::shared_ptr<const pipeline_part>& part, Args... args) {
    caf::actor_system& home = worker_frontend::of(part->members).env().system();
    return caf::actor_cast<caf::actor>(home.spawn<Actor, caf::hidden>(part, std::move(args)...));
  }

  // For the actor, and for the state machines that are its members

  /// Does nothing without a receiver.
  void dispatch(const caf::actor& to, pipeline_message message);
  [[nodiscard]] caf::actor handle() { return caf::actor_cast<caf::actor>(ctrl()); }

  /// Gives a call for any thread, at any time, that has this actor run `action` unless it has ended.
  [[nodiscard]] std::function<void()> deferred(std::function<void()> action) const;
  /// The same for one call, which brings a status and values. A failure goes to `on_trouble` instead.
  template <class... Values>
  [[nodiscard]] std::function<void(status, Values...)> on_success(
      std::type_identity_t<std::function<void(Values...)>> action) const {
    const auto kept = std::make_shared<std::pair<status, std::tuple<Values...>>>();
    const auto call = deferred([kept, action = std::move(action)] {
      kept->first.check();
      std::apply(action, std::move(kept->second));
    });
    return [kept, call](status outcome, Values... values) {
      *kept = {std::move(outcome), {std::move(values)...}};
      call();
    };
  }
  void run_after(duration delay, std::function<void()> action);
  /// Calls `on_down(status)` when `other` has ended; by mail if it is null.
  void watch(const caf::actor& other, std::function<void(const status&)> on_down);

  [[nodiscard]] const runtime& env() const { return worker_frontend::of(part_->members).env(); }
  [[nodiscard]] actor_directory& directory() const { return *worker_frontend::of(part_->members).worker().directory; }
  [[nodiscard]] const pipeline_part& part() const noexcept { return *part_; }
  [[nodiscard]] const plan_layout& plan() const noexcept { return part_->plan; }

protected:
  /// The next four may throw, which calls `on_trouble`.
  virtual void begin() = 0;
  virtual void on_message(pipeline_message& message) = 0;
  virtual void on_rank_down(std::size_t /*place*/, const status& /*reason*/) {}
  virtual void on_stop() {}
  virtual void on_trouble(const status& problem) = 0;

  /// Has `on_rank_down` called, at least for the first so many of the plan's ranks.
  void watch_ranks(std::size_t count);
  void guarded(const std::function<void()>& action);
  /// Quits, after which nothing that was deferred reaches the actor's system.
  void depart(const status& reason);

  const std::shared_ptr<const pipeline_part> part_;

private:
  struct weak_self;

  std::shared_ptr<weak_self> self_;
  /// The timers that have not fired, by a number of their own.
  std::map<std::uint64_t, timer_id> timers_;
  std::uint64_t last_timer_ = 0;
  /// For an `await_end`.
  std::optional<caf::response_promise> awaited_;
  /// Resets `self_` for an actor that is dropped without departing.
  std::shared_ptr<void> self_guard_;
};

}  // namespace comm::detail
