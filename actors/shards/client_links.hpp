// A process's ways into other jobs' keyed actors. Each goes through one entry rank at a time, which routes the mail as
// its own. When that rank is lost, the link dials its addresses in turn, and sends the repeatable requests again.
#pragma once

#include "actors/shards/open_requests.hpp"

namespace comm::detail {

class client_links {
public:
  explicit client_links(shard_port& port) : port_{port}, open_{port} {}

  void send(const std::shared_ptr<const client_link>& link, keyed_message&& mail, answer_target&& asker);
  void on_dialled(const msg::link_dialled& news);
  void on_peer_lost(int peer);
  void on_answer(keyed_message&& reply) { open_.answer(std::move(reply)); }

  [[nodiscard]] std::size_t held_mail() const;
  void fail_all(const status& reason) { open_.fail_all(reason); }

private:
  struct connection {
    std::shared_ptr<const client_link> link;
    /// -1 unless it is connected.
    int peer = -1;
    bool is_dialling = false;
    std::size_t attempts = 0;
    time_point give_up_at{};
    held_messages held{};
  };

  void start_dialling(connection& way);
  void dial(connection& way);

  shard_port& port_;
  /// By the link's number.
  std::map<std::uint64_t, connection> connections_;
  open_requests open_;
  std::uint64_t last_number_ = 0;
};

}  // namespace comm::detail
