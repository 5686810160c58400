// The messages that libcomm sends to users' actors, beside the results of operations. They are plain values, which a
// handler may take by reference and move from.
#pragma once

#include <caf/actor.hpp>
#include <caf/error.hpp>

#include <comm/operation.hpp>

namespace comm {

/// In place of an operation's result. It has the failure twice: as `outcome`, to be read, and as `reason`, for `quit`
/// and for replies.
struct failed : completion {
  failed() noexcept = default;
  /// For an operation that has ended so.
  explicit failed(completion end);

  /// The `outcome` as CAF's error.
  caf::error reason;
};

/// The answer to `comm::ask_for_room`.
struct room {
  /// The actor that was asked about.
  caf::actor receiver;
  /// How much mail may be sent before asking again; 0 if the receiver has ended. An actor of this process has no
  /// limit, and always has room for 4 MiB.
  std::size_t bytes = 0;
};

/// libcomm's failures travel in CAF's errors with their code, their message and their rank.
caf::error to_error(const status& outcome);
/// CAF's `request_timeout` gives `errc::timed_out`, and any other error `errc::aborted`, with CAF's description of it.
status to_status(const caf::error& reason);

/// For logs, and for CAF's report of a message that no handler takes.
std::string to_string(const buffer& data);
/// With the peer, the tag and the size.
std::string to_string(const sent& message);
/// With the peer, the tag and the size.
std::string to_string(const received& message);
/// With the peer, the tag and the size.
std::string to_string(const probed& message);
/// For logs.
std::string to_string(const done& message);
/// With the failure's message.
std::string to_string(const failed& message);
/// With the bytes.
std::string to_string(const room& message);

}  // namespace comm
