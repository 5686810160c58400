#include "actors/mail/mail_sender.hpp"

#include "actors/caf/runs.hpp"
#include "actors/mail/proxy.hpp"
#include "libcomm/os/exhaustion.hpp"

namespace comm::detail {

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

void mail_sender::encode(outgoing_cover& cover, const caf::mailbox_element& element, encoder& out) {
  if (compat::has_forwarding_stages(element))
    throw error{errc::invalid_argument, "composed actors and streams do not cross between ranks"};
  const auto& values = compat::content_of(element);
  cover.head.signature = signature_for(values);
  type_table::save(out, values, signatures_[cover.head.signature]);
  complete(cover, element.sender.get(), out);
}

void mail_sender::complete(outgoing_cover& cover, const caf::actor_control_block* sender, encoder& out) {
  if (sender != nullptr) {
    cover.head.from = sender->id();
    if (!refs_.is_last_local(sender)) identify_sender(cover, *sender);
  }
  const std::size_t size = out.out.view().size();
  cover.cost = mail_cost(size);
  if (!out.attachments.empty() || size > std::min(longest_inline_body, config_.max_mail)) wrap_large(cover, out);
}

void mail_sender::identify_sender(outgoing_cover& cover, const caf::actor_control_block& sender) const {
  if (const worker_id worker = directory_.name_of_block(&sender).worker; worker != directory_.env().self.id)
    cover.third_party = worker;
}

void mail_sender::wrap_large(outgoing_cover& cover, encoder& out) {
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
  return last_destination_.first == compat::control_of(to)->id() ? last_destination_.second : look_up_destination(to);
}

mail_sender::destination* mail_sender::look_up_destination(const proxy& to) {
  if (!failure_.ok() || compat::has_ended(to)) return nullptr;
  const auto [at, is_new] = destinations_.try_emplace(to.id(), destination{to.id()});
  // The handle may have been made from an address, while the peer believes that we only observe the actor.
  if (is_new) directory_.imports().proxy_for(peer_, to.id());
  last_destination_ = {to.id(), &at->second};
  return last_destination_.second;
}

[[gnu::flatten]] void mail_sender::send(proxy& to, caf::mailbox_element_ptr&& element) {
  destination* target = find_destination(to);
  if (target == nullptr) return drop(*element);
  if (compat::count_of(*element) != 1) return send_run(to, *target, std::move(element));
  encoder& out = directory_.scratch();
  outgoing_cover cover{{.to = compat::control_of(to)->id()}, element->mid};
  try {
    encode(cover, *element, out);
  } catch (const error& problem) {
    out.clear();
    return refuse(to, *element, problem.status());
  } catch (const std::exception& problem) {
    out.clear();
    return refuse(to, *element, status_of(problem, errc::unknown_type));
  }
  ++directory_.mail_count;
  if (!out.attachments.empty() || !out.handles.empty() || !has_ample_credit(*target, cover.cost))
    return send_or_keep(*target, cover, out, std::move(element));
  if (element->sender) refs_.pin(element->sender.get());
  transmit(*target, cover, out.out.view(), nullptr);
}

[[gnu::flatten]] void mail_sender::send(const msg::send_packed& mail) {
  destination* target = find_destination(*mail.to);
  if (target == nullptr) return directory_.throttle().count_dropped(1);
  ++directory_.mail_count;
  outgoing_cover cover{.head = {.signature = packed_signature, .to = target->id}, .cost = mail_cost(mail.front.size())};
  const bool is_small = mail.rest.empty() && mail.front.size() <= std::min(longest_inline_body, config_.max_mail);
  const bool is_local = mail.sender == nullptr || refs_.is_last_local(mail.sender) ||
                        mail.sender->node() == directory_.env().system().node();
  if (!is_small || !is_local || !mail.handles.empty() || !has_ample_credit(*target, cover.cost))
    return send_rarely(*target, mail);
  if (mail.sender != nullptr) {
    cover.head.from = mail.sender->id();
    refs_.pin(mail.sender);
  }
  transmit(*target, cover, mail.front, nullptr);
}

void mail_sender::send_rarely(destination& target, const msg::send_packed& mail) {
  encoder& out = directory_.scratch();
  outgoing_cover cover{{.signature = mail.handles.empty() ? packed_signature : packed_with_handles, .to = target.id}};
  try {
    if (!mail.handles.empty()) out.save(std::vector(mail.handles.begin(), mail.handles.end()));
    out.out.put_raw(mail.front);
    out.out.put_raw(mail.rest);
    complete(cover, mail.sender, out);
  } catch (const std::exception& problem) {
    out.clear();
    const status cause = status_of(problem, errc::unknown_type);
    // It is part of a protocol between ranks, which would wait for it for ever.
    return directory_.fail_rank({cause.code(), "mail to " + port_.peer_name() + " was not sent: " + cause.message()});
  }
  send_or_keep(target, cover, out.out.view(), mail.sender,
               {std::exchange(out.attachments, {}), {}, std::exchange(out.handles, {})});
}

void mail_sender::send_run(proxy& to, destination& target, caf::mailbox_element_ptr run) {
  encoder& out = directory_.scratch();
  outgoing_cover cover{.head = {.to = target.id}, .count = static_cast<std::uint32_t>(compat::count_of(*run))};
  if (!encode_run(cover, *run, out)) {
    while (run) send(to, compat::take_first(run));
    return;
  }
  directory_.mail_count += cover.count;
  send_or_keep(target, cover, out, std::move(run));
}

bool mail_sender::encode_run(outgoing_cover& cover, caf::mailbox_element& run, encoder& out) try {
  cover.head.from = run.sender->id();
  cover.head.signature = signature_for(compat::content_of(run));
  if (run.sender->home_system != &directory_.env().system() ||
      !type_table::save_run(out, run, signatures_[cover.head.signature]))
    return false;
  const std::size_t size = out.out.view().size();
  cover.cost = mail_cost(size, cover.count);
  return out.attachments.empty() && out.handles.empty() && size <= std::min(longest_inline_body, config_.max_mail);
} catch (const std::exception&) {
  // Each message then meets the problem alone.
  return false;
}

void mail_sender::drop(const caf::mailbox_element& element) {
  directory_.throttle().count_dropped(compat::count_of(element));
  bounce_mail(element.sender, element.mid, failure_.ok() ? caf::error{} : to_error(failure_));
}

void mail_sender::pin(const caf::strong_actor_ptr& sender, const std::vector<caf::strong_actor_ptr>& handles) {
  for (const auto& each : handles) refs_.pin(each.get());
  if (sender) refs_.pin(sender.get());
}

void mail_sender::note_request(const outgoing_cover& cover) {
  if (cover.third_party == 0) return directory_.exports().expect_answer(cover.head.from, cover.id.response_id(), peer_);
  const int origin = directory_.peers().find(cover.third_party);
  // The origin sees for itself a request that comes back to it.
  if (origin < 0 || origin == peer_) return;
  const control_head news{.kind = frame_kind::delegated,
                          .id = cover.head.from,
                          .offset = cover.id.integer_value(),
                          .size = directory_.peers().id_of(peer_)};
  // A requester outside the job may not know that worker yet.
  tell(directory_.port(), msg::introduce_peer{origin, peer_});
  tell(directory_.port(), msg::send_control{origin, news});
}

void mail_sender::transmit(destination& target, const outgoing_cover& cover, bytes_view body,
                           const mail_extras* extras) {
  set_in_flight(target, target.in_flight + cover.cost);
  meter_.sent_mail(port_, cover.head.to, cover.size(), cover.count);
  transmitted_ += cover.count;
  if (cover.count == 1 && !cover.has_own_id() && cover.third_party == 0 &&
      (extras == nullptr || extras->attachments.empty()))
    return port_.send(bytes_of(cover.head), body);
  transmit_with_extras(cover, body, extras);
}

void mail_sender::transmit_with_extras(outgoing_cover cover, bytes_view body, const mail_extras* extras) {
  const bool has_id = cover.has_own_id();
  const auto attachments = extras != nullptr ? std::span{extras->attachments} : std::span<const attachment>{};
  cover.head.flags |=
      (has_id ? mail_head::has_message_id : 0) | (cover.third_party != 0 ? mail_head::has_third_party_sender : 0);
  if (cover.count != 1) cover.head.flags |= mail_head::is_run;
  cover.head.attachments = static_cast<std::uint16_t>(attachments.size());
  head_.clear();
  head_.put(cover.head);
  if (has_id) head_.put(cover.id.integer_value());
  if (cover.third_party != 0) head_.put(cover.third_party);
  if (cover.count != 1) head_.put(cover.count);
  for (const auto& each : attachments) {
    const bool owned = !each.owner.empty();
    head_.put(attachment_head{owned ? bulk_.offer(each.owner) : bulk_.offer(each.data, extras->keeper), each.holder});
  }
  port_.send(head_.view(), body);
  bulk_.announced();
  // While the request is on its way.
  if (cover.id.is_request()) note_request(cover);
}

void mail_sender::refuse(proxy& to, const caf::mailbox_element& element, const status& reason) {
  const status told{reason.code(), "mail to " + port_.peer_name() + " was not sent: " + reason.message(),
                    reason.rank()};
  // The error may end the sender, and CAF says nothing of that.
  if (reason.code() == errc::unknown_type && element.sender && element.mid.is_async()) directory_.warn_of_type(reason);
  if (element.mid.is_response() && !compat::is_error(element))
    return send(to, compat::make_element(element.sender, element.mid, to_error(told)));
  const bool can_tell = element.sender && !element.mid.is_response() && !compat::has_ended(*element.sender->get());
  // The sender may be gone before the error reaches it, so only an answer to a request is enough alone.
  if (!can_tell || !element.mid.is_request()) directory_.report_loss(told, true);
  if (can_tell)
    compat::deliver(*element.sender->get(), compat::make_element(nullptr, element.mid.response_id(), to_error(told)));
}

void mail_sender::transmit_down(caf::actor_id ended, const caf::error& reason) {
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

}  // namespace comm::detail
