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
  status outcome{};
  /// The other side, by any of three names: the sender of what was received, or the receiver of what was sent.
  union {
    int peer = -1;
    int from;
    int to;
  };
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

// The results of operations that give no value. They have types of their own so that handlers can tell them apart.

struct sent : completion {
  sent() noexcept = default;
  sent(completion&& end) noexcept : completion{std::move(end)} {}
  sent(const completion& end) noexcept : completion{end} {}
};

struct received : completion {
  received() noexcept = default;
  received(completion&& end) noexcept : completion{std::move(end)} {}
  received(const completion& end) noexcept : completion{end} {}
};

struct probed : completion {
  probed() noexcept = default;
  probed(completion&& end) noexcept : completion{std::move(end)} {}
  probed(const completion& end) noexcept : completion{end} {}
};

/// The end of any other operation.
struct done : completion {
  done() noexcept = default;
  done(completion&& end) noexcept : completion{std::move(end)} {}
  done(const completion& end) noexcept : completion{end} {}
};

}  // namespace comm
