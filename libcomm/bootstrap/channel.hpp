// Framed bootstrap messages over a stream socket.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <vector>

#include <comm/detail/bytes.hpp>

#include "libcomm/os/descriptor.hpp"

namespace comm::detail {

namespace tls {
class session;
}

using deadline = std::chrono::steady_clock::time_point;

/// The time point `time` from now. It never overflows.
deadline deadline_in(std::chrono::nanoseconds time);
/// The time left, as a `poll` timeout. 0 once `end` has passed.
int milliseconds_until(deadline end);
/// Waits for `poll` events. False if the deadline came first.
bool wait_until_ready(int fd, short events, deadline end);

inline constexpr std::size_t max_record_size = std::size_t{1} << 20;
inline constexpr std::size_t max_table_size = std::size_t{1} << 30;

/// After its start timeout, a rank waits this long to be told which ranks are missing.
inline constexpr std::chrono::seconds explanation_time{5};

/// "Up" is towards comm-run, or towards rank 0 of a rendezvous.
enum class channel_topic : std::uint32_t {
  welcome = 1,   ///< down: the receiver is admitted
  outsider,      ///< down: the receiver is only a child of the rank
  record,        ///< up: one rank's share of an exchange
  table,         ///< down: all the records
  overdue,       ///< up: the sender's time limit, as text, has passed
  failure,       ///< down: why the job cannot start
  goodbye,       ///< up
  abort,         ///< up: an `abort_notice`
  exiting = 11,  ///< up: comm-run only, see `bootstrap::announce_exit`
  duplicate,     ///< down: comm-run only; another rank has made the same report
  member,        ///< up: comm-run only; the sender has its first view
  gate_closed,   ///< up: comm-run only; the sender lets nobody in any more
  put_out,       ///< up: comm-run only; a `put_out_request`
  rank_gone,     ///< down: comm-run only; this rank has ended, and is not started again
  running_job,   ///< from a member, rendezvous only: a `running_job`
};

struct start_message {
  channel_topic kind{};
  bytes body;
};

class channel {
public:
  /// A message longer than `limit` closes the channel. With `tls`, which is established, all messages are encrypted.
  channel(descriptor socket, std::size_t limit, std::shared_ptr<tls::session> tls = {}) noexcept
      : socket_{std::move(socket)}, limit_{limit}, tls_{std::move(tls)} {}

  [[nodiscard]] int fd() const noexcept { return socket_.get(); }
  /// True once no more messages can arrive.
  [[nodiscard]] bool closed() const noexcept { return closed_; }
  /// Not ok if it has closed because its data was changed on the way.
  [[nodiscard]] status damage() const;
  [[nodiscard]] bool has_unsent() const noexcept { return !unsent_.empty(); }

  /// These three never block. Data for a peer that has disconnected is dropped, and `closed` reports the disconnection.
  void send(channel_topic kind, bytes_view body = {});
  void flush();
  std::optional<start_message> receive();

  /// Flushes and receives. Gives nothing if the channel closes or the deadline passes.
  std::optional<start_message> await(deadline end);

private:
  /// Adds what came from the socket to `received_`.
  void take_in(bytes_view input);

  descriptor socket_;
  std::size_t limit_;
  std::shared_ptr<tls::session> tls_;
  bytes received_;
  bytes unsent_;
  bool closed_ = false;
};

bytes encode_table(const std::vector<bytes>& records);
bytes encode_failure(const status& failure);

/// Throws the failure that `message` carries, if it is one.
void raise_if_failure(const start_message& message);

/// A rank's side of one exchange with `host`, such as "comm-run". Throws `comm::error`.
std::vector<bytes> exchange_through(channel& link, std::string_view host, bytes_view record, int size,
                                    std::chrono::nanoseconds limit);

/// Throws `comm::error` if `record` is longer than `max_record_size`.
void check_record_size(bytes_view record);

}  // namespace comm::detail
