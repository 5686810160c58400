// The launcher's side of the bootstrap protocol. It admits ranks, runs the address exchange, and tracks who leaves.
#pragma once

#include <list>
#include <unordered_map>

#include "libcomm/bootstrap/launcher_uri.hpp"
#include "libcomm/launch/event_loop.hpp"

namespace comm::detail::launcher {

/// Ranks may run several jobs in turn, in one process or from a script: each exchange starts a job with a new key.
class launch_server final : descriptor_listener {
public:
  struct callbacks {
    /// Whether that process may act as that rank.
    std::function<bool(int rank, int pid)> admit;
    /// The rank has chosen its exit status, and waits for the other ranks.
    std::function<void(int rank)> exiting;
    /// The rank said goodbye or closed its channel.
    std::function<void(int rank)> left;
    std::function<void(int rank, const abort_notice& notice)> aborted;
    /// The exchange failed because of these ranks.
    std::function<void(const std::vector<int>& ranks, const status& why)> start_failed;
  };

  launch_server(event_loop& loop, int size, callbacks handlers);

  /// The value of `COMM_LAUNCHER`, and the descriptor that it names.
  [[nodiscard]] std::string uri_for(int rank) const;
  [[nodiscard]] int shared_socket() const noexcept { return shared_socket_.get(); }

  /// Handles the messages that `rank` sent before it exited.
  void drain(int rank);
  /// Fails the current exchange and all later ones. `how` reads like "exited with status 3".
  void rank_ended(int rank, const std::string& how);
  [[nodiscard]] bool owes_goodbye(int rank) const { return slots_[rank].goodbyes_owed > 0; }
  [[nodiscard]] bool has_joined(int rank) const { return slots_[rank].ever_joined; }

private:
  struct connection {
    int rank;
    channel link;
    bool exchanged = false;
    bool said_goodbye = false;
  };

  struct rank_slot {
    std::list<connection> connections;
    bool ever_joined = false;
    int goodbyes_owed = 0;
    /// The connection whose record is in `records_` and that waits for the table.
    connection* waiting = nullptr;
  };

  /// A script may run into one error several times, and each time one rank prints it.
  struct report_count {
    int printed = 0;
    std::unordered_map<int, int> by_rank;
  };

  void on_ready(int fd, std::uint32_t events) override;
  void on_connect_request();
  void on_report(rank_connection request);
  void watch(connection& client);
  void serve(connection& client);
  bool handle(connection& client, start_message message);
  void take_record(connection& client, bytes record);
  void disconnect(connection& client);
  void fail_exchange(std::vector<int> culprits, status why);
  void refuse_waiting();
  void answer_waiting(channel_topic kind, bytes_view body);

  event_loop& loop_;
  callbacks callbacks_;
  launcher_uri uri_;
  descriptor listener_;
  descriptor shared_socket_;
  launcher_welcome welcome_;
  std::vector<rank_slot> slots_;
  std::unordered_map<int, connection*> connection_of_fd_;
  std::vector<bytes> records_;
  std::size_t waiting_ = 0;
  /// Why no exchange can complete any more, and the ranks that caused it, until they are reported.
  status exchange_error_;
  std::vector<int> culprits_;
  std::unordered_map<std::uint64_t, report_count> reports_;
};

}  // namespace comm::detail::launcher
