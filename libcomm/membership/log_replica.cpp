#include "libcomm/membership/log_replica.hpp"

#include <algorithm>

namespace comm::detail {
namespace {

using namespace std::chrono_literals;

/// How long a ballot may take before another member steps in. A larger job takes longer.
duration patience_of(const view& members) {
  return 15ms + members.size() * 1ms;
}

}  // namespace

log_replica::log_replica(port& owner, member_id self, job_state state, duration grace)
    : port_{owner}, self_{self}, state_{std::move(state)}, grace_{grace} {}

std::uint64_t log_replica::submit(command_kind kind, bytes body) {
  own_.push_back({self_, ++last_serial_, kind, std::move(body)});
  return last_serial_;
}

void log_replica::suspect(member_id suspect, departure how) {
  const std::uint64_t before = news_;
  note({self_, suspect, how});
  has_found_ |= news_ != before;
}

void log_replica::note(suspicions::finding found) {
  if (!suspicions_.add(members(), found)) return;
  const member_set before = std::exchange(verdict_, suspicions_.judge(members())).suspects;
  if (!before.includes(verdict_.suspects)) verdict_since_.reset();
  is_urgent_ = true;
  ++news_;
}

bool log_replica::has_heard_majority_beside(const member_set& ignored) const {
  if (votes_.number.round == 0) return false;
  member_set heard{members().size()};
  for (std::size_t place = 0; place < members().size(); ++place)
    if ((votes_.promised.has(place) || votes_.accepted.has(place)) && !ignored.has(place)) heard.add(place);
  return members().is_majority(heard);
}

bool log_replica::may_brief_joiner() const {
  const member_info* joiner = members().joiner();
  if (joiner == nullptr || stable_ >= joiner->since) return joiner != nullptr;
  if (votes_.number.round == 0) return false;
  member_set knowing = verdict_.dead;
  knowing.merge(votes_.promised);
  knowing.merge(votes_.accepted);
  knowing.add(members().place_of(joiner->id));
  return knowing.count() == members().size();
}

bool log_replica::is_with_majority() const {
  if (!is_member()) return false;
  if (verdict_.dead.includes(verdict_.suspects)) return true;
  return !verdict_.suspects.has(own_place()) && has_heard_majority_beside(verdict_.suspects);
}

bool log_replica::can_stay() const {
  return !verdict_.dropped.has(own_place()) && (!verdict_.needs_grace || has_heard_majority_beside(verdict_.dropped));
}

bool log_replica::is_in_minority() const {
  if (verdict_.dead.includes(verdict_.dropped)) return false;
  member_set rest{members().size()};
  for (std::size_t place = 0; place < members().size(); ++place)
    if (!verdict_.dropped.has(place)) rest.add(place);
  return !members().is_majority(rest);
}

// Voting

void log_replica::take_votes(ballot_votes theirs) {
  if (theirs.number.round == 0 || theirs.number < votes_.number) return;
  if (members().find(theirs.number.owner) == nullptr) throw error{errc::protocol_error, "a ballot of no member"};
  for (std::size_t place = 0; place < members().size(); ++place)
    if (theirs.dead.has(place)) note({self_, members()[place].id, departure::died});
  const bool had_value = votes_.value.has_value();
  if (theirs.number > votes_.number) {
    votes_ = std::move(theirs);
    ballot_since_.reset();
    ++news_;
  } else if (votes_.merge(std::move(theirs))) {
    ++(had_value == votes_.value.has_value() ? vote_changes_ : news_);
  }
  cast_vote();
}

void log_replica::cast_vote() {
  if (votes_.number.round == 0) return;
  member_set& voters = votes_.value ? votes_.accepted : votes_.promised;
  if (!voters.has(own_place())) {
    voters.add(own_place());
    ++vote_changes_;
    if (votes_.value)
      accepted_ = {votes_.number, *votes_.value};
    else if (accepted_ && (!votes_.latest || votes_.latest->number < accepted_->number))
      votes_.latest = accepted_;
  }
  if (votes_.value) return;
  for (const command& each : own_) {
    if (votes_.offer(each))
      ++vote_changes_;
    else if (!votes_.offers.contains({self_, each.serial}))
      break;
  }
}

time_point log_replica::next_ballot_at(time_point now) const {
  if (!has_business()) return time_point::max();
  // Each member waits for a time of its own, and longer in each round, so that one ballot gets through.
  const duration patience = patience_of(members()) * (1 << std::min(votes_.number.round, 8U));
  const duration own_wait = patience + patience * static_cast<int>(own_place()) / static_cast<int>(members().size());
  if (votes_.number.round == 0) return !own_.empty() || has_found_ ? now : *ballot_since_ + own_wait;
  const bool is_own = votes_.number.owner == self_;
  const bool has_quorum = votes_.value || votes_.is_quorum(members(), votes_.promised);
  const time_point since = std::max(*ballot_since_, *verdict_since_);
  const bool is_orphan = !is_own && verdict_.dropped.has(members().place_of(votes_.number.owner));
  // With more deaths a quorum may be smaller.
  const bool is_outdated = !votes_.dead.includes(verdict_.dead) && (votes_.value || !has_quorum);
  if ((is_outdated || is_orphan) && (is_own || (has_found_ && is_orphan))) return now;
  if (is_outdated || (is_orphan && !verdict_.dropped.has(own_place()))) return since + own_wait;
  // Only its owner can go on, and that may be busy.
  if (has_quorum && !votes_.value && !is_own) return since + own_wait + (verdict_.needs_grace ? grace_ : duration{});
  return time_point::max();
}

void log_replica::open_ballot() {
  ballot_votes fresh;
  fresh.number = {votes_.number.round + 1, self_};
  fresh.dead = verdict_.dead;
  fresh.promised = fresh.accepted = member_set{members().size()};
  has_found_ = false;
  take_votes(std::move(fresh));
}

void log_replica::propose() {
  if (votes_.latest) {
    votes_.value = votes_.latest->entry;
  } else {
    votes_.value.emplace().removals = verdict_.removals;
    for (const auto& [name, wanted] : votes_.offers) votes_.value->commands.push_back(wanted);
  }
  ++news_;
  cast_vote();
}

bool log_replica::step(time_point now) {
  if (!verdict_since_) verdict_since_ = now;
  if (!ballot_since_ && has_business()) ballot_since_ = now;
  if (next_ballot_at(now) <= now) {
    open_ballot();
    ballot_since_ = now;
  }
  cast_vote();
  if (votes_.number.round == 0) return false;
  const bool may_propose = !is_in_minority() && (!verdict_.needs_grace || now >= *verdict_since_ + grace_);
  if (votes_.number.owner == self_ && !votes_.value && may_propose && votes_.is_quorum(members(), votes_.promised))
    propose();
  if (!votes_.value || !votes_.is_quorum(members(), votes_.accepted)) return false;
  decide(log_entry{*votes_.value});
  return true;
}

void log_replica::decide(const log_entry& entry) {
  byte_writer out;
  entry.encode(out);
  log_.push_back(out.take());
  // The members that go must hear of it too, and others may have heard only from this one.
  std::vector<member_id> audience;
  for (const auto& [id, known] : neighbours_)
    if (is_urgent_ && known.news_sent != 0 && !suspicions_.has_lost(self_, id)) audience.push_back(id);
  state_changes changes = state_.apply(entry);
  while (!own_.empty() && own_.front().serial <= state_.serial_of(self_)) own_.pop_front();
  votes_ = {};
  accepted_.reset();
  ballot_since_.reset();
  if (changes.has_new_view) {
    suspicions_.keep_only(members());
    verdict_ = suspicions_.judge(members());
  }
  is_urgent_ = !suspicions_.all().empty();
  has_found_ = has_found_ && is_urgent_;
  ++news_;
  for (const member_id id : audience)
    if (members().find(id) != nullptr) send_log(id);
  port_.on_applied(std::move(changes));
}

time_point log_replica::advance(time_point now) {
  while (is_member() && step(now)) continue;
  if (!is_member()) return time_point::max();
  time_point due = next_ballot_at(now);
  if (has_business() && !is_urgent_) {
    const time_point stall = *ballot_since_ + patience_of(members());
    is_urgent_ = now >= stall;
    if (is_urgent_)
      ++news_;
    else
      due = std::min(due, stall);
  }
  if (verdict_.needs_grace && now < *verdict_since_ + grace_) due = std::min(due, *verdict_since_ + grace_);
  gossip();
  return due;
}

}  // namespace comm::detail
