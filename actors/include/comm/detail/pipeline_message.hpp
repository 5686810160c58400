// The one type of message that a pipeline's actors exchange.
#pragma once

#include <comm/compat.hpp>
#include <comm/detail/stage_body.hpp>

namespace comm::detail {

enum class pipeline_verb : std::uint8_t {
  // Between replicas. `edge` and `sender` say which lane.
  items,
  numbered_items,  ///< `number` counts the batches of a farm
  watermark,       ///< no later item of this lane has a time before `number`
  barrier,         ///< checkpoint `number` holds all that came before; from the coordinator, it starts that checkpoint
  end,
  open,     ///< the receiver is ready, and `number` is its window
  credit,   ///< a batch is done; it took `number` ns, and the next may have `limit` items
  settled,  ///< the collector has used the results of batch `number`
  attach,   ///< a channel's writer, with its type in `text`
  // Between replicas, directors and the coordinator. Directors give their place in `sender`.
  hello,
  roster,
  figures,
  finished,
  trouble,
  halt,
  halted,
  over,
  stopped,       ///< the sink that is stage `number` wants no more, and `text` names who decided that
  retire,        ///< the same, from the coordinator; with the `edge` of a channel, from its reader
  draining,      ///< the job is stopping; news of progress may cross `number` more channels
  clock,         ///< the watermark of the replica of stage `edge` that gives event time
  group_clock,   ///< the lowest of those in the group `edge`
  lease_wanted,  ///< the reader `edge` asks for input; `numbers` has a partition, a beginning and an end
  lease,         ///< the answer, in the same form
  // Checkpoints, each with its `number`
  checkpoint_wanted,  ///< a sink holds much output
  snapshot,           ///< a replica's `parts`; with the number 0, those that it has ended with
  copy,               ///< parts for a second rank to keep, or ones that it has asked for
  copied,
  fetch,
  stored,  ///< a rank's parts are safe; `numbers` lists them
  manifest,
  noted,
  commit,
  committed,
  // Between the runners of a plan with checkpoints
  enrol,
  attempt,
  take_in,  ///< a rank waits to take part, so the attempt ends at its next checkpoint
  /// A request, which is answered when its receiver ends.
  await_end,
};

struct pipeline_message {
  pipeline_verb kind = pipeline_verb::items;
  std::uint32_t edge = 0;
  std::uint32_t sender = 0;
  std::uint64_t number = 0;
  std::uint64_t limit = 0;
  std::string text{};
  std::vector<std::uint64_t> numbers{};
  std::vector<caf::actor> actors{};
  state_parts parts{};
  /// Within a rank the items are handed over as they are. From another they come encoded, as only their stage knows
  /// their type.
  batch_ptr items{};
  bytes encoded{};
  std::vector<attachment_holder> attachments{};
  /// The actors that the encoded items name, which must stay reachable until those are decoded.
  std::vector<caf::strong_actor_ptr> named_actors{};

  /// On the loop. Throws `comm::error`.
  batch_ptr unpack(const item_type& type, codec_context& context);
};

template <>
void encoder::save<pipeline_message>(const pipeline_message& value);
template <>
void decoder::load<pipeline_message>(pipeline_message& value);

/// Why a pipeline ends.
struct end_cause {
  /// `errc::cancelled` with a stage's name stands for that stage's early stop.
  status cause;
  /// The place of the rank whose loss it is.
  std::optional<std::size_t> lost{};

  [[nodiscard]] pipeline_message as(pipeline_verb kind) const;
  static end_cause in(const pipeline_message& message);
  [[nodiscard]] bool is_failure() const noexcept { return !cause.ok() && cause.code() != errc::cancelled; }
};

/// Throws `errc::protocol_error` unless a message is as it should be.
void expect_of_peer(bool condition);

}  // namespace comm::detail

// CAF's serializers never see it; libcomm's codec does, by the two functions above.
COMM_DETAIL_LOCAL_MESSAGE(32, comm::detail::pipeline_message)
