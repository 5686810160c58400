#include "actors/services/services_actor.hpp"

#include <sys/epoll.h>

#include <thread>

#include <comm/control.hpp>

#include "actors/services/spawning.hpp"
#include "libcomm/os/exhaustion.hpp"

namespace comm::detail {
namespace {

constexpr std::size_t longest_reason = 4096;
/// In a larger job a stop goes along the tree, so that no rank connects to all.
constexpr std::size_t largest_direct_stop = 32;
/// How long a rank that has heard of an abort waits for ranks that are too busy to hear of it.
constexpr duration wait_for_busy_ranks = std::chrono::seconds{1};

}  // namespace

services_actor::services_actor(caf::actor_config& config, runtime_ptr shared, worker_ref worker,
                               actor_ref<membership_actor> membership, team world)
    : loop_actor{config, std::move(shared)},
      worker_{std::move(worker)},
      membership_{std::move(membership)},
      world_{std::move(world)},
      rpc_{env(), worker_, std::bind_front(&services_actor::serve, this),
           [this](msg::notice_arrived notice) { tell(*this, std::move(notice)); }},
      names_{
          worker_, rpc_,
          [this](caf::abstract_actor& actor, const std::string& name) {
            return exit_watch{actor, [self = actor_ref{*this}, name](const caf::error&) {
                                tell_by_mail(*self, msg::published_ended{name});
                              }};
          },
          [this](command_kind kind, bytes body, std::uint64_t ticket) {
            tell(*membership_, msg::submit_command{kind, std::move(body), recipient<membership_events>{*this}, ticket});
          }},
      connector_{shared_env(), worker_, rpc_, *this},
      subscribers_{worker_, [this](caf::abstract_actor& actor) {
                     return exit_watch{actor, [self = actor_ref{*this}, id = actor.id()](const caf::error&) {
                                         tell_by_mail(*self, msg::subscriber_ended{id});
                                       }};
                   }} {}

void services_actor::handle(msg::start_services order) {
  supervisor_ = std::move(order.supervisor);
  view_ = membership_->current_view();
  connector_.on_view(view_);
  tell(*membership_, msg::follow_log{recipient<membership_events>{*this}});
  tell(*worker_.actor, msg::subscribe{topic::services, recipient<peer_events>{*this}});
}

void services_actor::handle(const msg::entry_applied& entry) {
  if (is_closed_) return;
  names_.on_entry(entry);
  if (!entry.changes->has_new_view) return;
  view_ = entry.view;
  connector_.on_view(view_);
  subscribers_.on_view(view_, *entry.changes);
  if (stop_requested_) pass_stop_on();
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

void services_actor::handle(const msg::await_stop& order) {
  if (stop_requested_) return finish(*order.request);
  begin(*order.request, [&](const completion_handler& reply) -> async_op {
    stop_waiters_.emplace(order.request->key, reply);
    return [this, number = order.request->key] { stop_waiters_.erase(number); };
  });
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
    pass_stop_on();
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
    case verb::stop:
      on_stop();
      if (!body.empty()) pass_stop_on();
      break;
    case verb::abort:
      on_abort(peer, text_of(body));
      reply({}, {});
      break;
    case verb::abort_known: fail_for_abort(); break;
    default: return names_.serve(what, body, reply);
  }
  return {};
}

void services_actor::handle(const msg::peer_lost& news) {
  const int peer = news.peer;
  const status& reason = news.reason;
  if (is_closed_ || peer == env().where.rank) return;
  if (worker_.peers->is_member(peer)) rpc_.note_loss(peer, reason);
  // A rank says goodbye only when the job is over, or it has left.
  if (worker_.peers->is_member(peer) && reason.code() != errc::closed && aborting_.ok())
    subscribers_.on_death(peer, reason);
  rpc_.hang_up(peer, reason);
}

// Subscriptions

void services_actor::handle(const msg::subscribe_to_stop& order) {
  if (!is_closed_) subscribers_.add_for_stop(order.actor);
}

void services_actor::handle(const msg::subscribe_to_deaths& order) {
  if (!is_closed_) subscribers_.add_for_deaths(order.actor, *order.members);
}

void services_actor::handle(const msg::subscribe_to_joins& order) {
  if (!is_closed_) subscribers_.add_for_joins(order.actor);
}

// Stopping and aborting

std::vector<int> services_actor::other_ranks() const {
  std::vector<int> peers = view_->started_peers();
  std::erase(peers, env().where.rank);
  return peers;
}

void services_actor::say_to_others(verb what, bytes_view body) {
  for (const int peer : other_ranks()) rpc_.say(peer, what, body);
}

void services_actor::pass_stop_on() {
  if (std::exchange(stop_passed_in_, view_->members->number()) == view_->members->number()) return;
  for (const int peer : view_->tree_neighbours()) rpc_.say(peer, verb::stop, bytes_of(true));
}

void services_actor::trap_signals() {
  std::call_once(trapping_, [this] { tell(*this, msg::watch_signals{trap_.emplace().fd()}); });
}

void services_actor::handle(msg::watch_signals order) {
  if (!is_closed_) watch(signal_fd_ = order.fd);
}

void services_actor::handle(msg::stop_job /*order*/) {
  if (is_closed_ || std::exchange(has_spread_stop_, true)) return;
  // Sent directly, it comes behind this rank's mail.
  if (view_->members->size() <= largest_direct_stop)
    say_to_others(verb::stop);
  else
    pass_stop_on();
  on_stop();
}

void services_actor::on_stop() {
  if (stop_requested_.exchange(true)) return;
  subscribers_.on_stop();
  for (const auto& [number, reply] : std::exchange(stop_waiters_, {})) reply({}, {});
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
  const std::vector<int> others = other_ranks();
  const auto after_all = [size = others.size() + 1](std::function<void()> next) -> completion_handler {
    return [left = std::make_shared<std::size_t>(size), next = std::move(next)](const status&, bytes_view) {
      if (--*left == 0) next();
    };
  };
  const auto heard = after_all([this] { say_to_others(verb::abort_known); });
  const auto failed = after_all([this] { fail_for_abort(); });
  for (const int peer : others) {
    rpc_.ask(peer, verb::abort, bytes_of_text(std::string_view{reason}.substr(0, longest_reason)), heard);
    rpc_.await_loss(peer, failed);
  }
  heard({}, {});
  failed({}, {});
  // The other half of the time that the launcher leaves is for the actors here.
  start_timer(duration{env().config.shutdown_timeout} / 2, [this] { fail_for_abort(); });
}

void services_actor::on_abort(int origin, const std::string& reason) {
  if (!aborting_.ok()) return;
  aborting_ = {errc::aborted, worker_.peers->name_of(origin) + " aborted the job: " + reason,
               worker_.peers->rank_of(origin)};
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
