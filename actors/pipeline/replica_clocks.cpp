// How a replica that gives event time keeps pace with the others.
#include "actors/pipeline/replica_actor.hpp"

namespace comm::detail {

void replica_actor::start_clocks() {
  for (std::size_t member = 0; member < stage_.chain.size(); ++member)
    if (const placed_stage& each = plan().stages[stage_.chain[member]]; each.clock_group)
      clocks_.try_emplace(member, stage_.chain[member], each);
  keep_looking_at_clocks();
}

void replica_actor::update_clocks(const stage_chain::output& done) {
  for (auto& [member, clock] : clocks_)
    if (auto news = clock.on_progress(done.figures[member].items_in_time, chain_->watermark_of(member)))
      tell_director(std::move(*news));
  keep_looking_at_clocks();
}

void replica_actor::keep_looking_at_clocks() {
  const auto needs_look = [](const auto& each) { return each.second.needs_look(); };
  if (std::ranges::none_of(clocks_, needs_look) || std::exchange(is_looking_at_clocks_, true)) return;
  run_after(clock_interval, [this] {
    is_looking_at_clocks_ = false;
    if (phase_ != phase::running) return;
    const bool is_held_up = !has_room() || is_ahead();
    for (auto& [member, clock] : clocks_)
      if (auto news = clock.on_look(is_held_up)) tell_director(std::move(*news));
    keep_looking_at_clocks();
  });
}

void replica_actor::on_group_clock(const pipeline_message& news) {
  for (auto& [member, clock] : clocks_) clock.on_group_clock(news);
}

void replica_actor::end_clocks() {
  for (auto& [member, clock] : std::exchange(clocks_, {})) tell_director(clock.end());
}

bool replica_actor::is_ahead() const {
  return std::ranges::any_of(clocks_, [](const auto& each) { return each.second.is_ahead(); });
}

}  // namespace comm::detail
