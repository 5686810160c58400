// The replicas that give event time to one window's items keep pace through the coordinator. Each tells it its
// watermark, and hears the lowest. One that is far ahead waits, and one that is idle follows.
#pragma once

#include <comm/detail/pipeline_message.hpp>

#include "actors/pipeline/layout.hpp"

namespace comm::detail {

/// How often a replica tells a watermark that rises slowly, and looks whether it is idle.
inline constexpr duration clock_interval = std::chrono::milliseconds{50};

enum class clock_state : std::uint8_t { active, idle, ended };

/// One replica's side. The messages that its calls give are for the coordinator.
class source_pace {
public:
  source_pace(std::size_t stage, const placed_stage& placed) : stage_{stage}, placed_{placed} {}

  /// It has given so many more items that were in time.
  std::optional<pipeline_message> on_progress(std::uint64_t items, event_time watermark);
  /// Every `clock_interval` while it `needs_look`. A replica that is held up is not idle.
  std::optional<pipeline_message> on_look(bool is_held_up);
  pipeline_message end();
  void on_group_clock(const pipeline_message& news);

  [[nodiscard]] bool needs_look() const noexcept;
  [[nodiscard]] bool is_ahead() const noexcept;
  std::optional<event_time> take_time_to_follow() noexcept { return std::exchange(to_follow_, {}); }

private:
  pipeline_message report();

  std::size_t stage_;
  const placed_stage& placed_;
  clock_state state_ = clock_state::active;
  event_time watermark_ = earliest;
  event_time reported_ = earliest;
  event_time lowest_ = earliest;
  std::optional<event_time> to_follow_;
  std::uint64_t items_ = 0;
  std::uint64_t items_at_report_ = 0;
  /// The watermarks beyond the lowest, each with the number of items by then.
  std::deque<std::pair<event_time, std::uint64_t>> ahead_;
  /// Counted in looks and not by the clock, so that a rank that was stopped does not take itself for idle.
  duration quiet_for_{};
};

/// The coordinator's side.
class clock_board {
public:
  explicit clock_board(const plan_layout& plan);

  /// Gives the news for all replicas, if there is any. Throws `comm::error`.
  std::optional<pipeline_message> on_report(const pipeline_message& report);

private:
  struct clock {
    event_time watermark = earliest;
    clock_state state = clock_state::active;
  };
  struct group {
    /// By stage and place.
    std::map<std::pair<std::size_t, std::size_t>, clock> clocks;
    event_time lowest = earliest;
  };

  const plan_layout& plan_;
  std::map<std::size_t, group> groups_;
};

}  // namespace comm::detail
