#include "libcomm/membership/job_state.hpp"

#include <algorithm>
#include <utility>

#include "libcomm/bootstrap/environment.hpp"

namespace comm::detail {

job_state::job_state(std::vector<member_info> founders)
    : view_{std::make_shared<view>(1, std::move(founders))}, next_id_{static_cast<member_id>(view_->size())} {}

std::uint64_t job_state::serial_of(member_id member) const {
  const auto found = serials_.find(member);
  return found != serials_.end() ? found->second : 0;
}

state_changes job_state::apply(const log_entry& entry) {
  state_changes changes{.index = ++index_};
  remove(entry.removals, changes);
  for (const command& each : entry.commands) {
    if (view_->find(each.origin) == nullptr || each.serial != serial_of(each.origin) + 1) continue;
    serials_[each.origin] = each.serial;
    changes.outcomes.push_back({each.origin, each.serial, carry_out(each, changes)});
  }
  if (changes.has_new_owners) cleared_.clear();
  let_leavers_go(changes);
  gatherings_.settle(*view_, changes.gatherings);
  return changes;
}

template <class Edit>
void job_state::edit_view(state_changes& changes, Edit edit) {
  auto members = view_->members();
  edit(members);
  const bool is_first = !std::exchange(changes.has_new_view, true);
  view_ = std::make_shared<view>(view_->number() + (is_first ? 1 : 0), std::move(members));
}

bool job_state::carry_out(const command& order, state_changes& changes) {
  byte_reader in{order.body};
  const standing now = view_->find(order.origin)->state;
  const auto edit_origin = [&](bool is_allowed, auto edit) {
    if (is_allowed) edit_view(changes, [&](auto& members) { edit(members[view_->place_of(order.origin)]); });
    return is_allowed;
  };
  switch (order.kind) {
    case command_kind::nothing: return true;
    case command_kind::admit: return admit(in, changes);
    case command_kind::ready:
      return edit_origin(now == standing::joining, [&](member_info& origin) {
        origin.state = standing::serving;
        origin.root = in.get<std::uint64_t>();
      });
    case command_kind::retire:
      return edit_origin(now == standing::serving, [](member_info& origin) { origin.state = standing::leaving; });
    case command_kind::finish: return edit_origin(true, [](member_info& origin) { origin.has_finished = true; });
    case command_kind::clear: return clear(order.origin, in);
    case command_kind::claim:
    case command_kind::release: return change_name(order, changes);
    case command_kind::call: gatherings_.add(order.origin, order.serial, gathering_call::decode(in)); return true;
    case command_kind::hurry:
    case command_kind::withdraw: {
      const auto key = in.get<gathering_key>();
      if (order.kind == command_kind::hurry)
        gatherings_.hurry(order.origin, key, in.get<std::uint64_t>());
      else
        gatherings_.withdraw(order.origin, key, in.get<std::uint64_t>());
      return true;
    }
    case command_kind::declare: return declare(in, changes);
    case command_kind::place: return place(order.origin, in, changes);
  }
  return false;
}

// Members

bool job_state::admit(byte_reader& in, state_changes& changes) try {
  const auto rank = in.get<std::int32_t>();
  const bytes_view record = in.rest();
  const member_record joiner = member_record::decode(record);
  const worker_address& address = joiner.address;
  // One at a time, so that no member is further behind than one that it does not know.
  const auto objects = [&](const member_info& each) {
    return each.rank == rank || each.worker == address.id || each.state == standing::joining;
  };
  if (rank < 0 || rank >= max_job_size || std::ranges::any_of(view_->members(), objects)) return false;
  edit_view(changes, [&](auto& members) {
    members.push_back({.id = next_id_++,
                       .rank = rank,
                       .restarts = std::max(predecessors_[rank], joiner.restarts),
                       .state = standing::joining,
                       .host = address.host,
                       .worker = address.id,
                       .since = index_,
                       .record = {record.begin(), record.end()}});
  });
  return true;
} catch (const error&) {
  return false;
}

void job_state::remove(const std::vector<std::pair<member_id, departure>>& removals, state_changes& changes) {
  std::set<member_id> gone;
  for (const auto& [id, how] : removals) {
    const member_info* member = view_->find(id);
    if (member == nullptr || gone.size() + 1 == view_->size() || !gone.insert(id).second) continue;
    changes.departed.emplace_back(*member, how);
    predecessors_[member->rank] = member->restarts + 1;
    serials_.erase(id);
    cleared_.erase(id);
  }
  if (gone.empty()) return;
  edit_view(changes,
            [&](auto& members) { std::erase_if(members, [&](auto& each) { return gone.contains(each.id); }); });
  std::erase_if(names_, [&](const auto& each) {
    if (gone.contains(each.second.holder)) changes.names.emplace_back(each.first, name_holding{});
    return gone.contains(each.second.holder);
  });
  if (!shards_) return;
  const auto shards = std::make_shared<shard_map>(*shards_);
  for (std::uint32_t shard = 0; shard < shard_count; ++shard) {
    auto& [holders, epoch, lost_at] = (*shards)[shard];
    if (gone.contains(holders.backup)) holders.backup = no_member;
    if (!gone.contains(holders.owner)) continue;
    epoch = index_;
    changes.has_new_owners = true;
    if (holders.backup == no_member) lost_at = index_;
    holders = holders.backup == no_member ? ideal_holders(*view_, shard) : shard_holders{holders.backup};
  }
  shards_ = shards;
  changes.has_new_shards = true;
}

bool job_state::clear(member_id origin, byte_reader& in) {
  const member_info* leaver = view_->find(in.get<member_id>());
  const auto is_newer = [as_of = in.get<std::uint64_t>()](const shard_place& each) { return each.epoch > as_of; };
  return leaver != nullptr && leaver->state == standing::leaving &&
         (!shards_ || std::ranges::none_of(*shards_, is_newer)) && cleared_[leaver->id].insert(origin).second;
}

void job_state::let_leavers_go(state_changes& changes) {
  // The last ranks end the job together instead.
  if (cleared_.empty() || std::ranges::count(view_->members(), standing::serving, &member_info::state) == 0) return;
  std::vector<std::pair<member_id, departure>> removals;
  for (const auto& leaver : cleared_) {
    const auto has_cleared = [&](const member_info& each) { return leaver.second.contains(each.id); };
    const auto is_held = [&](const shard_place& each) { return each.holders.has(leaver.first); };
    if (std::ranges::all_of(view_->members(), has_cleared) && (!shards_ || std::ranges::none_of(*shards_, is_held)))
      removals.emplace_back(leaver.first, departure::left);
  }
  remove(removals, changes);
  // Another leaver may have waited only for these.
  if (!removals.empty()) let_leavers_go(changes);
}

// Names and shards

bool job_state::change_name(const command& order, state_changes& changes) {
  byte_reader in{order.body};
  const std::string name = in.get_text();
  const auto found = names_.find(name);
  if (order.kind == command_kind::claim) {
    if (found != names_.end()) return false;
    names_[name] = {order.origin, index_, {in.rest().begin(), in.rest().end()}};
    changes.names.emplace_back(name, names_[name]);
    return true;
  }
  if (found == names_.end() || found->second.holder != order.origin) return false;
  names_.erase(found);
  changes.names.emplace_back(name, name_holding{});
  return true;
}

bool job_state::declare(byte_reader& in, state_changes& changes) {
  const std::string name = in.get_text();
  kinds_.try_emplace(name, kind_declaration{in.get<std::uint64_t>(), in.get_text(), index_});
  changes.has_new_shards = true;
  if (shards_) return true;
  const auto shards = std::make_shared<shard_map>();
  for (std::uint32_t shard = 0; shard < shard_count; ++shard) (*shards)[shard] = {ideal_holders(*view_, shard), index_};
  shards_ = shards;
  changes.has_new_owners = true;
  return true;
}

bool job_state::place(member_id origin, byte_reader& in, state_changes& changes) {
  if (!shards_) return false;
  const auto shards = std::make_shared<shard_map>(*shards_);
  while (!in.rest().empty()) {
    const auto [shard, to] = in.get<shard_move>();
    if (!in.ok() || shard >= shard_count || (*shards)[shard].holders.owner != origin || to.owner == to.backup ||
        view_->find(to.owner) == nullptr || (to.backup != no_member && view_->find(to.backup) == nullptr))
      continue;
    if (to.owner != origin) (*shards)[shard].epoch = index_;
    changes.has_new_owners |= to.owner != origin;
    (*shards)[shard].holders = to;
  }
  shards_ = shards;
  changes.has_new_shards = true;
  return true;
}

}  // namespace comm::detail
