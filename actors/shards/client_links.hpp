// A process's ways into other jobs' keyed actors. Each goes through one entry rank at a time, which routes the mail as
// its own. When that rank is lost, the link dials its addresses in turn, and sends the repeatable requests again.
#pragma once

#include "actors/shards/answer_target.hpp"

namespace comm::detail {

class client_links {
public:
  explicit client_links(shard_port& port) : port_{port} {}

  void send(const std::shared_ptr<const client_link>& link, keyed_message&& mail, answer_target asker);
  void on_dialled(const msg::link_dialled& news);
  void on_peer_lost(int peer);
  void on_answer(keyed_message&& reply);

  [[nodiscard]] std::size_t held_mail() const;
  void fail_all(const status& reason);

private:
  struct connection {
    std::shared_ptr<const client_link> link;
    /// -1 unless it is connected.
    int peer = -1;
    bool is_dialling = false;
    std::size_t attempts = 0;
    time_point give_up_at{};
    /// By number.
    std::map<std::uint64_t, keyed_message> held{};
  };

  struct open_request {
    answer_target asker;
    connection* way;
    /// Null unless it may be repeated.
    std::unique_ptr<keyed_message> copy{};
    /// A lost connection has carried it.
    bool was_sent = false;
  };

  void start_dialling(connection& way);
  void dial(connection& way);
  void give_up(connection& way, const status& reason);

  shard_port& port_;
  /// By the link's number.
  std::map<std::uint64_t, connection> connections_;
  std::map<std::uint64_t, open_request> open_;
  /// For each shard, the numbers of the open requests that may be repeated.
  std::map<shard_id, std::set<std::uint64_t>> repeatable_;
  std::uint64_t last_number_ = 0;
};

}  // namespace comm::detail
