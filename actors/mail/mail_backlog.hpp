#pragma once

#include <list>
#include <map>

#include "actors/mail/mail_frames.hpp"

namespace comm::detail {

/// An actor's worker, which is 0 for this one, and its id there. Zeros stand for no sender.
using sender_key = std::pair<worker_id, caf::actor_id>;

/// All of an outgoing message, or of a run, but the values.
struct outgoing_cover {
  mail_head head;
  caf::message_id id = caf::make_message_id();
  worker_id third_party = 0;
  std::size_t cost = 0;
  /// Above 1 for a run.
  std::uint32_t count = 1;

  [[nodiscard]] sender_key sender() const noexcept { return {third_party, head.from}; }
  [[nodiscard]] std::size_t size() const noexcept { return cost - mail_cost(0, count); }
  /// By its number, because CAF 0.17 compares ids with a subtraction that overflows.
  [[nodiscard]] bool has_own_id() const noexcept {
    return id.integer_value() != caf::make_message_id().integer_value();
  }
};

/// What few messages have beside their body.
struct mail_extras {
  std::vector<attachment> attachments;
  /// Keeps alive the attachments that lie in the message.
  std::shared_ptr<const void> keeper;
  /// The actors that its values name.
  std::vector<caf::strong_actor_ptr> handles;

  [[nodiscard]] bool empty() const noexcept { return attachments.empty() && handles.empty(); }
};

/// The mail that waits for one receiver's credit, packed: a message takes its body and about three bytes. Each sender
/// has a lane, so that its mail can leave ahead of the others'.
class mail_backlog {
public:
  /// It lasts until the next `push` or `pop`.
  struct entry {
    outgoing_cover cover;
    std::uint64_t number;
    bytes_view body;
    const caf::strong_actor_ptr& sender;
    const mail_extras& extras;
    std::size_t packed_size;
  };

  explicit mail_backlog(caf::actor_id receiver) : receiver_{receiver} {}

  /// `number` rises with each message. True if it is the sender's only one.
  bool push(const outgoing_cover& cover, std::uint64_t number, bytes_view body, const caf::strong_actor_ptr& sender,
            mail_extras extras);
  /// The sender whose message has waited longest.
  [[nodiscard]] sender_key first_sender() const { return by_age_.begin()->second; }
  [[nodiscard]] entry front(sender_key sender) const;
  /// Takes what `front` has given. True if that was the sender's last.
  bool pop(const entry& first);

  [[nodiscard]] bool empty() const noexcept { return lanes_.empty(); }
  /// 0 if none of its mail waits.
  [[nodiscard]] std::size_t cost_of(sender_key sender) const;
  [[nodiscard]] std::size_t memory() const noexcept { return memory_; }

private:
  struct rare_part {
    mail_extras extras;
    std::uint8_t flags;
    std::size_t cost;
  };

  struct lane {
    caf::strong_actor_ptr sender;
    /// No message is split between two.
    std::list<bytes> chunks;
    std::list<rare_part> rare_parts;
    std::size_t read = 0;
    /// A message has the step from the number of the one before it.
    std::uint64_t last_pushed = 0;
    std::uint64_t last_popped = 0;
    std::size_t cost = 0;
  };

  bytes& chunk_with_room(lane& to, std::size_t size);
  [[nodiscard]] static std::size_t memory_of(const rare_part& part) noexcept;

  caf::actor_id receiver_;
  std::map<sender_key, lane> lanes_;
  /// By the number of each lane's first message.
  std::map<std::uint64_t, sender_key> by_age_;
  std::size_t memory_ = 0;
};

}  // namespace comm::detail
