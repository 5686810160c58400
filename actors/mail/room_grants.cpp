#include "actors/mail/room_grants.hpp"

#include "actors/mail/mail_frames.hpp"

namespace comm::detail {
namespace {

/// A producer can only estimate what its messages encode to, so it is told less than it may use.
constexpr std::size_t margin = 2;

}  // namespace

std::size_t room_grants::grant(const caf::strong_actor_ptr& asker, std::size_t budget, std::size_t limit) {
  if (grants_until_sweep_-- == 0) forget_ended();
  promise& own = promises_[asker->id()];
  promised_ -= own.left;
  const std::size_t share = std::min(limit / promises_.size(), limit - std::min(limit, promised_));
  const std::size_t told = std::max(std::min(budget, share / margin), mail_cost(0));
  own = {caf::actor_cast<caf::weak_actor_ptr>(asker), margin * told};
  promised_ += own.left;
  return told;
}

bool room_grants::spend(caf::actor_id sender, std::size_t cost) {
  const auto found = promises_.find(sender);
  if (found == promises_.end()) return false;
  const std::size_t spent = std::min(found->second.left, cost);
  found->second.left -= spent;
  promised_ -= spent;
  return spent != 0;
}

void room_grants::forget_ended() {
  std::erase_if(promises_, [this](const auto& entry) {
    const auto holder = entry.second.holder.lock();
    if (holder && !compat::has_ended(*holder->get())) return false;
    promised_ -= entry.second.left;
    return true;
  });
  grants_until_sweep_ = promises_.size();
}

}  // namespace comm::detail
