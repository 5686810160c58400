// The layout of a rank's stats segment. The rank's loop writes it with plain stores, and never bases a decision on it.
// A reader in another process can copy it at any time, so each word is valid but two words may be inconsistent.
//
// [published] the rank releases `version` last; a reader, which copies with pread, skips a head whose version is 0.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace comm::detail {

/// The memfd's name, by which readers find it among a process's descriptors.
inline constexpr const char* stats_label = "libcomm-board";
/// Raise it with every change to the layout. The offsets of `version` and `pid` never change.
inline constexpr std::uint32_t stats_version = 1;

enum class rank_phase : std::uint8_t { starting, held, working, finished, ending };

template <std::size_t Size>
struct fixed_text {
  std::array<char, Size> letters;

  void assign(std::string_view text) noexcept { letters[text.copy(letters.data(), Size - 1)] = '\0'; }
  /// Safe to show on a terminal.
  [[nodiscard]] std::string printable() const {
    std::string text;
    for (const char letter : letters) {
      if (letter == '\0') break;
      text += letter >= ' ' && letter <= '~' ? letter : '?';
    }
    return text;
  }
};

struct alignas(64) stats_head {
  static constexpr std::uint64_t in_callback = ~std::uint64_t{0};

  std::uint32_t version;
  /// The pid in the rank's own namespace. Readers use it to skip forked children, which inherit the segment.
  std::int32_t pid;
  std::uint64_t job;
  std::int32_t rank;
  std::int32_t size;
  fixed_text<72> host;
  fixed_text<64> program;
  fixed_text<16> launcher;
  std::uint64_t root;

  /// Times are nanoseconds of the steady clock.
  std::int64_t started;
  std::int64_t last_turn;
  /// The actor whose handler the loop is in, `in_callback`, or 0.
  std::uint64_t running;
  std::uint8_t asleep;
  rank_phase phase;
  std::uint32_t rows_used;
  std::uint32_t slots_used;
};

struct traffic {
  std::uint64_t messages;
  std::uint64_t bytes;

  void add(std::size_t size, std::size_t count = 1) noexcept {
    messages += count;
    bytes += size;
  }
  void remove(std::size_t size, std::size_t count = 1) noexcept {
    messages -= count;
    bytes -= size;
  }
};

enum class peer_state : std::uint8_t { unused, connecting, connected, lost };

/// One for each peer number.
struct alignas(64) peer_row {
  traffic sent;
  traffic received;
  /// One for the users' credit pool, and one for the collectives'.
  std::array<std::uint64_t, 2> tag_credit_used;
  /// The credit in use for the actor that most recently was sent mail or returned credit.
  std::uint64_t mail_credit_used;
  std::uint64_t tag_budget;
  std::uint64_t mail_budget;
  traffic tag_backlog;
  traffic mail_backlog;
  traffic link_backlog;
  traffic unexpected;
  peer_state state;
  fixed_text<8> link;
  fixed_text<8> memory;
};

/// The first values are those of `op`, plus 1.
enum class wait_kind : std::uint8_t {
  none,
  recv,
  probe,
  matched_probe,
  recv_claimed,
  withdraw,
  task,
  send,
  put,
  get,
  flush,
  fence,
  close,
  abort,
  reply,
  mail,
};

inline std::string_view name_of(wait_kind kind) noexcept {
  constexpr std::array names{"",    "recv", "probe", "probe", "recv",  "withdraw", "task",  "send",
                             "put", "get",  "flush", "fence", "close", "close",    "reply", "mail"};
  return static_cast<std::size_t>(kind) < names.size() ? names[static_cast<std::size_t>(kind)] : "";
}

constexpr bool is_collective(std::uint32_t context) noexcept {
  return context % 2 != 0;
}

/// One pending operation.
struct alignas(64) wait_slot {
  wait_kind kind;
  std::int32_t peer;
  std::uint32_t context;
  /// The tag. For a reply it is the waiting actor, and for mail the receiving actor.
  std::uint64_t tag;
  std::uint64_t mask;
  std::uint64_t size;
  /// Set only for a task.
  fixed_text<88> title;
};

/// Pages that are never written take no memory.
struct stats_layout {
  static constexpr std::size_t slot_count = 4096;
  /// Rows for peers from outside the job. Peer numbers are never reused, so peers beyond this count get no row.
  static constexpr std::size_t guest_rows = 4096;

  stats_head head;
  std::array<wait_slot, slot_count> slots;
  // The rows follow.
};

}  // namespace comm::detail
