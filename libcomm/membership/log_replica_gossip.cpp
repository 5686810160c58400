// A message has the log entries that its receiver may lack. It may then go on with what the sender knows of the next
// entry: acknowledgements, suspicions and votes.
#include <algorithm>

#include "libcomm/membership/log_replica.hpp"

namespace comm::detail {
namespace {

constexpr std::size_t most_entry_bytes = std::size_t{256} << 10;

}  // namespace

void log_replica::put_entries(byte_writer& out, neighbour& known) {
  const std::uint64_t before_log = state_.index() - log_.size();
  known.has_through = std::max(known.has_through, before_log);
  const auto first = log_.begin() + static_cast<std::ptrdiff_t>(known.has_through - before_log);
  auto end = first;
  for (std::size_t size = 0; end != log_.end() && size < most_entry_bytes; ++end) size += end->size();
  out.put(known.has_through);
  out.put(static_cast<std::uint32_t>(end - first));
  std::for_each(first, end, [&](const bytes& entry) { out.put_block(entry); });
  known.has_through += end - first;
}

void log_replica::send_log(member_id to) {
  for (neighbour& known = neighbours_[to]; known.has_through < state_.index();) {
    byte_writer out;
    put_entries(out, known);
    port_.send(to, out.view());
  }
}

void log_replica::send_state(member_id to, neighbour& known) {
  byte_writer out;
  for (put_entries(out, known); known.has_through < state_.index(); put_entries(out, known)) {
    port_.send(to, out.view());
    out.clear();
  }
  out.put(known.our_side.first);
  out.put(known.our_side.second);
  out.put<std::uint8_t>(is_urgent_ ? 1 : 0);
  put_list(out, suspicions_.all(), [&](const suspicions::finding& each) {
    out.put(each.accuser);
    out.put(each.suspect);
    out.put(each.how);
  });
  votes_.encode(out);
  known.news_sent = news_;
  known.votes_sent = vote_changes_;
  port_.send(to, out.view());
}

std::uint64_t log_replica::acknowledged_beside(member_id except) {
  std::uint64_t least = acknowledged_;
  for (const std::size_t place : members().tree_neighbours(own_place())) {
    if (members()[place].id == except) continue;
    const auto [in_view, through] = neighbours_[members()[place].id].their_side;
    // A rank that joins is sent the state as of its own entry, so it counts as having that.
    const std::uint64_t given = members()[place].state == standing::joining ? members()[place].since : 0;
    least = std::min(least, std::max(given, in_view == members().number() ? through : 0));
  }
  return least;
}

void log_replica::gossip() {
  std::erase_if(neighbours_, [this](const auto& each) { return members().find(each.first) == nullptr; });
  stable_ = std::max(stable_, acknowledged_beside(no_member));
  while (state_.index() - log_.size() < stable_) log_.pop_front();

  const std::size_t own = own_place();
  std::map<std::size_t, bool> is_on_tree;
  if (is_urgent_) {
    member_set lost = verdict_.dead;
    for (std::size_t place = 0; place < members().size(); ++place)
      if (suspicions_.has_lost(self_, members()[place].id)) lost.add(place);
    for (const member_set* skipped : {&lost, &verdict_.suspects})
      for (const std::size_t place : members().chord_neighbours(own, *skipped)) is_on_tree[place] = false;
  }
  for (const std::size_t place : members().tree_neighbours(own)) is_on_tree[place] = true;
  const bool has_upstream = votes_.number.round != 0 && votes_.number.owner != self_;
  const std::size_t upstream = has_upstream ? view::next_hop(own, members().place_of(votes_.number.owner)) : own;

  for (const auto& [place, has_side] : is_on_tree) {
    const member_id id = members()[place].id;
    if (verdict_.dead.has(place) || suspicions_.has_lost(self_, id)) continue;
    neighbour& known = neighbours_[id];
    bool is_due = known.news_sent != news_ || (known.votes_sent != vote_changes_ && (is_urgent_ || place == upstream));
    if (const std::uint64_t through = has_side ? acknowledged_beside(id) : 0; through != 0) {
      const std::pair side{members().number(), through};
      is_due |= std::exchange(known.our_side, side) != side;
    }
    if (is_due) send_state(id, known);
  }
}

void log_replica::on_message(member_id from, bytes_view message) {
  std::uint64_t before = state_.index();
  read(from, message);
  while (std::exchange(before, state_.index()) != state_.index())
    for (const auto& [sender, waiting] : std::exchange(early_, {})) read(sender, waiting);
}

void log_replica::read(member_id from, bytes_view message) {
  const auto is_ignored = [&] {
    const bool is_known = members().find(from) != nullptr;
    return !is_member() || (is_known && verdict_.dead.has(members().place_of(from)));
  };
  const auto check = [](const byte_reader& in) {
    if (!in.ok()) throw error{errc::protocol_error, "a message of the job's log that is cut short"};
  };
  if (is_ignored() || state_.has_removed(from)) return;
  byte_reader in{message};
  auto through = in.get<std::uint64_t>();
  // The entries in between come from others.
  if (through > state_.index()) {
    early_.emplace_back(from, bytes{message.begin(), message.end()});
    return;
  }
  get_list(in, [&] {
    byte_reader block{in.get_block()};
    if (++through <= state_.index() || !is_member()) return;
    const log_entry entry = log_entry::decode(block);
    check(block);
    auto& has_through = neighbours_[from].has_through;
    has_through = std::max(has_through, through);
    decide(entry);
  });
  check(in);
  if (is_ignored() || members().find(from) == nullptr) return;
  neighbour& known = neighbours_[from];
  known.has_through = std::max(known.has_through, through);
  if (in.rest().empty()) return;
  known.their_side.first = in.get<std::uint64_t>();
  known.their_side.second = in.get<std::uint64_t>();
  const bool is_urgent = in.get<std::uint8_t>() != 0;
  get_list(in, [&] { note({in.get<member_id>(), in.get<member_id>(), in.get<departure>()}); });
  check(in);
  // Its tree may be cut, and we may be the only one to hear from it.
  if (through < state_.index()) return is_urgent ? send_log(from) : void();
  if (is_urgent && !std::exchange(is_urgent_, true)) ++news_;
  ballot_votes theirs = ballot_votes::decode(in, members().size());
  check(in);
  take_votes(std::move(theirs));
}

}  // namespace comm::detail
