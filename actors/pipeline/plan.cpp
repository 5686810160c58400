// The calls of <comm/pipeline.hpp> that start things.
#include <comm/pipeline.hpp>

#include "actors/pipeline/director.hpp"
#include "actors/pipeline/executor.hpp"
#include "actors/pipeline/feed.hpp"

namespace comm {
namespace detail {

struct plan_access {
  static plan ending_in(stage_spec sink) { return plan{std::move(sink)}; }
  static plan_layout lay_out(const plan& stages, const team& members) {
    return {stages.sinks_, stages.options_, members.size()};
  }
};

namespace {

void start_part(caf::event_based_actor* self, pipeline_part part, plan::on_end ended) {
  const std::vector<int>& ranks = part.plan.ranks;
  part.place = std::ranges::find(ranks, part.members.rank()) - ranks.begin();
  if (part.place == ranks.size())
    throw error{errc::invalid_argument,
                "rank " + std::to_string(part.members.rank()) + " is not among the plan's ranks"};
  const auto report = std::make_shared<pipeline_report>();
  report->outcome = {errc::closed, "the job ended before the pipeline"};
  monitor(
      self,
      spawn_director(std::make_shared<const pipeline_part>(std::move(part)), caf::actor_cast<caf::actor>(self), report),
      [report, ended = std::move(ended)](const caf::error&) { ended(*report); });
}

/// A plan for one end of a channel.
plan on_this_rank(stage_spec last, const team& members) {
  return plan_access::ending_in(std::move(last)).with({.ranks = {members.rank()}, .progress = false});
}

feed& checked(feed* into) {
  if (into == nullptr) throw error{errc::invalid_argument, "this channel_writer is empty (channel::write gives one)"};
  return *into;
}

bool has_channel(const plan_layout& laid_out) {
  return std::ranges::any_of(laid_out.stages, [](const placed_stage& each) {
    return each.spec->kind == stage_kind::channel_in || each.spec->kind == stage_kind::channel_out;
  });
}

caf::behavior run_as_root(caf::event_based_actor* self, const team& members, const plan& stages,
                          const std::function<void(int, const status&)>& on_failure) {
  const logger& log = worker_frontend::of(members).env().log;
  try {
    const plan_layout laid_out = plan_access::lay_out(stages, members);
    const bool is_first = laid_out.ranks[0] == members.rank();
    const bool others_may_wait = has_channel(laid_out);
    start_part(self, {.members = members, .plan = laid_out, .owner_sets_status = true},
               [=, &log](const pipeline_report& report) {
                 const bool failed = !report.outcome.ok();
                 if (failed) on_failure(members.rank(), report.outcome);
                 // Only failing the rank at once frees another program that waits at a channel, or a rank that is
                 // stuck.
                 if (failed && (others_may_wait || report.outcome.code() == errc::timed_out) && is_first)
                   return self->quit(to_error(report.outcome));
                 // Without figures from the coordinator, a rank cannot know that anybody else will speak.
                 if (failed && (is_first || report.elapsed == duration{})) log.error(report.outcome.message());
                 if (is_first && !report.stopped_by.empty())
                   log.warning("stage \"" + report.stopped_by + "\" has stopped early");
                 self->quit();
               });
  } catch (const error& problem) {
    on_failure(members.rank(), problem.status());
    log.error(problem.what());
    self->quit();
  }
  // The sources hear of it themselves.
  return {[](const stop_requested&) {}};
}

}  // namespace

rank_program with_plan(rank_program program, plan stages, std::function<void(int, const status&)> failed) {
  program.spawn_root = [stages = std::move(stages), failed = std::move(failed)](caf::actor_system& system,
                                                                                team members) {
    return system.spawn([=](caf::event_based_actor* self) { return run_as_root(self, members, stages, failed); });
  };
  return program;
}

int run_plan(const run_options& options, rank_program program, const plan& stages) {
  bool failed = false;
  const int code = run_rank(options, with_plan(std::move(program), stages, [&](int, const status&) { failed = true; }));
  return failed ? 1 : code;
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
  detail::start_part(self, {members, detail::plan_access::lay_out(*this, members)}, std::move(ended));
}

}  // namespace comm
