#include "actors/worker/worker_frontend.hpp"

#include "actors/caf/exit_guard.hpp"
#include "actors/caf/runs.hpp"
#include "libcomm/driver_registry.hpp"
#include "libcomm/telemetry/timeline.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

/// A program that only accesses mapped regions must still answer withdrawals and notice deaths.
constexpr int accesses_per_turn = 64;

driver_use use_of(const driver_entry& driver, const runtime& env) {
  const auto& named = env.config.transports;
  if (driver.always) return driver_use::yes;
  if (named.empty()) return driver.default_use({env.config, env.spans_hosts()});
  const bool is_named = std::ranges::any_of(named, [&](const auto& each) { return folded(each) == driver.name; });
  return is_named ? driver_use::yes : driver_use::no;
}

bool is_wildcard(const request_state& request) noexcept {
  return request.peer == any_source && request.kind <= op::matched_probe;
}

}  // namespace

worker_frontend::worker_frontend(worker_options options)
    : loop_dispatcher{std::make_shared<const runtime>(options.runtime), options.turner} {
  worker_.peers = std::make_shared<peer_table>();
  worker_.directory = std::make_shared<actor_directory>(shared_env(), worker_.peers, std::move(options.types));
  worker_.actor = actor_ref<worker_actor>::spawn(shared_env(), static_cast<loop_dispatcher*>(this), worker_.directory);
  worker_.directory->open(worker_.actor->as_mail_port());
  try {
    if (options.drivers.empty()) open_transports();
    for (const auto& make : options.drivers) send(msg::add_transport{worker_.open_transport(shared_env(), make), true});
    settle();
  } catch (...) {
    close();
    worker_ = {};
    env().host->shut_down();
    throw;
  }
}

worker_frontend::~worker_frontend() {
  close();
  worker_ = {};
  env().host->shut_down();
}

void worker_frontend::open_transports() {
  for (const auto& driver : registered_drivers()) {
    const driver_use use = use_of(driver, env());
    try {
      if (use != driver_use::no) send(msg::add_transport{worker_.open_transport(shared_env(), driver.make), true});
    } catch (const error& problem) {
      if (use == driver_use::yes) throw;
      env().log.warning("the transport " + std::string{driver.name} + " is not used: " + problem.what());
    }
  }
}

// Requests

template <class Message>
void worker_frontend::send(Message message) {
  enter();
  tell(*worker_.actor, std::move(message));
  if (turns().is_current()) turns().wake_if_armed();
}

inline void worker_frontend::secure_loan(request_state& request) {
  const auto* owner = static_cast<const caf::abstract_actor*>(request.owner);
  if (!turns().is_turning() && owner == nullptr) return;
  if (owner == nullptr || !is_guarded_caller(*owner) || !turns().is_turning() || running_task != nullptr ||
      stack_range::up_to(turns().turn_frame()).has_loan_of(request))
    secure_loan_slowly(request);
}

// Calls between files would take more time than all the work for a small message, so its way down is one function.
[[gnu::flatten]] request_state* worker_frontend::submit(request_state& request) {
  if (!turns().is_current()) enter();
  if (turns().is_current()) [[likely]] {
    if (turns().is_turning())
      compat::flush_bursts();
    else if (request.kind == op::put || request.kind == op::get)
      count_access();
    if (request.borrows) secure_loan(request);
    tell_here(*worker_.actor, msg::submit_request{&request});
    turns().wake_if_armed();
  } else {
    submit_from_afar(request);
  }
  return &request;
}

void worker_frontend::submit_from_afar(request_state& request) {
  if (request.borrows && request.detached) secure_loan_slowly(request);
  std::unique_lock lock{closing_mutex_};
  if (closed_.ok()) return tell_by_mail(*worker_.actor, msg::submit_request{&request});
  lock.unlock();
  refuse(request, request.result.outcome.ok() ? closed_ : request.result.outcome);
}

[[gnu::flatten]] bool worker_frontend::access_at_once(const access_draft& draft, int& peer) {
  if (!turns().is_current()) enter();
  if (!turns().is_current() || turns().is_turning()) return false;
  if (const worker_id owner = messenger_access::owner_of(draft.remote);
      --accesses_to_turn_ < 0 || owner != last_owner_.first) [[unlikely]]
    prepare_accesses(owner);
  peer = last_owner_.second;
  return offer(*worker_.actor, msg::access_mapping{peer, draft});
}

[[gnu::flatten]] bool worker_frontend::send_at_once(int peer, std::uint32_t context, std::uint64_t tag, bytes_view data,
                                                    caller_kind caller) {
  if (!turns().is_current()) enter();
  if (!turns().is_current()) return false;
  if (turns().is_turning()) {
    if (caller == caller_kind::waits) return false;
    compat::flush_bursts();
  }
  if (!offer(*worker_.actor, msg::send_now{peer, context, tag, data})) return false;
  turns().wake_if_armed();
  return true;
}

void worker_frontend::count_access() {
  // No callback may run within a call that only starts an operation.
  if (++accesses_started_ % (4 * accesses_per_turn) == 0 && !env().is_simulated() && !turns().is_nested())
    turns().run_library_until([] { return true; });
}

void worker_frontend::prepare_accesses(worker_id owner) {
  if (accesses_to_turn_ < 0) {
    accesses_to_turn_ = accesses_per_turn;
    turn_once();
  }
  last_owner_ = {owner, find_peer(owner)};
}

void worker_frontend::interrupt(const ticket& which, errc why) {
  send(msg::interrupt_request{which, why});
}

void worker_frontend::cancel(request_state& request) {
  request.was_cancelled = true;
  request.holders.fetch_add(1, std::memory_order_relaxed);
  send(msg::cancel_request{&request});
}

void worker_frontend::abandon(request_state& request) {
  request.is_dropped.store(true, std::memory_order_relaxed);
  // A put, get or collective may be dropped on purpose, to be followed by a flush or the like.
  const bool is_tagged = request.kind == op::send || request.kind <= op::recv_claimed;
  if (request.borrows && (is_tagged || std::uncaught_exceptions() != 0)) return take_memory_back(request);
  send(msg::abandon_request{&request});
}

void worker_frontend::take_memory_back(request_state& request) {
  auto token = std::make_shared<std::promise<void>>();
  const std::weak_ptr<void> pending = token;
  const std::future<void> dropped = token->get_future();
  send(msg::abandon_request{&request, std::move(token)});
  if (!turns().is_current()) return dropped.wait();
  if (!turns().is_turning() && !env().is_simulated()) turns().run_until([&] { return pending.expired(); });
}

region worker_frontend::expose(std::span<const std::byte> memory, container_ref container, permission mode) {
  enter();
  auto lender = memory.empty() ? nullptr : secure_region({memory.data(), container});
  const std::weak_ptr<const void> lasting = lender;
  const region exposed = expose_on_loop(memory, mode, std::move(lender));
  withdraw_with_task({memory.data(), container}, exposed, lasting);
  return exposed;
}

region worker_frontend::expose_on_loop(std::span<const std::byte> memory, permission mode,
                                       std::shared_ptr<const void> lender) {
  if (turns().is_current()) return worker_.actor->expose(memory, mode, std::move(lender));
  msg::expose_memory order{memory, mode, std::move(lender)};
  auto answer = order.answer.get_future();
  {
    const std::lock_guard lock{closing_mutex_};
    closed_.check();
    tell_by_mail(*worker_.actor, std::move(order));
  }
  return answer.get();
}

// Waiting

void worker_frontend::wait(request_state& request) {
  if (!turns().is_current() || is_wildcard(request)) return wait_any(std::array{&request});
  refuse_hopeless_wait();
  turns().run_until([&] { return request.ended.load(std::memory_order_relaxed); });
  turns().finish_library_work();
}

void worker_frontend::wait_any(std::span<request_state* const> requests) {
  refuse_hopeless_wait();
  if (!turns().is_current()) return wait_from_afar(requests);
  std::size_t finished = 0;
  turns().run_until([&] {
    if (has_any_ended(requests)) return true;
    if (finished == worker_.actor->finished_ranks()) return false;
    finished = worker_.actor->finished_ranks();
    for (request_state* each : requests) {
      if (!is_wildcard(*each) || each->members->size < 2 || each->ended.load(std::memory_order_relaxed)) continue;
      pending_.add(*each);
      tell(*worker_.actor, msg::check_wildcard{each->make_ticket()});
    }
    return false;
  });
  turns().finish_library_work();
}

// The end

void worker_frontend::settle() {
  // Bounded, because users' actors share the loop and may never rest.
  for (int turn = 0; turn < 1000; ++turn)
    if (turns().progress() == 0 && !turns().has_ready_actors()) return;
}

void worker_frontend::close() {
  turns().claim();
  {
    const std::lock_guard lock{closing_mutex_};
    if (!closed_.ok()) return;
    closed_ = {errc::closed, "the worker is closed"};
  }
  turns().begin_closing();
  tell(*worker_.actor, msg::close_worker{closed_});
  // A peer may be in the midst of a write to memory that the caller is about to free.
  bool is_overdue = !turns().has_real_time();
  timer_id patience = turns().run_at(after(turns().now(), config().shutdown_timeout), [&] { is_overdue = true; });
  if (is_overdue) settle();
  turns().run_until([&] { return worker_.actor->has_exited() || is_overdue; });
  turns().cancel(patience);
  if (!worker_.actor->has_exited()) tell(*worker_.actor, msg::force_close{closed_});
  settle();
  wake_distant_waiters();
  view_->withdraw();
  if (view_->trace() != nullptr) view_->trace()->close();
}

}  // namespace comm::detail
