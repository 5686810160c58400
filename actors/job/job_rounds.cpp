// The rounds in which the ranks find out that no mail is left.
#include "actors/job/job_supervisor.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

using namespace std::chrono_literals;

/// Actors that never fall silent get this many rounds at least to finish their talk.
constexpr std::uint64_t least_rounds = 8;
constexpr duration longest_pause = 50ms;

}  // namespace

void job_supervisor::report_if_finished() {
  const std::uint64_t number = view_->members->number();
  const auto has_finished = [&](int child) { return finished_in_[child] == number; };
  if (is_stopping() || !root_ended_ || awaits_successors_ || !std::ranges::all_of(children_, has_finished) ||
      std::exchange(has_reported_finished_, true))
    return;
  if (!coordinates()) return notify(parent_, news::finished, number);
  last_progress_ = turns().now();
  take_part(number << 32 | 1);
}

void job_supervisor::judge_round() {
  const time_point now = turns().now();
  if (now - last_progress_ <= env().config.shutdown_timeout)
    overdue_since_.reset();
  else if (!overdue_since_)
    overdue_since_ = now;
  // After a long round the ranks need two checks to see their queues fall.
  const bool had_their_time =
      ++rounds_called_ >= least_rounds && overdue_since_ && now - *overdue_since_ > env().config.shutdown_timeout / 3;
  if (round_activity_ == activity::none || had_their_time) return on_stop(round_activity_);
  const duration pause = std::min<duration>(rounds_called_ / least_rounds * 1ms, longest_pause);
  next_round_ = start_timer(pause, [this] {
    if (!is_stopping()) take_part(round_ + 1);
  });
}

void job_supervisor::on_report(int peer, std::uint64_t round, activity found) {
  if (round != round_ || unreported_.erase(peer) == 0) return;
  round_activity_ = std::max(round_activity_, found);
  if (!unreported_.empty()) return;
  if (coordinates()) return judge_round();
  notify(parent_, news::report, round, static_cast<std::uint64_t>(round_activity_));
}

void job_supervisor::take_part(std::uint64_t round) {
  enter(phase::draining);
  round_ = round;
  round_activity_ = activity::none;
  unreported_ = {children_.begin(), children_.end()};
  unreported_.insert(env().where.rank);
  notify_children(news::round, round);
  const msg::round_flushed flushed{round, std::exchange(mail_at_last_round_, worker_.directory->mail_count)};
  const auto complete = [self = actor_ref{*this}, flushed](void*) { tell_by_mail(*self, flushed); };
  tell(*worker_.actor, msg::flush_mail{{nullptr, complete}});
}

void job_supervisor::handle(msg::round_flushed flushed) {
  survey([this, flushed](const reports& endpoints) {
    if (is_stopping()) return;
    // The actors first: what one has sent before it fell idle is then on its way to the loop.
    const auto actors = watched_actors();
    const std::size_t half_handled = drain_watch::half_handled(actors);
    const auto [mail, is_busy] = drain_.look(actors);
    // Counted twice, because a task on another thread may begin or end meanwhile.
    const bool has_mail = mail + half_handled + drain_watch::half_handled(actors) != 0 ||
                          worker_.directory->mail_count != flushed.mail_before ||
                          worker_.directory->held_keyed_mail() != 0 ||
                          std::ranges::any_of(endpoints, &endpoint_report::is_transferring);
    const bool is_active = is_busy || env().host->pool_busy() || turns().has_ready_actors();
    const activity found = has_mail ? activity::mail : is_active ? activity::busy : activity::none;
    on_report(env().where.rank, flushed.round, found);
  });
}

void job_supervisor::report_progress(drain_watch::progress made) {
  if (coordinates()) return on_progress(made);
  notify(parent_, news::progress, 0, static_cast<std::uint64_t>(made));
}

void job_supervisor::on_progress(drain_watch::progress made) {
  if (phase_ == phase::serving) return;
  put_deadline_off(made);
  if (made >= drain_watch::progress::falling) last_progress_ = turns().now();
  if (made == drain_watch::progress::new_low) drain_.on_new_low();
  notify_children(news::progress, 1, static_cast<std::uint64_t>(made));
}

void job_supervisor::on_stop(activity cut_off) {
  if (std::exchange(has_word_to_stop_, true)) return;
  notify_children(news::stop, 0, static_cast<std::uint64_t>(cut_off));
  if (cut_off == activity::none) return exit_actors();
  const std::string what = "actors are still at work " + format_duration(env().config.shutdown_timeout) +
                           " after their mail last got less, and are told to exit";
  if (cut_off == activity::busy) {
    if (coordinates()) env().log.warning(what + " (see COMM_SHUTDOWN_TIMEOUT)");
    mail_at_cut_ = worker_.directory->mail_count + worker_.directory->throttle().dropped();
    return exit_actors();
  }
  survey([this, what](const reports& endpoints) {
    const auto actors = watched_actors();
    const std::size_t waiting = drain_.look(actors).mail + drain_watch::half_handled(actors) +
                                unconfirmed_in(endpoints) + worker_.directory->held_keyed_mail();
    const status failure{errc::timed_out, "the job did not end: " + what + "; " + std::to_string(waiting) +
                                              " messages wait here, and may be discarded (see COMM_SHUTDOWN_TIMEOUT)"};
    if (coordinates() || waiting != 0) env().log.error(failure.message());
    fail(failure);
  });
}

}  // namespace comm::detail
