// The messages that libcomm sends to users' actors. They are plain values, which a handler may take by reference and
// move from. The fields are those of `comm::completion`.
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
  /// How much mail may be sent before asking again; 0 if the receiver has ended. An actor of this process has no
  /// limit, and always has room for 4 MiB.
  std::size_t bytes = 0;
};

/// libcomm's failures travel in CAF's errors with their code and their message.
caf::error to_error(const status& outcome);
/// CAF's `request_timeout` gives `errc::timed_out`, and any other error `errc::aborted`, with CAF's description of it.
status to_status(const caf::error& reason);

/// For logs, and for CAF's report of a message that no handler takes.
std::string to_string(const buffer& data);
std::string to_string(const sent& message);
std::string to_string(const received& message);
std::string to_string(const probed& message);
std::string to_string(const done& message);
std::string to_string(const failed& message);
std::string to_string(const room& message);

}  // namespace comm
