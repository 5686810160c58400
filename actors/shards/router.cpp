#include "actors/shards/router.hpp"

namespace comm::detail {

void router::send(keyed_message&& mail, answer_target&& asker) {
  keyed_head& head = mail.head;
  const shard_id shard = head.shard;
  const std::uint64_t number = head.number = ++last_number_;
  if (port_.is_leaving && head.has(keyed_head::is_once)) head.flags |= keyed_head::is_from_client;
  // A client repeats its requests only when it loses us, so we repeat them too.
  auto copy = asker ? open_.prepare(mail) : nullptr;
  route& way = routes_[shard];
  const bool is_sent = !way.awaits_echo && way.held.empty() && transmit(way, mail);
  if (!is_sent) way.held.emplace_hint(way.held.end(), number, std::move(mail));
  if (asker) open_.add(number, std::move(asker), is_sent ? way.target : open_requests::nobody, std::move(copy));
  // The news of a lost target is still to come, and with it the mail that must go first.
  if (port_.has_left && way.target == no_member) find_other_way(shard);
}

bool router::transmit(route& way, keyed_message& mail) {
  mail.head.verb = keyed_verb::mail;
  mail.head.epoch = way.epoch;
  if (!port_.try_post(way.target, mail)) return false;
  way.is_used = true;
  return true;
}

// Moves and deaths

void router::on_entry(const state_changes& changes, const shard_set& changed) {
  for (const auto& [gone, how] : changes.departed) recover_from(gone);
  changed.for_each([this](shard_id shard) { follow(shard); });
}

void router::recover_from(const member_info& gone) {
  open_.recover(gone.id, interrupted_by("rank " + std::to_string(gone.rank), gone.rank),
                [this](const keyed_message& mail) { routes_[mail.head.shard].held.emplace(mail.head.number, mail); });
}

void router::follow(shard_id shard) {
  route& way = routes_[shard];
  const shard_place& place = port_.place_of(shard);
  if (way.target == place.holders.owner && way.epoch == place.epoch) return;
  if (way.is_used && port_.is_member(way.target)) {
    if (!std::exchange(way.awaits_echo, true))
      port_.post(way.target, {{.verb = keyed_verb::mark, .shard = shard, .epoch = way.epoch}});
    return;
  }
  lead_to(shard, place.holders.owner, place.epoch);
}

void router::lead_to(shard_id shard, member_id target, std::uint64_t epoch) {
  route& way = routes_[shard];
  way.target = target;
  way.epoch = epoch;
  way.is_used = way.awaits_echo = false;
  port_.home.owners[shard].store(port_.view->peer_of(target), std::memory_order_relaxed);
  for (auto at = way.held.begin(); at != way.held.end() && transmit(way, at->second); at = way.held.erase(at))
    open_.move(at->first, target);
}

void router::on_returned(keyed_message&& mail) {
  route& way = routes_[mail.head.shard];
  // That member has yet to hear that this rank has left.
  if (port_.has_left && way.target == mail.head.from && transmit(way, mail)) return;
  // Otherwise the owner has been removed since, and what it had has been dealt with.
  if (!way.awaits_echo || way.target != mail.head.from) return;
  open_.move(mail.head.number, open_requests::nobody);
  way.held.emplace(mail.head.number, std::move(mail));
}

void router::on_marked(const keyed_head& head) {
  route& way = routes_[head.shard];
  if (!way.awaits_echo || way.target != head.from) return;
  way.is_used = false;
  follow(head.shard);
}

// Leaving

void router::avoid_lost_members() {
  std::set<member_id> lost{no_member};
  for (const member_info& each : port_.view->members->members()) {
    if (port_.can_reach(each.id)) continue;
    lost.insert(each.id);
    recover_from(each);
  }
  for (shard_id shard = 0; shard < shard_count; ++shard)
    if (lost.contains(routes_[shard].target)) find_other_way(shard);
}

void router::find_other_way(shard_id shard) {
  const auto& members = port_.view->members->members();
  const auto helper = std::ranges::find_if(
      members, [this](const member_info& each) { return each.state == standing::serving && port_.can_reach(each.id); });
  // No shard is ever in epoch 0.
  lead_to(shard, helper != members.end() ? helper->id : no_member, 0);
  if (helper == members.end())
    open_.give_up(std::exchange(routes_[shard].held, {}), {errc::closed, "this rank has left, and lost the others"});
}

bool router::needs(member_id member) const {
  const bool is_self = member == port_.self();
  if (is_self && open_.needs_membership()) return true;
  return std::ranges::any_of(routes_, [&](const route& each) {
    return each.target == member || (is_self && (each.awaits_echo || !each.held.empty()));
  });
}

std::size_t router::held_mail() const {
  std::size_t count = 0;
  for (const route& each : routes_) count += each.held.size() + (each.awaits_echo ? 1 : 0);
  return count;
}

}  // namespace comm::detail
