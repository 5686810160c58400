// Returns a peer's credit for keyed mail when the actor that got the last of it has come that far, so that a slow actor
// slows its senders. All keys of a rank share that credit. So it also returns while the actor waits for anything,
// which might otherwise be stuck behind it.
#pragma once

#include "actors/shards/shard_port.hpp"

namespace comm::detail {

class credit_gate {
public:
  explicit credit_gate(shard_port& port) : port_{port} {}

  /// `receiver` may be null.
  void hold(caf::mailbox_element_ptr marker, const caf::strong_actor_ptr& receiver);

private:
  struct held_credit {
    std::weak_ptr<caf::mailbox_element_ptr> marker;
    caf::weak_actor_ptr receiver;
  };

  [[nodiscard]] bool is_working(const caf::strong_actor_ptr& actor) const;
  void poll();

  shard_port& port_;
  /// A timer runs unless it is empty.
  std::vector<held_credit> held_;
};

}  // namespace comm::detail
