#include "actors/job/rank_runtime.hpp"

#include "libcomm/os/exhaustion.hpp"
#include "libcomm/telemetry/timeline.hpp"

namespace comm::detail {
namespace {

/// Context 0 is the worker's own.
constexpr std::uint32_t world_context = 2;

/// CAF's own handler prints an exception to standard output, and leaves its message out of the exit reason.
caf::error reason_for(std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const error& problem) {
    return to_error(problem.status());
  } catch (const std::system_error& problem) {
    // CAF counts an actor whose thread did not start, so the rank could not end in order.
    exit_if_exhausted(problem);
    return to_error({errc::aborted, problem.what()});
  } catch (const std::exception& problem) {
    return to_error(status_of(problem, errc::aborted));
  } catch (...) {
    return to_error({errc::aborted, "an exception of an unknown type"});
  }
}

}  // namespace

rank_runtime::rank_runtime(worker_options options)
    : has_users_config_{options.runtime.host.system != nullptr || options.runtime.host.config != nullptr},
      frontend_{std::make_shared<worker_frontend>(std::move(options))},
      world_{frontend_.get(), world_context, frontend_->env().where.rank, frontend_->env().where.size},
      ranks_{frontend_->shared_env(), frontend_->worker()},
      collectives_{actor_ref<collective_actor>::spawn(frontend_->shared_env(), frontend_->worker())},
      services_{actor_ref<services_actor>::spawn(frontend_->shared_env(), frontend_->worker(), world())},
      supervisor_{
          actor_ref<job_supervisor>::spawn(frontend_->shared_env(), frontend_->worker(), collectives_, services_)} {
  frontend_->worker().directory->on_failure = [supervisor = supervisor_](const status& reason) {
    tell_by_mail(*supervisor, msg::fail_rank{reason});
  };
  frontend_->rank = {&*collectives_, &*services_, &ranks_, &*supervisor_};
  frontend_->env().system().registry().put(services_actor::registry_key, caf::strong_actor_ptr{services_->ctrl()});
}

rank_runtime::~rank_runtime() {
  frontend_->close();
  frontend_->env().system().registry().erase(services_actor::registry_key);
  tell(*supervisor_, msg::shut_down{});
  frontend_->settle();
  services_->release_signals();
}

void rank_runtime::announce(const std::vector<bytes>& records) {
  telemetry& view = turns().view();
  view.head().job = fingerprint_of(records.at(0));
  view.head().root = ranks_.root_id();
  if (view.trace() != nullptr) view.trace()->open(frontend_->config().trace, view.head().job, ranks_.root_id());
}

void rank_runtime::join(const std::vector<bytes>& records, const root_factory& spawn_root,
                        std::function<void(abort_role)> abort_launcher) {
  caf::actor_system& system = frontend_->env().system();
  std::vector<bool> crowded = ranks_.admit(records);
  tell(*services_, msg::start_services{recipient<job_events>{*supervisor_}});
  tell(*collectives_, msg::start_collectives{&world_, std::move(crowded),
                                             recipient<protocol_of<msg::count_mail_if_idle>>{*supervisor_}});
  turns().view().head().phase = rank_phase::working;
  const caf::actor root = spawn_root ? spawn_root(system, world()) : caf::actor{};
  tell(*supervisor_, msg::start_supervising{.has_root = static_cast<bool>(root),
                                            .has_actor_types = has_users_config_ && compat::has_actor_types(system),
                                            .abort_launcher = std::move(abort_launcher)});
  if (root) watch_root(root);
  ranks_.complete(root);
}

void rank_runtime::watch_root(const caf::actor& root) {
  auto& actor = *caf::actor_cast<caf::abstract_actor*>(root);
  if (!compat::is_blocking(actor)) static_cast<caf::scheduled_actor&>(actor).set_exception_handler(reason_for);
  actor.attach_functor([supervisor = supervisor_](const caf::error& reason) {
    status failure = compat::is_failure(reason) ? to_status(reason) : status{};
    // libcomm's own errors are whole sentences.
    if (failure.code() == errc::aborted) failure = {errc::aborted, "the root actor failed: " + failure.message()};
    tell_by_mail(*supervisor, msg::root_ended{failure});
  });
  tell(*services_, msg::subscribe_to_stop{caf::actor_cast<caf::strong_actor_ptr>(root)});
}

}  // namespace comm::detail
