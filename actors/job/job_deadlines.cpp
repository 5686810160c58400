// How long a rank waits at the end of a job, and what it says when it gives up.
#include "actors/job/job_supervisor.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

constexpr std::size_t most_actors_named = 8;

}  // namespace

void job_supervisor::enter(phase next) {
  turns().view().head().phase = rank_phase::ending;
  put_deadline_off(drain_watch::progress::flushed);
  phase_ = next;
  if (!std::exchange(keeps_deadline_, true)) keep_deadline();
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
      report_progress(drain_watch::progress::active);
    report_activity();
  });
}

void job_supervisor::keep_deadline() {
  start_timer(env().config.shutdown_timeout / 8,
              [this] { survey([this](const reports& all) { check_deadline(all); }); });
}

void job_supervisor::check_deadline(const reports& endpoints) {
  keeps_deadline_ = phase_ != phase::serving;
  if (is_over() || !keeps_deadline_) return;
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
    if (phase_ == phase::draining) report_progress(made);
  }
  // A rank that can name what is stuck fails first, so that the user reads its message.
  const bool knows_cause =
      phase_ != phase::draining || awaited != 0 || unreported_.size() > unreported_.count(env().where.rank);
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
  const std::size_t unconfirmed = lost_mail_ + unconfirmed_in(endpoints);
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

}  // namespace comm::detail
