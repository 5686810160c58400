#include "actors/node/node.hpp"

#include <future>

#include "actors/node/endpoint_actor.hpp"
#include "actors/node/worker_actor.hpp"
#include "libcomm/os/host.hpp"
#include "libcomm/telemetry/timeline.hpp"

namespace comm::detail {
namespace {

/// Bounds what a kill can keep out of the trace.
constexpr duration trace_delay = std::chrono::milliseconds{100};

settings validated(settings config) {
  config.validate().check();
  return config;
}

placement alone() {
  return {.local_cpus = usable_cpus(), .job_key = random_value<secret_key>()};
}

loop_home make_home(const node_options& options, const settings& config, const placement& where, worker_id id,
                    const time_source& time) {
  // A bare worker cannot count its neighbours; with one CPU, any peer at all crowds it.
  const int cpus = std::max(1, std::min(where.local_cpus, cpu_quota()));
  const int ranks_per_cpu = 1 + ((options.where ? where.local_size : 2) - 1) / cpus;
  auto turns = std::make_shared<loop>(config, ranks_per_cpu, time);
  auto setup = options.host;
  setup.id = id;
  setup.pool_threads = config.threads != 0 ? config.threads : static_cast<std::size_t>(usable_cpus());
  return {turns, actor_host::make(turns, setup), config.direct};
}

void scatter(request_state& request) {
  const buffer whole = std::move(request.result.data);
  if (!request.result.outcome.ok()) return;
  bytes_view rest = whole.view().first(request.result.size);
  for (const auto piece : request.extra->pieces) {
    const std::size_t size = std::min(piece.size(), rest.size());
    copy_bytes(piece.data(), rest.data(), size);
    rest = rest.subspan(size);
  }
}

}  // namespace

node::node(node_options options)
    : config_{validated(std::move(options.config))},
      in_job_{options.where.has_value()},
      where_{options.where ? *options.where : alone()},
      turner_{options.turner},
      self_{identity::make(where_.job_key)},
      log_{config_.log, in_job_ ? "rank " + std::to_string(where_.rank) : "libcomm"},
      home_{make_home(options, config_, where_, self_.id, options.time != nullptr ? *options.time : real_time_)},
      actors_{*this, std::move(options.types)},
      all_peers_{this},
      address_{self_.id, self_.host, config_.tag_budget, config_.mail_budget},
      worker_{actor_ref<worker_actor>::spawn(home_, this)} {
  try {
    open_view(options);
    auto transports =
        options.only_driver ? transport_list{open_transport(*this, options.only_driver)} : open_transports(*this);
    for (const auto& each : transports)
      address_.parts.push_back({each->traits().name, each->traits().latency, each->driver_address()});
    tell<&worker_actor::supervise>(*worker_, std::move(transports));
    settle();
  } catch (...) {
    worker_ = {};
    host().shut_down();
    throw;
  }
}

void node::open_view(const node_options& options) {
  view_ = &turns().view();
  try {
    if (options.publishes_stats) view_->publish(where_);
  } catch (const error& problem) {
    log_.info(std::string{"comm-top will not see this rank: "} + problem.what());
  }
  if (!in_job_ || config_.trace.empty()) return;
  view_->use(std::make_unique<timeline>(options.time != nullptr ? *options.time : real_time_, where_, log_));
  view_->trace()->on_unwritten = [this] {
    // A timer would change the run that the seed gives.
    if (is_simulated()) return;
    turns().run_at(turns().now() + trace_delay, [this] { view_->trace()->flush(); });
  };
}

node::~node() {
  close();
  known_endpoints_.clear();
  endpoints_.clear();
  worker_ = {};
  host().shut_down();
}

void node::settle() {
  // Bounded, because users' actors share the loop and may never rest.
  for (int turn = 0; turn < 1000; ++turn)
    if (turns().progress() == 0 && !turns().has_ready_actors()) return;
}

void node::close() {
  turns().claim();
  if (!is_open()) return;
  closed_ = {errc::closed, "the worker is closed"};
  tell<&worker_actor::close>(*worker_, closed_);
  for_each_endpoint([this](endpoint_actor& each) { tell<&endpoint_actor::abort>(each, closed_); });
  settle();
  has_transports_ = false;
  tell<&worker_actor::release_transports>(*worker_);
  actors_.clear();
  settle();
  view_->withdraw();
  if (view_->trace() != nullptr) view_->trace()->close();
}

endpoint_actor& node::find_or_make_endpoint(int peer) {
  const std::lock_guard lock{mutex_};
  auto& found = endpoints_[peer];
  if (!found) {
    found = actor_ref<endpoint_actor>::spawn(home_, this, peer);
    tell_by_mail<&endpoint_actor::start>(*found, static_cast<transport_actor*>(nullptr));
  }
  if (turns().is_current()) {
    known_endpoints_.resize(std::max(known_endpoints_.size(), static_cast<std::size_t>(peer) + 1));
    known_endpoints_[peer] = &*found;
  }
  return *found;
}

void node::for_each_endpoint(const std::function<void(endpoint_actor&)>& visit) {
  std::vector<endpoint_actor*> all;
  {
    const std::lock_guard lock{mutex_};
    for (const auto& [peer, each] : endpoints_) all.push_back(&*each);
  }
  for (auto* each : all) visit(*each);
}

const communicator& node::add_scope(communicator members) {
  const std::lock_guard lock{mutex_};
  members.home = this;
  return scopes_.emplace_back(std::move(members));
}

void node::warn_once(const std::string& text) {
  if (!std::exchange(warned_, true)) log_.warning(text);
}

// Requests

void node::start_slowly(request_state& request) {
  const bool is_sound = request.result.outcome.ok();
  const time_point deadline = after(turns().now(), request.timeout);
  const ticket name = request.make_ticket();
  auto expire = [this, name] { interrupt(name, errc::timed_out); };
  if (turns().is_current()) {
    if (!is_sound) return finish(request);
    request.timer = turns().run_at(deadline, expire);
    return route(request);
  }
  if (!is_sound) return turns().post([this, &request] { finish(request); });
  // The request's own actor sets the timer, so that requests keep their order. It takes the request in the same
  // operation: a timer that fired in between would find nothing to end.
  const auto hand_to = [&](auto& actor) {
    const std::function<void()> take = [=, this, &actor, &request] {
      request.timer = turns().run_at(deadline, expire);
      actor.submit(request);
    };
    tell<&loop_actor::perform>(actor, take);
  };
  if (request.for_endpoint())
    hand_to(endpoint(request.peer));
  else
    hand_to(*worker_);
}

void node::finish_fully(request_state& request) {
  if (request.timer) turns().cancel(request.timer);
  if (request.extra) {
    if (!request.extra->pieces.empty()) scatter(request);
    if (request.kind == op::task) worker_->forget_task(&request);
  }
  if (request.deliver != nullptr) {
    request.deliver(request.owner, request.response, request.result);
  } else if (request.callback) {
    return turns().call_back(request);
  } else if (!request.detached) {
    request.ended.store(true, std::memory_order_release);  // [ended]
    return distant_waiters_ != 0 ? wake_distant_waiters() : void();
  }
  delete &request;
}

void node::wake_distant_waiters() {
  ++endings_;
  endings_.notify_all();
}

void node::interrupt(const ticket& which, errc why) {
  enter();
  if (const int peer = endpoint_of(which); peer >= 0)
    tell<&endpoint_actor::interrupt>(endpoint(peer), which, why);
  else
    tell<&worker_actor::interrupt>(*worker_, which, why);
  if (turns().is_current()) turns().disturb();
}

void node::abandon(request_state& request) {
  enter();
  const auto let_go = [this, &request] {
    if (request.ended.load(std::memory_order_relaxed)) return delete &request;
    request.detached = true;
    if (request.kind <= op::matched_probe) interrupt(request.make_ticket(), errc::cancelled);
  };
  if (turns().is_current())
    let_go();
  else
    turns().post(let_go);
}

region node::expose(std::span<const std::byte> memory, permission mode) {
  enter();
  if (turns().is_current()) return worker_->expose(memory, mode);
  const auto answer = std::make_shared<std::promise<region>>();
  auto result = answer->get_future();
  turns().post([=, this] { answer->set_value(worker_->expose(memory, mode)); });
  return result.get();
}

// Waiting

void node::refuse_nesting(const char* call) const {
  if (turns().is_current() && turns().is_turning())
    throw error{errc::would_deadlock, std::string{call} +
                                          " cannot be called in a handler or callback on the loop, "
                                          "which would have to do the work (use post or then)"};
}

void node::turn_once() {
  enter();
  if (turns().is_current() && !turns().is_turning() && !is_simulated()) turns().progress();
}

void node::refuse_hopeless_wait() {
  enter();
  refuse_nesting("wait");
  if (is_simulated_ && turns().is_current())
    throw error{errc::would_deadlock,
                "wait cannot be called in a simulation, which stands still meanwhile (use run_until)"};
}

void node::wait(const request_state& request) {
  refuse_hopeless_wait();
  if (!turns().is_current()) return wait_from_afar(request);
  turns().run_until([&] { return request.ended.load(std::memory_order_relaxed); });
}

void node::wait_from_afar(const request_state& request) {
  turns().post([this] {
    ++distant_waiters_;
    wake_distant_waiters();
  });
  for (auto seen = endings_.load(); !request.ended.load(std::memory_order_acquire); seen = endings_.load())
    endings_.wait(seen);
  turns().post([this] { --distant_waiters_; });
}

}  // namespace comm::detail
