#include "actors/job/process_rank.hpp"

#include <iostream>

#include <comm/actors.hpp>

#include "actors/node/worker_access.hpp"
#include "libcomm/os/exhaustion.hpp"
#include "libcomm/telemetry/hold.hpp"

namespace comm {
namespace detail {

process_rank::process_rank(const job_options& options, caf::actor_system_config* caf_config,
                           const root_factory& spawn_root)
    : has_root_{static_cast<bool>(spawn_root)} {
  exit_on_uncaught_exhaustion();
  const settings config = with_deadlines_for_hold(options.config ? *options.config : settings::from_environment());
  config.validate().check();
  launcher_ = options.start ? make_bootstrap(*options.start) : make_bootstrap(config);
  const bool held = is_held(config, launcher_->where());
  const bool own_thread = options.own_thread || options.system != nullptr;
  member_.emplace(node_options{.config = config,
                               .where = launcher_->where(),
                               .turner = own_thread || has_root_ ? turned_by::library : turned_by::application,
                               .host = {options.system, caf_config, has_root_},
                               .types = options.types,
                               .publishes_stats = true});
  worker_.emplace(worker_access::make(member_->shared_home()));
  member_->tell_launcher_to_abort = [this] { launcher_->abort(1); };
  if (has_root_) member_->expect_root();
  const auto records = launcher_->exchange(member_->record());
  member_->announce(records);
  if (held) {
    member_->home().turns().view().head().phase = rank_phase::held;
    wait_for_debugger(launcher_->where().rank);
  }
  try {
    member_->join(records, spawn_root);
  } catch (const std::exception& problem) {
    // CAF counts a root whose thread did not start, and its system would wait for that for ever.
    exit_if_exhausted(problem);
    throw;
  }
  if (!own_thread) return;
  member_->home().turns().disown();
  try {
    thread_ = std::thread{[this] { serve(); }};
  } catch (const std::exception& problem) {
    status_of(problem, errc::system).check();
  }
}

process_rank::~process_rank() {
  if (thread_.joinable()) {
    member_->home().turns().post([this] { abandoned_ = true; });
    thread_.join();
  }
  member_->home().close();
}

void process_rank::serve() {
  loop& turns = member_->home().turns();
  turns.claim();
  turns.run_until([this] { return member_->keeper().is_over() || abandoned_; });
}

status process_rank::finish() {
  if (outcome_) return *outcome_;
  node& home = member_->home();
  home.enter();
  home.refuse_nesting("finish");
  if (!has_root_) tell<&steward::on_root_ended>(member_->keeper(), status{});
  if (thread_.joinable())
    thread_.join();
  else
    serve();
  outcome_ = member_->keeper().outcome();
  if (member_->keeper().left_actors_running()) {
    // Their threads could not be joined, so the process cannot be wound down in order.
    std::cout.flush();
    std::fflush(nullptr);
    std::_Exit(1);
  }
  home.close();
  if (outcome_->ok()) launcher_->goodbye();
  return *outcome_;
}

void prepare_to_run() {
  exit_on_uncaught_exhaustion();
}

int run_rank(const run_options& options, const rank_program& program) {
  try {
    caf::actor_system_config own_config;
    caf::actor_system_config& caf_config = options.caf != nullptr ? *options.caf : own_config;
    program.configure(caf_config);
    process_rank rank{{.config = options.config, .types = program.types}, &caf_config, program.spawn_root};
    return rank.finish().ok() ? 0 : 1;
  } catch (const error& problem) {
    const char* rank = std::getenv("COMM_RANK");
    logger{log_level::error, rank != nullptr ? std::string{"rank "} + rank : "libcomm"}.error(problem.what());
    return 1;
  }
}

compat::context* pool_context(const team& members) {
  return node_of(members).host().pool_context();
}

}  // namespace detail

job::job(const job_options& options)
    : rank_{std::make_unique<detail::process_rank>(options, nullptr, nullptr)},
      exceptions_at_start_{std::uncaught_exceptions()} {}

job::~job() {
  if (std::uncaught_exceptions() == exceptions_at_start_) finish();
}

team job::team() const noexcept {
  return rank_->self().world();
}

worker& job::worker() const noexcept {
  return rank_->worker();
}

status job::finish() {
  return rank_->finish();
}

}  // namespace comm
