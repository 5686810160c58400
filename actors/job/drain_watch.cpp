#include "actors/job/drain_watch.hpp"

#include "actors/caf/continuation_table.hpp"
#include "actors/caf/mailbox.hpp"
#include "libcomm/os/threads.hpp"

namespace comm::detail {
namespace {

/// Its thread is the application's, which may be the one that waits for the job's end.
bool is_scoped(const caf::abstract_actor& actor) {
  return compat::is_blocking(actor) && !actor.getf(caf::abstract_actor::is_detached_flag);
}

}  // namespace

bool drain_watch::has_unknown_actors(std::size_t known) const {
  return env_.host->owns_system() && !env_.is_simulated() && compat::running_actors(env_.system()) > known;
}

drain_watch::work_left drain_watch::look(const std::vector<caf::strong_actor_ptr>& actors) const {
  work_left found;
  bool may_have_working_thread = has_unknown_actors(actors.size());
  // Twice, because mail may pass from an actor that is yet to be looked at to one that has been.
  for (int pass = 0; pass < 2 && found.mail == 0 && !found.is_busy; ++pass) {
    for (const auto& each : actors) {
      caf::abstract_actor& actor = *each->get();
      if (is_scoped(actor)) continue;
      const compat::mailbox_state mailbox = compat::mailbox_of(actor);
      // A blocking actor keeps every response that came too late among its skipped mail.
      found.mail += mailbox.queued + (compat::is_blocking(actor) ? 0 : mailbox.skipped);
      found.is_busy |= mailbox.is_handling;
      may_have_working_thread |= !mailbox.is_idle;
    }
    if (may_have_working_thread && !found.is_busy)
      found.is_busy = activity_of_threads(compat::actor_thread_name).working != 0;
  }
  return found;
}

std::size_t drain_watch::half_handled(const std::vector<caf::strong_actor_ptr>& actors) {
  std::size_t count = 0;
  for (const auto& each : actors) count += unfinished_handlers(*each->get());
  return count;
}

drain_watch::progress drain_watch::history::add(std::size_t length) noexcept {
  const std::size_t before = std::exchange(last, length);
  if (length > high) high = low = length;
  if (length > before) ++refills;
  if (length >= before) return progress::none;
  if (length >= low) return refills <= most_refills ? progress::falling : progress::none;
  low = length;
  return progress::new_low;
}

drain_watch::progress drain_watch::measure(const std::vector<caf::strong_actor_ptr>& actors, std::size_t backlog) {
  progress best = backlog_.add(backlog);
  std::unordered_map<caf::actor_id, history> living;
  for (const auto& each : actors) {
    const std::size_t length = compat::mailbox_of(*each->get()).queued + unfinished_handlers(*each->get());
    auto known = mailboxes_.extract(each->id());
    if (known.empty() && length == 0) continue;
    history& own = known.empty() ? living[each->id()] : living.insert(std::move(known)).position->second;
    best = std::max(best, own.add(length));
  }
  mailboxes_ = std::move(living);
  const time_point now = env_.turns->now();
  if (!start_) start_ = now;
  if ((now - *start_) / most_timeouts < env_.config.shutdown_timeout && has_unknown_actors(actors.size())) {
    const std::uint64_t cpu_time = activity_of_threads(compat::actor_thread_name).cpu_time;
    if (std::exchange(unknown_cpu_time_, cpu_time) != cpu_time) best = std::max(best, progress::falling);
  }
  return best;
}

void drain_watch::on_new_low() noexcept {
  backlog_.refills = 0;
  for (auto& [id, each] : mailboxes_) each.refills = 0;
}

}  // namespace comm::detail
