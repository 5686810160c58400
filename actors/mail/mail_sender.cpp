#include "actors/mail/mail_sender.hpp"

#include "actors/mail/proxy.hpp"
#include "libcomm/os/exhaustion.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

/// By its number, because CAF 0.17 compares ids with a subtraction that overflows.
bool has_own_id(caf::message_id id) noexcept {
  return id.integer_value() != caf::make_message_id().integer_value();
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
  signature fresh = directory_.types().signature_of(values);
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

void mail_sender::encode(mail_cover& cover, const caf::mailbox_element& element, encoder& out) {
  if (compat::has_forwarding_stages(element))
    throw error{errc::invalid_argument, "composed actors and streams do not cross between ranks"};
  const auto& values = compat::content_of(element);
  cover.head.signature = signature_for(values);
  type_table::save(out, values, signatures_[cover.head.signature]);
  if (auto* sender = element.sender.get()) {
    cover.head.from = sender->id();
    if (!refs_.is_last_local(sender)) identify_sender(cover, *sender);
  }
  const std::size_t size = out.out.view().size();
  cover.cost = mail_cost(size);
  if (!out.attachments.empty() || size > std::min(longest_inline_body, config_.max_mail)) wrap_large(cover, out);
}

void mail_sender::identify_sender(mail_cover& cover, const caf::actor_control_block& sender) const {
  if (const worker_id worker = directory_.name_of_block(&sender).worker; worker != directory_.env().self.id)
    cover.third_party = worker;
}

void mail_sender::wrap_large(mail_cover& cover, encoder& out) {
  std::size_t size = out.out.view().size();
  for (const auto& each : out.attachments) size += each.data.size();
  if (size > config_.max_mail)
    throw error{errc::overloaded, "its " + std::to_string(size) + " bytes are more than COMM_MAX_MAIL allows"};
  cover.cost = mail_cost(size);
  if (out.out.view().size() > longest_inline_body) {
    const buffer body = buffer::adopt(out.out.take());
    out.attachments.push_back({body.view(), body, 0});
    cover.head.flags |= mail_head::body_is_attached;
  }
}

// Sending

mail_sender::destination* mail_sender::find_destination(const proxy& to) {
  return last_destination_.first == to.ctrl()->id() ? last_destination_.second : look_up_destination(to);
}

mail_sender::destination* mail_sender::look_up_destination(const proxy& to) {
  if (!failure_.ok() || compat::has_ended(to)) return nullptr;
  const auto [at, is_new] = destinations_.try_emplace(to.id());
  // The handle may have been made from an address, while the peer believes that we only observe the actor.
  if (is_new) directory_.imports().proxy_for(peer_, to.id());
  last_destination_ = {to.id(), &at->second};
  return last_destination_.second;
}

bool mail_sender::has_mail_for(caf::actor_id to) const {
  const auto found = destinations_.find(to);
  return found != destinations_.end() &&
         (!found->second.backlog.empty() || found->second.in_flight >= std::max<std::size_t>(credit_lump(budget_), 1));
}

bool mail_sender::admits(const destination& target, std::size_t cost, std::size_t budget) const noexcept {
  return target.in_flight + cost <= budget || target.in_flight < credit_lump(budget_);
}

bool mail_sender::may_go_now(destination& target, const mail_cover& cover) {
  if (target.backlog.empty() && admits(target, cover.cost, budget_)) return true;
  if (budget_ == 0) return false;
  // Its receiver may be awaiting it and handle nothing else, so a reply cannot wait for credit.
  if (cover.id.is_response()) {
    if (cover.head.from != 0) release_from(cover.sender(), cover.head.to);
    return true;
  }
  return cover.id.is_urgent_message() && target.urgent_waiting == 0 && admits(target, cover.cost, 2 * budget_);
}

status mail_sender::check_overload(destination& target, const mail_cover& cover, const caf::mailbox_element& element) {
  const std::size_t limit = config_.backlog_limit;
  const bool can_ask = cover.third_party == 0 && cover.head.from != 0;
  if (can_ask && target.grants.spend(cover.head.from, cover.cost)) return {};
  const bool is_full = !target.backlog.empty() && target.backlog_bytes + cover.cost > limit;
  if (!is_full && !(can_ask && target.overloaded.contains(cover.head.from))) return {};
  if (cover.id.is_response() || compat::as_exit_message(element) != nullptr) return {};
  if (can_ask && target.overloaded.insert(cover.head.from).second)
    overloads_[{cover.head.from, cover.head.to}] = {
        *element.sender->get(),
        [port = directory_.port(), peer = peer_, id = cover.head.from](const caf::error& reason) {
          tell_by_mail(port, msg::send_down{peer, id, reason});
        }};
  return {errc::overloaded,
          "its receiver is " + format_size(limit) + " behind (use comm::ask_for_room, or raise COMM_BACKLOG_LIMIT)"};
}

[[gnu::flatten]] void mail_sender::send(proxy& to, caf::mailbox_element_ptr&& element) {
  destination* target = find_destination(to);
  if (target == nullptr)
    return bounce_mail(element->sender, element->mid, failure_.ok() ? caf::error{} : to_error(failure_));
  encoder& out = directory_.scratch();
  mail_cover cover{{.to = to.ctrl()->id()}, element->mid};
  try {
    encode(cover, *element, out);
    if (!target->backlog.empty() || !target->overloaded.empty()) check_overload(*target, cover, *element).check();
  } catch (const error& problem) {
    out.clear();
    return refuse(to, *element, problem.status());
  } catch (const std::exception& problem) {
    out.clear();
    return refuse(to, *element, status_of(problem, errc::unknown_type));
  }
  ++directory_.mail_count;
  if (!out.attachments.empty() || !out.handles.empty() || !target->backlog.empty() ||
      !admits(*target, cover.cost, budget_))
    return send_or_keep(*target, cover, out, std::move(element));
  if (element->sender) refs_.pin(element->sender.get());
  transmit(*target, cover, out.out.view(), out.attachments, {});
}

void mail_sender::send_or_keep(destination& target, const mail_cover& cover, encoder& out,
                               caf::mailbox_element_ptr element) {
  auto handles = std::exchange(out.handles, {});
  const bool goes_now = may_go_now(target, cover);
  if (goes_now) pin(element->sender, handles);
  caf::strong_actor_ptr sender = goes_now ? nullptr : element->sender;
  std::shared_ptr<const void> keeper;
  if (std::ranges::any_of(out.attachments, [](const attachment& each) { return each.owner.empty(); }))
    keeper = std::move(element);
  if (goes_now) {
    transmit(target, cover, out.out.view(), out.attachments, keeper);
    return out.attachments.clear();
  }
  const bytes_view body = out.out.view();
  target.backlog.push_back({cover,
                            ++last_number_,
                            {body.begin(), body.end()},
                            std::move(out.attachments),
                            keeper,
                            std::move(sender),
                            std::move(handles)});
  backlog_by_sender_.emplace(key_of(target.backlog.back()), std::prev(target.backlog.end()));
  target.backlog_bytes += cover.cost;
  target.urgent_waiting += cover.id.is_urgent_message() ? 1 : 0;
  ++waiting_;
  meter_.row().mail_backlog.add(cover.size());
  if (!target.stalled) target.stalled.emplace(directory_.env().turns->view(), wait_kind::mail, peer_, cover.head.to);
}

void mail_sender::pin(const caf::strong_actor_ptr& sender, const std::vector<caf::strong_actor_ptr>& handles) {
  for (const auto& each : handles) refs_.pin(each.get());
  if (sender) refs_.pin(sender.get());
}

void mail_sender::note_request(const mail_cover& cover) {
  if (cover.third_party == 0) return directory_.exports().expect_answer(cover.head.from, cover.id.response_id(), peer_);
  const int origin = directory_.peers().find(cover.third_party);
  // The origin sees for itself a request that comes back to it.
  if (origin < 0 || origin == peer_) return;
  const control_head news{.kind = frame_kind::delegated,
                          .id = cover.head.from,
                          .offset = cover.id.integer_value(),
                          .size = directory_.peers().id_of(peer_)};
  tell(directory_.port(), msg::send_control{origin, news});
}

void mail_sender::transmit(destination& target, const mail_cover& cover, bytes_view body,
                           const std::vector<attachment>& attachments, const std::shared_ptr<const void>& keeper) {
  meter_.row().mail_credit_used = target.in_flight += cover.cost;
  meter_.sent_mail(cover.head.to, cover.size());
  ++transmitted_;
  if (!has_own_id(cover.id) && cover.third_party == 0 && attachments.empty())
    return port_.send(bytes_of(cover.head), body);
  transmit_with_extras(cover, body, attachments, keeper);
}

void mail_sender::transmit_with_extras(mail_cover cover, bytes_view body, const std::vector<attachment>& attachments,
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

void mail_sender::refuse(proxy& to, const caf::mailbox_element& element, const status& reason) {
  const status told{reason.code(), "mail to " + port_.peer_name() + " was not sent: " + reason.message()};
  // The error may end the sender, and CAF says nothing of that.
  if (reason.code() == errc::unknown_type && element.sender && element.mid.is_async()) directory_.warn_of_type(reason);
  if (element.mid.is_response() && !compat::is_error(element))
    return send(to, compat::make_element(element.sender, element.mid, to_error(told)));
  if (element.sender && !element.mid.is_response() && !compat::has_ended(*element.sender->get()))
    return compat::deliver(*element.sender->get(),
                           compat::make_element(nullptr, element.mid.response_id(), to_error(told)));
  directory_.report_loss(told);
}

void mail_sender::send_down(caf::actor_id ended, const caf::error& reason) {
  if (!failure_.ok()) return;
  for (auto at = overloads_.lower_bound({ended, 0}); at != overloads_.end() && at->first.first == ended;
       at = overloads_.erase(at))
    destinations_.at(at->first.second).overloaded.erase(ended);
  release_from({0, ended}, 0);
  encoder out{directory_, settings::never};
  try {
    out.save(reason);
    if (!out.attachments.empty() || out.out.view().size() > longest_inline_body) codec::damaged("is too long");
  } catch (const error&) {
    out.clear();
    out.save(to_error({errc::aborted, to_status(reason).message().substr(0, 1024)}));
  }
  pin(nullptr, out.handles);
  port_.send({.kind = frame_kind::down, .id = ended}, out.out.view());
}

// The backlog

void mail_sender::release(destination& target, std::list<waiting_mail>::iterator at) {
  pin(at->sender, at->handles);
  transmit(target, at->cover, at->body, at->attachments, at->keeper);
  target.backlog_bytes -= at->cover.cost;
  target.urgent_waiting -= at->cover.id.is_urgent_message() ? 1 : 0;
  note_left(*at);
  target.backlog.erase(at);
  if (target.backlog.empty()) target.stalled.reset();
}

void mail_sender::release_from(actor_name sender, caf::actor_id only) {
  std::set<caf::actor_id> receivers;
  for (auto at = backlog_by_sender_.lower_bound({sender.worker, sender.id, only, 0}); at != backlog_by_sender_.end();) {
    const auto [worker, from, to, number] = at->first;
    if (worker != sender.worker || from != sender.id || (only != 0 && to != only)) break;
    receivers.insert(to);
    release(destinations_.at(to), at++->second);
  }
  for (const caf::actor_id to : receivers) drain(destinations_.at(to));
}

void mail_sender::drain(destination& target) {
  while (!target.backlog.empty() && admits(target, target.backlog.front().cover.cost, budget_))
    release(target, target.backlog.begin());
  if (!target.backlog.empty() || budget_ == 0) return;
  for (const auto& [receiver, asker] : std::exchange(target.askers, {})) {
    target.overloaded.erase(asker->id());
    overloads_.erase({asker->id(), receiver.id()});
    send_room(receiver, asker, target.grants.grant(asker, budget_, config_.backlog_limit));
  }
}

void mail_sender::ask_for_room(const caf::actor& receiver, caf::strong_actor_ptr asker) {
  destination* target = find_destination(proxy::behind(caf::actor_cast<caf::strong_actor_ptr>(receiver)));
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

void mail_sender::note_left(const waiting_mail& item) {
  --waiting_;
  backlog_by_sender_.erase(key_of(item));
  meter_.row().mail_backlog.remove(item.cover.size());
  if (on_flushed_ && item.number <= flush_number_ && --awaited_ == 0) send_mark();
}

void mail_sender::flush(std::function<void()> done) {
  mark_.reset();
  on_flushed_ = {};
  if (!failure_.ok() || (waiting_ == 0 && transmitted_ == confirmed_)) return done();
  on_flushed_ = std::move(done);
  flush_number_ = last_number_;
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
    bounce_mail(item.sender, item.cover.id, reason);
    note_left(item);
  }
  for (const auto& [receiver, asker] : target.askers) send_room(receiver, asker, 0);
}

void mail_sender::forget(caf::actor_id to) {
  last_destination_ = {};
  auto entry = destinations_.extract(to);
  if (entry.empty()) return;
  for (const caf::actor_id sender : entry.mapped().overloaded) overloads_.erase({sender, to});
  abandon(entry.mapped(), {});
}

void mail_sender::fail(const status& reason) {
  failure_ = reason;
  last_destination_ = {};
  const auto flushed = std::exchange(on_flushed_, {});
  mark_.reset();
  overloads_.clear();
  awaited_ = 0;
  transmitted_ += waiting_;  // so that the backlog stays among the unconfirmed
  for (auto& [to, target] : std::exchange(destinations_, {})) abandon(target, to_error(reason));
  if (flushed) flushed();
}

}  // namespace comm::detail
