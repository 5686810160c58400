#include "actors/job/rank_runtime.hpp"

#include "actors/shards/shard_actor.hpp"
#include "libcomm/telemetry/timeline.hpp"

namespace comm::detail {
namespace {

/// Context 0 is the worker's own.
constexpr std::uint32_t world_context = 2;

}  // namespace

rank_runtime::rank_runtime(worker_options options)
    : has_users_config_{options.runtime.host.system != nullptr || options.runtime.host.config != nullptr},
      frontend_{std::make_shared<worker_frontend>(std::move(options))},
      world_{frontend_.get(), world_context, frontend_->env().where.rank, frontend_->env().where.size, {}, {}, true},
      ranks_{frontend_->shared_env(), frontend_->worker()},
      collectives_{actor_ref<collective_actor>::spawn(frontend_->shared_env(), frontend_->worker())},
      membership_{actor_ref<membership_actor>::spawn(frontend_->shared_env(), frontend_->worker(), collectives_)},
      services_{actor_ref<services_actor>::spawn(frontend_->shared_env(), frontend_->worker(), membership_, world())},
      supervisor_{actor_ref<job_supervisor>::spawn(frontend_->shared_env(), frontend_->worker(), collectives_,
                                                   membership_, services_)},
      keys_{shard_actor::start(frontend_->shared_env(), frontend_->worker(), world())} {
  frontend_->worker().directory->on_failure = [supervisor = supervisor_](const status& reason) {
    tell_by_mail(*supervisor, msg::fail_rank{reason});
  };
  frontend_->rank = {&*collectives_, &*membership_, &*services_, &ranks_, &*supervisor_, keys_.get()};
  frontend_->env().system().registry().put(services_actor::registry_key, caf::strong_actor_ptr{services_->ctrl()});
}

rank_runtime::~rank_runtime() {
  tell(*keys_->server, msg::close_keys{});
  frontend_->close();
  frontend_->env().system().registry().erase(services_actor::registry_key);
  tell(*supervisor_, msg::shut_down{});
  frontend_->settle();
  services_->release_signals();
}

void rank_runtime::announce(std::uint64_t job) {
  telemetry& view = turns().view();
  view.head().job = job;
  view.head().root = ranks_.root_id();
  if (view.trace() != nullptr) view.trace()->open(frontend_->config().trace, view.head().job, ranks_.root_id());
}

void rank_runtime::found(const std::vector<bytes>& records, std::unique_ptr<join_gate> gate) {
  job_state first{ranks_.admit(records)};
  membership_->show_first_view(first.members());
  // By mail, because it spawns endpoints, and the root must get the id that it has been announced with.
  tell_by_mail(*membership_, msg::found_job{std::move(first), std::move(gate), recipient<rank_reports>{*supervisor_}});
}

void rank_runtime::apply(const bytes& own_record, const std::vector<bytes>& records, std::unique_ptr<join_gate> gate) {
  tell(*membership_, msg::join_job{own_record, ranks_.find_contacts(own_record, records), std::move(gate),
                                   recipient<rank_reports>{*supervisor_}});
}

void rank_runtime::form_late_world(const peer_view& view) {
  world_.context = late_world_context;
  for (int rank = 0; rank < world_.size; ++rank) {
    const member_info* living = view.members->find_rank(rank);
    world_.peers.push_back(living != nullptr ? view.peer_of(living->id) : rank);
    world_.ranks.emplace(world_.peers.back(), rank);
  }
}

void rank_runtime::start(const root_factory& spawn_root, std::function<void(abort_role)> abort_launcher) {
  caf::actor_system& system = frontend_->env().system();
  const bool is_late = frontend_->env().where.joins_late;
  const peer_view_ptr view = membership_->current_view();
  if (is_late) form_late_world(*view);
  tell(*keys_->server, msg::open_keys{recipient<membership_orders>{*membership_}});
  tell(*services_, msg::start_services{recipient<job_events>{*supervisor_}});
  tell(*collectives_,
       msg::start_collectives{&world_, view->self, recipient<protocol_of<msg::count_mail_if_idle>>{*supervisor_}});
  if (is_late) {
    if (spawn_root) ranks_.expect_root();
    const caf::actor_id id = ranks_.root_id();
    // By mail, because sending it may spawn an endpoint. It still comes ahead of all that the root asks for.
    tell_by_mail(*membership_, msg::submit_command{command_kind::ready, {bytes_of(id).begin(), bytes_of(id).end()}});
    turns().view().head().root = id;
  }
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
  if (!compat::is_blocking(actor)) static_cast<caf::scheduled_actor&>(actor).set_exception_handler(compat::reason_for);
  actor.attach_functor([supervisor = supervisor_](const caf::error& reason) {
    status failure = compat::is_failure(reason) ? to_status(reason) : status{};
    // libcomm's own errors are whole sentences.
    if (failure.code() == errc::aborted)
      failure = {errc::aborted, "the root actor failed: " + failure.message(), failure.rank()};
    tell_by_mail(*supervisor, msg::root_ended{failure});
  });
  tell(*services_, msg::subscribe_to_stop{caf::actor_cast<caf::strong_actor_ptr>(root)});
}

}  // namespace comm::detail
