#include "actors/pipeline/source_pace.hpp"

namespace comm::detail {

std::optional<pipeline_message> source_pace::on_progress(std::uint64_t items, event_time watermark) {
  watermark_ = watermark;
  items_ += items;
  if (placed_.keeps_pace && watermark > (ahead_.empty() ? lowest_ : ahead_.back().first))
    ahead_.emplace_back(watermark, items_);
  if (items == 0) return std::nullopt;
  quiet_for_ = {};
  to_follow_.reset();
  const bool has_woken = std::exchange(state_, clock_state::active) == clock_state::idle;
  // Others may wait for this one.
  const bool is_due = placed_.keeps_pace && watermark_ != reported_ &&
                      (items_ - items_at_report_ >= placed_.spec->time.lead / 4 || is_ahead());
  return has_woken || is_due ? std::optional{report()} : std::nullopt;
}

std::optional<pipeline_message> source_pace::on_look(bool is_held_up) {
  if (!needs_look()) return std::nullopt;
  quiet_for_ = is_held_up ? duration{} : quiet_for_ + clock_interval;
  if (placed_.may_idle && quiet_for_ > placed_.spec->time.idle) state_ = clock_state::idle;
  return state_ == clock_state::idle || watermark_ != reported_ ? std::optional{report()} : std::nullopt;
}

pipeline_message source_pace::end() {
  state_ = clock_state::ended;
  return report();
}

pipeline_message source_pace::report() {
  reported_ = watermark_;
  items_at_report_ = items_;
  return {.kind = pipeline_verb::clock,
          .edge = static_cast<std::uint32_t>(stage_),
          .number = std::bit_cast<std::uint64_t>(watermark_),
          .limit = static_cast<std::uint64_t>(state_)};
}

void source_pace::on_group_clock(const pipeline_message& news) {
  if (news.edge != placed_.clock_group) return;
  lowest_ = std::clamp(std::bit_cast<event_time>(news.number), lowest_, latest);
  while (!ahead_.empty() && ahead_.front().first <= lowest_) ahead_.pop_front();
  if (state_ == clock_state::idle && lowest_ > watermark_) to_follow_ = lowest_;
}

bool source_pace::needs_look() const noexcept {
  return state_ == clock_state::active && (placed_.may_idle || watermark_ != reported_);
}

bool source_pace::is_ahead() const noexcept {
  return !ahead_.empty() && items_ - ahead_.front().second > placed_.spec->time.lead;
}

clock_board::clock_board(const plan_layout& plan) : plan_{plan} {
  for (std::size_t stage = 0; stage < plan.users_stages; ++stage)
    if (const auto number = plan.stages[stage].clock_group)
      for (const std::size_t place : plan.stages[stage].places) groups_[*number].clocks[{stage, place}];
}

std::optional<pipeline_message> clock_board::on_report(const pipeline_message& report) {
  expect_of_peer(report.edge < plan_.users_stages && plan_.stages[report.edge].clock_group &&
                 plan_.stages[report.edge].index_at(report.sender) &&
                 report.limit <= static_cast<std::uint64_t>(clock_state::ended));
  const std::size_t number = *plan_.stages[report.edge].clock_group;
  group& shared = groups_.at(number);
  const auto state = static_cast<clock_state>(report.limit);
  shared.clocks.at({report.edge, report.sender}) = {std::bit_cast<event_time>(report.number), state};

  // With none at work, the idle ones catch up with the one that has come furthest.
  std::optional<event_time> lowest;
  event_time highest = earliest;
  for (const auto& [where, each] : shared.clocks) {
    if (each.state == clock_state::active) lowest = std::min(lowest.value_or(latest), each.watermark);
    highest = std::max(highest, each.watermark);
  }
  if (lowest.value_or(highest) <= shared.lowest && state != clock_state::idle) return std::nullopt;
  shared.lowest = std::max(shared.lowest, lowest.value_or(highest));
  return pipeline_message{.kind = pipeline_verb::group_clock,
                          .edge = static_cast<std::uint32_t>(number),
                          .number = std::bit_cast<std::uint64_t>(shared.lowest)};
}

}  // namespace comm::detail
