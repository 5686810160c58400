// What the members of a job agree on, one entry after the other.
#pragma once

#include "libcomm/membership/view.hpp"

namespace comm::detail {

/// Each with what its body holds.
enum class command_kind : std::uint8_t {
  nothing,   ///< whoever has applied it has seen all that was decided before it was submitted
  admit,     ///< a rank, and a record
  ready,     ///< the id of the root: all members know the origin, which serves from now on
  retire,    ///< the origin wants to leave
  clear,     ///< a member that is leaving, and the entry as of which the origin needs it no more
  finish,    ///< see `member_info::has_finished`
  claim,     ///< a name, and its record
  release,   ///< a name
  call,      ///< a `gathering_call`
  hurry,     ///< a `gathering_key` and the serial of a call, which waits for no more ranks to join
  withdraw,  ///< the same, for a call that is given up
  declare,   ///< a kind of keyed actor: its name, the id of its store, and its state's layout
  place,     ///< `shard_move`s, for shards that the origin owns
};

struct command {
  static constexpr std::size_t longest_body = std::size_t{128} << 10;

  member_id origin = no_member;
  /// Counts the origin's commands from 1, so that each takes effect once, and in order.
  std::uint64_t serial = 0;
  command_kind kind = command_kind::nothing;
  bytes body;

  [[nodiscard]] std::size_t cost() const noexcept { return 17 + body.size(); }
};

struct log_entry {
  /// They take effect before the commands.
  std::vector<std::pair<member_id, departure>> removals;
  std::vector<command> commands;

  void encode(byte_writer& out) const;
  static log_entry decode(byte_reader& in);
};

void put_commands(byte_writer& out, const std::vector<command>& commands);
std::vector<command> get_commands(byte_reader& in);

template <class Items, class Put>
void put_list(byte_writer& out, const Items& items, Put put) {
  out.put(static_cast<std::uint32_t>(std::size(items)));
  for (const auto& each : items) put(each);
}

/// `get` must read something, so that a false count soon fails the reader.
template <class Get>
void get_list(byte_reader& in, Get get) {
  for (auto left = in.get<std::uint32_t>(); left != 0 && in.ok(); --left) get();
}

inline bytes get_bytes(byte_reader& in) {
  const bytes_view block = in.get_block();
  return {block.begin(), block.end()};
}

}  // namespace comm::detail
