// The frames that carry actors' mail. Beside `mail`, they are control heads:
//
//   signature(small)  + type labels    numbers a list of types, before its first use
//   mail_credit(id, size)              the actor `id` has handled that much
//   holds + hold_changes               what the sender's proxies need of the receiver's actors; see ref_tracker.hpp
//   ref_sync(id), ref_synced(id)       asks, and answers, whether the handles sent so far are held
//   handles + actor names              the handles that the next notice names
//   down(id) + reason                  the actor has ended; it comes behind all its mail
//   link(id, offset), unlink(...)      between the receiver's actor `id` and the sender's actor `offset`
//   delegated(id, offset, size)        the request `offset` of the actor `id` has gone on to the worker `size`
//   mail_mark(size), mail_marked       asks, and answers, whether all of `size` messages have been delivered
//   mail_probe(id, offset, size)       asks what the actor `id` does, for the backlog `size` of the worker `offset`;
//                                      `small` counts the backlogs that it has been passed along
//   mail_state(id, offset, size)       answers for the backlog `offset`: `size` messages are queued; `small` has flags
#pragma once

#include <comm/detail/type_table.hpp>

#include "libcomm/protocol/frames.hpp"

namespace comm::detail {

inline constexpr std::size_t most_attachments = 256;
inline constexpr std::size_t most_values = 65534;
/// A connection's lists of types are kept for its life: their number, the bytes of one, and the bytes of all.
inline constexpr std::size_t most_signatures = 1 << 16;
inline constexpr std::size_t longest_signature = std::size_t{1} << 20;
inline constexpr std::size_t most_signature_bytes = std::size_t{16} << 20;
/// A longer body is attached too.
inline constexpr std::size_t longest_inline_body = (std::size_t{32} << 10) - 256;

/// In place of a list of types, for mail whose bytes the receiving rank's `key_service` reads. With the second, a list
/// of handles comes before those.
inline constexpr std::uint32_t packed_signature = most_signatures;
inline constexpr std::uint32_t packed_with_handles = packed_signature + 1;

/// Followed by the message id and the sender's worker where the flags say so, the attachments, and the body. A run has
/// none of those but the bodies of its messages, after their number as 32 bits.
struct mail_head {
  static constexpr std::uint8_t has_message_id = 1;
  static constexpr std::uint8_t has_third_party_sender = 2;
  static constexpr std::uint8_t body_is_attached = 4;
  static constexpr std::uint8_t is_run = 8;

  frame_kind kind = frame_kind::mail;
  std::uint8_t flags = 0;
  std::uint16_t attachments = 0;
  std::uint32_t signature = 0;
  std::uint64_t to = 0;
  std::uint64_t from = 0;
};

/// What a process needs of a peer's actor.
enum class hold : std::uint64_t {
  none,
  weak,    ///< its `down`, for a monitor, a link or an address
  strong,  ///< also that it lives, for a handle
};

struct hold_change {
  std::uint64_t id;
  hold level;
};

struct attachment_head {
  bulk_ref ref;
  std::uint64_t holder = 0;
};

/// What a message costs until it has been handled: its bookkeeping, and its bytes.
constexpr std::size_t mail_cost(std::size_t bytes_in_all, std::size_t messages = 1) noexcept {
  return 256 * messages + bytes_in_all;
}

/// A receiver returns credit in lumps of this size; so a sender with less in flight may send anything.
constexpr std::size_t credit_lump(std::size_t budget) noexcept {
  return budget / 4;
}

/// What one peer may have in flight to all of a worker's actors. It falls as more peers share the worker.
constexpr std::size_t total_mail_budget(std::size_t budget, std::size_t peers) noexcept {
  return budget * std::max<std::size_t>(16 / peers, 4);
}

/// The flags of a `mail_state`.
struct receiver_state {
  static constexpr std::uint32_t idle = 1;
  static constexpr std::uint32_t has_skipped = 2;
  static constexpr std::uint32_t blocking = 4;
  /// It has an open request to an actor of the prober.
  static constexpr std::uint32_t awaits_prober = 8;
};

void put_signature(byte_writer& out, const signature& types);
/// Throws `comm::error` that names a type that is not known, or that has another layout here.
signature get_signature(byte_reader& in, type_table& known);

}  // namespace comm::detail
