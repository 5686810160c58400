// What a replica counts, and tells its director.
#include "actors/pipeline/replica_actor.hpp"

namespace comm::detail {

void replica_actor::tell_director(pipeline_message message) {
  dispatch(caf::actor_cast<caf::actor>(role_.director), std::move(message));
}

/// While one stage of a chain works, those before it wait for it, and those after it for input.
void replica_actor::count_task(const stage_chain::output& done, duration took) {
  duration later{};
  for (const auto& each : done.figures) later += each.busy;
  duration earlier = std::max(took - later, duration{});
  counter(0, figure::busy) += earlier.count();
  for (std::size_t member = 0; member < done.figures.size(); ++member) {
    const stage_chain::member_figures& own = done.figures[member];
    later -= own.busy;
    counter(member, figure::items_in) += own.items_in;
    counter(member, figure::items_out) += own.items_out;
    counter(member, figure::busy) += own.busy.count();
    counter(member, figure::blocked) += later.count();
    if (member != 0) counter(member, figure::starved) += earlier.count();
    if (chain_->has_ended(member)) counter(member, figure::unflushed) = 0;
    earlier += own.busy;
  }
}

void replica_actor::count_time_as(std::optional<figure> next) {
  if (next == doing_) return;
  const time_point now = env().turns->now();
  for (std::size_t member = 0; doing_ && member < stage_.chain.size(); ++member)
    counter(member, member != 0 && doing_ == figure::busy ? figure::starved : *doing_) +=
        std::max<duration>(now - doing_since_, {}).count();
  doing_ = next;
  doing_since_ = now;
}

void replica_actor::report(const end_cause& what) {
  update_gauge();
  if (!std::exchange(reported_, true)) tell_director(what.as(pipeline_verb::trouble));
}

void replica_actor::report_failure(const status& problem, std::optional<std::size_t> of_stage) {
  report({failure_of_stage(plan(), of_stage.value_or(role_.stage), part_->place, problem)});
}

void replica_actor::on_trouble(const status& problem) {
  report_failure(problem);
}

}  // namespace comm::detail
