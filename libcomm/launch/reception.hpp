// The launcher's side of the ranks' channels: who joins, the exchange, and who leaves how.
#pragma once

#include <list>
#include <unordered_map>

#include "libcomm/bootstrap/invitation.hpp"
#include "libcomm/launch/event_loop.hpp"

namespace comm::detail::launcher {

/// Ranks may run several jobs in turn, in one process or from a script: each exchange starts a job with a new key.
class reception final : descriptor_listener {
public:
  struct listener {
    /// Whether that process may act as that rank.
    std::function<bool(int rank, int pid)> admit;
    /// The rank said goodbye, or closed its channel.
    std::function<void(int rank)> left;
    std::function<void(int rank, int exit_code)> aborted;
    /// These ranks kept the others from starting.
    std::function<void(const std::vector<int>& ranks, const status& why)> start_failed;
  };

  reception(event_loop& loop, int size, listener hooks);

  /// The value of `COMM_LAUNCHER`, and the descriptor that it names.
  [[nodiscard]] std::string invitation_for(int rank) const;
  [[nodiscard]] int shared_socket() const noexcept { return shared_socket_.get(); }

  /// Reads what a process of `rank` wrote before it ended.
  void catch_up(int rank);
  /// Fails this exchange and any later one. `how` is such as "exited with status 3".
  void rank_ended(int rank, const std::string& how);
  [[nodiscard]] bool owes_goodbye(int rank) const { return seats_[rank].goodbyes_owed > 0; }

private:
  struct member {
    int rank;
    channel link;
    bool exchanged = false;
    bool said_goodbye = false;
  };

  struct seat {
    std::list<member> members;
    bool ever_taken = false;
    int goodbyes_owed = 0;
    /// Whose record is in `records_`.
    member* waiting = nullptr;
  };

  void on_ready(int fd, std::uint32_t events) override;
  void on_knock();
  void watch(member& guest);
  void serve(member& guest);
  bool handle(member& guest, start_message message);
  void take_record(member& guest, bytes record);
  void dismiss(member& guest);
  void rule_out_exchange(std::vector<int> culprits, status why);
  void refuse_waiting();
  void answer_waiting(channel_topic kind, bytes_view body);

  event_loop& loop_;
  listener hooks_;
  invitation invitation_;
  descriptor door_;
  descriptor shared_socket_;
  launcher_welcome welcome_;
  std::vector<seat> seats_;
  std::unordered_map<int, member*> member_of_fd_;
  std::vector<bytes> records_;
  std::size_t waiting_ = 0;
  /// Why no exchange can complete any more, and who has yet to be blamed for it.
  status obstacle_;
  std::vector<int> culprits_;
};

}  // namespace comm::detail::launcher
