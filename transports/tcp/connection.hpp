#pragma once

#include "transports/tcp/connector.hpp"
#include "transports/tcp/stream.hpp"

namespace comm::detail::tcp {

/// Carries frames both ways on one channel, until the peer is lost or either side closes.
class connection {
public:
  connection(const driver_context& context, int peer, channel parts, buffer_pool& pool);

  [[nodiscard]] int peer() const noexcept { return peer_; }
  [[nodiscard]] const channel& parts() const noexcept { return parts_; }

  /// Only the first small frame of a `turn` costs a system call.
  send_result send(bytes_view head, bytes_view body, std::uint64_t turn);
  /// Whether all that was accepted is now with the kernel, and there is room.
  bool flush();
  [[nodiscard]] bool is_blocked() const noexcept { return writer_.is_blocked(); }
  /// Gives the number of things done.
  std::size_t receive();
  void on_monitor_ready();
  /// The path to the peer has failed.
  void give_up(status reason);

  /// Says goodbye. Closing a socket on which input arrives would reset it and lose what is unsent, so the
  /// connection lingers, dropping its input, until the peer has closed too.
  void close();
  [[nodiscard]] bool is_closing() const noexcept { return closing_; }
  /// One step of lingering, for when the loop no longer runs. True while closing the socket could still lose frames.
  bool push_undelivered();

  /// When `receive` must be called although no descriptor is ready; `time_point::max()` for never.
  [[nodiscard]] time_point due() const noexcept { return drain_deadline_; }
  /// Not ok once nothing more will come.
  [[nodiscard]] const status& end() const noexcept { return end_; }

  /// Set while the `liveness_check` wants to hear of the next output.
  bool reports_output = false;

private:
  /// The most precise reason, once the stream has broken off.
  [[nodiscard]] status cause_of_loss() const;
  void on_lost(status reason);
  void watch_for_room();

  const driver_context& context_;
  int peer_;
  channel parts_;
  frame_reader reader_;
  frame_writer writer_;
  std::uint64_t written_in_turn_ = 0;
  bool awaits_room_ = false;
  bool closing_ = false;
  bool shut_down_ = false;
  /// Why the monitor has fired. It becomes `end_` if no input comes before `drain_deadline_`.
  status loss_;
  time_point drain_deadline_ = time_point::max();
  status end_;
};

}  // namespace comm::detail::tcp
