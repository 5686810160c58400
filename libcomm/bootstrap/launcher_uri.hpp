// How a rank connects to comm-run.
//
// comm-run listens on an abstract datagram socket. A rank sends it one datagram with the job's token and one end of a
// new socket pair, which becomes the rank's channel. The abstract name works behind a wrapper that closes descriptors.
// An inherited socket from comm-run's network namespace works behind a wrapper that enters another.
#pragma once

#include <optional>
#include <string>

#include "libcomm/bootstrap/channel.hpp"
#include "libcomm/key.hpp"

namespace comm::detail {

/// Raise it with every change to the URI, the connect request or the messages that follow.
inline constexpr std::uint32_t launcher_version = 5;

/// The value of `COMM_LAUNCHER`.
struct launcher_uri {
  int rank = 0;
  int socket = -1;
  /// Detects that the descriptor `socket` was closed and its number reused.
  std::uint64_t socket_inode = 0;
  std::uint64_t listener_id = 0;
  secret_key token{};
  /// Tells this run of the rank from earlier ones, whose requests may still be on their way.
  int restarts = 0;

  [[nodiscard]] std::string encode() const;
  /// Throws `comm::error` if the text is malformed or of another version.
  static launcher_uri decode(std::string_view text);
};

/// The body of `channel_topic::welcome`.
struct launcher_welcome {
  std::int32_t size;
  std::int32_t cpus;
  secret_key job_key;
  std::uint64_t pid_namespace;
  std::int64_t pid;
  /// Each is 0 or 1.
  std::int32_t restarts_ranks;
  std::int32_t joins_late;
};

/// The body of `channel_topic::put_out`.
struct put_out_request {
  std::int64_t rank;
  std::uint64_t record_fingerprint;
};

/// The body of `channel_topic::abort`.
struct abort_notice {
  /// 0 from a rank that has only heard of the abort.
  std::int64_t is_origin;
  /// How long the rank may take to end.
  std::chrono::nanoseconds limit;
};

struct rank_connection {
  int rank;
  descriptor socket;
  std::uint64_t report;
  std::int64_t restarts;
};

std::uint64_t inode_of_descriptor(int fd) noexcept;

/// The rank's side: gives its channel's socket. Throws `comm::error`. If `report` is not 0 the process does not join,
/// and only asks whether another rank has reported the error with that fingerprint.
descriptor connect_to_launcher(const launcher_uri& uri, deadline end, std::uint64_t report = 0);

/// comm-run's side: gives the non-blocking listening socket.
descriptor listen_for_ranks(std::uint64_t listener_id);
/// Reads one connect request. Gives nothing unless it holds the token and a socket. Throws if out of descriptors.
std::optional<rank_connection> accept_rank(int listener, const secret_key& token);

}  // namespace comm::detail
