// The calls of <comm/pipeline.hpp> that start things.
#include <comm/pipeline.hpp>

#include "actors/pipeline/director.hpp"
#include "actors/pipeline/executor.hpp"
#include "actors/pipeline/feed.hpp"
#include "actors/pipeline/plan_checks.hpp"
#include "actors/pipeline/runner.hpp"
#include "libcomm/bootstrap/report.hpp"

namespace comm {
namespace detail {

struct plan_access {
  static plan ending_in(stage_spec sink) { return plan{std::move(sink)}; }
  static const std::vector<stream_end>& sinks_of(const plan& stages) { return stages.sinks_; }
  static const pipeline_options& options_of(const plan& stages) { return stages.options_; }
};

namespace {

bool has_channel(const plan_layout& laid_out) {
  return std::ranges::any_of(laid_out.stages, [](const placed_stage& each) {
    return each.spec->kind == stage_kind::channel_in || each.spec->kind == stage_kind::channel_out;
  });
}

/// A rank's part of a plan that has started.
struct running_part {
  /// It fills in the report, and ends.
  caf::actor actor;
  std::shared_ptr<pipeline_report> report = std::make_shared<pipeline_report>();
  bool has_channel = false;
};

/// A plan that outlives ranks knows them by their numbers in the job, which a restarted one shares.
void count_in_job(std::vector<int>& ranks, const team& members) {
  const communicator& known = messenger_access::communicator_of(members);
  if (known.context == late_world_context) return;
  for (int& each : ranks) each = known.home->job_rank_of(known.peer_of(each));
}

running_part start_part(caf::event_based_actor* self, const team& members, const plan& stages, bool owner_sets_status) {
  pipeline_options options = plan_access::options_of(stages);
  const bool has_all_ranks = options.ranks.empty() && messenger_access::communicator_of(members).is_open;
  options.ranks = ranks_of_plan(options, members.size());
  const std::size_t place = std::ranges::find(options.ranks, members.rank()) - options.ranks.begin();
  if (options.checkpoint_every != duration{} || !options.directory.empty()) count_in_job(options.ranks, members);
  pipeline_part part{members, {plan_access::sinks_of(stages), std::move(options)}, place, owner_sets_status};
  if (place == part.plan.ranks.size())
    throw error{errc::invalid_argument, "rank " + std::to_string(members.rank()) + " is not among the plan's ranks"};

  running_part started{.actor = {}, .has_channel = has_channel(part.plan)};
  started.report->outcome = {errc::closed, "the job ended before the pipeline"};
  const auto owner = caf::actor_cast<caf::actor>(self);
  const auto fill_in = [report = started.report](const ending& end, const pipeline_actor& director) {
    *report = end.report_for(director.plan(), director.directory().types(), director.part().members.rank());
  };
  started.actor =
      part.plan.has_checkpoints()
          ? spawn_runner(std::move(part), plan_access::sinks_of(stages), has_all_ranks, owner, started.report)
          : spawn_director(std::make_shared<const pipeline_part>(std::move(part)), owner, fill_in);
  return started;
}

task<pipeline_report> await_report(caf::event_based_actor* self, team members, plan stages) {
  const running_part started = start_part(self, members, stages, false);
  auto end = comm::mail(self, pipeline_message{.kind = pipeline_verb::await_end}).request(started.actor, caf::infinite);
  try {
    co_await end;
  } catch (const reply_error&) {
    // Its only answer is its end.
  }
  started.report->outcome.check();
  co_return std::move(*started.report);
}

/// A plan for one end of a channel.
plan on_this_rank(stage_spec last, const team& members) {
  return plan_access::ending_in(std::move(last)).with({.ranks = {members.rank()}, .progress = false});
}

feed& checked(feed* into) {
  if (into == nullptr) throw error{errc::invalid_argument, "this channel_writer is empty (channel::write gives one)"};
  return *into;
}

caf::behavior run_as_root(caf::event_based_actor* self, const team& members, const plan& stages,
                          const std::function<void(int, const pipeline_report&)>& ended) {
  const logger& log = worker_frontend::of(members).env().log;
  try {
    const running_part started = start_part(self, members, stages, true);
    monitor(self, started.actor,
            [=, &log, kept = started.report, others_may_wait = started.has_channel](const caf::error&) {
              const pipeline_report& report = *kept;
              const bool failed = !report.outcome.ok();
              ended(members.rank(), report);
              // Only failing the rank at once frees another program that waits at a channel, or a rank that is stuck.
              if (failed && (others_may_wait || report.outcome.code() == errc::timed_out) && report.is_first)
                return self->quit(to_error(report.outcome));
              // Without figures from the coordinator, a rank cannot know that anybody else will speak.
              const bool is_alone = report.elapsed == duration{} && !report.stages.empty();
              if (failed && (report.is_first || is_alone)) log.error(report.outcome.message());
              if (report.is_first && !report.stopped_by.empty())
                log.warning("stage \"" + report.stopped_by + "\" has stopped early");
              self->quit();
            });
  } catch (const error& problem) {
    ended(members.rank(), {.outcome = problem.status()});
    if (is_first_to_report(problem.what())) log.error(problem.what());
    self->quit();
  }
  // The sources hear of it themselves.
  return {[](const stop_requested&) {}};
}

}  // namespace

rank_program with_plan(rank_program program, plan stages, std::function<void(int, const pipeline_report&)> ended) {
  program.spawn_root = [stages = std::move(stages), ended = std::move(ended)](caf::actor_system& system, team members) {
    return system.spawn([=](caf::event_based_actor* self) { return run_as_root(self, members, stages, ended); });
  };
  return program;
}

int run_plan(const run_options& options, rank_program program, const plan& stages, pipeline_report& report) {
  report.outcome = {errc::closed, "the job ended before the pipeline"};
  const auto keep = [&](int /*rank*/, const pipeline_report& given) { report = given; };
  const int code = run_rank(options, with_plan(std::move(program), stages, keep));
  return report.outcome.ok() ? code : 1;
}

const std::any& value_of_stage(const pipeline_report& report, const std::string& stage) {
  report.outcome.check();
  const auto found = report.values.find(stage);
  if (found == report.values.end())
    throw error{errc::not_found, "the report has no value of stage \"" + stage + "\": it is of another plan"};
  return found->second;
}

void read_channel(caf::event_based_actor* self, const team& members, stage_spec sink,
                  std::function<void(status)> ended) {
  sink.host = make_actor_executor(self);
  on_this_rank(std::move(sink), members)
      .start(self, members, [ended = std::move(ended)](const pipeline_report& report) { ended(report.outcome); });
}

std::shared_ptr<feed> write_channel(caf::event_based_actor* self, const team& members, const std::string& name,
                                    item_type type, std::function<void()> on_room, std::function<void(status)> ended) {
  auto into = std::make_shared<feed>(type, std::move(on_room));
  const auto first = std::make_shared<const stage_spec>(stage_spec{.name = "writer of " + name,
                                                                   .kind = stage_kind::source,
                                                                   .gives = type,
                                                                   .host = make_actor_executor(self),
                                                                   .pushed = into});
  on_this_rank({name, stage_kind::channel_out, {}, type, type, {{first}}}, members)
      .start(self, members, [ended = std::move(ended)](const pipeline_report& report) {
        if (report.stopped_by.empty()) return ended(report.outcome);
        ended({errc::cancelled, "stage \"" + report.stopped_by + "\" has stopped the stream early"});
      });
  return into;
}

bool push_item(feed* into, const std::function<void(batch&)>& deposit) {
  return checked(into).push(deposit);
}

void close_feed(feed* into) {
  checked(into).close();
}

}  // namespace detail

plan::plan(detail::stage_spec sink) : sinks_{{std::make_shared<const detail::stage_spec>(std::move(sink))}} {}

plan operator+(plan a, const plan& b) {
  a.sinks_.insert(a.sinks_.end(), b.sinks_.begin(), b.sinks_.end());
  const auto join = [](auto& mine, const auto& theirs, const std::string& what) {
    if (mine.empty()) mine = theirs;
    if (!theirs.empty() && mine != theirs)
      throw error{errc::invalid_argument, "plans with different " + what + " cannot be added: start each by itself"};
  };
  join(a.options_.ranks, b.options_.ranks, "ranks");
  join(a.options_.name, b.options_.name, "names");
  join(a.options_.directory, b.options_.directory, "directories");
  if (const duration other = b.options_.checkpoint_every; other != duration{})
    a.options_.checkpoint_every =
        a.options_.checkpoint_every != duration{} ? std::min<duration>(a.options_.checkpoint_every, other) : other;
  a.options_.progress &= b.options_.progress;
  a.options_.table |= b.options_.table;
  return a;
}

plan plan::with(pipeline_options options) const {
  plan changed = *this;
  changed.options_ = std::move(options);
  return changed;
}

void plan::start(caf::event_based_actor* self, const team& members, on_end ended) const {
  const detail::running_part started = detail::start_part(self, members, *this, false);
  monitor(self, started.actor,
          [report = started.report, ended = std::move(ended)](const caf::error&) { ended(*report); });
}

task<pipeline_report> plan::run(caf::event_based_actor* self, const team& members) const& {
  return detail::await_report(self, members, *this);
}

status plan::replayable() const {
  try {
    return detail::check_replayable({sinks_, {.ranks = {0}}});
  } catch (const error& problem) {
    return problem.status();
  }
}

}  // namespace comm
