// What a rank does when it loses a member, or is lost itself.
//
// With a silence timeout T, both sides of a cut lose their links within 0.9 to 1.0 T. Each accuses the other 0.05 T
// later. A rank that then hears no majority, or is the one to go, fails after 0.125 T more, and the majority waits 0.3
// T for that.
#include "actors/membership/membership_actor.hpp"

namespace comm::detail {
namespace {

using namespace std::chrono_literals;

constexpr duration first_pause = 250us;
constexpr duration longest_pause = 100ms;

status put_out_because(departure how, const char* who) {
  return {errc::peer_lost, std::string{"the job has put "} + who + " out, because " +
                               (how == departure::overdue ? "it missed the deadline of a regroup or an agree"
                                                          : "other ranks had lost their links to it")};
}

}  // namespace

void membership_actor::handle(const msg::peer_lost& loss) {
  applicants_.erase(loss.peer);
  const member_info* member = is_active() ? view_->member_at(loss.peer) : nullptr;
  // A goodbye comes from a rank that has left, or whose job is over.
  const bool is_goodbye = loss.reason.code() == errc::closed;
  if (application_) return drop_contact(loss.peer);
  if (member == nullptr || member->id == log_->self()) return;
  if (!is_goodbye) return inquire(member->id);
  if (!admission_ && member->state != standing::leaving)
    fail({errc::closed, "the job has ended before this rank could join it"});
}

void membership_actor::inquire(member_id lost) {
  if (!inquiries_.try_emplace(lost, inquiry{.since = turns().now()}).second) return;
  const address_ptr address = worker_.peers->address_of(view_->peer_of(lost));
  const auto answer = [self = actor_ref{*this}, lost](std::shared_ptr<death_probe> probe) {
    if (probe) tell(*self, msg::probe_made{lost, std::move(probe)});
  };
  const transport_list transports = worker_.actor->transports();
  for (const transport_handle& each : *transports) tell(*each.actor, msg::make_probe{address, answer});
  inquiries_[lost].next_look = start_timer(first_pause, [this, lost] { look_into(lost); });
}

void membership_actor::handle(msg::probe_made news) {
  const auto open = inquiries_.find(news.subject);
  if (open == inquiries_.end()) return;
  open->second.probes.push_back(std::move(news.probe));
  look_into(news.subject);
}

void membership_actor::look_into(member_id lost) {
  const auto found = inquiries_.find(lost);
  if (found == inquiries_.end()) return;
  inquiry& open = found->second;
  cancel_timer(open.next_look);
  const duration waited = turns().now() - open.since;
  const duration patience = bounded(env().config.silence_timeout) / 20;
  if (std::ranges::any_of(open.probes, [](auto& each) { return each->poll() == death_probe::finding::dead; })) {
    inquiries_.erase(found);
    log_->suspect(lost, departure::died);
    return advance();
  }
  // It goes on, because a death makes the quorum smaller.
  const duration pause = std::clamp<duration>(waited / 2, first_pause, longest_pause);
  open.next_look =
      start_timer(waited < patience ? std::min(pause, patience - waited) : pause, [this, lost] { look_into(lost); });
  if (waited < patience) return;
  log_->suspect(lost, departure::cut_off);
  advance();
}

void membership_actor::part_from(const member_info& gone, departure how, int peer) {
  inquiries_.erase(gone.id);
  known_leavers_.erase(gone.id);
  // Beyond a cut its link may outlast it, and it would be admitted again and again.
  applicants_.erase(peer);
  // Connecting finds the death too, and first delivers what the rank had sent us.
  if (how == departure::died) return tell(*worker_.actor, msg::watch_peer{peer});
  if (std::ranges::count(view_->tree_neighbours(), peer) != 0) log_->send_log(gone.id);
  if (how == departure::left) return;
  tell(*worker_.actor, msg::drop_peer{peer, worker_.peers->describe_loss(peer, put_out_because(how, "it"))});
  if (how == departure::overdue) use_gate([&] { gate_->put_out(gone.rank, gone.record); });
}

void membership_actor::on_own_removal(departure how) {
  // This rank may be the only one that knows the entry.
  for (const int peer : view_->tree_neighbours()) log_->send_log(view_->member_at(peer)->id);
  if (how != departure::left) return fail(put_out_because(how, "this rank"));
  handle(msg::quit_membership{});
  for (const auto& each : departure_listeners_) tell(each, msg::rank_left{});
  tell(supervisor_, msg::rank_left{});
}

void membership_actor::check_majority() {
  if (const bool is_with = log_->is_with_majority(); std::exchange(is_with_majority_, is_with) != is_with)
    tell_followers(msg::majority_changed{is_with});
  if (log_->can_stay()) return cancel_timer(isolation_timer_);
  if (isolation_timer_ != 0) return;
  isolation_timer_ = start_timer(bounded(env().config.silence_timeout) / 8, [this] {
    if (std::ranges::count(log_->verdict().removals, std::pair{log_->self(), departure::overdue}) != 0)
      return fail(put_out_because(departure::overdue, "this rank"));
    const status first_loss =
        inquiries_.empty() ? status{} : worker_.peers->loss_of(view_->peer_of(inquiries_.begin()->first));
    const std::string why =
        log_->verdict().dropped.has(view_->own_place())
            ? "this rank and another have lost each other"
            : "this rank cannot reach a majority of the job's " + std::to_string(view_->members->size()) + " ranks";
    fail({errc::peer_lost,
          why + ", so it gives up and leaves the job to the others" +
              (first_loss.ok() ? "" : ": " + first_loss.message()),
          first_loss.rank()});
  });
}

}  // namespace comm::detail
