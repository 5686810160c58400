#include "actors/job/job_supervisor.hpp"

namespace comm::detail {

job_supervisor::job_supervisor(caf::actor_config& config, runtime_ptr shared, worker_ref worker,
                               actor_ref<collective_actor> collectives, actor_ref<membership_actor> membership,
                               actor_ref<services_actor> services)
    : loop_actor{config, std::move(shared)},
      worker_{std::move(worker)},
      collectives_{std::move(collectives)},
      membership_{std::move(membership)},
      services_{std::move(services)} {}

void job_supervisor::handle(msg::start_supervising order) {
  setup_ = std::move(order);
  take_view(membership_->current_view());
  tell(*membership_, msg::follow_log{recipient<membership_events>{*this}});
  tell(*worker_.actor, msg::subscribe{topic::job, recipient<peer_events>{*this}});
}

void job_supervisor::handle(msg::shut_down order) {
  tell(*collectives_, order);
  tell(*membership_, order);
  tell(*services_, order);
  leaving_hold_.reset();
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
    const bool has_mail = mail + worker_.directory->held_keyed_mail() != 0;
    answer(has_mail || is_busy || is_active() ? std::nullopt : std::optional{endpoints});
  });
}

// News

void job_supervisor::notify(int peer, news what, std::uint64_t number, std::uint64_t value) {
  const control_head head{.kind = frame_kind::notice,
                          .small = static_cast<std::uint32_t>(topic::job),
                          .id = static_cast<std::uint64_t>(what),
                          .offset = number,
                          .size = value};
  tell(*worker_.actor, msg::send_notice{peer, head});
}

void job_supervisor::notify_children(news what, std::uint64_t number, std::uint64_t value) {
  for (const int child : children_) notify(child, what, number, value);
}

void job_supervisor::on_notice(int peer, const control_head& head) {
  if (is_stopping() || view_->member_at(peer) == nullptr) return;
  switch (static_cast<news>(head.id)) {
    case news::finished: finished_in_[peer] = head.offset; return report_if_finished();
    case news::round:
      if (peer == parent_ && head.offset >> 32 == view_->members->number() % (std::uint64_t{1} << 32))
        take_part(head.offset);
      return;
    case news::report: return on_report(peer, head.offset, activity{head.size});
    case news::progress:
      // Only towards the root or away from it, so that ranks with different views do not pass it round for ever.
      if (head.offset == 0 && view_->places.at(peer) > view_->own_place())
        report_progress(drain_watch::progress{head.size});
      if (head.offset != 0 && peer == parent_) on_progress(drain_watch::progress{head.size});
      return;
    case news::stop:
      // The sender's tree may be another.
      if (!coordinates() && peer != parent_) notify(parent_, news::stop, 0, head.size);
      return on_stop(activity{head.size});
  }
}

void job_supervisor::handle(const msg::peer_lost& loss) {
  const auto& [peer, reason, unconfirmed] = loss;
  if (worker_.peers->is_member(peer)) lost_mail_ += unconfirmed;
  ++losses_;
  if (phase_ == phase::leaving) return check_goodbyes();
  if (!worker_.peers->is_member(peer) || peer == env().where.rank || is_stopping()) return;
  const member_info* member = view_->member_at(peer);
  if (reason.code() == errc::closed && member != nullptr && root_ended_) {
    // A rank says goodbye only after the word to stop, which our parent may not have lived to give us. Or it has left.
    const bool any_stays = std::ranges::count(view_->members->members(), standing::serving, &member_info::state) != 0;
    if (member->state != standing::leaving || !any_stays) return on_stop(activity::none);
  }
  const bool may_be_alive =
      reason.code() != errc::peer_lost && reason.code() != errc::closed && reason.code() != errc::protocol_error;
  // A rank without the means to connect would drop its mail to a living one, which would wait for it. And founders that
  // have no link to each other are set up wrongly: they must not go on as if some had died.
  const bool is_neighbour = peer == parent_ || std::ranges::count(children_, peer) != 0;
  if (reason.code() == errc::exhausted || (may_be_alive && is_neighbour && view_->members->number() == 1)) {
    env().log.error(reason.message());
    return fail(reason);
  }
  // After the root's end nobody else is left to notice.
  if (root_ended_ && unconfirmed != 0 && reason.code() != errc::closed)
    env().log.warning(reason.message() + "; " + std::to_string(unconfirmed) + " messages may not have been delivered");
  else if (may_be_alive && member != nullptr)
    env().log.warning(reason.message());
}

// The view

void job_supervisor::handle(const msg::entry_applied& entry) {
  if (entry.view->members->number() > view_->members->number() && !is_stopping()) take_view(entry.view);
}

void job_supervisor::take_view(peer_view_ptr next) {
  const peer_view_ptr old = std::exchange(view_, std::move(next));
  const std::size_t own = view_->own_place();
  parent_ = own == 0 ? -1 : view_->peers[view::parent_of(own)];
  children_.clear();
  for (const std::size_t place : view_->members->children_of(own)) children_.push_back(view_->peers[place]);
  std::erase_if(finished_in_, [this](const auto& each) { return view_->member_at(each.first) == nullptr; });
  has_reported_finished_ = false;
  round_ = 0;
  unreported_.clear();
  cancel_timer(next_round_);
  // The job may go on for long if a rank has joined, or will. Otherwise the next round comes at once.
  const bool has_grown =
      old && std::ranges::any_of(view_->peers, [&](int peer) { return old->member_at(peer) == nullptr; });
  if (phase_ == phase::draining && (has_grown || awaits_successors_)) {
    phase_ = phase::serving;
    turns().view().head().phase = rank_phase::finished;
  }
  put_deadline_off(drain_watch::progress::flushed);
  report_if_finished();
}

void job_supervisor::handle(msg::successors_awaited news) {
  awaits_successors_ = news.are_awaited;
  // The view that has caused this is still to come if it turns true, and may be if it turns false.
  if (view_ && !awaits_successors_ && membership_->current_view() == view_) report_if_finished();
}

void job_supervisor::handle(msg::member_leaving news) {
  if (news.member != view_->self)
    tell(*worker_.actor, msg::flush_mail{std::move(news.hold)});
  else if (!root_ended_)
    leaving_hold_ = std::move(news.hold);
}

void job_supervisor::handle(msg::rank_left /*news*/) {
  if (is_stopping()) return;
  tell(*services_, msg::close_services{});
  awaits_successors_ = false;
  // It ends as a job of its own.
  const auto alone = std::make_shared<const view>(view_->members->number() + 1, std::vector{view_->own()});
  take_view(std::make_shared<peer_view>(peer_view{view_->self, alone, {env().where.rank}, {{env().where.rank, 0}}}));
}

// The rank's own news

void job_supervisor::handle(const msg::root_ended& ended) {
  const status& failure = ended.failure;
  root_ended_ = true;
  if (is_stopping()) return;
  turns().view().head().phase = rank_phase::finished;
  if (failure.ok()) {
    tell(*collectives_, msg::rank_finished{});
    tell(*membership_, msg::rank_finished{});
    leaving_hold_.reset();
    if (!setup_.has_actor_types) tell(*worker_.actor, msg::finish_when_idle{});
    report_activity();
    return report_if_finished();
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
