#include "actors/services/services_actor.hpp"

#include <sys/epoll.h>

#include <thread>

#include <comm/control.hpp>

#include "actors/services/spawning.hpp"
#include "libcomm/os/exhaustion.hpp"

namespace comm::detail {
namespace {

constexpr std::size_t longest_reason = 4096;
/// How long a rank that has heard of an abort waits for ranks that are too busy to hear of it.
constexpr duration wait_for_busy_ranks = std::chrono::seconds{1};

status job_has_ended() {
  return {errc::closed, "the job has ended"};
}

template <class News>
void send_news(const caf::strong_actor_ptr& to, News news) {
  compat::deliver(*to->get(), compat::make_element(nullptr, caf::make_message_id(), std::move(news)));
}

}  // namespace

services_actor::services_actor(caf::actor_config& config, runtime_ptr shared, worker_ref worker, team world)
    : loop_actor{config, std::move(shared)},
      worker_{std::move(worker)},
      world_{std::move(world)},
      rpc_{env(), worker_, std::bind_front(&services_actor::serve, this),
           [this](msg::notice_arrived notice) { tell(*this, std::move(notice)); }},
      names_{env(), *worker_.directory, rpc_,
             [this](caf::abstract_actor& actor, const std::string& name) {
               return exit_watch{actor, [self = actor_ref{*this}, name](const caf::error&) {
                                   tell_by_mail(*self, msg::published_ended{name});
                                 }};
             }},
      connector_{shared_env(), worker_, rpc_, *this} {}

void services_actor::handle(msg::start_services order) {
  supervisor_ = std::move(order.supervisor);
  tell(*worker_.actor, msg::subscribe{topic::services, recipient<peer_events>{*this}});
}

// Operations

void services_actor::begin(request_state& request, const std::function<async_op(const completion_handler&)>& start) {
  if (is_closed_) return finish(request, job_has_ended());
  const std::uint64_t number = request.key = ++last_number_;
  operations_[number].first = &request;
  const completion_handler reply = [this, number](const status& outcome, bytes_view) {
    if (const auto ended = operations_.extract(number)) finish(*ended.mapped().first, outcome);
  };
  try {
    async_op started = start(reply);
    if (const auto running = operations_.find(number); running != operations_.end())
      running->second.second = std::move(started);
  } catch (const error& problem) {
    reply(problem.status(), {});
  } catch (const std::exception& problem) {
    reply(status_of(problem, errc::system), {});
  }
}

void services_actor::end(request_state& request, const status& outcome) {
  cancel(operations_.extract(request.key).mapped().second);
  finish(request, outcome);
}

void services_actor::handle(msg::interrupt_request order) {
  request_state* request = dispatcher::find(order.which);
  if (request == nullptr) return;
  end(*request,
      order.why == errc::closed ? job_has_ended() : interruption(*request, order.why, request->extra->work->title()));
}

void services_actor::handle(const msg::publish_name& order) {
  begin(*order.request,
        [&](const auto& reply) { return names_.publish(order.name, order.actor, order.offered, reply); });
}

void services_actor::handle(const msg::unpublish_name& order) {
  begin(*order.request, [&](const auto& reply) { return names_.unpublish(order.name, reply); });
}

void services_actor::handle(const msg::look_up_name& order) {
  begin(*order.request, [&](const auto& reply) {
    return names_.lookup(order.peer, order.name, order.policy, order.wanted, order.found, reply);
  });
}

void services_actor::handle(const msg::spawn_remotely& order) {
  begin(*order.request, [&](const completion_handler& reply) {
    const auto on_spawned = [this, made = order.made, reply](const status& outcome, bytes_view name) {
      if (!outcome.ok()) return reply(outcome, {});
      *made = worker_.directory->handle_of(byte_reader{name}.get<actor_name>());
      reply(*made ? status{} : status{errc::protocol_error, "the answer names no actor"}, {});
    };
    const bytes question = make_spawn_order(*worker_.directory, rpc_, order.type, order.arguments, order.wanted);
    return rpc_.ask(order.peer, verb::spawn, question, on_spawned);
  });
}

void services_actor::handle(const msg::await_loss& order) {
  begin(*order.request, [&](const auto& reply) { return rpc_.await_loss(order.peer, reply); });
}

void services_actor::handle(const msg::connect_to& order) {
  begin(*order.request, [&](const completion_handler& reply) {
    const auto on_connected = [peer = order.peer, reply](const status& outcome, bytes_view number) {
      *peer = byte_reader{number}.get<int>();
      reply(outcome, {});
    };
    return connector_.connect(host_port{order.address}, key_from_user(order.key), on_connected);
  });
}

// For the connector

void services_actor::handle(msg::open_listener order) {
  if (!is_closed_) connector_.listeners().open(order.sockets);
}

void services_actor::watch(int fd) {
  turns().descriptors().watch(fd, EPOLLIN, *this);
}

async_op services_actor::run_after(duration delay, std::function<void()> action) {
  return [this, pending = start_timer(delay, std::move(action))]() mutable { cancel_timer(pending); };
}

async_op services_actor::resolve(const host_port& address, peer_connector::on_resolved use) {
  const std::uint64_t query = ++last_number_;
  // The resolver blocks and cannot be interrupted, so it gets a thread that nobody waits for. It answers through the
  // loop, which drops that once it has closed.
  std::thread{[self = caf::weak_actor_ptr{ctrl()}, turns = env().turns, address, query] {
    msg::address_resolved answer{query};
    try {
      answer.places = address.resolve();
    } catch (const error& problem) {
      answer.outcome = problem.status();
    }
    turns->post([self, answer] {
      if (const auto actor = self.lock()) tell(*static_cast<services_actor*>(actor->get()), answer);
    });
  }}.detach();
  resolutions_[query] = std::move(use);
  return [this, query] { resolutions_.erase(query); };
}

void services_actor::handle(const msg::address_resolved& news) {
  if (const auto waiting = resolutions_.extract(news.query)) waiting.mapped()(news.outcome, news.places);
}

// What comes in

void services_actor::on_ready(int fd, std::uint32_t /*events*/) {
  as_running([&] {
    if (fd != signal_fd_) return connector_.listeners().on_ready(fd);
    unwatch(fd);
    on_stop();
    // All ranks tend to get the signal, and must not all connect to each other to say so.
    rpc_.say(lowest_living_rank(), verb::stop);
  });
}

void services_actor::handle(const msg::notice_arrived& notice) {
  if (!is_closed_) rpc_.on_notice(notice);
}

async_op services_actor::serve(int peer, verb what, bytes_view body, const completion_handler& reply) {
  switch (what) {
    case verb::ping: reply({}, {}); break;
    case verb::spawn: {
      const auto made = carry_out_spawn_order(*worker_.directory, body);
      rpc_.mention(made);
      reply({}, bytes_of(worker_.directory->name_of_block(made.get())));
      break;
    }
    case verb::widen: reply({}, connector_.widen()); break;
    case verb::widened: connector_.on_widened(body); break;
    case verb::stop: lowest_living_rank() == env().where.rank ? handle(msg::stop_job{}) : on_stop(); break;
    case verb::abort:
      on_abort(peer, text_of(body));
      reply({}, {});
      break;
    case verb::abort_known: fail_for_abort(); break;
    default: return names_.serve(peer, what, body, reply);
  }
  return {};
}

void services_actor::handle(const msg::peer_lost& news) {
  const int peer = news.peer;
  const status& reason = news.reason;
  if (is_closed_ || peer == env().where.rank) return;
  const bool was_lowest = peer == lowest_living_rank();
  if (worker_.peers->is_member(peer)) rpc_.note_loss(peer, reason);
  // A rank says goodbye only when the job is over.
  if (worker_.peers->is_member(peer) && reason.code() != errc::closed && aborting_.ok()) {
    names_.on_rank_lost(peer);
    if (was_lowest && stop_requested_) rpc_.say(lowest_living_rank(), verb::stop);
    for (const auto& [id, each] : subscribers_)
      for (const auto& members : each.teams) report_death(each, members, peer, reason);
  }
  rpc_.hang_up(peer, reason);
}

// Subscriptions

services_actor::subscriber& services_actor::subscriber_for(const caf::strong_actor_ptr& actor) {
  const auto [entry, is_new] = subscribers_.try_emplace(actor->id(), subscriber{actor});
  if (is_new)
    entry->second.watch = {*actor->get(), [self = actor_ref{*this}, id = actor->id()](const caf::error&) {
                             tell_by_mail(*self, msg::subscriber_ended{id});
                           }};
  return entry->second;
}

void services_actor::handle(const msg::subscribe_to_stop& order) {
  if (is_closed_ || std::exchange(subscriber_for(order.actor).wants_stop, true)) return;
  if (stop_requested_) send_news(order.actor, stop_requested{});
}

void services_actor::handle(const msg::subscribe_to_deaths& order) {
  if (is_closed_) return;
  subscriber& entry = subscriber_for(order.actor);
  std::vector<int> members(order.members->size);
  for (int rank = 0; rank < order.members->size; ++rank) members[rank] = order.members->peer_of(rank);
  if (!entry.teams.insert(members).second) return;
  for (const auto& [peer, reason] : rpc_.lost()) report_death(entry, members, peer, reason);
  for (const int peer : members)
    if (peer != env().where.rank) tell(*worker_.actor, msg::watch_peer{peer});
}

void services_actor::report_death(const subscriber& to, const std::vector<int>& members, int peer,
                                  const status& reason) {
  const auto rank = static_cast<int>(std::ranges::find(members, peer) - members.begin());
  if (rank < std::ssize(members) && reason.code() != errc::closed)
    send_news(to.actor, rank_down{rank, to_error(reason)});
}

// Stopping and aborting

int services_actor::lowest_living_rank() const {
  int rank = 0;
  while (rpc_.lost().contains(rank)) ++rank;
  return rank;
}

void services_actor::say_to_others(verb what, bytes_view body) {
  for (int rank = 0; rank < env().where.size; ++rank)
    if (rank != env().where.rank) rpc_.say(rank, what, body);
}

void services_actor::trap_signals() {
  std::call_once(trapping_, [this] { tell(*this, msg::watch_signals{trap_.emplace().fd()}); });
}

void services_actor::handle(msg::watch_signals order) {
  if (!is_closed_) watch(signal_fd_ = order.fd);
}

void services_actor::handle(msg::stop_job /*order*/) {
  if (is_closed_ || std::exchange(has_spread_stop_, true)) return;
  say_to_others(verb::stop);
  on_stop();
}

void services_actor::on_stop() {
  if (stop_requested_.exchange(true)) return;
  for (const auto& [id, each] : subscribers_)
    if (each.wants_stop) send_news(each.actor, stop_requested{});
  tell(supervisor_, msg::stop_was_requested{});
}

void services_actor::handle(const msg::abort_job& order) {
  const std::string& reason = order.reason;
  if (!aborting_.ok()) return;
  aborting_ = {errc::aborted, "the job was aborted: " + reason};
  env().log.error(aborting_.message());
  tell(supervisor_, msg::abort_begun{aborting_, abort_role::origin});
  if (is_closed_) return;
  // Failing drops the links, and a rank that saw that first would take it for a death. So all hear of the abort before
  // any fails, and this one fails last.
  const auto after_all = [size = env().where.size](std::function<void()> next) -> completion_handler {
    return [left = std::make_shared<int>(size), next = std::move(next)](const status&, bytes_view) {
      if (--*left == 0) next();
    };
  };
  const auto heard = after_all([this] { say_to_others(verb::abort_known); });
  const auto failed = after_all([this] { fail_for_abort(); });
  for (int rank = 0; rank < env().where.size; ++rank) {
    if (rank == env().where.rank) continue;
    rpc_.ask(rank, verb::abort, bytes_of_text(std::string_view{reason}.substr(0, longest_reason)), heard);
    rpc_.await_loss(rank, failed);
  }
  heard({}, {});
  failed({}, {});
  // The other half of the time that the launcher leaves is for the actors here.
  start_timer(duration{env().config.shutdown_timeout} / 2, [this] { fail_for_abort(); });
}

void services_actor::on_abort(int origin, const std::string& reason) {
  if (!aborting_.ok()) return;
  aborting_ = {errc::aborted, worker_.peers->name_of(origin) + " aborted the job: " + reason};
  // Under comm-run all ranks share one terminal, where the origin has said it.
  if (env().where.launcher != "comm-run") env().log.error(aborting_.message());
  tell(supervisor_, msg::abort_begun{aborting_, abort_role::follower});
  start_timer(std::min(wait_for_busy_ranks, duration{env().config.shutdown_timeout} / 2), [this] { fail_for_abort(); });
}

void services_actor::fail_for_abort() {
  if (!aborting_.ok() && !is_closed_) tell(supervisor_, msg::fail_rank{aborting_});
}

// The end

void services_actor::handle(msg::close_services /*order*/) {
  is_closed_ = true;
  rpc_.clear();
  connector_.close();
  unwatch(signal_fd_);
  while (!operations_.empty()) end(*operations_.begin()->second.first, job_has_ended());
  names_.clear();
  subscribers_.clear();
}

void services_actor::handle(msg::shut_down /*order*/) {
  handle(msg::close_services{});
  supervisor_ = {};
  exit(job_has_ended());
}

}  // namespace comm::detail
