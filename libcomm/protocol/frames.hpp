// The wire format above a link. Each frame starts with one of these heads; all numbers are little-endian.
#pragma once

#include <comm/detail/bytes.hpp>

#include "libcomm/driver.hpp"

namespace comm::detail {

enum class frame_kind : std::uint8_t {
  // Any frame that is too long for the link
  fragment = 1,
  // The connection
  greeting,
  goodbye,
  notice,
  // Tagged messages
  eager,
  offer,
  tag_credit,
  starved,
  finished,
  // Bulk data
  want,
  chunk,
  help,
  helped,
  taken,
  recall,
  revoked,
  segment,
  forget_segment,
  // One-sided memory
  read,
  write,
  write_chunk,
  read_chunk,
  accessed,
  quiesce,
  quiesced,
  region_key,
  update,
  // Actors
  signature,
  mail,
  mail_credit,
  holds,
  ref_sync,
  ref_synced,
  handles,
  down,
  link,
  unlink,
  delegated,
  mail_mark,
  mail_marked,
  introduction,
  mail_probe,
  mail_state,
  // Tracing
  send_time,
};

/// What a peer wrote wrong. It closes the connection.
[[noreturn, gnu::noinline]] inline void malformed(std::string_view what) {
  throw error{errc::protocol_error, "it sent " + std::string{what}};
}

template <plain Head>
Head read_head(byte_reader& in) {
  const auto head = in.get<Head>();
  if (!in.ok()) malformed("a frame that is cut short");
  return head;
}

/// Serves every kind that only carries a few numbers; its users say what they mean.
struct control_head {
  frame_kind kind{};
  errc code = errc::ok;
  std::uint16_t unused = 0;
  std::uint32_t small = 0;
  std::uint64_t id = 0;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

/// A piece of a frame that is `size` bytes long. The pieces follow each other with nothing between.
struct fragment_head {
  frame_kind kind = frame_kind::fragment;
  std::array<std::uint8_t, 7> unused{};
  std::uint64_t size = 0;
};

/// Followed by the payload if eager, and by a `bulk_ref` if an offer.
struct tag_head {
  frame_kind kind{};
  std::array<std::uint8_t, 3> unused{};
  std::uint32_t context = 0;
  std::uint64_t tag = 0;
};

/// Made of whole words, because a CPU stalls when it reads a word that it has just written in parts.
inline tag_head eager_head(std::uint32_t context, std::uint64_t tag) noexcept {
  return std::bit_cast<tag_head>(std::array{std::uint64_t{context} << 32 | std::uint64_t(frame_kind::eager), tag});
}

/// A piece of bulk data. One cache line long, so that the data behind it is aligned in a ring.
struct chunk_head {
  frame_kind kind{};
  std::array<std::uint8_t, 7> unused{};
  std::uint64_t id = 0;
  std::uint64_t offset = 0;
  std::array<std::uint64_t, 5> padding{};
};

/// Data that stays with its sender until the receiver fetches it.
struct bulk_ref {
  enum class way : std::uint32_t {
    frames,  ///< only by asking
    memory,  ///< also through `key`
    shared,  ///< it lies at offset `key[0]` of the segment in `slot`, and the receiver holds it already
  };

  /// 0 if the sender expects no answer.
  std::uint64_t id = 0;
  std::uint64_t size = 0;
  way how = way::frames;
  std::uint32_t slot = 0;
  remote_key key{};
};

}  // namespace comm::detail
