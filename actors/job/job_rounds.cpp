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
    const auto actors = watched_actors();
    const std::size_t half_handled = drain_watch::half_handled(actors);
    const auto [mail, is_busy] = drain_.look(actors);
    // Counted twice, because a task on another thread may begin or end meanwhile.
    const bool has_mail = mail + half_handled + drain_watch::half_handled(actors) != 0 ||
                          worker_.directory->mail_count != flushed.mail_before ||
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
    const auto actors = watched_actors();
    const std::size_t waiting =
        drain_.look(actors).mail + drain_watch::half_handled(actors) + unconfirmed_in(endpoints);
    const status failure{errc::timed_out, "the job did not end: " + what + "; " + std::to_string(waiting) +
                                              " messages wait here, and may be discarded (see COMM_SHUTDOWN_TIMEOUT)"};
    if (coordinates() || waiting != 0) env().log.error(failure.message());
    fail(failure);
  });
}

}  // namespace comm::detail
