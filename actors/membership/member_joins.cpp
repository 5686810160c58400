// How a rank joins a running job. It applies to a member, which submits its admission and later sends it the job's
// state. It starts once all members have applied that entry.
#include <sys/epoll.h>

#include "actors/membership/membership_actor.hpp"
#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

/// A contact may be stopped or busy, so the next is asked too after this long.
constexpr duration contact_patience = std::chrono::milliseconds{500};
constexpr std::size_t snapshot_piece = std::size_t{256} << 10;

}  // namespace

// The rank that joins

void membership_actor::handle(msg::join_job order) {
  supervisor_ = std::move(order.supervisor);
  gate_ = std::move(order.gate);
  byte_writer body;
  body.put<std::int32_t>(env().where.rank);
  body.put_raw(order.record);
  application_ = {body.take(), {order.contacts.begin(), order.contacts.end()}};
  tell(*worker_.actor, msg::subscribe{topic::membership, recipient<peer_events>{*this}});
  admission_timer_ = start_timer(env().config.start_timeout, [this] {
    fail({errc::timed_out, "the running job did not let this rank in within " +
                               format_duration(env().config.start_timeout) +
                               "; one of its ranks may be stopped, or busy (see COMM_START_TIMEOUT)"});
  });
  use_gate([] {});
  ask_next_contact();
}

void membership_actor::ask_next_contact() {
  if (!application_ || has_quit_) return;
  cancel_timer(application_->next_contact);
  if (application_->unasked.empty()) {
    if (application_->asked.empty()) fail({errc::unreachable, "no rank of the running job can be reached"});
    return;
  }
  const int peer = worker_.peers->add(std::move(application_->unasked.front()));
  application_->unasked.pop_front();
  application_->asked.try_emplace(peer);
  application_->next_contact = start_timer(contact_patience, [this] { ask_next_contact(); });
  tell(*worker_.actor, msg::find_route{peer});
  notify(peer, news::apply, application_->body);
}

void membership_actor::drop_contact(int peer) {
  if (application_->asked.erase(peer) != 0) ask_next_contact();
}

void membership_actor::on_answer(int peer, news what, errc code, bytes_view body) {
  if (what == news::pong) {
    const member_info* living = is_active() ? view_->member_at(peer) : nullptr;
    std::erase_if(applicants_, [&](const auto& each) {
      if (living == nullptr || each.second.predecessor != living->id) return false;
      notify(each.first, news::refused,
             bytes_of_text("another process is running as rank " + std::to_string(living->rank) + " of the job"),
             errc::already_exists);
      return true;
    });
    return;
  }
  // All members know a leaver until it has gone, and they close the links of one that is put out.
  if (what == news::no_member && code == errc::closed && is_active() && view_->member_at(peer) != nullptr &&
      view_->own().state == standing::leaving)
    return on_own_removal(departure::left);
  if (!application_ || has_quit_ || !application_->asked.contains(peer)) return;
  if (what == news::no_member) return drop_contact(peer);
  if (what == news::refused) return fail({code != errc::ok && code <= last_errc ? code : errc::refused, text_of(body)});
  bytes& snapshot = application_->asked[peer];
  snapshot.insert(snapshot.end(), body.begin(), body.end());
  if (!body.empty()) return;

  job_state known = job_state::decode(snapshot);
  const member_info* own = known.members()->find_rank(env().where.rank);
  if (own == nullptr || own->worker != env().self.id) throw error{errc::protocol_error, "its view lacks this rank"};
  const member_id self = own->id;
  cancel_timer(application_->next_contact);
  const auto early = std::move(application_->early);
  application_.reset();
  admitted_at_ = known.index();
  start(self, std::move(known));
  for (const auto& [from, message] : early)
    if (const member_info* sender = view_->member_at(from); sender != nullptr && is_active())
      log_->on_message(sender->id, message);
}

// The member that it asks

void membership_actor::on_application(int peer, bytes_view body) {
  if (!log_) return notify(peer, news::no_member);
  byte_reader in{body};
  const auto rank = in.get<std::int32_t>();
  if (member_record::decode(in.rest()).address.id != worker_.peers->id_of(peer) || rank < 0 || rank >= max_job_size)
    throw error{errc::protocol_error, "it applied with a record that is not its own"};
  applicants_[peer] = {rank, {body.begin(), body.end()}};
  if (has_quit_) sponsor();
}

void membership_actor::sponsor() {
  for (auto at = applicants_.begin(); at != applicants_.end();)
    at = is_settled(at->first, at->second) ? applicants_.erase(at) : std::next(at);
}

bool membership_actor::is_settled(int peer, applicant& asking) {
  if (has_quit_) {
    notify(peer, news::no_member);
    return true;
  }
  if (const member_info* admitted = view_->member_at(peer)) {
    if (admitted->state != standing::joining) return true;
    if (!log_->may_brief_joiner()) return false;
    send_snapshot(peer);
    return true;
  }
  const view& members = *view_->members;
  if (const member_info* holder = members.find_rank(asking.rank)) {
    // If it is dead, that finds it out.
    if (std::exchange(asking.predecessor, holder->id) != holder->id) notify(view_->peer_of(holder->id), news::ping);
  } else if (state().serial_of(log_->self()) >= last_admit_ && members.joiner() == nullptr) {
    last_admit_ = log_->submit(command_kind::admit, asking.application);
  }
  return false;
}

void membership_actor::send_snapshot(int peer) {
  for (bytes_view rest{joiners_state_}; !rest.empty(); rest = rest.subspan(std::min(rest.size(), snapshot_piece)))
    notify(peer, news::snapshot, rest.first(std::min(rest.size(), snapshot_piece)));
  notify(peer, news::snapshot);
}

// The launcher

void membership_actor::use_gate(const std::function<void()>& action) {
  if (!gate_) return;
  turns().descriptors().unwatch(std::exchange(gate_fd_, -1));
  cancel_timer(gate_timer_);
  action();
  if (!gate_) return;
  if (gate_fd_ = gate_->fd(); gate_fd_ >= 0) turns().descriptors().watch(gate_fd_, EPOLLIN, *this);
  if (gate_->due() != time_point::max())
    gate_timer_ = start_timer_at(gate_->due(), [this] { use_gate([this] { gate_->poll(turns().now()); }); });
  bool awaits = false;
  for (int rank = 0; view_ && !awaits && rank < env().where.size; ++rank)
    awaits = gate_->expects_successor(rank) && view_->members->find_rank(rank) == nullptr;
  if (std::exchange(awaits_successors_, awaits) != awaits) tell(supervisor_, msg::successors_awaited{awaits});
}

void membership_actor::on_ready(int /*fd*/, std::uint32_t /*events*/) {
  as_running([this] { use_gate([this] { gate_->poll(turns().now()); }); });
}

void membership_actor::show_view_to_gate() {
  use_gate([this] {
    const auto& members = view_->members->members();
    std::vector<bytes> records(view_->members->highest_rank() + 1);
    for (const member_info& each : members) records[each.rank] = each.record;
    gate_->on_view(std::move(records),
                   std::ranges::find(members, view_->own().host, &member_info::host)->id == view_->self);
  });
}

}  // namespace comm::detail
