#include "actors/shards/shard_actor.hpp"

#include "actors/mail/proxy.hpp"
#include "actors/shards/client_links.hpp"
#include "actors/shards/credit_gate.hpp"
#include "actors/shards/router.hpp"
#include "actors/shards/shard_mover.hpp"
#include "actors/shards/stand_ins.hpp"

namespace comm::detail {

struct shard_actor::parts {
  explicit parts(shard_port& rank) : port{rank} {}

  shard_port& port;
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

shard_actor::parts& shard_actor::keys() {
  if (!parts_) parts_ = std::make_unique<parts>(static_cast<shard_port&>(*this));
  return *parts_;
}

void shard_actor::handle(msg::open_keys order) {
  membership_ = std::move(order.membership);
  tell(*home.worker.actor, msg::subscribe{topic::shards, recipient<peer_events>{*this}});
  tell(membership_, msg::follow_log{recipient<membership_events>{*this}});
}

void shard_actor::handle(msg::close_keys /*order*/) {
  const status reason{errc::closed, "the job has ended"};
  if (parts_) {
    if (is_ending() && is_with_majority) parts_->host.write_all();
    parts_->routes.fail_all(reason);
    parts_->clients.fail_all(reason);
  }
  for (const auto& [number, request] : std::exchange(operations_, {})) finish(*request, reason);
  directory().keys = nullptr;
  exit(reason);
  parts_.reset();
  gateways_.clear();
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
  view = news.view;
  shards = news.shards;
  declarations = news.kinds;
  index = news.changes->index;
  if (shards && (news.changes->has_new_view || news.changes->has_new_shards)) {
    keys().copies.on_entry(*news.changes);
    keys().routes.on_entry(*news.changes);
    keys().host.on_entry();
    keys().mover.on_entry();
  }
  if (parts_) parts_->kinds.on_entry();
  catch_up();
  let_leavers_go();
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
  leavers_.push_back(std::move(news));
  let_leavers_go();
}

void shard_actor::let_leavers_go() {
  if (leavers_.empty()) return;
  const bool has_heirs = std::ranges::count(view->members->members(), standing::serving, &member_info::state) != 0;
  // A backup may yet become an owner, and an open command may yet make the leaver a holder.
  const auto is_needed = [this](member_id leaver) {
    return parts_->routes.needs(leaver) || parts_->mover.is_placing() ||
           (shards && std::ranges::any_of(*shards, [=](const shard_place& each) { return each.holders.has(leaver); }));
  };
  std::erase_if(leavers_,
                [&](const msg::member_leaving& each) { return !has_heirs || !parts_ || !is_needed(each.member); });
}

void shard_actor::submit(command_kind kind, bytes body, std::uint64_t ticket) {
  tell(membership_, msg::submit_command{kind, std::move(body), recipient<membership_events>{*this}, ticket});
}

// Sending

void shard_actor::handle(msg::route_mail&& order) {
  const keyed_handle& to = keyed_handle::of(order.to);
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

shard_actor::gateways& shard_actor::gateways_of(int peer) {
  gateways& known = gateways_[peer];
  if (!known[0])
    known = {directory().imports().proxy_for(peer, gateway::mail_id),
             directory().imports().proxy_for(peer, gateway::control_id)};
  return known;
}

bool shard_actor::can_reach(member_id member) {
  const int peer = view ? view->peer_of(member) : -1;
  return peer >= 0 && (member == self() || !compat::has_ended(*gateways_of(peer)[0]->get()));
}

void shard_actor::post(member_id to, keyed_message&& message) {
  message.head.from = self();
  message.head.index = index;
  if (to == self()) return tell(*this, msg::keyed_arrived{std::move(message)});
  if (const int peer = view->peer_of(to); peer >= 0) transmit(peer, std::move(message));
}

void shard_actor::post_outside(int peer, keyed_message&& message) {
  message.head.from = no_member;
  if (gateways_.contains(peer) || home.worker.peers->loss_of(peer).ok()) transmit(peer, std::move(message));
}

void shard_actor::transmit(int peer, keyed_message&& message) {
  const caf::strong_actor_ptr& target = gateways_of(peer)[message.head.verb <= keyed_verb::relayed ? 0 : 1];
  if (compat::has_ended(*target->get())) return;
  // Not through the proxy, which might hold this actor. The application's senders were held at their handles.
  tell(directory().port(), msg::send_mail{peer, &proxy::behind(target),
                                          compat::make_element(nullptr, caf::make_message_id(), std::move(message))});
}

void shard_actor::send_back(keyed_message&& mail) {
  if (is_member(mail.head.from)) {
    mail.head.verb = keyed_verb::returned;
    post(mail.head.from, std::move(mail));
  } else if (!mail.head.has(keyed_head::is_request)) {
    keys().routes.send(std::move(mail), {});
  }
}

void shard_actor::handle(const msg::peer_lost& news) {
  if (!parts_) return;
  gateways_.erase(news.peer);
  parts_->clients.on_peer_lost(news.peer);
}

void shard_actor::handle(const msg::link_dialled& news) {
  keys().clients.on_dialled(news);
}

// Receiving

void shard_actor::handle(msg::keyed_arrived&& news) {
  if (early_.empty() && news.message.head.index <= index) return dispatch(std::move(news.message));
  early_.emplace_back(std::move(news.message));
}

void shard_actor::handle(msg::credit_due&& news) {
  if (early_.empty()) return keys().credit.hold(std::move(news.marker), keys().host.last_receiver());
  early_.emplace_back(std::move(news.marker));
}

void shard_actor::catch_up() {
  for (; !early_.empty(); early_.pop_front()) {
    auto* message = std::get_if<keyed_message>(&early_.front());
    if (message != nullptr && message->head.index > index) return;
    if (message != nullptr) dispatch(std::move(*message));
  }
}

void shard_actor::dispatch(keyed_message&& message) {
  const keyed_head head = message.head;
  if (head.verb == keyed_verb::relayed) return relay(std::move(message));
  if (head.verb == keyed_verb::answer && head.from == no_member) return keys().clients.on_answer(std::move(message));
  if (!shards) return;
  switch (head.verb) {
    case keyed_verb::mail:
      if (head.shard == shard_of(message.label)) keys().host.take(std::move(message));
      return;
    case keyed_verb::mark: return post(head.from, {{.verb = keyed_verb::marked, .shard = head.shard}});
    case keyed_verb::returned: return keys().routes.on_returned(std::move(message));
    case keyed_verb::marked: keys().routes.on_marked(head); return let_leavers_go();
    case keyed_verb::answer: return keys().routes.on_answer(std::move(message));
    case keyed_verb::copy:
    case keyed_verb::records:
    case keyed_verb::stored:
    case keyed_verb::drop: return keys().copies.on_message(message);
    case keyed_verb::relayed: return;
  }
}

void shard_actor::relay(keyed_message&& mail) {
  const int client = home.worker.peers->find(mail.call.caller);
  const bool is_request = mail.head.has(keyed_head::is_request);
  if (is_request && client < 0) return;
  answer_target asker = is_request ? answer_target{client, mail.head.number} : answer_target{};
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
