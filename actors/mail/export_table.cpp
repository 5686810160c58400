// Dropping a handle can end an actor, whose destructors may send mail. So handles go only when the table is in order.
#include "actors/mail/export_table.hpp"

#include "actors/caf/mailbox.hpp"

namespace comm::detail {

export_table::pin::pin(export_table* table, caf::strong_actor_ptr handle) : table_{table}, handle_{std::move(handle)} {
  if (table_ != nullptr && table_->is_closed_) table_ = nullptr;
  if (table_ != nullptr) ++table_->entry_for(*handle_->get()).pins;
}

export_table::pin::~pin() {
  if (table_ == nullptr || !handle_ || table_->is_closed_) return;
  const auto at = table_->entries_.find(handle_->id());
  --at->second.pins;
  table_->erase_if_unused(at);
}

export_table::entry& export_table::entry_for(caf::abstract_actor& actor) {
  const auto [at, is_new] = entries_.try_emplace(actor.id());
  if (!is_new) return at->second;
  at->second.actor = actor.ctrl();
  if (compat::has_own_thread(actor)) env_.host->track(actor);
  at->second.watch = {actor, [port = port_, id = actor.id()](const caf::error& reason) {
                        tell_by_mail(port, msg::export_ended{id, reason});
                      }};
  return at->second;
}

void export_table::erase_if_unused(entry_map::iterator at) {
  if (at->second.reason && !at->second.is_used()) entries_.erase(at);
}

void export_table::keep_alive(caf::abstract_actor& actor) {
  if (is_closed_) return;
  if (entry& known = entry_for(actor); !known.reason) known.kept = actor.ctrl();
}

void export_table::keep_for_good(caf::abstract_actor& actor) {
  entry& known = entry_for(actor);
  known.kept = actor.ctrl();
  known.is_permanent = true;
}

caf::strong_actor_ptr export_table::find(caf::actor_id id) {
  if (const auto found = entries_.find(id); found != entries_.end()) return found->second.actor.lock();
  auto registered = compat::find_registered(env_.system(), id);
  // The registry holds libcomm's own services too, which no peer may reach.
  return registered && registered->id() == id ? registered : nullptr;
}

caf::error export_table::exit_reason_of(caf::actor_id id) const {
  const auto found = entries_.find(id);
  if (found == entries_.end()) return caf::make_error(caf::exit_reason::unknown);
  // Without a reason yet, it has just lost its last handle.
  return found->second.reason.value_or(caf::make_error(caf::exit_reason::unreachable));
}

std::vector<caf::strong_actor_ptr> export_table::actors() const {
  std::vector<caf::strong_actor_ptr> all;
  for (const auto& [id, each] : entries_)
    if (auto actor = each.is_used() ? each.actor.lock() : nullptr; actor && !each.reason)
      all.push_back(std::move(actor));
  return all;
}

// Holds

void export_table::set_hold(int peer, caf::actor_id id, hold level) {
  if (is_closed_) return;
  const caf::strong_actor_ptr actor = find(id);
  if (actor && level != hold::none) entry_for(*actor->get());
  const auto at = entries_.find(id);
  if (at == entries_.end()) {
    if (level != hold::none) tell(port_, msg::send_down{peer, id, exit_reason_of(id)});
    return;
  }
  entry& known = at->second;
  if (level == hold::none) {
    known.holders.erase(peer);
    return erase_if_unused(at);
  }
  const auto [held, is_new] = known.holders.try_emplace(peer);
  held->second.strong = level == hold::strong ? actor : nullptr;
  if (!is_new) return;
  held->second.id = id;
  peers_[peer].holders.push_back(held->second);
  // Through the worker, so that it goes behind the actor's last mail.
  if (known.reason) tell(port_, msg::send_down{peer, id, *known.reason});
}

void export_table::on_ended(caf::actor_id id, const caf::error& reason) {
  const auto at = entries_.find(id);
  if (at == entries_.end() || at->second.reason) return;
  entry& known = at->second;
  known.reason = reason;
  known.requests.clear();
  const auto kept = known.is_permanent ? nullptr : std::move(known.kept);
  std::vector<int> holders;
  for (const auto& [peer, each] : known.holders) holders.push_back(peer);
  erase_if_unused(at);
  for (const int peer : holders) tell(port_, msg::send_down{peer, id, reason});
}

// Requests

void export_table::expect_answer(caf::actor_id requester, caf::message_id response, int peer) {
  const auto found = entries_.find(requester);
  if (found == entries_.end() || found->second.reason) return;
  auto& requests = found->second.requests;
  for (auto [at, end] = requests.equal_range(response.integer_value()); at != end; ++at) at->second.shown.reset();
  open_request& added =
      requests.emplace(std::piecewise_construct, std::tuple{response.integer_value()}, std::tuple{})->second;
  added.requester = requester;
  added.response = response.integer_value();
  added.peer = peer;
  added.shown.emplace(env_.turns->view(), wait_kind::reply, peer, requester);
  peers_[peer].requests.push_back(added);
  if (requests.size() >= found->second.next_audit) audit(found->second);
}

void export_table::audit(entry& known) {
  known.next_audit = std::numeric_limits<std::size_t>::max();
  const auto actor = known.actor.lock();
  // The loop's clock reports timeouts, but that of the application's own system does not.
  if (env_.host->owns_system() || !actor || compat::is_blocking(*actor->get())) return;
  std::vector<std::uint64_t> open;
  for (const auto& [response, each] : known.requests) open.push_back(response);
  const auto ask = [port = port_, weak = known.actor, open = std::move(open)]() mutable {
    const auto self = weak.lock();
    if (!self || compat::has_ended(*self->get())) return;
    const auto expected = compat::expected_responses(*static_cast<caf::scheduled_actor*>(self->get()));
    if (!expected) return;
    std::erase_if(open, [&](std::uint64_t response) { return expected->contains(response); });
    tell_by_mail(port, msg::requests_expired{self->id(), std::move(open)});
  };
  compat::deliver(*actor->get(), compat::make_marker(ask));
}

void export_table::on_expired(caf::actor_id requester, const std::vector<std::uint64_t>& responses) {
  for (const std::uint64_t response : responses) forget_request(requester, caf::message_id{response});
  if (const auto found = entries_.find(requester); found != entries_.end())
    found->second.next_audit = 2 * found->second.requests.size() + least_audit;
}

bool export_table::expects(caf::actor_id requester, caf::message_id response) const {
  const auto found = entries_.find(requester);
  return found != entries_.end() && found->second.requests.contains(response.integer_value());
}

bool export_table::awaits(caf::actor_id requester, int peer) const {
  const auto found = entries_.find(requester);
  if (found == entries_.end()) return false;
  const auto& requests = found->second.requests;
  const auto end = std::next(requests.begin(), static_cast<std::ptrdiff_t>(std::min(requests.size(), least_audit)));
  return std::any_of(requests.begin(), end, [&](const auto& each) { return each.second.peer == peer; });
}

void export_table::forget_request(caf::actor_id requester, caf::message_id response) {
  const auto at = entries_.find(requester);
  if (at != entries_.end() && at->second.requests.erase(response.integer_value()) != 0) erase_if_unused(at);
}

// Ends

void export_table::lose_peer(int peer, const status& reason) {
  const auto gone = peers_.extract(peer);
  if (gone.empty()) return;
  const caf::error why = to_error(reason);
  auto& [holders, requests] = gone.mapped();
  while (!requests.empty()) {
    const caf::actor_id id = requests.front().requester;
    const caf::message_id response{requests.front().response};
    const auto requester = find(id);
    forget_request(id, response);
    if (!requester) continue;
    env_.host->forget_timeout(*requester->get(), response);
    compat::deliver(*requester->get(), compat::make_element(nullptr, response, why));
  }
  while (!holders.empty()) set_hold(peer, holders.front().id, hold::none);
}

void export_table::close() {
  is_closed_ = true;
  const auto released = std::exchange(entries_, {});
}

}  // namespace comm::detail
