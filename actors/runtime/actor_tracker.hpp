#pragma once

#include <mutex>
#include <unordered_map>

#include "actors/caf/compat.hpp"

namespace comm::detail {

/// Knows the users' actors, which CAF only counts, so that the end of a job can tell them to exit. Any thread.
class actor_tracker {
public:
  /// An actor may be added more than once.
  void add(caf::abstract_actor& actor) {
    const std::lock_guard lock{mutex_};
    if (actors_.size() >= sweep_at_) {
      // Those that end without a turn are never removed.
      std::erase_if(actors_, [](const auto& each) { return each.second->strong_refs.load() == 0; });
      sweep_at_ = 2 * actors_.size() + 64;
    }
    actors_.try_emplace(actor.id(), actor.ctrl());
  }

  /// For an actor that has ended, whose memory a weak handle would keep.
  void remove(caf::actor_id ended) {
    const std::lock_guard lock{mutex_};
    actors_.erase(ended);
  }

  std::vector<caf::strong_actor_ptr> living() {
    std::vector<caf::strong_actor_ptr> found;
    for (const auto& [id, each] : snapshot())
      if (auto actor = each.lock(); actor && !compat::has_ended(*actor->get())) found.push_back(std::move(actor));
    return found;
  }

  void clear() {
    const std::lock_guard lock{mutex_};
    actors_.clear();
  }

private:
  /// Dropping a handle can end an actor and wake another, so that happens outside the lock.
  std::vector<std::pair<caf::actor_id, caf::weak_actor_ptr>> snapshot() {
    const std::lock_guard lock{mutex_};
    return {actors_.begin(), actors_.end()};
  }

  std::mutex mutex_;
  std::unordered_map<caf::actor_id, caf::weak_actor_ptr> actors_;
  std::size_t sweep_at_ = 64;
};

}  // namespace comm::detail
