#include "actors/mail/mail_receiver.hpp"

#include <boost/container/small_vector.hpp>

#include "actors/caf/runs.hpp"
#include "actors/mail/mail_sender.hpp"
#include "actors/mail/proxy.hpp"
#include "libcomm/os/exhaustion.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

attachment_head read_attachment(byte_reader& in) {
  const auto head = read_head<attachment_head>(in);
  if (head.ref.size == 0 || head.ref.size >> 48 != 0) malformed("an attachment of an impossible size");
  check_holder(head.holder, head.ref.size);
  return head;
}

/// Shared buffers are here already, so such mail need not wait.
bool has_only_shared(std::size_t attachments, byte_reader in, std::size_t most_bytes) {
  std::size_t size = 0;
  for (; attachments != 0; --attachments) {
    const bulk_ref ref = read_attachment(in).ref;
    if (ref.how != bulk_ref::way::shared) return false;
    size += ref.size;
  }
  return size + in.rest().size() <= most_bytes;
}

}  // namespace

// Arrival

[[gnu::flatten]] void mail_receiver::on_mail(bytes_view frame) {
  byte_reader in{frame};
  mail_cover cover{read_head<mail_head>(in)};
  if ((cover.head.flags & mail_head::has_message_id) != 0) cover.id = caf::message_id{read_head<std::uint64_t>(in)};
  if ((cover.head.flags & mail_head::has_third_party_sender) != 0) cover.third_party = read_head<worker_id>(in);
  if ((cover.head.flags & mail_head::is_run) != 0) {
    cover.count = read_head<std::uint32_t>(in);
    if (cover.head.flags != mail_head::is_run || cover.head.attachments != 0 || cover.count < 2 ||
        cover.count > compat::longest_run)
      malformed("a run of mail that cannot be");
  }
  if (cover.head.signature >= signatures_.size()) {
    if (!cover.is_packed() || cover.head.signature > packed_with_handles)
      malformed("mail of types that it never named");
    if ((cover.head.flags & (mail_head::has_message_id | mail_head::is_run)) != 0)
      malformed("packed mail that cannot be");
  }
  if (!cover.id.is_normal_message() && !cover.id.is_urgent_message()) malformed("mail of no known priority");
  if (cover.head.attachments != 0 || !held_.empty()) return hold_back(cover, in);
  cover.size = in.rest().size();
  deliver(cover, in.rest(), {}, {});
}

void mail_receiver::hold_back(const mail_cover& cover, byte_reader& in) {
  if (cover.head.attachments > most_attachments) malformed("mail with too many attachments");
  if (held_.empty() && has_only_shared(cover.head.attachments, in, config_.max_mail)) {
    mail_cover whole = cover;
    boost::container::small_vector<attachment_holder, 2> attachments;
    while (attachments.size() < cover.head.attachments) {
      const auto each = read_attachment(in);
      attachments.emplace_back(bulk_.arrived(each.ref));
      whole.size += each.ref.size;
    }
    whole.size += in.rest().size();
    return deliver(whole, in.rest(), {attachments.data(), attachments.size()}, {});
  }
  const auto item = std::make_shared<held_frame>(held_frame{cover});
  while (item->offers.size() < cover.head.attachments) {
    const auto each = read_attachment(in);
    item->offers.emplace_back(each, bulk_.arrived(each.ref));
    item->cover.size += each.ref.size;
  }
  item->cover.size += in.rest().size();
  if (item->cover.size > config_.max_mail)
    item->failure = {errc::overloaded,
                     "it is larger than the receiver's COMM_MAX_MAIL of " + format_size(config_.max_mail)};
  else if (!item->offers.empty())
    item->claim = item->cover.size;
  item->body.assign(in.rest().begin(), in.rest().end());
  held_.push_back(item);
  release_held();
}

void mail_receiver::fetch_held() try {
  while (fetched_ < held_.size() && fetched_bytes_ + held_[fetched_]->claim <= config_.max_mail) {
    const auto item = held_[fetched_++];
    fetched_bytes_ += item->claim;
    item->attachments.reserve(item->offers.size());
    for (auto& [attached, shared] : std::exchange(item->offers, {})) fetch(item, attached, std::move(shared));
  }
} catch (const error& problem) {
  // The end of a transfer leads here too, and that has no frame to refuse.
  disown_peer(problem.status());
}

void mail_receiver::disown_peer(const status& cause) {
  tell(directory_.port(), msg::drop_peer{peer_, directory_.peers().describe_loss(peer_, cause)});
}

void mail_receiver::fetch(const std::shared_ptr<held_frame>& item, const attachment_head& attached, buffer shared) {
  if (!shared.empty()) return static_cast<void>(item->attachments.emplace_back(std::move(shared)));
  try {
    if (item->failure.ok()) item->attachments.push_back(make_holder(attached.holder, attached.ref.size));
  } catch (const error& problem) {
    item->failure = problem.status();
  }
  if (!item->failure.ok()) return bulk_.dismiss(attached.ref.id);
  ++item->missing;
  bulk_.fetch(attached.ref, memory_of(item->attachments.back()), [this, item](const status& outcome) {
    // Mail is never withdrawn, so this means that the peer is gone, and the endpoint is about to hear of it.
    if (!outcome.ok()) return;
    --item->missing;
    release_held();
  });
}

void mail_receiver::release_held() {
  for (fetch_held(); fetched_ != 0 && held_.front()->missing == 0; fetch_held()) {
    const auto item = std::move(held_.front());
    held_.pop_front();
    --fetched_;
    fetched_bytes_ -= item->claim;
    try {
      if (item->control)
        apply(*item->control, item->body);
      else
        deliver(item->cover, item->body, item->attachments, item->failure);
    } catch (const error& problem) {
      return disown_peer(problem.status());
    }
  }
}

// Delivery

mail_receiver::inbox* mail_receiver::find_inbox(caf::actor_id id) {
  return last_inbox_.first == id ? last_inbox_.second : look_up_inbox(id);
}

mail_receiver::inbox* mail_receiver::look_up_inbox(caf::actor_id id) {
  auto found = inboxes_.find(id);
  if (found == inboxes_.end()) {
    auto actor = directory_.exports().find(id);
    if (!actor) return nullptr;
    found = inboxes_.emplace(id, inbox{std::move(actor)}).first;
    if (compat::is_blocking(*found->second.actor->get()))
      found->second.watch = std::make_unique<blocking_credit>(directory_.port(), peer_, id, config_.mail_budget);
  }
  last_inbox_ = {id, &found->second};
  return &found->second;
}

caf::strong_actor_ptr mail_receiver::sender_of(const mail_cover& cover) {
  if (cover.head.from == 0) return nullptr;
  if (cover.third_party != 0) return directory_.handle_of({cover.third_party, cover.head.from});
  if (!last_sender_.holds(cover.head.from)) last_sender_.reset(directory_.imports().proxy_for(peer_, cover.head.from));
  return last_sender_.take();
}

caf::mailbox_element_ptr mail_receiver::decode(const mail_cover& cover, bytes_view body,
                                               std::span<attachment_holder> attachments) {
  const auto& [types, problem] = signatures_[cover.head.signature];
  problem.check();
  decoder in{directory_, body, attachments};
  auto element = directory_.types().load_element(in, types);
  in.finish();
  element->sender = sender_of(cover);
  element->mid = cover.id;
  return element;
}

void mail_receiver::pass_on_packed(const mail_cover& cover, bytes_view body) {
  msg::packed_arrived mail{peer_, cover.head.to, body, {}, sender_of(cover)};
  if (cover.head.signature == packed_with_handles) {
    decoder in{directory_, body, {}};
    in.load(mail.handles);
    mail.content = in.in.rest();
  }
  if (directory_.keys != nullptr) directory_.keys->take(std::move(mail));
}

void mail_receiver::deliver(const mail_cover& cover, bytes_view body, std::span<attachment_holder> attachments,
                            const status& failure) {
  if (cover.count != 1) return deliver_run(cover, body);
  ++delivered_;
  meter_.delivered_mail(cover.head.to, cover.size);
  ++directory_.mail_count;
  if (cover.third_party == self_ && cover.id.is_request())
    directory_.follow_request(cover.head.from, cover.id, cover.third_party);
  inbox* target = find_inbox(cover.head.to);
  if (target == nullptr) return cover.id.is_request() ? bounce_mail(sender_of(cover), cover.id, {}) : void();
  caf::abstract_actor& receiver = *target->actor->get();
  if (cover.id.is_response()) directory_.on_answered(receiver, cover.id);
  try {
    failure.check();
    if ((cover.head.flags & mail_head::body_is_attached) != 0 && !attachments.empty()) {
      body = memory_of(attachments.back());
      attachments = attachments.first(attachments.size() - 1);
    }
    if (cover.is_packed())
      pass_on_packed(cover, body);
    else
      enqueue(*target, decode(cover, body, attachments), mail_cost(cover.size));
  } catch (const error& problem) {
    reject(cover, *target, problem.status());
  } catch (const std::exception& problem) {
    reject(cover, *target, status_of(problem, errc::unknown_type));
  }
  refs_.note_decoded();
  charge(*target, mail_cost(cover.size));
}

void mail_receiver::deliver_run(const mail_cover& run, bytes_view bodies) {
  delivered_ += run.count;
  directory_.mail_count += run.count;
  // Their sizes may differ, but only the sums count.
  const auto size_of = [&](std::size_t place) {
    return run.size / run.count + (place == 0 ? run.size % run.count : 0);
  };
  meter_.delivered_mail(run.head.to, run.size, run.count);
  inbox* target = find_inbox(run.head.to);
  if (target == nullptr) return;
  const auto& [types, problem] = signatures_[run.head.signature];
  std::vector<caf::mailbox_element_ptr> singles;
  status failure;
  try {
    problem.check();
    decoder in{directory_, bodies, {}};
    const bool takes_runs = compat::takes_runs(*target->actor->get(), directory_.env().system());
    auto whole = takes_runs ? type_table::load_run(in, types, run.count) : nullptr;
    while (!whole && singles.size() < run.count) singles.push_back(directory_.types().load_element(in, types));
    in.finish();
    if (whole) {
      whole->sender = sender_of(run);
      enqueue(*target, std::move(whole), 0);
    }
  } catch (const error& refusal) {
    failure = refusal.status();
  } catch (const std::exception& refusal) {
    failure = status_of(refusal, errc::unknown_type);
  }
  if (failure.ok()) {
    for (std::size_t place = 0; place < singles.size(); ++place) {
      singles[place]->sender = sender_of(run);
      singles[place]->mid = run.id;
      enqueue(*target, std::move(singles[place]), mail_cost(size_of(place)));
    }
  } else {
    for (std::size_t place = 0; place < run.count; ++place)
      reject({.head = run.head, .size = size_of(place)}, *target, failure);
  }
  refs_.note_decoded();
  charge(*target, mail_cost(run.size, run.count));
}

void mail_receiver::enqueue(inbox& target, caf::mailbox_element_ptr element, std::size_t cost) {
  if (target.watch)
    deliver_to_blocking(target, std::move(element), cost);
  else if (element->mid.is_urgent_message())
    compat::deliver(*target.actor->get(), std::move(element));
  else
    compat::deliver_on_loop(*target.actor->get(), std::move(element), directory_.env().system());
}

void mail_receiver::deliver_to_blocking(inbox& target, caf::mailbox_element_ptr element, std::size_t cost) {
  // It never takes a response that comes too late.
  if (element->mid.is_response())
    target.watch->skip(cost);
  else
    element = target.watch->add(std::move(element), cost);
  compat::deliver(*target.actor->get(), std::move(element));
  if (!target.is_polled) poll_watch(target, import_table::short_interval);
}

void mail_receiver::poll_watch(inbox& target, duration pause) {
  target.is_polled = target.watch->needs_poll();
  if (!target.is_polled) return;
  port_.run_after(pause, [this, id = target.actor->id(), pause] {
    const auto found = inboxes_.find(id);
    if (found == inboxes_.end()) return;
    found->second.watch->poll();
    poll_watch(found->second, std::min<duration>(2 * pause, std::chrono::seconds{1}));
  });
}

void mail_receiver::reject(const mail_cover& cover, inbox& target, const status& reason) {
  caf::abstract_actor& receiver = *target.actor->get();
  if (target.watch) target.watch->skip(mail_cost(cover.size));
  const std::string here =
      directory_.env().in_job ? "rank " + std::to_string(directory_.env().where.rank) : "its receiver";
  const status told{reason.code(),
                    "mail from " + port_.peer_name() + " could not be read by " + here + ": " + reason.message()};
  if (cover.is_packed()) {
    // It is part of a protocol, which would wait for it for ever.
    const bool is_own_lack = reason.code() == errc::exhausted && directory_.peers().is_member(peer_);
    return is_own_lack ? directory_.fail_rank(told) : disown_peer(told);
  }
  if (cover.id.is_response()) return compat::deliver(receiver, compat::make_element(nullptr, cover.id, to_error(told)));
  // The sender may be gone before the error reaches it, so only an answer to a request is enough alone.
  if (!cover.id.is_request()) directory_.report_loss(told, directory_.peers().is_member(peer_));
  if (const auto sender = sender_of(cover))
    compat::deliver(*sender->get(), compat::make_element(nullptr, cover.id.response_id(), to_error(told)));
}

// Credit

void mail_receiver::charge(inbox& target, std::size_t cost) {
  if (target.unreturned == 0 && cost < credit_lump(config_.mail_budget)) note_owing(target);
  target.unreturned += cost;
  unreturned_ += cost;
  if (target.unreturned >= credit_lump(config_.mail_budget)) return_credit(target);
  if (unreturned_ >= most_unreturned_) return_all_credit();
}

void mail_receiver::return_credit(inbox& target) {
  const control_head credit{
      .kind = frame_kind::mail_credit, .id = target.actor->id(), .size = std::exchange(target.unreturned, 0)};
  unreturned_ -= credit.size;
  owing_.erase(credit.id);
  if (target.watch) return target.watch->return_rest();
  if (credit.size == 0) return;
  compat::deliver(*target.actor->get(), compat::make_marker([port = directory_.port(), peer = peer_, credit] {
    tell(port, msg::send_control{peer, credit});
  }));
}

void mail_receiver::return_all_credit() {
  for (const caf::actor_id id : std::exchange(owing_, {})) return_credit(inboxes_.at(id));
}

void mail_receiver::on_probe(const control_head& probe) {
  inbox* target = find_inbox(probe.id);
  if (target == nullptr) return;
  caf::abstract_actor& actor = *target->actor->get();
  const compat::mailbox_state mailbox = compat::mailbox_of(actor);
  if (const auto holder = mailbox.is_idle ? std::nullopt : directory_.throttle().holder_of(actor)) {
    control_head onward = probe;
    onward.id = holder->id;
    tell(directory_.port(), msg::pass_probe{holder->peer, onward});
  }
  if (probe.small != 0) return;
  return_credit(*target);
  const std::uint32_t flags =
      (mailbox.is_idle ? receiver_state::idle : 0) | (mailbox.skipped != 0 ? receiver_state::has_skipped : 0) |
      (target->watch ? receiver_state::blocking : 0) |
      (mailbox.is_idle && directory_.exports().awaits(probe.id, peer_) ? receiver_state::awaits_prober : 0);
  port_.send(
      {.kind = frame_kind::mail_state, .small = flags, .id = probe.id, .offset = probe.size, .size = mailbox.queued});
}

// Control

void mail_receiver::on_control(const control_head& head, bytes_view body) {
  if (head.kind == frame_kind::signature) return learn_signature(head.small, body);
  if (held_.empty()) return apply(head, body);
  held_.push_back(std::make_shared<held_frame>(held_frame{{}, head, {body.begin(), body.end()}}));
}

void mail_receiver::learn_signature(std::uint32_t number, bytes_view names) {
  if (number != signatures_.size() || number >= most_signatures) malformed("a list of types out of turn");
  if ((signature_bytes_ += names.size()) > most_signature_bytes) malformed("more than 16 MiB of type names");
  auto& known = signatures_.emplace_back();
  try {
    byte_reader in{names};
    known.types = get_signature(in, directory_.types());
  } catch (const error& problem) {
    known.problem = problem.status();
  }
}

void mail_receiver::apply(const control_head& head, bytes_view body) {
  if (head.kind == frame_kind::down) return on_down(head.id, body);
  if (head.kind == frame_kind::holds || head.kind == frame_kind::ref_sync || head.kind == frame_kind::ref_synced)
    return refs_.on_control(head, body);
  if (head.kind == frame_kind::mail_probe) return on_probe(head);
  if (head.kind == frame_kind::delegated)
    return directory_.follow_request(head.id, caf::message_id{head.offset}, head.size);
  if (head.kind == frame_kind::mail_mark) {
    if (head.size == delivered_) return port_.send({.kind = frame_kind::mail_marked, .size = delivered_});
    const status miscount{errc::protocol_error, "it counts " + std::to_string(head.size) + " messages, but " +
                                                    std::to_string(delivered_) + " have come"};
    return disown_peer(miscount);
  }
  const auto local = directory_.exports().find(head.id);
  if (!local) return;
  const auto remote = directory_.imports().proxy_for(peer_, head.offset);
  auto& stand_in = proxy::behind(remote);
  if (head.kind == frame_kind::link)
    stand_in.mirror_link(*local->get());
  else
    stand_in.mirror_unlink(*local->get());
}

void mail_receiver::on_down(caf::actor_id id, bytes_view encoded_reason) {
  caf::error reason;
  try {
    decoder in{directory_, encoded_reason, {}};
    in.load(reason);
    in.finish();
  } catch (const std::exception& problem) {
    reason =
        to_error({errc::aborted, std::string{"an actor ended for a reason that cannot be read: "} + problem.what()});
  }
  refs_.note_decoded();
  last_sender_.reset();
  outgoing_.forget(id);
  directory_.imports().end_proxy(peer_, id, reason);
}

void mail_receiver::forget(caf::actor_id id) {
  last_inbox_ = {};
  const auto gone = inboxes_.extract(id);
  if (gone.empty()) return;
  unreturned_ -= gone.mapped().unreturned;
  owing_.erase(id);
}

void mail_receiver::fail() {
  held_.clear();
  fetched_ = fetched_bytes_ = 0;
  last_sender_.reset();
  last_inbox_ = {};
  unreturned_ = 0;
  owing_.clear();
  inboxes_.clear();
}

}  // namespace comm::detail
