#pragma once

#include <mutex>

#include "actors/caf/compat.hpp"

namespace comm::detail {

/// Knows the users' actors, which CAF only counts, so that the end of a job can tell them to exit. Any thread.
class actor_tracker {
public:
  /// An actor may be added more than once.
  void add(caf::abstract_actor& actor) {
    const std::lock_guard lock{mutex_};
    if (actors_.size() >= sweep_at_) {
      // A weak handle keeps an actor's memory, so those that nobody else holds go.
      std::erase_if(actors_, [](const caf::weak_actor_ptr& each) { return each->strong_refs.load() == 0; });
      std::ranges::sort(actors_, {}, &caf::weak_actor_ptr::get);
      actors_.erase(std::unique(actors_.begin(), actors_.end()), actors_.end());
      sweep_at_ = 2 * actors_.size() + 64;
    }
    actors_.emplace_back(actor.ctrl());
  }

  std::vector<caf::strong_actor_ptr> living() {
    std::vector<caf::strong_actor_ptr> found;
    for (const auto& each : snapshot())
      if (auto actor = each.lock(); actor && !compat::has_ended(*actor->get())) found.push_back(std::move(actor));
    return found;
  }

  void clear() {
    const std::lock_guard lock{mutex_};
    actors_.clear();
  }

private:
  /// Dropping a handle can end an actor and wake another, so that happens outside the lock.
  std::vector<caf::weak_actor_ptr> snapshot() {
    const std::lock_guard lock{mutex_};
    return actors_;
  }

  std::mutex mutex_;
  std::vector<caf::weak_actor_ptr> actors_;
  std::size_t sweep_at_ = 64;
};

}  // namespace comm::detail
