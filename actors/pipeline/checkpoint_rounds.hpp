#pragma once

#include "actors/pipeline/checkpoint_keeper.hpp"

namespace comm::detail {

/// The coordinator's side of checkpoints. One is under way at a time, in three rounds with all ranks: barrier and
/// stored; manifest and noted, or with a directory the manifest's write; commit and committed. So no sink shows output
/// that a recovery could take back. The loss of any rank ends the attempt. Calls throw `comm::error`.
class checkpoint_rounds {
public:
  using sender = std::function<void(const pipeline_message&)>;

  checkpoint_rounds(pipeline_actor& coordinator, sender to_all);

  void on_hello(std::size_t place, const pipeline_message& hello);
  /// Finds the newest checkpoint that is whole, and checks that it fits the plan and its input. Then sends the roster,
  /// which has the readers' surveys, and starts taking checkpoints.
  void start(pipeline_message roster);
  void on_message(const pipeline_message& message);
  /// Calls `then` when a checkpoint that starts after this call has been committed, and takes no more.
  void take_last(std::function<void()> then);
  void halt() noexcept { step_ = step::halted; }

  [[nodiscard]] std::uint64_t committed() const noexcept { return newest_.id.number; }

private:
  enum class step { starting, resting, storing, noting, committing, halted };

  void start_in_memory(pipeline_message roster);
  void start_from(pipeline_message roster, const starting_point& point);
  void adopt(manifest found, pipeline_message& roster);
  void rest(duration time);
  void take();
  void publish();
  void commit();
  void count_answer();

  pipeline_actor& coordinator_;
  const plan_layout& plan_;
  const attempt& attempt_;
  sender to_all_;
  step step_ = step::starting;

  /// What the ranks have in memory.
  std::optional<manifest> offered_;
  std::map<checkpoint_id, std::map<std::uint64_t, std::uint64_t>> holders_;

  manifest newest_;
  manifest next_;
  std::size_t answers_left_ = 0;
  bool is_wanted_ = false;
  std::function<void()> after_last_;
  bool is_last_ = false;
};

}  // namespace comm::detail
