#include "actors/shards/router.hpp"

namespace comm::detail {

void router::send(keyed_message&& mail, answer_target asker) {
  keyed_head& head = mail.head;
  head.verb = keyed_verb::mail;
  head.number = ++last_number_;
  route& way = routes_[head.shard];
  open_request* request = nullptr;
  if (asker)
    request = &open_.emplace_hint(open_.end(), head.number, open_request{std::move(asker), head.shard})->second;
  // A client repeats its requests only when it loses us, so we repeat them too.
  if (request != nullptr && head.has(keyed_head::is_once)) {
    if (!head.has(keyed_head::is_from_client)) {
      way.repeatable.insert(way.repeatable.end(), head.number);
      mail.call = {port_.env().self.id, head.number, *way.repeatable.begin()};
    }
    request->copy = std::make_unique<keyed_message>(mail);
  }
  if (way.awaits_echo || !way.held.empty() || !port_.can_reach(way.target)) {
    way.held.emplace_hint(way.held.end(), head.number, std::move(mail));
    return;
  }
  if (request != nullptr) request->holder = way.target;
  transmit(way, std::move(mail));
}

void router::transmit(route& way, keyed_message&& mail) {
  way.is_used = true;
  mail.head.verb = keyed_verb::mail;
  mail.head.epoch = way.epoch;
  port_.post(way.target, std::move(mail));
}

// Moves and deaths

void router::on_entry(const state_changes& changes) {
  for (const auto& [gone, how] : changes.departed) recover_from(gone);
  for (shard_id shard = 0; shard < shard_count; ++shard) follow(shard);
}

void router::recover_from(const member_info& gone) {
  for (auto at = open_.begin(); at != open_.end();) {
    open_request& request = at->second;
    if (request.holder != gone.id) {
      ++at;
    } else if (request.copy) {
      request.holder = no_member;
      routes_[request.shard].held.emplace(at++->first, *request.copy);
    } else {
      const answer_target asker = std::move(request.asker);
      at = open_.erase(at);
      asker.fail(port_, interrupted_by("rank " + std::to_string(gone.rank), gone.rank));
    }
  }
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
  way.target = place.holders.owner;
  way.epoch = place.epoch;
  way.is_used = way.awaits_echo = false;
  port_.home.owners[shard].store(port_.view->peer_of(way.target), std::memory_order_relaxed);
  if (way.held.empty() || !port_.can_reach(way.target)) return;
  for (auto& [number, mail] : std::exchange(way.held, {})) {
    if (const auto request = open_.find(number); request != open_.end()) request->second.holder = way.target;
    transmit(way, std::move(mail));
  }
}

void router::on_returned(keyed_message&& mail) {
  route& way = routes_[mail.head.shard];
  // Otherwise the owner has been removed since, and what it had has been dealt with.
  if (!way.awaits_echo || way.target != mail.head.from) return;
  if (const auto request = open_.find(mail.head.number); request != open_.end()) request->second.holder = no_member;
  way.held.emplace(mail.head.number, std::move(mail));
}

void router::on_marked(const keyed_head& head) {
  route& way = routes_[head.shard];
  if (!way.awaits_echo || way.target != head.from) return;
  way.is_used = false;
  follow(head.shard);
}

// Ends

void router::on_answer(keyed_message&& reply) {
  const auto found = open_.find(reply.head.number);
  if (found == open_.end() || found->second.holder != reply.head.from) return;
  const auto request = open_.extract(found);
  if (request.mapped().copy) routes_[request.mapped().shard].repeatable.erase(request.key());
  request.mapped().asker.answer(port_, std::move(reply));
}

bool router::needs(member_id member) const {
  const bool is_self = member == port_.self();
  return std::ranges::any_of(routes_, [&](const route& each) {
    return each.target == member || (is_self && (each.awaits_echo || !each.held.empty()));
  });
}

std::size_t router::held_mail() const {
  std::size_t count = 0;
  for (const route& each : routes_) count += each.held.size() + (each.awaits_echo ? 1 : 0);
  return count;
}

void router::fail_all(const status& reason) {
  for (const auto& [number, request] : std::exchange(open_, {})) request.asker.fail(port_, reason);
}

}  // namespace comm::detail
