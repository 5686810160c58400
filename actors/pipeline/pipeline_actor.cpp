#include "actors/pipeline/pipeline_actor.hpp"
#include "libcomm/os/exhaustion.hpp"

namespace comm::detail {
namespace {

struct deferred_call final : queued_call {
  explicit deferred_call(std::function<void()> given) : action{std::move(given)} {}
  void run() noexcept override { action(); }

  std::function<void()> action;
};

}  // namespace

verdict loss_of_replica(const plan_layout& plan, const placed_stage& stage, std::size_t place, const status& reason) {
  return {{errc::peer_lost, stage.label() + " lost its replica on " + plan.rank_name(place) + ": " + reason.message()},
          place};
}

/// A thread that was left behind may outlive the actor and its system.
struct pipeline_actor::door {
  void close() {
    const std::lock_guard lock{mutex};
    actor = nullptr;
  }

  /// Recursive, as a delivery may drop the last hold on the actor.
  std::recursive_mutex mutex;
  caf::weak_actor_ptr actor;
};

pipeline_actor::pipeline_actor(caf::actor_config& config, std::shared_ptr<const pipeline_part> part)
    : pinned_actor{config, node_of(part->members).host().loop_context()},
      part_{std::move(part)},
      door_{std::make_shared<door>()},
      door_keeper_{nullptr, [kept = door_](void*) { kept->close(); }} {}

caf::behavior pipeline_actor::make_behavior() {
  door_->actor = ctrl();
  home().actors().keep(*this);
  comm::on_error(this, [this](caf::error& problem) { on_trouble(to_status(problem)); });
  guarded([this] { begin(); });
  return {[this](parcel& message) { guarded([&] { on_parcel(message); }); },
          [this](const call_message& message) { guarded(static_cast<deferred_call&>(*message.call).action); },
          [this](const stop_requested&) { guarded([this] { on_stop(); }); },
          [this](const rank_down& news) {
            const auto found = std::ranges::find(plan().ranks, news.rank);
            if (found != plan().ranks.end())
              guarded([&] { on_rank_down(found - plan().ranks.begin(), to_status(news.reason)); });
          }};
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

void pipeline_actor::dispatch(const caf::actor& to, parcel message) {
  if (to) comm::mail(this, std::move(message)).send(to);
}

std::function<void()> pipeline_actor::deferred(std::function<void()> action) const {
  return [way = door_, call = std::make_shared<deferred_call>(std::move(action))] {
    const std::lock_guard lock{way->mutex};
    if (const auto actor = way->actor.lock())
      compat::deliver(*actor->get(), compat::make_element(nullptr, caf::make_message_id(), call_message{call}));
  };
}

void pipeline_actor::run_after(duration delay, std::function<void()> action) {
  loop& turns = home().turns();
  turns.run_at(after(turns.now(), delay), deferred(std::move(action)));
}

void pipeline_actor::watch(const caf::actor& other, std::function<void(const status&)> on_down) {
  if (!other) return deferred([on_down] { on_down({errc::peer_lost, "it was gone before the start"}); })();
  comm::monitor(this, other, [this, on_down = std::move(on_down)](const caf::error& reason) {
    guarded([&] { on_down(to_status(reason)); });
  });
}

void pipeline_actor::depart(const status& reason) {
  door_->close();
  quit(reason.ok() ? caf::error{} : to_error(reason));
}

}  // namespace comm::detail
