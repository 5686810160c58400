// Notices two failures of the path to another host, from what the kernel knows of each connection:
//
// - Silence. Of all the monitors that lead to one host, one sends keep-alive probes, which that host's kernel answers.
// - A black hole. The host answers, and the peer's window is open, but its data is never acknowledged.
//
// The kernel's own timeout (TCP_USER_TIMEOUT) serves for neither. It ends a connection whose reader merely pauses, and
// it fires only when a probe is due.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "transports/tcp/connection.hpp"

namespace comm::detail::tcp {

class liveness_check {
public:
  /// Throws `comm::error`.
  explicit liveness_check(const driver_context& context);

  /// For a connection to another host. It must be removed when it ends, or its monitor does.
  void add(connection& which);
  /// Ignores a connection that it does not have.
  void remove(connection& which);
  /// Call it when data may have gone to the kernel.
  void on_output(connection& which) {
    if (std::exchange(which.reports_output, false)) [[unlikely]]
      await_acknowledgement(which);
  }

  /// Call `find_lost` when this is readable.
  [[nodiscard]] int fd() const noexcept { return timer_.get(); }
  std::vector<std::pair<connection*, status>> find_lost();

private:
  /// A host, and the address at which it is reached.
  using path_name = std::pair<std::uint64_t, std::array<std::uint8_t, 16>>;

  struct path {
    std::set<connection*> connections;
    /// The one whose monitor probes.
    connection* prober = nullptr;
    time_point heard;
    /// When it is lost; set once the last, quick probes have started.
    time_point deadline = time_point::max();
  };

  /// Of a connection that has unacknowledged data.
  struct progress {
    std::uint64_t acknowledged = 0;
    time_point deadline;
    bool waited_for_reader = false;
  };

  void choose_prober(path& way);
  void await_acknowledgement(connection& which);
  bool is_silent(path& way, time_point now);
  /// Forgets the connection if all its data has arrived.
  bool is_stalled(connection& which, time_point now);
  void wake_at(time_point when);

  const driver_context& context_;
  duration limit_;
  watched_fd timer_;
  time_point wake_time_ = time_point::max();
  std::map<path_name, path> paths_;
  std::unordered_map<connection*, std::map<path_name, path>::iterator> path_of_;
  std::unordered_map<connection*, progress> sending_;
};

}  // namespace comm::detail::tcp
