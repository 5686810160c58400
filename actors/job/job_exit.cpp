// How a rank ends its remaining actors and leaves its peers.
#include "actors/job/job_supervisor.hpp"

namespace comm::detail {

using namespace std::chrono_literals;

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
  outcome_.ok() ? tell(*membership_, msg::quit_membership{}) : drop_links();
  check_exits();
}

void job_supervisor::drop_links() {
  tell(*membership_, msg::quit_membership{{errc::closed, "this rank has failed: " + outcome_.message()}});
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
