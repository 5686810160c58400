// Turns the plain messages that an actor sends in one turn into runs.
//
// A run for a local actor is in its mailbox from the start, and grows there. One for a proxy is held back until it is
// full or the turn ends. So the first few messages go alone, and a run is only as long as the sender fills quickly.
#include "actors/caf/runs.hpp"
#include "actors/caf/v0_17/inbox.hpp"
#include "actors/caf/v0_17/mail_run.hpp"
#include "libcomm/reactor/timers.hpp"

namespace comm::detail::compat {
namespace {

constexpr std::size_t lone_messages = 4;
/// A sender that takes longer for those, or for a run, gets shorter runs.
constexpr std::chrono::microseconds patience{20};
constexpr std::size_t shortest_run = 16;
constexpr std::size_t most_run_bytes = 8192;
constexpr std::size_t handles_at_once = 64;

}  // namespace

[[gnu::tls_model("initial-exec")]] constinit thread_local burst_slots* running_bursts = nullptr;

class burst_table final : public burst_slots {
public:
  static burst_table* running() noexcept { return static_cast<burst_table*>(running_bursts); }

  bool send(caf::actor_control_block* to, const record_type& type, const std::byte* record) {
    caf::abstract_actor& receiver = *to->get();
    const bool is_remote = is_proxy(receiver);
    if (!is_remote && !takes_runs(receiver, sender->home_system())) return false;
    burst* const open = find(to, true);
    if (open == nullptr) return false;
    if (open->type == &type && open->next != open->end &&
        open->newest->load(std::memory_order_relaxed) == open->run.load(std::memory_order_relaxed)) {
      copy_bytes(std::exchange(open->next, open->next + type.size), record, type.size);
      return true;
    }
    if (is_remote)
      send_remote(*open, type, record);
    else
      send_local(*open, type, record);
    return true;
  }

  void flush_to(const caf::actor_control_block* receiver) {
    if (burst* open = held_ != 0 ? find(receiver, false) : nullptr) flush(*open);
  }
  void flush_all() {
    // By index, because a sender that is held in the midst of this lets other actors have turns.
    for (std::size_t place = 0; held_ != 0 && place < used_; ++place) flush(slots[order_[place]]);
  }
  /// Ends the present sender's bursts.
  void close() {
    flush_all();
    for (; used_ != 0; --used_) {
      burst& each = slots[order_[used_ - 1]];
      seal(each);
      each.receiver = nullptr;
      each.type = nullptr;
    }
    if (spare_handles_ != 0) control_of(*sender)->strong_refs.fetch_sub(std::exchange(spare_handles_, 0));
  }

  caf::strong_actor_ptr take_handle() noexcept {
    if (spare_handles_ == 0) control_of(*sender)->strong_refs.fetch_add(spare_handles_ = handles_at_once);
    --spare_handles_;
    return {control_of(*sender), false};
  }
  void keep_handle(caf::strong_actor_ptr& handle) noexcept {
    if (spare_handles_ == 0 || handle.get() != control_of(*sender)) return;
    ++spare_handles_;
    static_cast<void>(handle.release());
  }

private:
  struct pace {
    /// The length of the next run; 0 while messages go alone.
    std::size_t length = 0;
    std::size_t sent_alone = 0;
    time_point since;
    /// A proxy, while its run is held.
    caf::strong_actor_ptr held_for;
  };

  /// Probing makes all that happens independent of addresses, as a simulation needs.
  burst* find(const caf::actor_control_block* receiver, bool may_add) noexcept {
    std::size_t place = home_of(receiver);
    for (; slots[place].receiver != nullptr; place = (place + 1) % count)
      if (slots[place].receiver == receiver) return &slots[place];
    if (!may_add || used_ == order_.size()) return nullptr;
    order_[used_++] = static_cast<std::uint8_t>(place);
    slots[place].receiver = const_cast<caf::actor_control_block*>(receiver);
    return &slots[place];
  }
  pace& pace_of(const burst& open) noexcept { return paces_[&open - slots.data()]; }

  static void seal(burst& open) noexcept {
    if (auto* run = open.run.load(std::memory_order_relaxed)) static_cast<mail_run*>(run)->seal();
  }
  static std::size_t longest(const record_type& type) noexcept {
    return std::min(longest_run, most_run_bytes / type.size);
  }
  mail_run* make_run(const record_type& type, const std::byte* record, std::size_t capacity) {
    auto* run = new mail_run{take_handle(), type, capacity};
    copy_bytes(run->extend(1), record, type.size);
    return run;
  }

  void send_local(burst& open, const record_type& type, const std::byte* record) {
    auto& receiver = static_cast<caf::scheduled_actor&>(*open.receiver->get());
    std::size_t& length = pace_of(open).length;
    const bool was_full = open.type == &type && open.next != nullptr && open.next == open.end;
    length =
        was_full ? std::min(4 * length, longest(type)) : std::max<std::size_t>(mail_run::inline_bytes / type.size, 1);
    seal(open);
    mail_run* const run = make_run(type, record, length);
    open.type = &type;
    open.newest = &top_of_inbox(receiver);
    run->fill_from(open, length);
    receiver.setf(has_runs_flag);
    receiver.enqueue(caf::mailbox_element_ptr{run}, sender->context());
  }

  void send_remote(burst& open, const record_type& type, const std::byte* record) {
    caf::actor_control_block* const to = open.receiver;
    pace& speed = pace_of(open);
    if (std::exchange(open.type, &type) != &type) speed.length = speed.sent_alone = 0;
    const bool was_full = open.next != nullptr && open.next == open.end;
    if (was_full || (speed.length == 0 && ++speed.sent_alone > 1)) adapt(speed, type);
    const std::size_t length =
        speed.length == 0 ? 0 : std::min(speed.length, static_cast<proxy_base*>(to->get())->longest_run());
    flush(open);
    // The sender may have been held in that, which ends its bursts.
    if (length < 2 || open.receiver != to)
      return to->get()->enqueue(caf::mailbox_element_ptr{make_run(type, record, 1)}, sender->context());
    open.newest = &open.run;
    make_run(type, record, length)->fill_from(open, length);
    speed.held_for = to;
    ++held_;
  }

  void adapt(pace& speed, const record_type& type) const {
    if (speed.length == 0 && speed.sent_alone != 2 && speed.sent_alone <= lone_messages) return;
    const time_point now = sender->clock().now();
    const bool was_quick = now - std::exchange(speed.since, now) < patience;
    if (speed.length == 0 && speed.sent_alone == 2) return;
    speed.length = was_quick ? std::min(std::max(4 * speed.length, shortest_run), longest(type)) : speed.length / 4;
    if (speed.length < shortest_run && !was_quick) speed.length = 0;
    speed.sent_alone = 2;
  }

  void flush(burst& open) {
    const caf::strong_actor_ptr proxy = std::move(pace_of(open).held_for);
    if (!proxy) return;
    --held_;
    caf::mailbox_element_ptr run{open.run.load(std::memory_order_relaxed)};
    seal(open);
    proxy->get()->enqueue(std::move(run), sender->context());
  }

  std::array<pace, count> paces_;
  /// The slots in use, oldest first. Half stay empty, so that a search is short.
  std::array<std::uint8_t, count / 2> order_{};
  std::size_t used_ = 0;
  std::size_t held_ = 0;
  std::size_t spare_handles_ = 0;
};

void burst_table_deleter::operator()(burst_table* table) const noexcept {
  delete table;
}

burst_table_ptr make_burst_table() {
  return burst_table_ptr{new burst_table};
}

burst_scope::burst_scope(burst_table* table, caf::scheduled_actor& actor)
    : table_{table}, outer_table_{burst_table::running()}, outer_sender_{table->sender} {
  // A turn within the handler of a sender that is held.
  if (outer_sender_ != nullptr) table->close();
  table->sender = &actor;
  running_bursts = table;
}

burst_scope::~burst_scope() {
  table_->close();
  table_->sender = outer_sender_;
  running_bursts = outer_table_;
}

[[gnu::flatten]] bool send_record(caf::actor_control_block* to, const record_type& type, const std::byte* record) {
  return burst_table::running()->send(to, type, record);
}

void flush_burst_to(const caf::abstract_actor& receiver) {
  if (burst_table* table = burst_table::running()) table->flush_to(control_of(receiver));
}

void flush_bursts() {
  if (burst_table* table = burst_table::running()) table->flush_all();
}

caf::strong_actor_ptr take_handle(caf::abstract_actor& actor) noexcept {
  burst_table* table = burst_table::running();
  return table != nullptr && table->sender == &actor ? table->take_handle() : caf::strong_actor_ptr{control_of(actor)};
}

void give_back_handle(caf::strong_actor_ptr handle) noexcept {
  if (burst_table* table = burst_table::running()) table->keep_handle(handle);
}

// Delivery

bool takes_runs(const caf::abstract_actor& actor, const caf::actor_system& system) noexcept {
  return actor.getf(takes_runs_flag) && control_of(actor)->home_system == &system;
}

void deliver_on_loop(caf::abstract_actor& actor, caf::mailbox_element_ptr mail, const caf::actor_system& system) {
  if (!takes_runs(actor, system)) return deliver(actor, std::move(mail));
  auto& receiver = static_cast<caf::scheduled_actor&>(actor);
  if (const mail_run* run = mail_run::of(*mail); run != nullptr && run->has_more()) receiver.setf(has_runs_flag);
  // The queue behind the inbox is this thread's.
  if (top_of_inbox(receiver).load(std::memory_order_relaxed) == nullptr)
    return static_cast<void>(normal_queue(receiver).push_back(std::move(mail)));
  if (!receiver.mailbox().try_unblock()) return deliver(actor, std::move(mail));
  normal_queue(receiver).push_back(std::move(mail));
  intrusive_ptr_add_ref(control_of(receiver));
  receiver.context()->exec_later(&receiver);
}

// Handlers of spans

namespace {

/// The running actor, if `value` is the only value of the mail that `resume` is handing it.
caf::scheduled_actor* actor_handling(const void* value) noexcept {
  caf::local_actor* const actor = running_bursts != nullptr ? running_bursts->sender : nullptr;
  if (actor == nullptr || !actor->getf(takes_runs_flag)) return nullptr;
  const caf::mailbox_element* mail = actor->current_mailbox_element();
  const bool is_its =
      mail != nullptr && mail->mid.is_async() && mail->content().size() == 1 && mail->content().get(0) == value;
  return is_its ? static_cast<caf::scheduled_actor*>(actor) : nullptr;
}

std::size_t take_all(caf::mailbox_element& mail) noexcept {
  mail_run* const run = mail_run::of(mail);
  if (run == nullptr) return 1;
  run->seal();
  return run->count();
}

}  // namespace

waiting_values take_rest_of_run(const void* value) noexcept {
  caf::scheduled_actor* const actor = actor_handling(value);
  if (actor == nullptr) return {.count = 1};
  caf::mailbox_element& mail = *actor->current_mailbox_element();
  waiting_values found{.count = take_all(mail), .actor = actor};
  if (found.count != 1) mail_run::of(mail)->keep_only_last();
  return found;
}

waiting_values take_waiting(caf::scheduled_actor& actor) noexcept {
  const auto& handled = actor.current_mailbox_element()->content();
  actor.mailbox().fetch_more();
  const caf::mailbox_element* const next = normal_queue(actor).peek();
  if (next == nullptr || !next->mid.is_async() || !next->stages.empty() || next->content().size() != 1 ||
      !next->content().matches(0, handled.type(0)) || !urgent_queue(actor).empty())
    return {};
  waiting_values found{.mail = normal_queue(actor).take_front()};
  found.count = take_all(*found.mail);
  found.first = const_cast<void*>(std::as_const(*found.mail).content().get(0));
  found.is_shared = found.mail->content().shared();
  return found;
}

}  // namespace comm::detail::compat
