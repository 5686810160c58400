#include "actors/job/job_supervisor.hpp"

namespace comm::detail {

job_supervisor::job_supervisor(caf::actor_config& config, runtime_ptr shared, worker_ref worker,
                               actor_ref<collective_actor> collectives, actor_ref<services_actor> services)
    : loop_actor{config, std::move(shared)},
      worker_{std::move(worker)},
      collectives_{std::move(collectives)},
      services_{std::move(services)},
      gone_(env().where.size),
      finished_(env().where.size) {}

void job_supervisor::handle(msg::start_supervising order) {
  setup_ = std::move(order);
  tell(*worker_.actor, msg::subscribe{topic::job, recipient<peer_events>{*this}});
  follow_coordinator();
}

void job_supervisor::handle(msg::shut_down order) {
  tell(*collectives_, order);
  tell(*services_, order);
  surveys_.clear();
  exit(exit_reason());
}

void job_supervisor::survey(std::function<void(const reports&)> use) {
  surveys_[++last_survey_] = std::move(use);
  const auto complete = [self = actor_ref{*this}, number = last_survey_](reports* all) {
    tell_by_mail(*self, msg::survey_taken{number, std::move(*std::unique_ptr<reports>{all})});
  };
  tell(*worker_.actor, msg::take_survey{{new reports, complete}});
}

std::size_t job_supervisor::unconfirmed_in(const reports& endpoints) noexcept {
  std::size_t sum = 0;
  for (const auto& each : endpoints) sum += each.is_lost ? 0 : each.unconfirmed;
  return sum;
}

void job_supervisor::handle(msg::count_mail_if_idle order) {
  // Looking at every actor takes long, so what is cheap comes first.
  const auto is_active = [this] {
    return turns().has_ready_actors() || env().host->pool_busy() || worker_.directory->throttle().is_active();
  };
  survey([this, is_active, answer = std::move(order.answer)](const reports& endpoints) {
    if (is_active()) return answer(std::nullopt);
    const auto [mail, is_busy] = drain_.look(watched_actors());
    // Again, because what an actor has sent before it fell idle is on its way to the loop by now.
    answer(mail != 0 || is_busy || is_active() ? std::nullopt : std::optional{endpoints});
  });
}

// News

void job_supervisor::notify(int rank, news what, std::uint64_t number, std::uint64_t value) {
  const control_head head{.kind = frame_kind::notice,
                          .small = static_cast<std::uint32_t>(topic::job),
                          .id = static_cast<std::uint64_t>(what),
                          .offset = number,
                          .size = value};
  if (rank == env().where.rank)
    tell(*this, msg::notice_arrived{rank, head});
  else
    tell(*worker_.actor, msg::send_notice{rank, head});
}

void job_supervisor::notify_all(news what, std::uint64_t number, std::uint64_t value) {
  for (int rank = 0; rank < env().where.size; ++rank)
    if (!gone_[rank]) notify(rank, what, number, value);
}

void job_supervisor::follow_coordinator() {
  while (gone_[coordinator_]) ++coordinator_;
  if (coordinates()) {
    for (int rank = coordinator_ + 1; rank < env().where.size; ++rank) watch(rank);
    for (int rank = 0; rank < env().where.size; ++rank)
      if (gone_[rank]) notify_all(news::died, rank);
  } else {
    watch(coordinator_);
  }
  if (root_ended_) notify(coordinator_, news::finished);
}

void job_supervisor::on_notice(int peer, const control_head& head) {
  if (!worker_.peers->is_member(peer) || is_stopping()) return;
  switch (static_cast<news>(head.id)) {
    case news::finished: finished_[peer] = true; break;
    case news::died:
      // Connecting finds the death too, and first delivers what the rank had sent us.
      if (head.offset < gone_.size()) watch(static_cast<int>(head.offset));
      return;
    case news::round: return take_part(peer, head.offset);
    case news::report:
      if (head.offset == round_ && unreported_.erase(peer) != 0)
        round_activity_ = std::max(round_activity_, activity{head.size});
      break;
    case news::progress: return on_progress(head);
    case news::stop: return on_stop(activity{head.size});
  }
  coordinate();
}

void job_supervisor::handle(const msg::peer_lost& loss) {
  const auto& [peer, reason, unconfirmed] = loss;
  if (worker_.peers->is_member(peer)) lost_mail_ += unconfirmed;
  ++losses_;
  if (phase_ == phase::leaving) return check_goodbyes();
  if (!worker_.peers->is_member(peer) || peer == env().where.rank || is_stopping()) return;
  // A rank says goodbye only after the word to stop, which its coordinator may not have lived to give us.
  if (reason.code() == errc::closed && root_ended_) return exit_actors();
  // Ranks that cannot reach their coordinator would each end alone, as if the others had died.
  const bool may_be_alive =
      reason.code() != errc::peer_lost && reason.code() != errc::closed && reason.code() != errc::protocol_error;
  // A rank without the means to connect would drop its mail to a living one, which would wait for it.
  if (reason.code() == errc::exhausted || (may_be_alive && (peer == coordinator_ || coordinates()))) {
    env().log.error(reason.message());
    return fail(reason);
  }
  // After the root's end nobody else is left to notice.
  if (root_ended_ && unconfirmed != 0)
    env().log.warning(reason.message() + "; " + std::to_string(unconfirmed) + " messages may not have been delivered");
  else if (may_be_alive)
    env().log.warning(reason.message());
  gone_[peer] = true;
  unreported_.erase(peer);
  if (peer == coordinator_)
    follow_coordinator();
  else if (coordinates())
    notify_all(news::died, peer);
  coordinate();
}

void job_supervisor::handle(const msg::root_ended& ended) {
  const status& failure = ended.failure;
  root_ended_ = true;
  if (is_stopping()) return;
  turns().view().head().phase = rank_phase::finished;
  if (failure.ok()) {
    tell(*collectives_, msg::rank_finished{});
    if (!setup_.has_actor_types) tell(*worker_.actor, msg::finish_when_idle{});
    report_activity();
    return notify(coordinator_, news::finished);
  }
  if (outcome_.ok()) env().log.error(failure.message());
  fail(failure);
}

void job_supervisor::handle(msg::stop_was_requested /*news*/) {
  if (!setup_.has_root) return;
  start_timer(env().config.shutdown_timeout, [this] {
    survey([this](const reports& endpoints) {
      if (std::exchange(stop_deadline_extended_, false)) return handle(msg::stop_was_requested{});
      if (!root_ended_ && !is_stopping())
        fail(report_overdue("the root did not end on comm::stop_requested, " + name_remaining_actors(), endpoints));
    });
  });
}

void job_supervisor::handle(const msg::work_discarded& news) {
  env().log.error(news.reason.message());
  note_failure(news.reason);
}

void job_supervisor::handle(const msg::abort_begun& news) {
  note_failure(news.reason);
  if (setup_.abort_launcher) setup_.abort_launcher(news.role);
}

void job_supervisor::note_failure(const status& failure) {
  if (outcome_.ok()) outcome_ = failure;
}

void job_supervisor::fail(const status& failure) {
  note_failure(failure);
  if (!is_stopping()) exit_actors();
}

}  // namespace comm::detail
