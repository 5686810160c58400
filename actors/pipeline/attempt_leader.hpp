#pragma once

#include "actors/pipeline/pipeline_actor.hpp"

namespace comm::detail {

/// A process of the job: its rank, and how many have had that rank before.
using process_id = std::pair<int, int>;

inline std::uint64_t bits_of(process_id which) noexcept {
  return static_cast<std::uint64_t>(which.first) << 32 | static_cast<std::uint32_t>(which.second);
}

inline process_id process_in(std::uint64_t bits) noexcept {
  return {static_cast<int>(bits >> 32), static_cast<int>(bits & 0xffffffff)};
}

/// Decides who takes part in each attempt. The runner that holds the plan's name in the job has it, so there is one at
/// a time. A runner enrols whenever it has no attempt, and the next starts once all that could still be in one have.
class attempt_leader {
public:
  /// `founders` are the ranks to wait for even if they have never taken part.
  attempt_leader(pipeline_actor& runner, std::vector<int> founders);

  /// Throws `comm::error`.
  void on_enrol(const pipeline_message& request);

private:
  struct enrolment {
    caf::actor runner;
    std::uint64_t host = 0;
  };

  void consider();
  void start(const std::set<process_id>& taking_part);
  void end_with(const status& failure);
  void tell_ending();

  pipeline_actor& runner_;
  const std::set<int> founders_;
  const process_id own_;
  std::map<process_id, enrolment> enrolled_;
  std::set<process_id> watched_;
  /// Those of the last attempt.
  std::set<process_id> previous_;
  std::uint64_t attempts_ = 0;
  /// The runner on the first rank of the attempt that this leader has started last.
  caf::actor first_;
  std::string last_failure_;
  state_parts ending_;

  std::optional<time_point> waiting_since_;
  bool is_polling_ = false;
  /// Attempts in a row with the same ranks.
  int repeats_ = 0;
};

}  // namespace comm::detail
