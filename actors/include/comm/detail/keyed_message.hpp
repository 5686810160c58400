// The one type of message that the ranks' shard actors exchange.
#pragma once

#include <comm/compat.hpp>
#include <comm/detail/codec.hpp>

namespace comm::detail {

enum class keyed_verb : std::uint8_t {
  // To a shard's owner. These wait for credit, and keep their order.
  mail,
  mark,     ///< asks for `marked`, behind all mail that is returned
  relayed,  ///< a client's mail, for its entry rank to route
  // To the mail's origin
  returned,  ///< the mail was for an earlier epoch, and has had no effect
  marked,
  answer,
  // Between a shard's owner and its followers
  copy,     ///< as `records`, but the follower first drops what it has
  records,  ///< labels with their records; `number` is the shard's version with them, or 0 within a copy
  stored,   ///< the follower has that version
  drop,
};

struct keyed_head {
  static constexpr std::uint8_t is_request = 1;
  static constexpr std::uint8_t is_once = 2;
  static constexpr std::uint8_t is_urgent = 4;
  static constexpr std::uint8_t is_from_client = 8;

  [[nodiscard]] bool has(std::uint8_t flag) const noexcept { return (flags & flag) != 0; }

  keyed_verb verb = keyed_verb::mail;
  std::uint8_t flags = 0;
  std::uint16_t shard = 0;
  /// The member that sends it, or none between a client and its entry rank.
  std::uint32_t from = 0;
  /// The sender has applied so many entries of the job's log. The receiver waits until it has too.
  std::uint64_t index = 0;
  std::uint64_t epoch = 0;
  /// Counts an origin's mail, or a shard's versions.
  std::uint64_t number = 0;
};

/// Names a request that may be repeated.
struct call_id {
  /// The worker that has made it.
  std::uint64_t caller = 0;
  std::uint64_t number = 0;
  /// The caller will repeat no request to this key with a lower number.
  std::uint64_t floor = 0;
};

struct keyed_message {
  keyed_head head;
  /// Only for mail that is relayed or `is_once`.
  call_id call{};
  /// The kind, a zero, and the key.
  std::string label{};
  bytes body{};
  /// The actors that the body names.
  std::vector<caf::strong_actor_ptr> handles{};
  caf::strong_actor_ptr sender{};
};

template <>
void encoder::save<keyed_message>(const keyed_message& value);
template <>
void decoder::load<keyed_message>(keyed_message& value);

}  // namespace comm::detail

// CAF's serializers never see it; libcomm's codec does, by the two functions above.
COMM_DETAIL_LOCAL_MESSAGE(40, comm::detail::keyed_message)
