// The messages that libcomm sends to users' actors.
#pragma once

#include <caf/actor.hpp>
#include <caf/error.hpp>

#include <comm/request.hpp>

namespace comm {

struct sent {
  int to = -1;
  std::uint64_t tag = 0;
  std::size_t size = 0;
  /// The buffer that was sent, if it was one.
  buffer data;
  std::uint64_t id = 0;
};

struct received {
  int from = -1;
  std::uint64_t tag = 0;
  std::size_t size = 0;
  /// The buffer that the receive was given, or the message if it was given no memory.
  buffer data;
  std::uint64_t id = 0;
};

struct probed {
  int from = -1;
  std::uint64_t tag = 0;
  std::size_t size = 0;
  /// From a matched probe.
  claim message{};
  std::uint64_t id = 0;
};

/// The end of any other operation.
struct done {
  buffer data;
  std::uint64_t id = 0;
};

struct failed {
  /// The same failure twice: for `quit` and for replies, and to be read.
  caf::error reason;
  status outcome;
  int peer = -1;
  std::uint64_t tag = 0;
  /// The buffer that the operation was given.
  buffer data;
  std::uint64_t id = 0;
};

/// The answer to `comm::ask_for_room`.
struct room {
  caf::actor receiver;
  /// How much mail may be sent before asking again; 0 if the receiver has ended.
  std::size_t bytes = 0;
};

/// libcomm's failures travel in CAF's errors with their code and their message.
caf::error to_error(const status& outcome);
/// Any other error gives `errc::aborted` and CAF's description of it.
status to_status(const caf::error& reason);

}  // namespace comm
