#pragma once

#include "actors/shards/shard_port.hpp"

namespace comm::detail {

/// Who waits for the answer to keyed mail: an actor, a client, or nobody.
class answer_target {
public:
  answer_target() = default;
  answer_target(const caf::mailbox_element& mail, std::shared_ptr<const client_link> link);
  /// For a client's mail with that number.
  answer_target(int client, std::uint64_t number) : client_{client}, number_{number} {}

  explicit operator bool() const noexcept { return actor_ || client_ >= 0; }

  void answer(shard_port& port, keyed_message&& reply) const;
  void fail(shard_port& port, const status& reason) const;

private:
  void deliver(shard_port& port, caf::mailbox_element_ptr response) const;

  caf::strong_actor_ptr actor_;
  caf::message_id response_;
  std::shared_ptr<const client_link> link_;
  int client_ = -1;
  std::uint64_t number_ = 0;
};

/// For a request whose way went through `who`, which is gone.
status interrupted_by(const std::string& who, int rank);

}  // namespace comm::detail
