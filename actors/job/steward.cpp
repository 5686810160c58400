#include "actors/job/steward.hpp"

#include "actors/collective/collective_actor.hpp"
#include "actors/job/member.hpp"
#include "actors/node/endpoint_actor.hpp"
#include "actors/node/worker_actor.hpp"
#include "actors/services/services.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

using namespace std::chrono_literals;

/// Actors that never fall silent get this many rounds at least, and half of the deadline, to finish their talk.
constexpr std::uint64_t least_rounds = 8;
constexpr std::size_t most_actors_named = 8;

}  // namespace

steward::steward(caf::actor_config& config, loop_home home, detail::node* owner)
    : loop_actor{config, std::move(home)}, node_{*owner}, gone_(owner->where().size), finished_(owner->where().size) {}

void steward::start() {
  const actor_ref self{*this};
  tell<&worker_actor::listen>(node_.worker(), topic::job, [self](int peer, const control_head& head, bytes_view) {
    tell<&steward::on_notice>(*self, peer, head);
  });
  tell<&worker_actor::on_each_loss>(
      node_.worker(), [self](int peer, const status& reason) { tell<&steward::on_loss>(*self, peer, reason); });
  follow_coordinator();
}

// News

void steward::notify(int rank, news what, std::uint64_t number, std::uint64_t value) {
  const control_head head{.kind = frame_kind::notice,
                          .small = static_cast<std::uint32_t>(topic::job),
                          .id = static_cast<std::uint64_t>(what),
                          .offset = number,
                          .size = value};
  if (rank == node_.where().rank)
    tell<&steward::on_notice>(*this, rank, head);
  else
    tell<&endpoint_actor::send_control>(node_.endpoint(rank), head, bytes_view{});
}

void steward::notify_all(news what, std::uint64_t number) {
  for (int rank = 0; rank < node_.where().size; ++rank)
    if (!gone_[rank]) notify(rank, what, number);
}

void steward::follow_coordinator() {
  while (gone_[coordinator_]) ++coordinator_;
  if (coordinates()) {
    for (int rank = coordinator_ + 1; rank < node_.where().size; ++rank) node_.endpoint(rank);
    for (int rank = 0; rank < node_.where().size; ++rank)
      if (gone_[rank]) notify_all(news::died, rank);
  } else {
    node_.endpoint(coordinator_);
  }
  if (root_ended_) notify(coordinator_, news::finished);
}

void steward::on_notice(int peer, const control_head& head) {
  if (!node_.peers().is_member(peer) || is_stopping()) return;
  switch (static_cast<news>(head.id)) {
    case news::finished: finished_[peer] = true; break;
    case news::died:
      // Connecting finds the death too, and first delivers what the rank had sent us.
      if (head.offset < gone_.size()) node_.endpoint(static_cast<int>(head.offset));
      return;
    case news::round: return take_part(peer, head.offset);
    case news::report:
      if (head.offset == round_ && unreported_.erase(peer) != 0 && head.size != 0) round_was_quiet_ = false;
      break;
    case news::progress:
      deadline_ = after(home().now(), node_.config().shutdown_timeout);
      if (coordinates() && head.offset == 0) notify_all(news::progress, 1);
      return;
    case news::stop: return exit_actors();
  }
  coordinate();
}

void steward::on_loss(int peer, const status& reason) {
  if (phase_ == phase::leaving) return check_goodbyes();
  if (!node_.peers().is_member(peer) || peer == node_.where().rank || is_stopping()) return;
  // A rank says goodbye only after the word to stop, which its coordinator may not have lived to give us.
  if (reason.code() == errc::closed && root_ended_) return exit_actors();
  // Ranks that cannot reach their coordinator would each end alone, as if the others had died.
  const bool may_be_alive =
      reason.code() != errc::peer_lost && reason.code() != errc::closed && reason.code() != errc::protocol_error;
  // A rank without the means to connect would drop its mail to a living one, which would wait for it.
  if (reason.code() == errc::exhausted || (may_be_alive && (peer == coordinator_ || coordinates()))) {
    node_.log().error(reason.message());
    return fail(reason);
  }
  // After the root's end nobody else is left to notice.
  if (const std::size_t unsure = node_.endpoint(peer).outgoing_mail().unconfirmed(); root_ended_ && unsure != 0)
    node_.log().warning(reason.message() + "; " + std::to_string(unsure) + " messages may not have been delivered");
  else if (may_be_alive)
    node_.log().warning(reason.message());
  gone_[peer] = true;
  unreported_.erase(peer);
  if (peer == coordinator_)
    follow_coordinator();
  else if (coordinates())
    notify_all(news::died, peer);
  coordinate();
}

void steward::on_root_ended(const status& failure) {
  root_ended_ = true;
  if (is_stopping()) return;
  home().view().head().phase = rank_phase::finished;
  if (failure.ok()) {
    tell<&collective_actor::on_root_ended>(node_.rank->collectives());
    return notify(coordinator_, news::finished);
  }
  if (outcome_.ok()) node_.log().error(failure.message());
  fail(failure);
}

void steward::on_stop_requested() {
  perform_after(node_.config().shutdown_timeout, [this] {
    if (!root_ended_ && !is_stopping())
      fail(report_overdue("the root did not end on comm::stop_requested, " + name_remaining_actors()));
  });
}

void steward::note_failure(const status& failure) {
  if (outcome_.ok()) outcome_ = failure;
}

void steward::fail(const status& failure) {
  note_failure(failure);
  if (!is_stopping()) exit_actors();
}

// Rounds

void steward::coordinate() {
  if (!coordinates()) return;
  if (round_ == 0) {
    for (std::size_t rank = 0; rank < gone_.size(); ++rank)
      if (!gone_[rank] && !finished_[rank]) return;
    first_round_ = home().now();
    return call_round();
  }
  if (!unreported_.empty() || !std::exchange(round_open_, false)) return;
  const bool had_their_time =
      round_ >= least_rounds && home().now() - first_round_ > node_.config().shutdown_timeout / 2;
  if (had_their_time && !round_was_quiet_)
    node_.log().warning("actors are still at work " + format_duration(node_.config().shutdown_timeout / 2) +
                        " after the last root ended, and are told to exit (see COMM_SHUTDOWN_TIMEOUT)");
  if (round_was_quiet_ || had_their_time) return notify_all(news::stop);
  perform_after(round_ < least_rounds ? duration{} : duration{2ms}, [this] { call_round(); });
}

void steward::call_round() {
  if (is_stopping()) return;
  round_open_ = round_was_quiet_ = true;
  for (int rank = 0; rank < node_.where().size; ++rank)
    if (!gone_[rank]) unreported_.insert(rank);
  notify_all(news::round, ++round_);
}

void steward::take_part(int caller, std::uint64_t round) {
  enter(phase::draining);
  const auto before = std::exchange(mail_at_last_round_, node_.actors().mail_events);
  // The report goes when the last endpoint lets go of this.
  const std::shared_ptr<void> reporter{nullptr, [self = actor_ref{*this}, caller, round, before](void*) {
                                         tell_by_mail<&steward::report>(*self, caller, round, before);
                                       }};
  node_.for_each_endpoint(
      [&](endpoint_actor& each) { tell<&endpoint_actor::flush_mail>(each, std::function<void()>{[reporter] {}}); });
}

void steward::report(int caller, std::uint64_t round, std::uint64_t mail_before) {
  if (is_stopping()) return;
  bool active = node_.actors().mail_events != mail_before || node_.host().pool_busy() || home().has_ready_actors();
  node_.for_each_endpoint([&](const endpoint_actor& each) { active |= each.is_transferring(); });
  notify(caller, news::report, round, active ? 1 : 0);
}

// Deadlines

void steward::enter(phase next) {
  home().view().head().phase = rank_phase::ending;
  deadline_ = after(home().now(), node_.config().shutdown_timeout);
  if (std::exchange(phase_, next) == phase::serving) keep_deadline();
}

std::size_t steward::count_mail(std::size_t (mail_sender::*count)() const noexcept) const {
  std::size_t sum = 0;
  node_.for_each_endpoint([&](const endpoint_actor& each) { sum += (each.outgoing_mail().*count)(); });
  return sum;
}

void steward::keep_deadline() {
  perform_after(node_.config().shutdown_timeout / 8, [this] {
    if (is_over()) return;
    // A slow receiver is no stuck one: while a backlog shrinks, everybody waits on.
    const std::size_t awaited = count_mail(&mail_sender::awaited);
    if (std::exchange(awaited_at_last_look_, awaited) != awaited && phase_ == phase::draining) {
      deadline_ = after(home().now(), node_.config().shutdown_timeout);
      notify(coordinator_, news::progress);
    }
    if (home().now() >= deadline_) give_up();
    keep_deadline();
  });
}

std::string steward::name_remaining_actors() const {
  const auto actors = remaining_actors();
  std::vector<std::string> names;
  for (const auto& each : actors)
    if (names.size() < most_actors_named)
      names.push_back(compat::name_of(*each->get()) + " #" + std::to_string(each->id()));
  const std::size_t count = std::max(actors.size(), compat::running_actors(node_.host().system()));
  return std::to_string(count) + (count == 1 ? " actor" : " actors") + " did not exit" +
         (names.empty() ? "" : " (" + joined(names, ", ") + ")");
}

status steward::report_overdue(const std::string& what) const {
  status failure{errc::timed_out, "the job did not end within " + format_duration(node_.config().shutdown_timeout) +
                                      ": " + what + ", and " + std::to_string(count_mail(&mail_sender::unconfirmed)) +
                                      " messages may not have been delivered (see COMM_SHUTDOWN_TIMEOUT)"};
  node_.log().error(failure.message());
  return failure;
}

void steward::give_up() {
  if (phase_ == phase::exiting) {
    left_actors_ = true;
    note_failure(report_overdue(name_remaining_actors()));
  } else {
    std::vector<std::string> names;
    for (const int rank : unreported_)
      if (rank != node_.where().rank) names.push_back(node_.peers().name_of(rank));
    node_.for_each_endpoint([&](const endpoint_actor& each) {
      const std::string name = node_.peers().name_of(each.peer());
      if (phase_ == phase::leaving && !each.is_lost()) names.push_back(name);
      if (each.outgoing_mail().awaited() != 0) names.push_back("an actor of " + name + " that takes no mail");
    });
    note_failure(report_overdue("no answer came from " + (names.empty() ? "the other ranks" : joined(names, ", "))));
  }
  if (phase_ == phase::draining)
    exit_actors();
  else
    phase_ = phase::over;
}

// The end

std::vector<caf::strong_actor_ptr> steward::remaining_actors() const {
  // In the application's own system, its actors are its own business.
  if (!node_.host().owns_system()) return {};
  auto actors = node_.host().living_actors();
  for (auto& each : node_.actors().kept())
    if (compat::is_users(*each->get()) && !compat::has_ended(*each->get())) actors.push_back(std::move(each));
  std::ranges::sort(actors, {}, [](const auto& each) { return each->id(); });
  actors.erase(std::unique(actors.begin(), actors.end()), actors.end());
  return actors;
}

void steward::exit_actors() {
  enter(phase::exiting);
  tell<&services::close>(node_.rank->server());
  unreported_.clear();
  // A rank that has failed does not keep the others waiting for its actors.
  if (!outcome_.ok()) drop_links();
  check_exits();
}

void steward::drop_links() {
  const status reason{errc::closed, "this rank has failed: " + outcome_.message()};
  node_.for_each_endpoint([&](endpoint_actor& each) { tell<&endpoint_actor::abort>(each, reason); });
}

void steward::check_exits() {
  if (is_over()) return;
  const auto actors = remaining_actors();
  bool told_any = false;
  for (const auto& each : actors) {
    if (!told_to_exit_.insert(each->id()).second) continue;
    const caf::exit_msg order{{}, caf::exit_reason::user_shutdown};
    compat::deliver(*each->get(), compat::make_element(nullptr, caf::make_message_id(), order));
    told_any = true;
  }
  if (!actors.empty() || (node_.host().owns_system() && compat::running_actors(node_.host().system()) != 0))
    return static_cast<void>(perform_after(told_any ? duration{} : duration{1ms}, [this] { check_exits(); }));
  enter(phase::leaving);
  say_goodbyes();
}

void steward::say_goodbyes() {
  if (is_over()) return;
  // A goodbye would tell those who have connected since a failure that the whole job is over.
  if (outcome_.ok())
    node_.for_each_endpoint([](endpoint_actor& each) { tell<&endpoint_actor::depart>(each); });
  else
    drop_links();
  check_goodbyes();
  // Endpoints are still made: by peers that have not had the word to stop, and by operations that run on.
  perform_after(5ms, [this] { say_goodbyes(); });
}

void steward::check_goodbyes() {
  bool waiting = false;
  // A peer that has gone may be in the midst of a write to a receive's memory.
  node_.for_each_endpoint([&](const endpoint_actor& each) {
    waiting |= each.is_lost() ? each.is_transferring() : node_.peers().is_member(each.peer());
  });
  if (!waiting) phase_ = phase::over;
}

}  // namespace comm::detail
