#include "actors/mail/import_table.hpp"

#include "actors/mail/proxy.hpp"

namespace comm::detail {
namespace {

constexpr int sweeps_while_young = 8;
constexpr duration long_interval = std::chrono::seconds{1};
/// A sweep looks at this many of the old proxies, or at this part of them if that is more.
constexpr std::size_t least_old_batch = 4096;
constexpr std::size_t old_batches = 16;

/// The table's own handle counts as one strong reference, and all strong ones together as one weak.
hold hold_needed(const caf::strong_actor_ptr& handle) {
  if (handle->strong_refs.load() > 1) return hold::strong;
  const proxy& stand_in = proxy::behind(handle);
  const bool is_observed = handle->weak_refs.load() > 1 || stand_in.has_observers();
  return is_observed && !compat::has_ended(stand_in) ? hold::weak : hold::none;
}

}  // namespace

caf::strong_actor_ptr import_table::make_proxy(const caf::node_id& node, int peer, caf::actor_id id) const {
  caf::actor_config config;
  return caf::make_actor<proxy, caf::strong_actor_ptr>(id, node, &env_.system(), config, peer,
                                                       peer >= 0 ? port_ : mail_port{}, &throttle_);
}

caf::strong_actor_ptr import_table::ended_proxy(const caf::node_id& node, caf::actor_id id,
                                                const caf::error& reason) const {
  auto ended = make_proxy(node, -1, id);
  proxy::behind(ended).end(reason);
  return ended;
}

caf::strong_actor_ptr import_table::proxy_for(int peer, caf::actor_id id) {
  const std::lock_guard lock{mutex_};
  auto found = imports_.find(peer);
  if (found == imports_.end()) {
    const status loss = peers_.loss_of(peer);
    if (!loss.ok() || !closed_.ok())
      return ended_proxy(compat::node_of(peers_.id_of(peer)), id, to_error(loss.ok() ? closed_ : loss));
    found = imports_.try_emplace(peer).first;
  }
  peer_imports& imports = found->second;
  entry& known = imports.entries[id];
  if (!known.proxy) {
    known.proxy = make_proxy(compat::node_of(peers_.id_of(peer)), peer, id);
    // A root lives for the whole job anyway.
    if (id != peers_.root_of(peer)) imports.young.push_back(id);
  }
  known.is_used = true;
  if (std::exchange(known.level, hold::strong) != hold::strong) {
    if (imports.untold.empty()) tell_by_mail(port_, msg::imports_changed{peer});
    imports.untold.push_back(id);
  }
  return known.proxy;
}

// Sweeping

import_table::sweep_result import_table::take_untold(peer_imports& imports) {
  sweep_result result;
  for (const caf::actor_id id : std::exchange(imports.untold, {})) result.changes.push_back({id, hold::strong});
  if (!imports.young.empty()) result.next_sweep = short_interval;
  return result;
}

import_table::sweep_result import_table::take_new(int peer) {
  const std::lock_guard lock{mutex_};
  const auto found = imports_.find(peer);
  return found != imports_.end() ? take_untold(found->second) : sweep_result{};
}

bool import_table::review(peer_imports& imports, caf::actor_id id, bool is_busy, std::vector<hold_change>& changes) {
  const auto at = imports.entries.find(id);
  entry& known = at->second;
  hold needed = std::exchange(known.is_used, false) || is_busy ? hold::strong : hold_needed(known.proxy);
  if (needed == hold::none) {
    // Another thread may have turned an address into a handle between the two counts.
    const caf::weak_actor_ptr weak{known.proxy.get()};
    known.proxy = nullptr;
    known.proxy = weak.lock();
    if (known.proxy) needed = hold::strong;
  }
  if (std::exchange(known.level, needed) != needed) changes.push_back({id, needed});
  if (needed == hold::none) imports.entries.erase(at);
  return needed != hold::none;
}

import_table::sweep_result import_table::sweep(int peer, time_point now,
                                               const std::function<bool(caf::actor_id)>& is_busy) {
  const std::lock_guard lock{mutex_};
  const auto found = imports_.find(peer);
  if (found == imports_.end()) return {};
  peer_imports& imports = found->second;
  std::vector<hold_change> changes = take_untold(imports).changes;
  if (now >= imports.old_due) {
    const std::size_t before = imports.old.size();
    const std::size_t batch = std::min(before, std::max(least_old_batch, before / old_batches));
    for (std::size_t count = 0; count < batch; ++count) {
      const caf::actor_id id = imports.old.front();
      imports.old.pop_front();
      if (review(imports, id, is_busy(id), changes)) imports.old.push_back(id);
    }
    // Where many have gone, more of the rest are likely to.
    imports.old_due = now + (before - imports.old.size() > batch / old_batches ? short_interval : long_interval);
  }
  std::erase_if(imports.young, [&](caf::actor_id id) {
    if (!review(imports, id, is_busy(id), changes)) return true;
    if (++imports.entries[id].sweeps < sweeps_while_young) return false;
    imports.old.push_back(id);
    return true;
  });
  if (!imports.young.empty()) return {std::move(changes), short_interval};
  return {std::move(changes), imports.old.empty() ? std::nullopt : std::optional{imports.old_due - now}};
}

// Ends. Ending a proxy fires its monitors and links, so that happens outside the lock.

void import_table::end_proxy(int peer, caf::actor_id id, const caf::error& reason) {
  std::unique_lock lock{mutex_};
  const auto imports = imports_.find(peer);
  if (imports == imports_.end()) return;
  const auto found = imports->second.entries.find(id);
  if (found == imports->second.entries.end()) return;
  const caf::strong_actor_ptr ended = found->second.proxy;
  lock.unlock();
  if (!compat::has_ended(*ended->get())) proxy::behind(ended).end(reason);
}

void import_table::lose_peer(int peer, const status& reason) {
  std::unique_lock lock{mutex_};
  const auto gone = imports_.extract(peer);
  lock.unlock();
  if (gone.empty()) return;
  const caf::error why = to_error(reason);
  const std::map<caf::actor_id, entry> in_order{gone.mapped().entries.begin(), gone.mapped().entries.end()};
  for (const auto& [id, each] : in_order)
    if (!compat::has_ended(*each.proxy->get())) proxy::behind(each.proxy).end(why);
}

void import_table::close(const status& reason) {
  std::vector<int> peers;
  {
    const std::lock_guard lock{mutex_};
    closed_ = reason;
    for (const auto& [peer, each] : imports_) peers.push_back(peer);
  }
  for (const int peer : peers) lose_peer(peer, reason);
}

}  // namespace comm::detail
