#include "actors/pipeline/pipeline_actor.hpp"
#include "libcomm/os/exhaustion.hpp"

namespace comm::detail {

end_cause loss_of_replica(const plan_layout& plan, const placed_stage& stage, std::size_t place, const status& reason) {
  return {{errc::peer_lost, stage.label() + " lost its replica on " + plan.rank_name(place) + ": " + reason.message(),
           reason.rank()},
          place};
}

status failure_of_stage(const plan_layout& plan, std::size_t stage, std::size_t place, const status& problem) {
  // An ending keeps `cancelled` for an early stop, and with checkpoints `peer_lost` for what another attempt mends.
  const errc own = problem.code();
  const bool is_taken = own == errc::ok || own == errc::cancelled || (own == errc::peer_lost && plan.has_checkpoints());
  return {is_taken ? errc::aborted : own,
          plan.stages[stage].label() + " failed on " + plan.rank_name(place) + ": " + problem.message()};
}

status run_catching(const std::function<void()>& code) {
  try {
    code();
    return {};
  } catch (const error& problem) {
    return problem.status();
  } catch (const std::exception& problem) {
    return status_of(problem, errc::aborted);
  } catch (...) {
    return {errc::aborted, "it threw something that is no std::exception"};
  }
}

/// A thread that was left behind may outlive the actor and its system.
struct pipeline_actor::weak_self {
  void reset() {
    const std::lock_guard lock{mutex};
    actor = nullptr;
  }

  /// Recursive, as a delivery may drop the last hold on the actor.
  std::recursive_mutex mutex;
  caf::weak_actor_ptr actor;
};

pipeline_actor::pipeline_actor(caf::actor_config& config, std::shared_ptr<const pipeline_part> part)
    : pinned_actor{config, worker_frontend::of(part->members).env().host->loop_context()},
      part_{std::move(part)},
      self_{std::make_shared<weak_self>()},
      self_guard_{nullptr, [kept = self_](void*) { kept->reset(); }} {}

caf::behavior pipeline_actor::make_behavior() {
  self_->actor = ctrl();
  directory().exports().keep_alive(*this);
  comm::on_error(this, [this](caf::error& problem) { on_trouble(to_status(problem)); });
  guarded([this] { begin(); });
  return {[this](pipeline_message& message) {
            if (message.kind == pipeline_verb::await_end)
              awaited_ = make_response_promise();
            else
              guarded([&] { on_message(message); });
          },
          [this](const deferred_action& due) { guarded(*due.action); },
          [this](const stop_requested&) { guarded([this] { on_stop(); }); },
          [this](const rank_down& news) {
            const auto found = std::ranges::find(plan().ranks, news.rank);
            if (found != plan().ranks.end())
              guarded([&] { on_rank_down(found - plan().ranks.begin(), to_status(news.reason)); });
          }};
}

void pipeline_actor::on_exit() {
  if (auto promise = std::exchange(awaited_, {})) promise->deliver(to_error({errc::closed, "the pipeline has ended"}));
}

void pipeline_actor::watch_ranks(std::size_t count) {
  // A subscription would also tell of the processes that had these ranks before.
  if (!part_->attempt) return comm::subscribe<rank_down>(part_->members, this);
  for (std::size_t place = 0; place < count; ++place)
    if (place != part_->place)
      watch(part_->attempt->runners[place], [this, place](const status& reason) { on_rank_down(place, reason); });
}

void pipeline_actor::guarded(const std::function<void()>& action) {
  try {
    action();
  } catch (const error& problem) {
    on_trouble(problem.status());
  } catch (const std::exception& problem) {
    on_trouble(status_of(problem, errc::aborted));
  }
}

void pipeline_actor::dispatch(const caf::actor& to, pipeline_message message) {
  if (to) comm::mail(this, std::move(message)).send(to);
}

std::function<void()> pipeline_actor::deferred(std::function<void()> action) const {
  return [self = self_, call = std::make_shared<std::function<void()>>(std::move(action))] {
    const std::lock_guard lock{self->mutex};
    if (const auto actor = self->actor.lock())
      compat::deliver(*actor->get(), compat::make_element(nullptr, caf::make_message_id(), deferred_action{call}));
  };
}

void pipeline_actor::run_after(duration delay, std::function<void()> action) {
  loop& turns = *env().turns;
  const std::uint64_t number = ++last_timer_;
  timers_[number] = turns.run_at(after(turns.now(), delay), deferred([this, number, action = std::move(action)] {
                                   timers_.erase(number);
                                   action();
                                 }));
}

void pipeline_actor::watch(const caf::actor& other, std::function<void(const status&)> on_down) {
  if (!other) return deferred([on_down] { on_down({errc::peer_lost, "it was gone before the start"}); })();
  comm::monitor(this, other, [this, on_down = std::move(on_down)](const caf::error& reason) {
    guarded([&] { on_down(to_status(reason)); });
  });
}

void pipeline_actor::depart(const status& reason) {
  self_->reset();
  for (auto& [number, pending] : std::exchange(timers_, {})) env().turns->cancel(pending);
  quit(reason.ok() ? caf::error{} : to_error(reason));
}

}  // namespace comm::detail
