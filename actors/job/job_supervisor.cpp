#include "actors/job/job_supervisor.hpp"

#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

using namespace std::chrono_literals;

/// Actors that never fall silent get this many rounds at least to finish their talk.
constexpr std::uint64_t least_rounds = 8;
constexpr duration longest_pause = 50ms;
constexpr std::size_t most_actors_named = 8;

}  // namespace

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
  if (setup_.abort_launcher) setup_.abort_launcher();
}

void job_supervisor::note_failure(const status& failure) {
  if (outcome_.ok()) outcome_ = failure;
}

void job_supervisor::fail(const status& failure) {
  note_failure(failure);
  if (!is_stopping()) exit_actors();
}

// Rounds

void job_supervisor::coordinate() {
  if (!coordinates()) return;
  if (round_ == 0) {
    for (std::size_t rank = 0; rank < gone_.size(); ++rank)
      if (!gone_[rank] && !finished_[rank]) return;
    last_progress_ = turns().now();
    return call_round();
  }
  if (!unreported_.empty() || !std::exchange(round_open_, false)) return;
  const time_point now = turns().now();
  if (now - last_progress_ <= env().config.shutdown_timeout)
    overdue_since_.reset();
  else if (!overdue_since_)
    overdue_since_ = now;
  // After a long round the ranks need two checks to see their queues fall.
  const bool had_their_time =
      round_ >= least_rounds && overdue_since_ && now - *overdue_since_ > env().config.shutdown_timeout / 3;
  if (round_activity_ == activity::none || had_their_time)
    return notify_all(news::stop, 0, static_cast<std::uint64_t>(round_activity_));
  const duration pause = std::min<duration>(round_ / least_rounds * 1ms, longest_pause);
  start_timer(pause, [this] { call_round(); });
}

void job_supervisor::call_round() {
  if (is_stopping()) return;
  round_open_ = true;
  round_activity_ = activity::none;
  for (int rank = 0; rank < env().where.size; ++rank)
    if (!gone_[rank]) unreported_.insert(rank);
  notify_all(news::round, ++round_);
}

void job_supervisor::take_part(int coordinator, std::uint64_t round) {
  enter(phase::draining);
  const msg::round_flushed flushed{coordinator, round,
                                   std::exchange(mail_at_last_round_, worker_.directory->mail_count)};
  const auto complete = [self = actor_ref{*this}, flushed](void*) { tell_by_mail(*self, flushed); };
  tell(*worker_.actor, msg::flush_mail{{nullptr, complete}});
}

void job_supervisor::handle(msg::round_flushed flushed) {
  survey([this, flushed](const reports& endpoints) {
    if (is_stopping()) return;
    // The actors first: what one has sent before it fell idle is then on its way to the loop.
    const auto [mail, is_busy] = drain_.look(watched_actors());
    const bool has_mail = mail != 0 || worker_.directory->mail_count != flushed.mail_before ||
                          std::ranges::any_of(endpoints, &endpoint_report::is_transferring);
    const bool is_active = is_busy || env().host->pool_busy() || turns().has_ready_actors();
    const activity found = has_mail ? activity::mail : is_active ? activity::busy : activity::none;
    notify(flushed.coordinator, news::report, flushed.round, static_cast<std::uint64_t>(found));
  });
}

void job_supervisor::on_progress(const control_head& head) {
  if (phase_ == phase::serving) return;
  const drain_watch::progress made{head.size};
  put_deadline_off(made);
  if (made >= drain_watch::progress::falling) last_progress_ = turns().now();
  if (made == drain_watch::progress::new_low) drain_.on_new_low();
  if (coordinates() && head.offset == 0) notify_all(news::progress, 1, head.size);
}

void job_supervisor::on_stop(activity cut_off) {
  if (cut_off == activity::none) return exit_actors();
  const std::string what = "actors are still at work " + format_duration(env().config.shutdown_timeout) +
                           " after their mail last got less, and are told to exit";
  if (cut_off == activity::busy) {
    if (coordinates()) env().log.warning(what + " (see COMM_SHUTDOWN_TIMEOUT)");
    mail_at_cut_ = worker_.directory->mail_count + worker_.directory->throttle().dropped();
    return exit_actors();
  }
  survey([this, what](const reports& endpoints) {
    std::size_t waiting = drain_.look(watched_actors()).mail;
    for (const auto& each : endpoints) waiting += each.is_lost ? 0 : each.unconfirmed;
    const status failure{errc::timed_out, "the job did not end: " + what + "; " + std::to_string(waiting) +
                                              " messages wait here, and may be discarded (see COMM_SHUTDOWN_TIMEOUT)"};
    if (coordinates() || waiting != 0) env().log.error(failure.message());
    fail(failure);
  });
}

// Deadlines

void job_supervisor::enter(phase next) {
  turns().view().head().phase = rank_phase::ending;
  put_deadline_off(drain_watch::progress::flushed);
  if (std::exchange(phase_, next) == phase::serving) keep_deadline();
}

void job_supervisor::put_deadline_off(drain_watch::progress made) {
  const time_point now = turns().now();
  if (made != drain_watch::progress::active) deadline_set_ = now;
  if ((now - deadline_set_) / drain_watch::most_timeouts < env().config.shutdown_timeout)
    deadline_ = after(now, env().config.shutdown_timeout);
}

void job_supervisor::report_activity() {
  start_timer(env().config.shutdown_timeout / 5 * 2, [this] {
    if (phase_ != phase::serving || compat::running_actors(env().system()) == 0) return;
    if (std::exchange(mail_at_last_check_, worker_.directory->mail_count) != worker_.directory->mail_count)
      notify(coordinator_, news::progress, 0, static_cast<std::uint64_t>(drain_watch::progress::active));
    report_activity();
  });
}

void job_supervisor::keep_deadline() {
  start_timer(env().config.shutdown_timeout / 8,
              [this] { survey([this](const reports& all) { check_deadline(all); }); });
}

void job_supervisor::check_deadline(const reports& endpoints) {
  if (is_over()) return;
  // A slow receiver is not stuck: while a queue gets shorter, all ranks keep waiting.
  std::size_t awaited = 0;
  std::size_t backlog = 0;
  for (const auto& each : endpoints) {
    awaited += each.awaited;
    backlog += each.waiting;
  }
  using enum drain_watch::progress;
  const bool has_flushed = std::exchange(awaited_at_last_check_, awaited) != awaited;
  const bool is_active =
      std::exchange(mail_at_last_check_, worker_.directory->mail_count) != worker_.directory->mail_count;
  auto made = drain_.measure(watched_actors(), backlog);
  if (made == none && phase_ == phase::draining) made = has_flushed ? flushed : is_active ? active : none;
  if (made != none) {
    put_deadline_off(made);
    if (phase_ == phase::draining) notify(coordinator_, news::progress, 0, static_cast<std::uint64_t>(made));
  }
  // A rank that can name what is stuck fails first, so that the user reads its message.
  const bool knows_cause = phase_ != phase::draining || awaited != 0 || !unreported_.empty();
  if (turns().now() >= after(deadline_, knows_cause ? duration{} : env().config.shutdown_timeout / 4))
    give_up(endpoints);
  keep_deadline();
}

std::string job_supervisor::name_remaining_actors() const {
  const auto actors = remaining_actors();
  std::vector<std::string> names;
  for (const auto& each : actors)
    if (names.size() < most_actors_named)
      names.push_back(compat::name_of(*each->get()) + " #" + std::to_string(each->id()));
  const std::size_t count = std::max(actors.size(), compat::running_actors(env().system()));
  return std::to_string(count) + (count == 1 ? " actor" : " actors") + " did not exit" +
         (names.empty() ? "" : " (" + joined(names, ", ") + ")");
}

status job_supervisor::report_overdue(const std::string& what, const reports& endpoints) const {
  std::size_t unconfirmed = lost_mail_;
  for (const auto& each : endpoints) unconfirmed += each.is_lost ? 0 : each.unconfirmed;
  status failure{errc::timed_out, "the job did not end within " + format_duration(env().config.shutdown_timeout) +
                                      ": " + what + ", and " + std::to_string(unconfirmed) +
                                      " messages may not have been delivered (see COMM_SHUTDOWN_TIMEOUT)"};
  env().log.error(failure.message());
  return failure;
}

void job_supervisor::give_up(const reports& endpoints) {
  if (phase_ == phase::exiting) {
    left_actors_ = true;
    note_failure(report_overdue(name_remaining_actors(), endpoints));
  } else {
    std::vector<std::string> names;
    for (const int rank : unreported_)
      if (rank != env().where.rank) names.push_back(worker_.peers->name_of(rank));
    for (const auto& each : endpoints) {
      const std::string name = worker_.peers->name_of(each.peer);
      if (phase_ == phase::leaving && !each.is_lost) names.push_back(name);
      if (each.awaited != 0) names.push_back("an actor of " + name + " that takes no mail");
    }
    note_failure(
        report_overdue("no answer came from " + (names.empty() ? "the other ranks" : joined(names, ", ")), endpoints));
  }
  if (phase_ == phase::draining)
    exit_actors();
  else
    phase_ = phase::over;
}

// The end

std::vector<caf::strong_actor_ptr> job_supervisor::remaining_actors() const {
  // In the application's own system, its actors are its own business.
  if (!env().host->owns_system()) return {};
  auto actors = env().host->living_actors();
  for (auto& each : worker_.directory->exports().actors())
    if (compat::is_users(*each->get()) && !compat::has_ended(*each->get())) actors.push_back(std::move(each));
  std::ranges::sort(actors, {}, [](const auto& each) { return each->id(); });
  actors.erase(std::unique(actors.begin(), actors.end()), actors.end());
  return actors;
}

std::vector<caf::strong_actor_ptr> job_supervisor::watched_actors() const {
  if (env().host->owns_system()) return remaining_actors();
  auto actors = worker_.directory->exports().actors();
  std::erase_if(actors, [](const auto& each) { return !compat::is_users(*each->get()); });
  return actors;
}

void job_supervisor::exit_actors() {
  enter(phase::exiting);
  worker_.directory->throttle().close();
  tell(*collectives_, msg::rank_stopping{});
  tell(*services_, msg::close_services{});
  unreported_.clear();
  // A rank that has failed does not keep the others waiting for its actors.
  if (!outcome_.ok()) drop_links();
  check_exits();
}

void job_supervisor::drop_links() {
  const status reason{errc::closed, "this rank has failed: " + outcome_.message()};
  tell(*worker_.actor, msg::drop_all{reason});
}

void job_supervisor::check_exits() {
  if (is_over()) return;
  const auto actors = remaining_actors();
  bool told_any = false;
  for (const auto& each : actors) {
    if (!told_to_exit_.insert(each->id()).second) continue;
    const caf::exit_msg order{{}, caf::exit_reason::user_shutdown};
    compat::deliver(*each->get(), compat::make_element(nullptr, caf::make_message_id(), order));
    told_any = true;
  }
  // Their last mail has to reach its endpoint too, which counts it.
  const bool has_stragglers = env().host->owns_system() && (compat::running_actors(env().system()) != 0 ||
                                                            worker_.directory->throttle().has_mail_in_transit());
  if (!actors.empty() || has_stragglers)
    return static_cast<void>(start_timer(told_any ? duration{} : duration{1ms}, [this] { check_exits(); }));
  enter(phase::leaving);
  say_goodbyes();
}

void job_supervisor::say_goodbyes() {
  if (is_over()) return;
  // A goodbye would tell those who have connected since a failure that the whole job is over.
  if (outcome_.ok())
    tell(*worker_.actor, msg::depart{});
  else
    drop_links();
  check_goodbyes();
  // Endpoints are still made: by peers that have not had the word to stop, and by operations that run on.
  start_timer(5ms, [this] { say_goodbyes(); });
}

void job_supervisor::check_goodbyes() {
  if (std::exchange(is_checking_goodbyes_, true)) return;
  const std::size_t losses = losses_;
  survey([this, losses](const reports& endpoints) {
    is_checking_goodbyes_ = false;
    // The endpoint of a lost peer stays while that may be in the midst of a write to a receive's memory.
    const auto holds_up = [this](const endpoint_report& each) {
      return each.is_lost ? each.is_transferring : worker_.peers->is_member(each.peer);
    };
    if (std::ranges::none_of(endpoints, holds_up))
      end();
    else if (losses != losses_)
      check_goodbyes();
  });
}

void job_supervisor::end() {
  if (std::exchange(phase_, phase::over) == phase::over || !outcome_.ok()) return;
  actor_directory& mail = *worker_.directory;
  const std::uint64_t late = mail_at_cut_ ? mail.mail_count + mail.throttle().dropped() - *mail_at_cut_ : 0;
  if (late != 0)
    note_failure({errc::timed_out, std::to_string(late) + " messages came after actors were told to exit, and may "
                                                          "have been discarded (see COMM_SHUTDOWN_TIMEOUT)"});
  else if (mail.own_losses() != 0)
    note_failure({errc::unknown_type, std::to_string(mail.own_losses()) +
                                          " messages were discarded, because they could not be sent or read"});
  if (!outcome_.ok()) env().log.error(outcome_.message());
}

}  // namespace comm::detail
