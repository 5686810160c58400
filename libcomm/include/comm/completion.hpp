// How an operation has ended. See docs/tags-and-memory.md.
#pragma once

#include <cstdint>

#include <comm/buffer.hpp>
#include <comm/status.hpp>

namespace comm {

/// A message that a matched probe has set aside. Only a receive with this value can take it, once.
enum class claim : std::uint64_t {};

/// Every operation ends exactly once, and only then gives its memory back.
struct completion {
  /// Success, or why it has failed.
  status outcome{};
  /// The other side, by any of three names: the sender of what was received, or the receiver of what was sent.
  union {
    int peer = -1;
    int from;
    int to;
  };
  /// The message's tag.
  std::uint64_t tag = 0;
  /// The message's length in bytes, also when it was truncated.
  std::size_t size = 0;
  /// The buffer that the operation was given, or the message if a receive was given no memory.
  buffer data{};
  /// What the caller set with `id`.
  std::uint64_t id = 0;
  /// From a matched probe.
  claim message{};
};

// The results of operations that give no value. They have types of their own so that handlers of mail can tell them
// apart. Each says all that the one before it says, and derives from it, so any two have a common type.

/// Says how an operation has ended.
struct done : completion {
  /// A success.
  done() noexcept = default;
  /// Takes over a completion.
  done(completion&& end) noexcept : completion{std::move(end)} {}
  /// Copies one.
  done(const completion& end) noexcept : completion{end} {}
};

/// Also has a message's peer, tag and size.
struct sent : done {
  /// As those of `done`.
  using done::done;
};

/// Also has the claim of a matched probe.
struct probed : sent {
  using sent::sent;
};

/// The message's bytes have arrived too.
struct received : probed {
  using probed::probed;
};

}  // namespace comm
