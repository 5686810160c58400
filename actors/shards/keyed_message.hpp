// The one type of message that the ranks' shard actors exchange.
#pragma once

#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>

#include "actors/caf/compat.hpp"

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
  // Only on the wire
  types,  ///< numbers a list of types
};

struct keyed_head {
  static constexpr std::uint8_t is_request = 1;
  static constexpr std::uint8_t is_once = 2;
  static constexpr std::uint8_t is_urgent = 4;
  /// Its caller is no member, or is about to leave.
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
  /// The worker that has made it; 0 until it is named.
  std::uint64_t caller = 0;
  std::uint64_t number = 0;
  /// The caller will repeat no request to this key with a lower number.
  std::uint64_t floor = 0;
};

/// The types of a message's values. Ranks pass them on by name, and only the one that decodes the values needs to know
/// them. On the loop.
struct value_types : boost::intrusive_ref_counter<value_types, boost::thread_unsafe_counter> {
  explicit value_types(bytes_view encoded) : names{encoded.begin(), encoded.end()} {}

  bytes names;
  /// Nothing until this rank has looked them up.
  std::optional<signature> known;
};

using value_types_ptr = boost::intrusive_ptr<value_types>;

/// Bytes that need no allocation while they are few.
class message_body {
public:
  message_body() = default;
  explicit message_body(bytes_view data) { assign(data); }

  void assign(bytes_view data) {
    size_ = data.size();
    if (size_ > few_.size()) return many_.assign(data.begin(), data.end());
    copy_bytes(few_.data(), data.data(), size_);
  }
  /// Empties the writer, which keeps its memory unless that is large.
  void take_from(byte_writer& out) {
    if (out.view().size() > largest_copied) {
      many_ = out.take();
      size_ = many_.size();
    } else {
      assign(out.view());
      out.clear();
    }
  }
  [[nodiscard]] bytes_view view() const noexcept {
    return size_ > few_.size() ? bytes_view{many_} : bytes_view{few_.data(), size_};
  }

private:
  static constexpr std::size_t largest_copied = std::size_t{1} << 20;

  std::size_t size_ = 0;
  std::array<std::byte, 48> few_{};
  bytes many_;
};

struct keyed_message {
  keyed_head head;
  /// Only for mail that is relayed or `is_once`.
  call_id call{};
  /// The kind, a zero, and the key.
  std::string label{};
  /// Null unless the body is values.
  value_types_ptr types{};
  message_body body{};
  /// The actors that the body names.
  std::vector<caf::strong_actor_ptr> handles{};
  caf::strong_actor_ptr sender{};
};

}  // namespace comm::detail
