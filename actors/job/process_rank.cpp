#include "actors/job/process_rank.hpp"

#include <iostream>

#include <comm/actors.hpp>

#include "actors/job/command_line.hpp"
#include "actors/job/exit_status.hpp"
#include "libcomm/bootstrap/report.hpp"
#include "libcomm/os/exhaustion.hpp"
#include "libcomm/telemetry/hold.hpp"

namespace comm {
namespace detail {
namespace {

constexpr std::chrono::milliseconds rejoin_pause{50};

}  // namespace

process_rank::process_rank(const job_options& options, caf::actor_system_config* caf_config,
                           const root_factory& spawn_root)
    : has_root_{static_cast<bool>(spawn_root)} {
  exit_on_uncaught_exhaustion();
  const settings config = with_deadlines_for_hold(options.config ? *options.config : settings::from_environment());
  config.validate().check();
  const bool own_thread = options.own_thread || options.system != nullptr;
  worker_options setup;
  setup.runtime.config = config;
  setup.runtime.host = {options.system, caf_config, has_root_};
  setup.runtime.publishes_stats = true;
  setup.turner = own_thread || has_root_ ? turned_by::library : turned_by::application;
  setup.types = options.types;
  const time_point limit = after(std::chrono::steady_clock::now(), config.start_timeout);
  for (status entry = enter_job(options, setup); !entry.ok(); entry = enter_job(options, setup)) {
    // The ranks that it was told of may all have died. Its launcher then has another job for it, or soon will.
    if (entry.code() != errc::unreachable || std::chrono::steady_clock::now() > limit) entry.check();
    rank_.reset();
    launcher_.reset();
    std::this_thread::sleep_for(rejoin_pause);
  }
  worker_.emplace(rank_->make_worker());
  try {
    rank_->start(spawn_root, [this](abort_role role) {
      // These launchers learn of an orderly abort only from the exit status.
      if (launcher_->where().launcher.starts_with("pmi")) fail_exit_status();
      launcher_->abort(role);
    });
  } catch (const std::exception& problem) {
    // CAF counts a root whose thread did not start, and its system would wait for that for ever.
    exit_if_exhausted(problem);
    throw;
  }
  if (!own_thread) return;
  rank_->turns().disown();
  try {
    thread_ = std::thread{[this] { serve(); }};
  } catch (const std::exception& problem) {
    status_of(problem, errc::system).check();
  }
}

status process_rank::enter_job(const job_options& options, worker_options setup) {
  const settings config = setup.runtime.config;
  launcher_ = options.start ? make_bootstrap(*options.start) : make_bootstrap(config);
  const placement& where = launcher_->where();
  const bool held = is_held(config, where);
  setup.runtime.where = where;
  rank_.emplace(std::move(setup));
  if (has_root_ && !where.joins_late) rank_->ranks().expect_root();
  const bytes own_record = rank_->ranks().own_record();
  const auto records = launcher_->exchange(own_record);
  auto gate = launcher_->open_gate();
  // Each job has a key of its own, which ranks that join later share.
  rank_->announce(fingerprint_of(prove(where.job_key, "libcomm job", {})));
  if (held) {
    rank_->turns().view().head().phase = rank_phase::held;
    wait_for_debugger(where.rank);
  }
  if (!where.joins_late) {
    rank_->found(records, std::move(gate));
    return {};
  }
  rank_->apply(own_record, records, std::move(gate));
  rank_->turns().run_until([this] { return rank_->admission().has_value(); });
  return rank_->admission().value_or(status{});
}

process_rank::~process_rank() {
  if (thread_.joinable()) {
    rank_->turns().post([this] { abandoned_ = true; });
    thread_.join();
  }
  rank_->frontend().close();
}

void process_rank::serve() {
  loop& turns = rank_->turns();
  turns.claim();
  turns.run_until([this] { return rank_->supervisor().is_over() || abandoned_; });
}

status process_rank::finish() {
  if (outcome_) return *outcome_;
  worker_frontend& home = rank_->frontend();
  home.enter();
  home.refuse_nesting("finish");
  if (!has_root_) tell(rank_->supervisor(), msg::root_ended{});
  if (thread_.joinable())
    thread_.join();
  else
    serve();
  outcome_ = rank_->supervisor().outcome();
  if (rank_->supervisor().left_actors_running()) {
    // Their threads could not be joined, so the process cannot be wound down in order.
    std::cout.flush();
    std::fflush(nullptr);
    std::_Exit(1);
  }
  home.close();
  if (outcome_->ok()) launcher_->goodbye();
  return *outcome_;
}

void process_rank::announce_exit() {
  if (!rank_->frontend().worker().peers->has_failed_member()) launcher_->announce_exit();
}

void prepare_to_run() {
  exit_on_uncaught_exhaustion();
}

int run_rank(const run_options& options, const rank_program& program, std::span<char*> arguments) {
  try {
    caf::actor_system_config own_config;
    caf::actor_system_config& caf_config = options.caf != nullptr ? *options.caf : own_config;
    program.configure(caf_config);
    if (options.caf != nullptr && !arguments.empty() && !parse_command_line(caf_config, arguments)) return 0;
    process_rank rank{{.config = options.config, .types = program.types}, &caf_config, program.spawn_root};
    return rank.finish().ok() ? 0 : 1;
  } catch (const error& problem) {
    if (!is_first_to_report(problem.what())) return 1;
    const char* rank = std::getenv("COMM_RANK");
    logger{log_level::error, rank != nullptr ? std::string{"rank "} + rank : "libcomm"}.error(problem.what());
    return 1;
  }
}

compat::context* pool_context(const team& members) {
  return worker_frontend::of(members).env().host->pool_context();
}

}  // namespace detail

job::job(const job_options& options)
    : rank_{std::make_unique<detail::process_rank>(options, nullptr, nullptr)},
      exceptions_at_start_{std::uncaught_exceptions()} {}

job::~job() {
  if (std::uncaught_exceptions() != exceptions_at_start_ || rank_->has_finished()) return;
  rank_->announce_exit();
  // The failure has been logged, but nobody can see the outcome.
  if (!finish().ok()) detail::fail_exit_status();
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
