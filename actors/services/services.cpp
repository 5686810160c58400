#include "actors/services/services.hpp"

#include <sys/epoll.h>

#include <comm/control.hpp>

#include "actors/job/member.hpp"
#include "actors/node/worker_actor.hpp"
#include "actors/services/spawning.hpp"
#include "libcomm/os/exhaustion.hpp"

namespace comm::detail {
namespace {

constexpr std::size_t longest_reason = 4096;

status job_has_ended() {
  return {errc::closed, "the job has ended"};
}

template <class News>
void send_news(const caf::strong_actor_ptr& to, News news) {
  compat::deliver(*to->get(), compat::make_element(nullptr, caf::make_message_id(), std::move(news)));
}

}  // namespace

services::services(caf::actor_config& config, loop_home home, detail::node* owner)
    : loop_actor{config, std::move(home)},
      node_{*owner},
      board_{*owner, std::bind_front(&services::serve, this),
             [this](const control_head& head, bytes_view body) {
               tell<&services::on_notice>(*this, node_.where().rank, head, body);
             }},
      names_{*owner, board_,
             [this](caf::abstract_actor& actor, const std::string& name) {
               actor.attach_functor(
                   [self = actor_ref{*this}, name] { tell_by_mail<&services::on_published_ended>(*self, name); });
             }},
      meetings_{*owner, board_, *this, [this] { return performer(); }} {}

meetings::performer services::performer() {
  // Through the loop, which drops it once closed: the caller may be a thread that has outlived the job.
  return [this, turns = node_.home().turns](std::function<void()> action) {
    turns->post([this, action = std::move(action)] { tell<&loop_actor::perform>(*this, action); });
  };
}

void services::start() {
  const actor_ref self{*this};
  tell<&worker_actor::listen>(node_.worker(), topic::services,
                              [self](int peer, const control_head& head, bytes_view body) {
                                tell<&services::on_notice>(*self, peer, head, body);
                              });
  tell<&worker_actor::on_each_loss>(
      node_.worker(), [self](int peer, const status& reason) { tell<&services::on_loss>(*self, peer, reason); });
}

// Errands

void services::begin(request_state& request, errand work, std::string doing) {
  if (is_closed_) return finish(request, job_has_ended());
  const std::uint64_t serial = request.serial;
  errands_[serial] = {&request, std::move(doing)};
  const answer reply = [this, serial](const status& outcome, bytes_view) {
    if (const auto ended = errands_.extract(serial)) finish(*ended.mapped().request, outcome);
  };
  try {
    undo started = work(reply);
    if (const auto running = errands_.find(serial); running != errands_.end())
      running->second.work = std::move(started);
  } catch (const error& problem) {
    reply(problem.status(), {});
  } catch (const std::exception& problem) {
    reply(status_of(problem, errc::system), {});
  }
}

void services::interrupt(std::uint64_t serial, errc why) {
  const auto ended = errands_.extract(serial);
  if (ended.empty()) return;
  const auto& [request, doing, work] = ended.mapped();
  call_off(work);
  finish(*request, why == errc::closed ? job_has_ended() : interruption(*request, why, doing));
}

void services::open_door(std::shared_ptr<door> entrance) {
  if (!is_closed_) meetings_.doors().open(std::move(entrance));
}

// What comes in

void services::on_ready(int fd, std::uint32_t /*events*/) {
  as_running([&] {
    if (fd == signal_bell_) {
      home().descriptors().unwatch(fd);
      on_stop();
      // All ranks tend to get the signal, and must not all connect to each other to say so.
      board_.say(lowest_living_rank(), verb::stop);
    } else {
      meetings_.doors().on_ready(fd);
    }
    return true;
  });
}

void services::on_notice(int peer, const control_head& head, bytes_view body) {
  if (!is_closed_) board_.on_notice(peer, head, body);
}

undo services::serve(int peer, verb what, bytes_view body, const answer& reply) {
  switch (what) {
    case verb::ping: reply({}, {}); break;
    case verb::spawn: reply({}, bytes_of(carry_out_spawn_order(node_, body))); break;
    case verb::widen: reply({}, meetings_.widen()); break;
    case verb::widened: meetings_.on_widened(body); break;
    case verb::stop: lowest_living_rank() == node_.where().rank ? stop_job() : on_stop(); break;
    case verb::abort: on_abort(peer, text_of(body)); break;
    default: return names_.serve(peer, what, body, reply);
  }
  return {};
}

void services::on_loss(int peer, const status& reason) {
  if (is_closed_ || peer == node_.where().rank) return;
  const bool was_lowest = peer == lowest_living_rank();
  board_.note_loss(peer, reason);
  // A rank says goodbye only when the job is over.
  if (node_.peers().is_member(peer) && reason.code() != errc::closed && aborting_.ok()) {
    names_.on_rank_lost(peer);
    if (was_lowest && stop_requested_) board_.say(lowest_living_rank(), verb::stop);
    for (const auto& [id, each] : subscribers_)
      for (const communicator* members : each.teams) report_death(each, *members, peer, reason);
  }
  board_.hang_up(peer);
}

// Subscriptions

services::subscriber& services::subscriber_for(const caf::strong_actor_ptr& actor) {
  const auto [entry, is_new] = subscribers_.try_emplace(actor->id(), subscriber{actor});
  if (is_new)
    actor->get()->attach_functor(
        [self = actor_ref{*this}, id = actor->id()] { tell_by_mail<&services::on_subscriber_ended>(*self, id); });
  return entry->second;
}

void services::subscribe_to_stop(const caf::strong_actor_ptr& actor) {
  if (is_closed_ || std::exchange(subscriber_for(actor).wants_stop, true)) return;
  if (stop_requested_) send_news(actor, stop_requested{});
}

void services::subscribe_to_deaths(const caf::strong_actor_ptr& actor, const communicator* members) {
  if (is_closed_) return;
  subscriber& entry = subscriber_for(actor);
  if (!entry.teams.insert(members).second) return;
  for (const auto& [peer, reason] : board_.lost()) report_death(entry, *members, peer, reason);
  for (int rank = 0; rank < members->size; ++rank)
    if (rank != members->rank) node_.endpoint(members->peer_of(rank));
}

void services::report_death(const subscriber& to, const communicator& members, int peer, const status& reason) const {
  const int rank = members.rank_of(peer);
  if (rank >= 0 && reason.code() != errc::closed) send_news(to.actor, rank_down{rank, to_error(reason)});
}

// Stopping and aborting

int services::lowest_living_rank() const {
  int rank = 0;
  while (board_.lost().contains(rank)) ++rank;
  return rank;
}

void services::say_to_others(verb what, bytes_view body) {
  for (int rank = 0; rank < node_.where().size; ++rank)
    if (rank != node_.where().rank) board_.say(rank, what, body);
}

void services::trap_signals() {
  std::call_once(trapping_, [this] {
    tell<&loop_actor::perform>(*this, [this, fd = trap_.emplace().fd()] {
      if (!is_closed_) home().descriptors().watch(signal_bell_ = fd, EPOLLIN, *this);
    });
  });
}

void services::stop_job() {
  if (is_closed_ || std::exchange(has_spread_stop_, true)) return;
  say_to_others(verb::stop);
  on_stop();
}

void services::on_stop() {
  if (stop_requested_.exchange(true)) return;
  for (const auto& [id, each] : subscribers_)
    if (each.wants_stop) send_news(each.actor, stop_requested{});
  if (node_.rank->has_root()) tell<&steward::on_stop_requested>(node_.rank->keeper());
}

void services::abort_job(const std::string& reason) {
  if (!aborting_.ok()) return;
  aborting_ = {errc::aborted, "the job was aborted: " + reason};
  steward& keeper = node_.rank->keeper();
  node_.log().error(aborting_.message());
  tell<&steward::note_failure>(keeper, aborting_);
  if (node_.rank->tell_launcher_to_abort) node_.rank->tell_launcher_to_abort();
  if (is_closed_) return;
  // Failing drops the links, so the others must have heard first; they answer by failing.
  say_to_others(verb::abort, bytes_of_text(std::string_view{reason}.substr(0, longest_reason)));
  const auto fail = [this, &keeper] { tell<&steward::fail>(keeper, aborting_); };
  const auto left = std::make_shared<int>(node_.where().size);
  const answer count_down = [left, fail](const status&, bytes_view) {
    if (--*left == 0) fail();
  };
  for (int rank = 0; rank < node_.where().size; ++rank)
    rank == node_.where().rank ? count_down({}, {}) : void(board_.await_loss(rank, count_down));
  perform_after(node_.config().shutdown_timeout, fail);
}

void services::on_abort(int origin, const std::string& reason) {
  const status failure{errc::aborted, node_.peers().name_of(origin) + " aborted the job: " + reason};
  // Under comm-run all ranks share one terminal, where the origin has said it.
  if (node_.where().launcher != "comm-run") node_.log().error(failure.message());
  tell<&steward::fail>(node_.rank->keeper(), failure);
}

// The end

void services::close() {
  is_closed_ = true;
  board_.clear();
  meetings_.close();
  home().descriptors().unwatch(signal_bell_);
  while (!errands_.empty()) interrupt(errands_.begin()->first, errc::closed);
  names_.clear();
  subscribers_.clear();
}

void services::retire() {
  close();
  trap_.reset();
}

}  // namespace comm::detail
