#include "actors/shards/shard_actor.hpp"

#include "actors/shards/client_links.hpp"
#include "actors/shards/credit_gate.hpp"
#include "actors/shards/keyed_links.hpp"
#include "actors/shards/router.hpp"
#include "actors/shards/shard_mover.hpp"
#include "actors/shards/stand_ins.hpp"

namespace comm::detail {
namespace {

/// All of them if there is no `before`.
shard_set differences(const shard_map* before, const shard_map& now) {
  shard_set found;
  for (shard_id shard = 0; shard < shard_count; ++shard)
    if (before == nullptr || (*before)[shard].holders != now[shard].holders ||
        (*before)[shard].epoch != now[shard].epoch)
      found.insert(shard);
  return found;
}

}  // namespace

struct shard_actor::parts {
  explicit parts(shard_port& rank) : port{rank} {}

  shard_port& port;
  keyed_links links{port.directory()};
  router routes{port};
  client_links clients{port};
  credit_gate credit{port};
  kind_table kinds{port, [this](known_kind& kind) { host.on_kind_settled(kind); }};
  shard_copies copies{port, [this](shard_id shard) { mover.wake(shard); }};
  key_host host{port, copies, kinds};
  shard_mover mover{port, copies, host};
};

// Its life

std::shared_ptr<keyed_home> shard_actor::start(const runtime_ptr& shared, worker_ref worker, team world) {
  auto made = std::make_shared<keyed_home>();
  made->env = shared;
  made->worker = std::move(worker);
  made->world = std::move(world);
  const auto actor = actor_ref<shard_actor>::spawn(shared, made.get());
  made->orders = recipient<key_orders>{*actor};
  made->server = &*actor;
  made->worker.directory->keys = &*actor;
  gateway::open_both(*made);
  return made;
}

shard_actor::shard_actor(caf::actor_config& config, runtime_ptr shared, keyed_home* rank)
    : loop_actor{config, std::move(shared)}, shard_port{*rank} {}

shard_actor::~shard_actor() = default;

void shard_actor::make_parts() {
  parts_ = std::make_unique<parts>(static_cast<shard_port&>(*this));
}

void shard_actor::handle(msg::open_keys order) {
  membership_ = std::move(order.membership);
  tell(*home.worker.actor, msg::subscribe{topic::shards, recipient<peer_events>{*this}});
  tell(membership_, msg::follow_log{recipient<membership_events>{*this}});
  tell(membership_, msg::await_departure{recipient<protocol_of<msg::rank_left>>{*this}});
}

void shard_actor::handle(msg::close_keys /*order*/) {
  const status reason = job_has_ended();
  if (parts_) {
    if (is_ending() && is_with_majority) parts_->host.write_all();
    parts_->routes.fail_all(reason);
    parts_->clients.fail_all(reason);
  }
  for (const auto& [number, request] : std::exchange(operations_, {})) finish(*request, reason);
  directory().keys = nullptr;
  exit(reason);
  parts_.reset();
  early_.clear();
  leavers_.clear();
  membership_ = {};
}

std::size_t shard_actor::held_mail() const {
  if (!parts_) return 0;
  return early_.size() + parts_->routes.held_mail() + parts_->clients.held_mail() + parts_->host.held_mail() +
         parts_->copies.unsettled();
}

// The log

void shard_actor::handle(const msg::entry_applied& news) {
  const state_changes& changes = *news.changes;
  const shard_map_ptr before = std::exchange(shards, news.shards);
  view = news.view;
  declarations = news.kinds;
  index = changes.index;
  if (changes.has_new_view) note_members(changes);
  if (shards && (changes.has_new_view || changes.has_new_shards)) {
    const shard_set changed = differences(changes.has_new_view ? nullptr : before.get(), *shards);
    keys().copies.on_entry(changes, changed);
    keys().routes.on_entry(changes, changed);
    keys().host.on_entry(changed);
    keys().mover.on_entry(changed);
  }
  if (parts_) parts_->kinds.on_entry();
  catch_up();
  let_leavers_go();
}

void shard_actor::note_members(const state_changes& changes) {
  is_leaving = view->own().state == standing::leaving;
  for (std::size_t place = 0; place < view->peers.size(); ++place) {
    const member_id id = (*view->members)[place].id;
    if (id >= peers_.size()) peers_.resize(std::size_t{id} + 1, -1);
    peers_[id] = view->peers[place];
  }
  for (const auto& [gone, how] : changes.departed)
    if (how != departure::left && gone.id < peers_.size()) peers_[gone.id] = -1;
}

void shard_actor::handle(msg::command_applied news) {
  if (news.ticket == shard_mover::ticket) keys().mover.on_placed();
  let_leavers_go();
}

void shard_actor::handle(msg::majority_changed news) {
  is_with_majority = news.is_with_majority;
  if (!is_with_majority || !shards) return;
  for (shard_id shard = 0; shard < shard_count; ++shard) keys().copies.acknowledge(shard);
  keys().host.on_majority_regained();
}

void shard_actor::handle(msg::member_leaving news) {
  leavers_[news.member] = std::move(news.hold);
  let_leavers_go();
}

void shard_actor::handle(msg::rank_left /*news*/) {
  has_left = true;
  // The others take its mail only once they know that it has left.
  ++index;
  catch_up();
  if (parts_) parts_->routes.avoid_lost_members();
}

void shard_actor::let_leavers_go() {
  if (leavers_.empty()) return;
  const bool has_heirs = std::ranges::count(view->members->members(), standing::serving, &member_info::state) != 0;
  // A backup may yet become an owner, and an open command may yet make the leaver a holder.
  const auto is_needed = [this](member_id leaver) {
    return parts_->routes.needs(leaver) || parts_->mover.is_placing() ||
           (shards && std::ranges::any_of(*shards, [=](const shard_place& each) { return each.holders.has(leaver); }));
  };
  std::erase_if(leavers_, [&](const auto& each) { return !has_heirs || !parts_ || !is_needed(each.first); });
}

void shard_actor::submit(command_kind kind, bytes body, std::uint64_t ticket) {
  tell(membership_, msg::submit_command{kind, std::move(body), recipient<membership_events>{*this}, ticket});
}

// Sending

void shard_actor::handle(msg::route_mail&& order) {
  const keyed_handle& to = *order.to;
  caf::mailbox_element& element = *order.element;
  answer_target asker{element, to.link()};
  keyed_message mail{.head = {.shard = to.shard()}, .label = std::string{to.label()}};
  if (const status refusal = codec.pack(element, mail); !refusal.ok()) {
    const status reason{refusal.code(),
                        "mail to " + describe_label(to.label()) + " was not sent: " + refusal.message()};
    return asker ? asker.fail(*this, reason) : directory().report_loss(reason, true);
  }
  ++directory().mail_count;
  // A handle would make the owner connect to the client.
  if (!to.link()) mail.sender = std::move(element.sender);
  if (asker) mail.head.flags |= keyed_head::is_request;
  if (asker && to.promise() == delivery_promise::once) mail.head.flags |= keyed_head::is_once;
  if (element.mid.is_urgent_message()) mail.head.flags |= keyed_head::is_urgent;
  if (to.link()) return keys().clients.send(to.link(), std::move(mail), std::move(asker));
  // Starts the wait for its declaration.
  if (!shards) keys().kinds.find(kind_in(mail.label));
  keys().routes.send(std::move(mail), std::move(asker));
}

bool shard_actor::can_reach(member_id member) {
  return view && (member == self() || keys().links.can_reach(peer_of(member)));
}

bool shard_actor::try_post(member_id to, keyed_message& message) {
  if (!view) return false;
  message.head.from = self();
  message.head.index = index;
  if (to != self()) return keys().links.send(peer_of(to), message);
  tell(*this, msg::keyed_arrived{std::move(message)});
  return true;
}

void shard_actor::post_outside(int peer, keyed_message&& message) {
  message.head.from = no_member;
  keys().links.send(peer, message);
}

void shard_actor::send_back(keyed_message&& mail) {
  const keyed_head head = mail.head;
  if (is_member(head.from)) {
    mail.head.verb = keyed_verb::returned;
    post(head.from, std::move(mail));
  } else if (!head.has(keyed_head::is_request)) {
    keys().routes.send(std::move(mail), {});
  } else if (peer_of(head.from) >= 0) {
    keys().routes.send(std::move(mail), {head, -1});
  }
}

void shard_actor::handle(const msg::peer_lost& news) {
  if (!parts_) return;
  parts_->links.on_peer_lost(news.peer);
  parts_->clients.on_peer_lost(news.peer);
  if (has_left) parts_->routes.avoid_lost_members();
}

void shard_actor::handle(const msg::link_dialled& news) {
  keys().clients.on_dialled(news);
}

// Receiving

[[gnu::flatten]] void shard_actor::take(msg::packed_arrived&& mail) {
  tell_here(*this, std::move(mail));
}

void shard_actor::handle(msg::packed_arrived&& mail) {
  if (keyed_message message; keys().links.receive(mail, message)) accept(std::move(message));
}

void shard_actor::accept(keyed_message&& message) {
  if (early_.empty() && (message.head.index <= index || has_left)) return dispatch(std::move(message));
  early_.emplace_back(std::move(message));
}

void shard_actor::handle(msg::credit_due&& news) {
  if (early_.empty()) return keys().credit.hold(std::move(news.marker), keys().host.last_receiver());
  early_.emplace_back(std::move(news.marker));
}

void shard_actor::catch_up() {
  for (; !early_.empty(); early_.pop_front()) {
    auto* message = std::get_if<keyed_message>(&early_.front());
    if (message != nullptr && message->head.index > index && !has_left) return;
    if (message != nullptr) dispatch(std::move(*message));
  }
}

void shard_actor::dispatch(keyed_message&& message) {
  const keyed_head& head = message.head;
  if (head.verb == keyed_verb::relayed) return relay(std::move(message));
  if (head.verb == keyed_verb::answer && head.from == no_member) return keys().clients.on_answer(std::move(message));
  if (head.verb == keyed_verb::answer) {
    keys().routes.on_answer(std::move(message));
    if (is_leaving) let_leavers_go();
    return;
  }
  if (!shards) {
    // From a rank that has left before any kind was declared.
    if (!view || head.verb != keyed_verb::mail) return;
    keys().kinds.find(kind_in(message.label));
    return send_back(std::move(message));
  }
  switch (head.verb) {
    case keyed_verb::mail: return keys().host.take(std::move(message));
    case keyed_verb::mark: return post(head.from, {{.verb = keyed_verb::marked, .shard = head.shard}});
    case keyed_verb::returned: return keys().routes.on_returned(std::move(message));
    case keyed_verb::marked: keys().routes.on_marked(head); return let_leavers_go();
    case keyed_verb::copy:
    case keyed_verb::records:
    case keyed_verb::stored:
    case keyed_verb::drop: return keys().copies.on_message(message);
    case keyed_verb::relayed:
    case keyed_verb::answer:
    case keyed_verb::types: return;
  }
}

void shard_actor::relay(keyed_message&& mail) {
  const int client = home.worker.peers->find(mail.call.caller);
  const bool is_request = mail.head.has(keyed_head::is_request);
  if (is_request && client < 0) return;
  answer_target asker = is_request ? answer_target{mail.head, client} : answer_target{};
  if (const std::string_view kind = kind_in(mail.label); !keys().kinds.exists(kind)) {
    const status reason{errc::not_found, "the job has no keyed actors \"" + std::string{kind} + "\""};
    return asker ? asker.fail(*this, reason) : directory().report_loss(reason, false);
  }
  mail.head.shard = shard_of(mail.label);
  mail.head.flags |= keyed_head::is_from_client;
  if (!is_request) mail.head.flags &= ~keyed_head::is_once;
  keys().routes.send(std::move(mail), std::move(asker));
}

caf::strong_actor_ptr shard_actor::handle_at(std::string_view address) {
  return keyed_handle::make(std::string{address}, home, {});
}

// Kinds, and their actors

void shard_actor::handle(msg::add_kind&& order) {
  keys().kinds.add(std::move(order.kind));
}

void shard_actor::handle(const msg::store_opened& news) {
  keys().kinds.on_opened(news);
}

void shard_actor::handle(msg::save_state&& order) {
  keys().host.on_save(std::move(order));
}

void shard_actor::handle(msg::record_read&& news) {
  keys().host.on_read(std::move(news));
}

void shard_actor::handle(const msg::record_written& news) {
  keys().host.on_written(news);
}

void shard_actor::handle(msg::call_answered&& news) {
  keys().host.on_answered(std::move(news));
}

void shard_actor::handle(const msg::activation_ended& news) {
  keys().host.on_ended(news);
}

// Operations

waiter shard_actor::waiter_for(request_state& request) {
  request.key = ++last_operation_;
  operations_[request.key] = &request;
  return [this, number = request.key](const status& outcome) {
    if (const auto ended = operations_.extract(number)) finish(*ended.mapped(), outcome);
  };
}

void shard_actor::handle(const msg::await_kind& order) {
  keys().kinds.when_settled(order.name, waiter_for(*order.request));
}

void shard_actor::handle(const msg::await_saves& order) {
  keys().host.when_saved(order.activation, waiter_for(*order.request));
}

void shard_actor::handle(msg::interrupt_request order) {
  request_state* request = dispatcher::find(order.which);
  if (request == nullptr || operations_.erase(request->key) == 0) return;
  finish(*request, interruption(*request, order.why, request->extra->work->title()));
}

}  // namespace comm::detail
