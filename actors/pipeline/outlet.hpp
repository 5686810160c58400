#pragma once

#include <map>

#include <comm/detail/pipeline_message.hpp>
#include "actors/pipeline/item_queue.hpp"
#include "actors/pipeline/layout.hpp"

namespace comm::detail {

/// The edge of a channel, which is in neither plan.
inline constexpr std::uint32_t channel_edge = 0xffffffff;

using parcel_sender = std::function<void(const caf::actor&, pipeline_message)>;

/// A replica's end of one edge: it picks the receiver of each item, and sends what the credits allow. Before a farm
/// it also numbers the batches, and answers for each until the collector has settled it. Calls throw `comm::error`.
class outlet {
public:
  /// On `channel_edge`, the receiver is a channel's reader.
  outlet(const plan_layout& plan, std::uint32_t edge, std::uint32_t sender, item_type type, parcel_sender send);

  [[nodiscard]] std::uint32_t edge() const noexcept { return edge_; }
  void connect(std::size_t lane, caf::actor receiver) { lanes_[lane].receiver = std::move(receiver); }
  void connect_collector(caf::actor collector) { collector_ = std::move(collector); }

  void push(batch_ptr items);
  /// A watermark or a barrier, for all receivers.
  void push_mark(pipeline_verb kind, std::uint64_t number);
  /// A farm's results need no credit, as their input had it.
  void send_results(std::uint64_t number, batch_ptr items);
  /// The end of the stream goes once all has been taken.
  void close();
  /// The receivers want no more: drops what waits, and whatever is pushed from now on.
  void abandon();
  void on_message(const pipeline_message& message);
  /// With retry: the lane's batches go to the others. Throws if they cannot.
  void on_lost(std::size_t lane, const std::string& reason);

  [[nodiscard]] bool has_room() const noexcept;
  [[nodiscard]] bool is_empty() const noexcept;
  [[nodiscard]] bool is_done() const noexcept { return done_; }
  /// How many items the receivers want at a time.
  [[nodiscard]] std::size_t appetite() const noexcept;
  /// The items that wait here, or that a receiver has not finished.
  [[nodiscard]] std::size_t held() const noexcept { return held_; }
  /// The items that a lane has been sent and has not finished.
  [[nodiscard]] std::size_t unfinished(std::size_t lane) const noexcept;
  /// Those that `drop_oldest` has dropped since the last call.
  std::uint64_t take_dropped() noexcept { return std::exchange(dropped_, 0); }

private:
  struct lane {
    caf::actor receiver;
    /// 0 until the receiver is ready.
    std::size_t window = 0;
    /// The number of items of each batch that has not been credited.
    std::deque<std::size_t> in_flight;
    std::size_t batch_items = 1;
    std::size_t batches_done = 0;
    /// What its last batch took.
    duration pace{};
    bool lost = false;
  };

  struct unsettled_batch {
    std::size_t lane = 0;
    std::size_t size = 0;
    /// Kept for a retry.
    batch_ptr items;
    int retries = 0;
  };

  void deal(const batch_ptr& items);
  void flow();
  /// False if the queue has no mark that can go now.
  bool send_mark(std::size_t queue);
  void flow_from_shared_queue();
  void transmit(std::size_t to, batch_ptr items);
  void transmit_numbered(std::size_t to, std::uint64_t number, batch_ptr items);
  void end_if_drained();
  [[nodiscard]] std::optional<std::size_t> hungriest_lane();
  [[nodiscard]] std::size_t lane_for(batch& items, std::size_t place) const;
  [[nodiscard]] static bool has_credit(const lane& to) noexcept {
    return to.receiver && to.in_flight.size() < to.window;
  }

  std::uint32_t edge_;
  std::uint32_t sender_;
  item_type type_;
  const placed_stage* target_;
  routing route_;
  /// Its one lane leads to the replica on this rank.
  bool is_forward_;
  parcel_sender send_;
  std::vector<lane> lanes_;
  bool is_farm_;
  /// The replica that shares its rank with this source's thread.
  std::optional<std::size_t> beside_source_;
  /// The item decides the lane, by its key or its turn, or goes to all.
  bool is_routed_;
  /// One for each lane where routed items may pass each other; otherwise one.
  std::vector<item_queue> queues_;
  std::size_t turn_;
  std::size_t held_ = 0;
  std::uint64_t dropped_ = 0;
  bool closing_ = false;
  bool done_ = false;

  caf::actor collector_;
  std::uint64_t next_number_ = 0;
  std::map<std::uint64_t, unsettled_batch> unsettled_;
  std::deque<std::uint64_t> to_redo_;
};

}  // namespace comm::detail
