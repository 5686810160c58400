// What is counted for each stage, and how it is shown.
#pragma once

#include "actors/pipeline/layout.hpp"
#include "libcomm/os/descriptor.hpp"

namespace comm::detail {

enum class figure : std::size_t {
  items_in,
  items_out,
  busy,
  starved,
  blocked,
  /// By a `drop_oldest` before the stage.
  dropped,
  /// Sent to the stage's replica on a lost rank, and not finished there.
  unfinished,
  /// Given by the stage, and not yet finished by the next.
  held,
  /// Rises while the stage gets on.
  steps,
  /// The replicas that are in a call of their function, or that an actor still writes to.
  in_call,
  /// The replicas that have taken items, and whose flush is still to come.
  unflushed,
  count,
};

/// Every figure of every stage, as they travel.
struct tally {
  explicit tally(const plan_layout& plan) : values(plan.stages.size() * per_stage) {}

  std::uint64_t& at(std::size_t stage, figure which) { return values[stage * per_stage + std::size_t(which)]; }
  [[nodiscard]] std::uint64_t total(figure which) const;
  /// What is lost if the pipeline ends now, in words; empty if nothing is.
  [[nodiscard]] std::string losses(const plan_layout& plan);
  [[nodiscard]] std::vector<stage_figures> of_users_stages(const plan_layout& plan);

  static constexpr auto per_stage = static_cast<std::size_t>(figure::count);
  std::vector<std::uint64_t> values;
};

/// One line on the terminal that standard error leads to, directly or through comm-run. It is wiped at the end.
class progress_line {
public:
  progress_line();
  progress_line(const progress_line&) = delete;
  progress_line& operator=(const progress_line&) = delete;
  ~progress_line();

  [[nodiscard]] bool has_terminal() const noexcept { return static_cast<bool>(terminal_); }
  void show(const std::vector<stage_figures>& stages, duration elapsed);

private:
  void draw(std::string text);

  descriptor terminal_;
  bool drawn_ = false;
};

}  // namespace comm::detail
