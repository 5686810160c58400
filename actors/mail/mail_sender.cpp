#include "actors/mail/mail_sender.hpp"

#include "actors/mail/proxy.hpp"
#include "actors/node/endpoint_actor.hpp"
#include "actors/node/node.hpp"
#include "libcomm/os/exhaustion.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

/// By its number, because CAF 0.17 compares ids with a subtraction that overflows.
bool has_own_id(caf::message_id id) noexcept {
  return id.integer_value() != caf::make_message_id().integer_value();
}

void send_room(const caf::actor& receiver, const caf::strong_actor_ptr& asker, std::size_t amount) {
  compat::deliver(*asker->get(), compat::make_element(nullptr, caf::make_message_id(), room{receiver, amount}));
}

}  // namespace

void mail_sender::open(std::size_t budget) {
  meter_.row().mail_budget = budget_ = budget;
  for (auto& [to, target] : destinations_) drain(target);
}

// Encoding

std::uint32_t mail_sender::signature_for(const compat::content& values) {
  for (std::size_t tried = 0; tried < signatures_.size(); ++tried) {
    if (type_table::has_signature(values, signatures_[last_signature_])) return last_signature_;
    last_signature_ = (last_signature_ + 1) % signatures_.size();
  }
  return add_signature(values);
}

std::uint32_t mail_sender::add_signature(const compat::content& values) {
  signature fresh = node_.actors().types().signature_of(values);
  byte_writer names;
  put_signature(names, fresh);
  if (names.view().size() > longest_signature) codec::damaged("has types whose names are over 1 MiB long in all");
  if (signatures_.size() == most_signatures || signature_bytes_ + names.view().size() > most_signature_bytes)
    throw error{errc::exhausted,
                "this connection has carried 65536 different lists of types, or 16 MiB of their names"};
  signature_bytes_ += names.view().size();
  signatures_.push_back(std::move(fresh));
  last_signature_ = signatures_.size() - 1;
  port_.send({.kind = frame_kind::signature, .small = static_cast<std::uint32_t>(last_signature_)}, names.view());
  return last_signature_;
}

mail_sender::envelope mail_sender::encode(caf::actor_id to, const caf::mailbox_element& element, encoder& out) {
  if (compat::has_forwarding_stages(element))
    throw error{errc::invalid_argument, "composed actors and streams do not cross between ranks"};
  const auto& values = compat::content_of(element);
  envelope cover{{.signature = signature_for(values), .to = to}, element.mid};
  type_table::save(out, values, signatures_[cover.head.signature]);
  if (auto* sender = element.sender.get()) {
    cover.head.from = sender->id();
    if (last_sender_.first != sender || last_sender_.second != cover.head.from) {
      const worker_id worker = node_.actors().name_of(sender).worker;
      if (worker == node_.self().id)
        last_sender_ = {sender, cover.head.from};
      else
        cover.third_party = worker;
    }
  }
  const std::size_t size = out.out.view().size();
  cover.cost = mail_cost(size);
  if (!out.attachments.empty() || size > std::min(longest_inline_body, node_.config().max_mail)) wrap_large(cover, out);
  if (node_.introductions().has_mentions()) introduce_mentioned();
  return cover;
}

void mail_sender::introduce_mentioned() {
  node_.introductions().introduce_mentioned(peer_, [this](auto& head, bytes_view body) { port_.send(head, body); });
}

void mail_sender::wrap_large(envelope& cover, encoder& out) {
  std::size_t size = out.out.view().size();
  for (const auto& each : out.attachments) size += each.data.size();
  if (size > port_.config().max_mail)
    throw error{errc::overloaded, "its " + std::to_string(size) + " bytes are more than COMM_MAX_MAIL allows"};
  cover.cost = mail_cost(size);
  if (out.out.view().size() > longest_inline_body) {
    const buffer body = buffer::adopt(out.out.take());
    out.attachments.push_back({body.view(), body, 0});
    cover.head.flags |= mail_head::body_is_attached;
  }
}

// Sending

mail_sender::destination* mail_sender::find_destination(caf::actor_id to) {
  return last_destination_.first == to ? last_destination_.second : look_up_destination(to);
}

mail_sender::destination* mail_sender::look_up_destination(caf::actor_id to) {
  if (!failure_.ok() || (!destinations_.contains(to) && !node_.actors().has_proxy(peer_, to))) return nullptr;
  last_destination_ = {to, &destinations_[to]};
  return last_destination_.second;
}

bool mail_sender::admits(const destination& target, std::size_t cost, std::size_t budget) const noexcept {
  return target.in_flight + cost <= budget || target.in_flight < credit_lump(budget_);
}

bool mail_sender::may_go_now(destination& target, const envelope& cover) {
  if (target.backlog.empty() && admits(target, cover.cost, budget_)) return true;
  if (budget_ == 0) return false;
  // Its receiver may be awaiting it and handle nothing else, so a reply cannot wait for credit.
  if (cover.id.is_response()) {
    if (cover.head.from != 0) release_from(target, cover.sender());
    return true;
  }
  return cover.id.is_urgent_message() && target.urgent_waiting == 0 && admits(target, cover.cost, 2 * budget_);
}

status mail_sender::check_overload(destination& target, const envelope& cover, const caf::mailbox_element& element) {
  const std::size_t limit = port_.config().backlog_limit;
  const bool can_ask = cover.third_party == 0 && cover.head.from != 0;
  if (can_ask && target.grants.spend(cover.head.from, cover.cost)) return {};
  const bool is_full = !target.backlog.empty() && target.backlog_bytes + cover.cost > limit;
  if (!is_full && !(can_ask && target.overloaded.contains(cover.head.from))) return {};
  if (cover.id.is_response() || compat::as_exit_message(element) != nullptr) return {};
  if (can_ask) target.overloaded.insert(cover.head.from);
  return {errc::overloaded,
          "its receiver is " + format_size(limit) + " behind (use comm::ask_for_room, or raise COMM_BACKLOG_LIMIT)"};
}

[[gnu::flatten]] void mail_sender::send(caf::actor_id to, caf::mailbox_element_ptr element) {
  destination* target = find_destination(to);
  if (target == nullptr)
    return bounce(element->sender, element->mid, failure_.ok() ? caf::error{} : to_error(failure_));
  encoder& out = node_.actors().scratch();
  envelope cover;
  try {
    cover = encode(to, *element, out);
    if (!target->backlog.empty() || !target->overloaded.empty()) check_overload(*target, cover, *element).check();
  } catch (const error& problem) {
    out.attachments.clear();
    return refuse(to, *element, problem.status());
  } catch (const std::exception& problem) {
    out.attachments.clear();
    return refuse(to, *element, status_of(problem, errc::unknown_type));
  }
  ++node_.actors().mail_events;
  if (out.attachments.empty() && target->backlog.empty() && admits(*target, cover.cost, budget_))
    return transmit(*target, cover, out.out.view(), out.attachments, {});
  send_or_keep(*target, cover, out, std::move(element));
}

void mail_sender::send_or_keep(destination& target, const envelope& cover, encoder& out,
                               caf::mailbox_element_ptr element) {
  caf::strong_actor_ptr requester = cover.id.is_request() ? element->sender : nullptr;
  std::shared_ptr<const void> keeper;
  if (std::ranges::any_of(out.attachments, [](const attachment& each) { return each.owner.empty(); }))
    keeper = std::move(element);
  if (may_go_now(target, cover)) {
    transmit(target, cover, out.out.view(), out.attachments, keeper);
    return out.attachments.clear();
  }
  const bytes_view body = out.out.view();
  target.backlog.push_back(
      {cover, ++last_parcel_, {body.begin(), body.end()}, std::move(out.attachments), keeper, std::move(requester)});
  target.backlog_bytes += cover.cost;
  target.urgent_waiting += cover.id.is_urgent_message() ? 1 : 0;
  ++waiting_;
  meter_.row().mail_backlog.add(cover.size());
  if (!target.stalled) target.stalled.emplace(node_.turns().view(), wait_kind::mail, peer_, cover.head.to);
}

void mail_sender::note_request(const envelope& cover) {
  if (cover.third_party == 0) return node_.actors().expect_answer(cover.head.from, cover.id, peer_);
  const int origin = node_.peers().find(cover.third_party);
  // The origin sees for itself a request that comes back to it.
  if (origin < 0 || origin == peer_) return;
  const control_head news{.kind = frame_kind::delegated,
                          .id = cover.head.from,
                          .offset = cover.id.integer_value(),
                          .size = node_.peers().id_of(peer_)};
  tell<&endpoint_actor::send_control>(node_.endpoint(origin), news, bytes_view{});
}

void mail_sender::transmit(destination& target, const envelope& cover, bytes_view body,
                           const std::vector<attachment>& attachments, const std::shared_ptr<const void>& keeper) {
  meter_.row().mail_credit_used = target.in_flight += cover.cost;
  meter_.sent_mail(cover.head.to, cover.size());
  ++transmitted_;
  if (!has_own_id(cover.id) && cover.third_party == 0 && attachments.empty())
    return port_.send(bytes_of(cover.head), body);
  transmit_with_extras(cover, body, attachments, keeper);
}

void mail_sender::transmit_with_extras(envelope cover, bytes_view body, const std::vector<attachment>& attachments,
                                       const std::shared_ptr<const void>& keeper) {
  const bool has_id = has_own_id(cover.id);
  if (cover.id.is_request()) note_request(cover);
  cover.head.flags |=
      (has_id ? mail_head::has_message_id : 0) | (cover.third_party != 0 ? mail_head::has_third_party_sender : 0);
  cover.head.attachments = static_cast<std::uint16_t>(attachments.size());
  head_.clear();
  head_.put(cover.head);
  if (has_id) head_.put(cover.id.integer_value());
  if (cover.third_party != 0) head_.put(cover.third_party);
  for (const auto& each : attachments) {
    const bool owned = !each.owner.empty();
    head_.put(attachment_head{owned ? bulk_.offer(each.owner) : bulk_.offer(each.data, keeper), each.holder});
  }
  port_.send(head_.view(), body);
  bulk_.announced();
}

void mail_sender::refuse(caf::actor_id to, const caf::mailbox_element& element, const status& reason) {
  const status told{reason.code(), "mail to " + port_.peer_name() + " was not sent: " + reason.message()};
  // The error may end the sender, and CAF says nothing of that.
  if (reason.code() == errc::unknown_type && element.sender && element.mid.is_async())
    node_.actors().warn_of_type(reason);
  if (element.mid.is_response() && !compat::is_error(element))
    return send(to, compat::make_element(element.sender, element.mid, to_error(told)));
  if (element.sender && !element.mid.is_response() && !compat::has_ended(*element.sender->get()))
    return compat::deliver(*element.sender->get(),
                           compat::make_element(nullptr, element.mid.response_id(), to_error(told)));
  node_.actors().report_loss(told);
}

void mail_sender::send_down(caf::actor_id ended, const caf::error& reason) {
  if (!failure_.ok()) return;
  for (auto& [to, target] : destinations_) {
    target.overloaded.erase(ended);
    if (!target.backlog.empty()) release_from(target, {0, ended});
  }
  encoder out{node_.actors(), settings::never};
  try {
    out.save(reason);
    if (!out.attachments.empty() || out.out.view().size() > longest_inline_body) codec::damaged("is too long");
  } catch (const error&) {
    out.clear();
    out.save(to_error({errc::aborted, to_status(reason).message().substr(0, 1024)}));
  }
  port_.send({.kind = frame_kind::down, .id = ended}, out.out.view());
}

// The backlog

void mail_sender::release(destination& target, std::list<parcel>::iterator at) {
  transmit(target, at->cover, at->body, at->attachments, at->keeper);
  target.backlog_bytes -= at->cover.cost;
  target.urgent_waiting -= at->cover.id.is_urgent_message() ? 1 : 0;
  note_left(*at);
  target.backlog.erase(at);
  if (target.backlog.empty()) target.stalled.reset();
}

void mail_sender::release_from(destination& target, actor_name sender) {
  for (auto at = target.backlog.begin(); at != target.backlog.end();)
    if (const auto here = at++; here->cover.third_party == sender.worker && here->cover.head.from == sender.id)
      release(target, here);
  drain(target);
}

void mail_sender::drain(destination& target) {
  while (!target.backlog.empty() && admits(target, target.backlog.front().cover.cost, budget_))
    release(target, target.backlog.begin());
  if (!target.backlog.empty() || budget_ == 0) return;
  for (const auto& [receiver, asker] : std::exchange(target.askers, {})) {
    target.overloaded.erase(asker->id());
    send_room(receiver, asker, target.grants.grant(asker, budget_, port_.config().backlog_limit));
  }
}

void mail_sender::ask_for_room(const caf::actor& receiver, caf::strong_actor_ptr asker) {
  destination* target = find_destination(receiver.id());
  if (target == nullptr) return send_room(receiver, asker, 0);
  target->askers.emplace_back(receiver, std::move(asker));
  drain(*target);
}

void mail_sender::on_control(const control_head& head) {
  if (head.kind == frame_kind::mail_marked) {
    if (head.size > transmitted_) malformed("a receipt for mail that it was never sent");
    confirmed_ = head.size;
    if (mark_ != confirmed_) return;
    mark_.reset();
    return std::exchange(on_flushed_, {})();
  }
  const auto found = destinations_.find(head.id);
  if (found == destinations_.end()) return;
  meter_.row().mail_credit_used = found->second.in_flight -= std::min(found->second.in_flight, head.size);
  drain(found->second);
}

void mail_sender::note_left(const parcel& item) {
  --waiting_;
  meter_.row().mail_backlog.remove(item.cover.size());
  if (on_flushed_ && item.number <= flush_parcel_ && --awaited_ == 0) send_mark();
}

void mail_sender::flush(std::function<void()> done) {
  mark_.reset();
  on_flushed_ = {};
  if (!failure_.ok() || (waiting_ == 0 && transmitted_ == confirmed_)) return done();
  on_flushed_ = std::move(done);
  flush_parcel_ = last_parcel_;
  awaited_ = waiting_;
  if (awaited_ == 0) send_mark();
}

void mail_sender::send_mark() {
  mark_ = transmitted_;
  port_.send({.kind = frame_kind::mail_mark, .size = transmitted_});
}

// The end

void mail_sender::abandon(destination& target, const caf::error& reason) {
  for (const auto& item : target.backlog) {
    bounce(item.requester, item.cover.id, reason);
    note_left(item);
  }
  for (const auto& [receiver, asker] : target.askers) send_room(receiver, asker, 0);
}

void mail_sender::forget(caf::actor_id to) {
  last_destination_ = {};
  if (auto entry = destinations_.extract(to)) abandon(entry.mapped(), {});
}

void mail_sender::fail(const status& reason) {
  failure_ = reason;
  last_destination_ = {};
  const auto flushed = std::exchange(on_flushed_, {});
  mark_.reset();
  awaited_ = 0;
  transmitted_ += waiting_;  // so that the backlog stays among the unconfirmed
  for (auto& [to, target] : std::exchange(destinations_, {})) abandon(target, to_error(reason));
  if (flushed) flushed();
}

}  // namespace comm::detail
