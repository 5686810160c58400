#pragma once

#include "actors/shards/shard_port.hpp"

namespace comm::detail {

/// Who waits for the answer to keyed mail: an actor, a client, a rank that has left, or nobody.
class answer_target {
public:
  answer_target() = default;
  answer_target(const caf::mailbox_element& mail, const std::shared_ptr<const client_link>& link);
  /// For mail that this rank passes on. `client` is its origin's peer, unless that has been a member.
  answer_target(const keyed_head& mail, int client) : client_{client}, origin_{mail.from}, number_{mail.number} {}

  explicit operator bool() const noexcept { return actor_ || client_ >= 0 || origin_ != no_member; }

  void answer(shard_port& port, keyed_message&& reply) const;
  void fail(shard_port& port, const status& reason) const;

private:
  void deliver(shard_port& port, caf::mailbox_element_ptr response) const;

  caf::strong_actor_ptr actor_;
  caf::message_id response_;
  std::shared_ptr<const client_link> link_;
  int client_ = -1;
  member_id origin_ = no_member;
  std::uint64_t number_ = 0;
};

/// For a request whose way went through `who`, which is gone.
status interrupted_by(const std::string& who, int rank);

}  // namespace comm::detail
