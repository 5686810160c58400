// The launcher's side of the bootstrap protocol. It admits ranks, runs the address exchange, and tracks who leaves.
#pragma once

#include <list>
#include <unordered_map>

#include <comm/launch.hpp>

#include "libcomm/bootstrap/launcher_uri.hpp"
#include "libcomm/launch/event_loop.hpp"

namespace comm::detail::launcher {

/// Ranks may run several jobs in turn, in one process or from a script: each exchange starts a job with a new key.
/// A restarted rank joins the latest job while that has a member, and otherwise takes part in the next exchange.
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
    /// Whether a rank that failed now would be started again.
    std::function<bool()> may_restart;
    /// The job has dropped the rank's current process from its view.
    std::function<void(int rank)> put_out;
  };

  launch_server(event_loop& loop, const launch_plan& plan, int size, callbacks handlers);

  /// The value of `COMM_LAUNCHER`, and the descriptor that it names.
  [[nodiscard]] std::string uri_for(int rank) const;
  [[nodiscard]] int shared_socket() const noexcept { return shared_socket_.get(); }

  /// Handles the messages that `rank` sent before it exited.
  void drain(int rank);
  /// The rank has ended for good, which fails the current exchange and all later ones. `how` reads like "exited with
  /// status 3".
  void rank_ended(int rank, const std::string& how);
  /// The rank has dropped out, but still runs. That fails the exchanges too, unless it may be restarted.
  void rank_left(int rank, const std::string& how);
  /// Forgets the rank's last run. Call it before `uri_for`.
  void rank_restarts(int rank);
  [[nodiscard]] int restarts_of(int rank) const { return slots_[rank].restarts; }
  [[nodiscard]] bool is_connected(int rank) const { return !slots_[rank].connections.empty(); }
  /// Whether this run of the rank was told that no job can start.
  [[nodiscard]] bool was_refused(int rank) const { return slots_[rank].refused; }
  [[nodiscard]] bool owes_goodbye(int rank) const { return slots_[rank].goodbyes_owed > 0; }
  /// It has left its last job in good order.
  [[nodiscard]] bool has_finished(int rank) const { return slots_[rank].has_finished; }
  [[nodiscard]] bool has_joined(int rank) const { return slots_[rank].ever_joined; }

private:
  enum class stage {
    held,      ///< restarted, and not welcomed until it is clear whether the job still runs
    founding,  ///< takes part in the next exchange
    applying,  ///< asks the members of the running job to let it in
    member,
    out,  ///< has closed its gate, or said goodbye
  };

  struct connection {
    int rank;
    channel link;
    stage reached = stage::held;
    /// The number of the job that it applies to or is a member of.
    std::uint64_t job = 0;
    bool has_view = false;
    /// False for a process that joins late, until it is a member. It may give up, and try again.
    bool must_say_goodbye = false;
    bool exchanged = false;
    bool said_goodbye = false;
  };

  struct rank_slot {
    std::list<connection> connections;
    bool ever_joined = false;
    int goodbyes_owed = 0;
    bool has_finished = false;
    /// The connection whose record is in `records_` and that waits for the table.
    connection* waiting = nullptr;
    int restarts = 0;
    bool refused = false;
    /// The number of the latest job that this run was a member of, or 0.
    std::uint64_t last_job = 0;
    /// The fingerprint of the record by which the job knows this run.
    std::optional<std::uint64_t> identity;
  };

  struct founded_job {
    /// From 1.
    std::uint64_t number = 0;
    secret_key key{};
    std::vector<bytes> records;
  };

  /// A script may run into one error several times, and each time one rank prints it.
  struct report_count {
    int printed = 0;
    std::unordered_map<int, int> by_rank;
  };

  void on_ready(int fd, std::uint32_t events) override;
  void on_connect_request();
  void on_report(rank_connection request);
  /// Whether the rank was restarted, and has not got into the latest job since.
  [[nodiscard]] bool seeks_job(int rank) const;
  [[nodiscard]] bool job_has(stage wanted) const;
  void welcome(connection& client);
  void welcome_held();
  void expect_goodbye(connection& client);
  void send(connection& client, channel_topic kind, bytes_view body);
  void watch(connection& client);
  void serve(connection& client);
  bool handle(connection& client, start_message message);
  void take_record(connection& client, bytes record);
  void take_late_record(connection& client, bytes record);
  void on_first_view(connection& client);
  void on_put_out(const put_out_request& request);
  void disconnect(connection& client);
  void forget(connection& client);
  void end_exchanges(int rank, const std::string& how);
  void fail_exchange(std::vector<int> culprits, status why);
  void refuse_waiting();
  void answer(connection& client, channel_topic kind, bytes_view body);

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
  founded_job job_;
  std::vector<connection*> held_;
  /// The ranks that have ended for good.
  std::vector<std::int32_t> gone_;
  /// The first end that ruled out further exchanges, such as "rank 2 exited with status 0".
  std::string first_end_;
  /// Why no exchange can complete any more, and the ranks that caused it, until they are reported.
  status exchange_error_;
  std::vector<int> culprits_;
  std::unordered_map<std::uint64_t, report_count> reports_;
};

}  // namespace comm::detail::launcher
