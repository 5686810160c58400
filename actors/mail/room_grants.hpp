#pragma once

#include <unordered_map>

#include "actors/caf/compat.hpp"

namespace comm::detail {

/// The room that producers have been promised in one backlog. Mail within a promise is admitted even when the backlog
/// is full, so the promises share out its limit.
class room_grants {
public:
  /// Replaces the asker's earlier grant. Never 0, so that a producer which sits on its grant holds up nobody.
  std::size_t grant(const caf::strong_actor_ptr& asker, std::size_t budget, std::size_t limit);
  /// Whether any of the sender's grant was left for this message.
  bool spend(caf::actor_id sender, std::size_t cost);

private:
  struct promise {
    caf::weak_actor_ptr holder;
    std::size_t left = 0;
  };

  void forget_ended();

  std::unordered_map<caf::actor_id, promise> promises_;
  std::size_t promised_ = 0;
  std::size_t grants_until_sweep_ = 0;
};

}  // namespace comm::detail
