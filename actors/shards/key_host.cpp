#include "actors/shards/key_host.hpp"

#include "actors/shards/stand_ins.hpp"

namespace comm::detail {

// Shards

void key_host::on_entry(const shard_set& changed) {
  bool has_gained = false;
  changed.for_each([&](shard_id shard) {
    hosted_shard& hosted = shards_[shard];
    const std::uint64_t epoch = port_.owns(shard) ? port_.place_of(shard).epoch : 0;
    if (std::exchange(hosted.epoch, epoch) == epoch) return;
    has_gained |= epoch != 0;
    // A living owner loses a shard only by its own command, after `drain`.
    for (auto& [label, slot] : hosted.slots) {
      COMM_ASSERT(slot.is_vacant() && slot.queue.empty());
      unlist(slot);
    }
    hosted.slots.clear();
    hosted.last_slot = nullptr;
    hosted.is_frozen = false;
    take_again(hosted.waiting);
  });
  if (has_gained) kinds_.for_each_ready([this](known_kind& kind) { start_singleton(kind); });
}

void key_host::on_kind_settled(known_kind& kind) {
  for (shard_id shard = 0; shard < shard_count; ++shard) reopen(shard);
  if (kind.outcome->ok()) start_singleton(kind);
}

void key_host::on_majority_regained() {
  for (shard_id shard = 0; shard < shard_count; ++shard) reopen(shard);
}

void key_host::thaw(shard_id shard) {
  shards_[shard].is_frozen = false;
  reopen(shard);
}

void key_host::reopen(shard_id shard) {
  if (!is_open(shard)) return;
  hosted_shard& hosted = shards_[shard];
  std::vector<std::string> labels;
  for (const auto& [label, slot] : hosted.slots)
    if (slot.must_run || !slot.queue.empty()) labels.push_back(label);
  for (const std::string& label : labels)
    if (key_slot* slot = find_slot(label)) advance(*slot);
  take_again(hosted.waiting);
}

void key_host::take_again(std::list<keyed_message>& waiting) {
  held_ -= waiting.size();
  for (keyed_message& mail : std::exchange(waiting, {})) take(std::move(mail));
}

key_slot& key_host::slot_for(shard_id shard, std::string_view label) {
  auto& slots = shards_[shard].slots;
  if (const auto found = slots.find(label); found != slots.end()) return found->second;
  auto& [name, slot] = *slots.try_emplace(std::string{label}).first;
  slot.label = name;
  slot.shard = shard;
  slot.kind = &kinds_.find(kind_in(label));
  return slot;
}

key_slot* key_host::find_slot(std::string_view label) {
  auto& slots = shards_[shard_of(label)].slots;
  const auto found = slots.find(label);
  return found != slots.end() ? &found->second : nullptr;
}

// Mail

void key_host::take(keyed_message&& mail) {
  hosted_shard& hosted = shards_[mail.head.shard];
  if (mail.head.epoch != hosted.epoch || hosted.epoch == 0) return port_.send_back(std::move(mail));
  if (!is_open(mail.head.shard)) {
    ++held_;
    return hosted.waiting.push_back(std::move(mail));
  }
  if (hosted.last_slot == nullptr || hosted.last_slot->label != mail.label) {
    if (mail.head.shard != shard_of(mail.label))
      return fail_mail(mail, {errc::protocol_error, "mail to " + describe_label(mail.label) + " names another shard"},
                       false);
    hosted.last_slot = &slot_for(mail.head.shard, mail.label);
  }
  key_slot& slot = *hosted.last_slot;
  if (slot.queue.empty() && slot.actor && can_take(slot, mail.head)) {
    const std::size_t open_before = slot.open_calls;
    deliver(slot, mail);
    // The answer does that, once it has left.
    if (slot.open_calls == open_before || !slot.is_linked()) touch(slot);
    return;
  }
  ++held_;
  slot.queue.push_back(std::move(mail));
  advance(slot);
}

void key_host::advance(key_slot& slot) {
  bool has_delivered = false;
  while ((slot.must_run || !slot.queue.empty()) && is_open(slot.shard) && prepare(slot)) {
    if (slot.queue.empty() || !can_take(slot, slot.queue.front().head)) break;
    deliver(slot, slot.queue.front());
    slot.queue.pop_front();
    --held_;
    has_delivered = true;
  }
  if (has_delivered) return touch(slot);
  if (!slot.is_vacant() || slot.must_run || !slot.queue.empty() || !slot.failures.empty()) return;
  unlist(slot);
  hosted_shard& hosted = shards_[slot.shard];
  hosted.last_slot = nullptr;
  hosted.slots.erase(hosted.slots.find(slot.label));
}

bool key_host::prepare(key_slot& slot) {
  if (slot.actor) return true;
  const auto& outcome = slot.kind->outcome;
  if (!outcome) return false;
  if (!outcome->ok())
    refuse(slot, *outcome, true);
  else if (port_.is_ending())
    refuse(slot, {errc::closed, describe_label(slot.label) + " cannot start, because its rank is ending"}, false);
  else if (slot.load == key_slot::loading::needed)
    load(slot);
  const bool is_wanted = slot.must_run || !slot.queue.empty();
  if (is_wanted && slot.load == key_slot::loading::done && may_restart(slot)) activate(slot);
  return static_cast<bool>(slot.actor);
}

bool key_host::can_take(const key_slot& slot, const keyed_head& next) {
  // A save cannot say which request it is for, so one that may be repeated begins alone.
  return !slot.is_stopping && !compat::has_quit(*slot.actor->get()) &&
         (!next.has(keyed_head::is_once) || slot.open_calls == 0);
}

void key_host::deliver(key_slot& slot, keyed_message& mail) {
  const keyed_head& head = mail.head;
  if (head.has(keyed_head::is_once) && replay(slot, mail)) return;
  status failure;
  caf::mailbox_element_ptr element = port_.codec.unpack(mail, failure);
  if (!element)
    return fail_mail(mail,
                     {failure.code(), "mail to " + describe_label(slot.label) + " could not be read by rank " +
                                          std::to_string(port_.env().where.rank) + ": " + failure.message()},
                     !head.has(keyed_head::is_from_client));
  element->sender = std::move(mail.sender);
  element->mid = caf::make_message_id();
  if (head.has(keyed_head::is_request)) {
    calls_.add(++last_number_, open_call{&slot, head.from, head.number, head.has(keyed_head::is_once)});
    ++slot.open_calls;
    if (head.has(keyed_head::is_once)) slot.repeatable = {mail.call, head.has(keyed_head::is_from_client)};
    caf::strong_actor_ptr port = spare_port_ ? std::move(spare_port_) : reply_port::make(port_.home);
    static_cast<reply_port*>(port->get())->open(last_number_, std::move(element->sender));
    element->sender = std::move(port);
    element->mid = reply_port::request_id();
  }
  if (head.has(keyed_head::is_urgent)) element->mid = element->mid.with_high_priority();
  if (last_receiver_.get() != slot.actor.get()) last_receiver_ = slot.actor.get();
  port_.deliver(*slot.actor->get(), std::move(element));
}

bool key_host::replay(key_slot& slot, const keyed_message& mail) {
  const receipt* earlier = slot.saved.find(mail.call);
  if (earlier == nullptr && !slot.saved.is_stale(mail.call)) return false;
  if (earlier == nullptr || earlier->answer.empty()) {
    fail_mail(
        mail,
        {errc::outcome_unknown, describe_label(slot.label) + " had saved changes for this request, but not its answer"},
        false);
    return true;
  }
  // The earlier owner may have died before the record was on two ranks.
  slot.is_dirty = true;
  answer(slot, mail.head.from, mail.head.number, answer_from(earlier->answer));
  return true;
}

// Answers

void key_host::on_answered(msg::call_answered&& news) {
  const open_call* ended = calls_.find(news.ticket);
  if (ended == nullptr) return;
  const open_call call = *ended;
  calls_.erase(news.ticket);
  key_slot& slot = *call.slot;
  --slot.open_calls;
  keyed_message reply;
  status failure;
  if (slot.is_cut_off && (!news.response || compat::is_error(*news.response)))
    failure = cut_off_by_move(slot);
  else if (!news.response)
    failure = {errc::aborted, describe_label(slot.label) + " dropped the request without an answer"};
  else if (const status refusal = port_.codec.pack(*news.response, reply); !refusal.ok())
    failure = {refusal.code(), "the answer of " + describe_label(slot.label) + " was not sent: " + refusal.message()};
  if (!failure.ok()) port_.codec.pack_error(failure, reply);
  if (call.is_repeatable) {
    if (receipt* made = slot.saved.find(slot.repeatable->call); made != nullptr && slot.spoiled.ok()) {
      if (reply.handles.empty()) made->answer = stored_form_of(reply);
      slot.is_dirty = true;
    }
    slot.repeatable.reset();
  }
  answer(slot, call.origin, call.number, std::move(reply));
  if (slot.is_linked()) touch(slot);
  advance(slot);
  if (!spare_port_) spare_port_ = reply_port::make(port_.home);
}

void key_host::answer(key_slot& slot, member_id origin, std::uint64_t number, keyed_message&& reply) {
  reply.head = {.verb = keyed_verb::answer, .number = number};
  if (!slot.is_dirty && !slot.is_writing && slot.spoiled.ok() && copies_.is_settled(slot.shard))
    return port_.post(origin, std::move(reply));
  when_acknowledged(slot, [&port = port_, origin, held = std::move(reply)](const status& outcome) mutable {
    if (!outcome.ok()) port.codec.pack_error(outcome, held);
    port.post(origin, std::move(held));
  });
}

// Failures

void key_host::fail_mail(const keyed_message& mail, const status& reason, bool is_our_fault) {
  if (!mail.head.has(keyed_head::is_request)) return port_.directory().report_loss(reason, is_our_fault);
  keyed_message reply{{.verb = keyed_verb::answer, .number = mail.head.number}};
  port_.codec.pack_error(reason, reply);
  port_.post(mail.head.from, std::move(reply));
}

void key_host::refuse(key_slot& slot, const status& reason, bool is_our_fault) {
  if (std::exchange(slot.must_run, false) && !port_.is_ending()) port_.env().log.error(reason.message());
  held_ -= slot.queue.size();
  for (const keyed_message& mail : std::exchange(slot.queue, {})) fail_mail(mail, reason, is_our_fault);
}

void key_host::fail_calls(key_slot& slot, const status& reason) {
  if (slot.open_calls != 0) {
    for (const std::uint64_t ticket : calls_.numbers_of([&](const open_call& each) { return each.slot == &slot; })) {
      const open_call call = *calls_.find(ticket);
      calls_.erase(ticket);
      fail_mail({{.flags = keyed_head::is_request, .from = call.origin, .number = call.number}}, reason, false);
    }
  }
  slot.open_calls = 0;
  slot.repeatable.reset();
}

status key_host::cut_off_by_move(const key_slot& slot) {
  return {errc::outcome_unknown, describe_label(slot.label) +
                                     " had to move, and did not finish the request within its move_timeout, so that "
                                     "may or may not have taken effect"};
}

}  // namespace comm::detail
