#pragma once

#include <set>

#include "actors/pipeline/outlet.hpp"

namespace comm::detail {

/// A replica's input: the batches that wait for it, and the credits that it owes. After a farm it also restores the
/// order and drops repeated results. Among the batches it gives the lowest watermark of its lanes, and a barrier once
/// that has come on all of them. Calls throw `comm::error`.
class inlet {
public:
  /// An edge, and a replica at its start.
  using lane_id = std::pair<std::uint32_t, std::uint32_t>;

  inlet(const plan_layout& plan, const placed_stage& stage, std::uint32_t index, parcel_sender send);

  void connect(lane_id from, const caf::actor& sender) { lanes_.at(from).sender = sender.address(); }
  /// Lets the senders start.
  void open();
  void on_message(pipeline_message message);
  /// Nothing more will come.
  void end_lane(lane_id from);
  [[nodiscard]] bool has_ended(lane_id from) const { return lanes_.at(from).ended; }

  void drop_waiting() noexcept { waiting_.clear(); }

  std::optional<pipeline_message> next();
  /// The batch is done; its sender may make the next one this large.
  void acknowledge(const pipeline_message& done, duration took, std::size_t next_items);
  [[nodiscard]] bool is_drained() const noexcept;

private:
  struct lane {
    /// Weak, because the sender holds this replica.
    caf::actor_addr sender;
    std::size_t held = 0;
    /// One more than the number of its latest results.
    std::uint64_t reached = 0;
    bool ended = false;
    event_time watermark = earliest;
    /// What has come behind a barrier that other lanes have yet to bring.
    std::optional<std::vector<pipeline_message>> behind_barrier{};
  };

  void hold_back(lane& from, pipeline_message message) const;
  void pass_marks();
  void add_mark(pipeline_verb kind, std::uint64_t number);
  [[nodiscard]] bool brings_marks(const lane_id& id, const lane& from) const noexcept {
    return !from.ended && (farm_ == nullptr || id != numberer_);
  }

  void answer(const lane& to, pipeline_message message) {
    send_(caf::actor_cast<caf::actor>(to.sender), std::move(message));
  }
  [[nodiscard]] bool is_repeated(std::uint64_t number);
  [[nodiscard]] bool is_result(const pipeline_message& message) const noexcept {
    return farm_ != nullptr && message.kind == pipeline_verb::numbered_items;
  }

  std::uint32_t index_;
  std::size_t window_;
  parcel_sender send_;
  std::map<lane_id, lane> lanes_;
  /// By the number of the result that they are or that they precede. All have 0 unless the order is kept.
  std::multimap<std::pair<std::uint64_t, bool>, pipeline_message> waiting_;

  bool is_timed_;
  event_time watermark_ = earliest;
  /// The checkpoint whose barrier has come on some lanes.
  std::optional<std::uint64_t> barrier_;

  // A collector's
  const placed_stage* farm_ = nullptr;
  lane_id numberer_;
  std::uint64_t next_number_ = 0;
  /// All results below it have come, except the missing ones.
  std::uint64_t seen_until_ = 0;
  std::set<std::uint64_t> missing_;
};

}  // namespace comm::detail
