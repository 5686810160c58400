#include "actors/services/subscribers.hpp"

#include <comm/control.hpp>

namespace comm::detail {
namespace {

/// A subscriber's rank connects to all of a team up to this size, and so sees a death at once. In a larger one it
/// hears of that from the job's log.
constexpr int largest_watched_team = 16;

template <class News>
void send_news(const caf::strong_actor_ptr& to, News news) {
  compat::deliver(*to->get(), compat::make_element(nullptr, caf::make_message_id(), std::move(news)));
}

}  // namespace

subscribers::subscriber& subscribers::entry_for(const caf::strong_actor_ptr& actor) {
  const auto [entry, is_new] = all_.try_emplace(actor->id(), subscriber{actor});
  if (is_new) entry->second.watch = watch_(*actor->get());
  return entry->second;
}

// A stop

void subscribers::add_for_stop(const caf::strong_actor_ptr& actor) {
  if (!std::exchange(entry_for(actor).wants_stop, true) && is_stopped_) send_news(actor, stop_requested{});
}

void subscribers::on_stop() {
  is_stopped_ = true;
  for (const auto& [id, each] : all_)
    if (each.wants_stop) send_news(each.actor, stop_requested{});
}

// Deaths

void subscribers::add_for_deaths(const caf::strong_actor_ptr& actor, const communicator& members) {
  subscriber& entry = entry_for(actor);
  std::vector<int> peers(members.size);
  for (int rank = 0; rank < members.size; ++rank) peers[rank] = members.peer_of(rank);
  if (members.context < first_team_context || members.context == late_world_context) {
    entry.wants_all_deaths = true;
    world_ = peers;
  }
  if (!entry.teams.insert(peers).second) return;
  for (const auto& [peer, reason] : gone_) report_death(entry, peers, peer, reason);
  if (members.size > largest_watched_team) return;
  for (const int peer : peers)
    if (peer != members.peer_of(members.rank)) tell(*worker_.actor, msg::watch_peer{peer});
}

void subscribers::on_death(int peer, const status& reason) {
  if (!gone_.emplace(peer, reason).second) return;
  for (const auto& [id, each] : all_)
    for (const auto& members : each.teams) report_death(each, members, peer, reason);
}

void subscribers::report_death(const subscriber& to, const std::vector<int>& members, int peer,
                               const status& reason) const {
  if (const auto found = std::ranges::find(members, peer); found != members.end())
    send_news(to.actor, rank_down{static_cast<int>(found - members.begin()), to_error(reason)});
  else if (to.wants_all_deaths && members == world_)
    send_news(to.actor, rank_down{worker_.peers->rank_of(peer), to_error(reason)});
}

// Joins

void subscribers::add_for_joins(const caf::strong_actor_ptr& actor) {
  subscriber& entry = entry_for(actor);
  if (std::exchange(entry.wants_joins, true)) return;
  for (const member_id id : joined_) report_join(entry, *view_->members->find(id));
}

void subscribers::report_join(const subscriber& to, const member_info& joined) const {
  caf::strong_actor_ptr root;
  if (joined.root != 0) root = worker_.directory->imports().proxy_for(view_->peer_of(joined.id), joined.root);
  send_news(to.actor, rank_joined{joined.rank, joined.restarts, caf::actor_cast<caf::actor>(std::move(root))});
}

void subscribers::on_view(const peer_view_ptr& view, const state_changes& changes) {
  const peer_view_ptr old = std::exchange(view_, view);
  if (!old)
    last_joined_ = std::max<member_id>(
        view->self, worker_.directory->env().where.joins_late ? 0 : worker_.directory->env().where.size - 1);
  for (const auto& [gone, how] : changes.departed) {
    joined_.erase(gone.id);
    if (how == departure::left)
      on_death(old->peer_of(gone.id),
               {errc::closed, "rank " + std::to_string(gone.rank) + " has left the job", gone.rank});
  }
  // Ranks join one at a time, so there is one at most.
  for (const member_info& each : view->members->members()) {
    if (each.id <= last_joined_ || each.state == standing::joining) continue;
    joined_.insert(last_joined_ = each.id);
    for (const auto& [id, to] : all_)
      if (to.wants_joins) report_join(to, each);
  }
}

}  // namespace comm::detail
