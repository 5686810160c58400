#include "actors/shards/shard_copies.hpp"

namespace comm::detail {
namespace {

/// Copies go in pieces of about this size.
constexpr std::size_t piece_size = std::size_t{24} << 10;
/// Saves and answers queue behind copies, so few are under way at once.
constexpr std::size_t copy_budget = std::size_t{256} << 10;
/// What even an empty copy counts for.
constexpr std::size_t cost_of_copy = 1024;

void put_record(byte_writer& out, std::string_view label, bytes_view data) {
  out.put_text(label);
  out.put_block(data);
}

}  // namespace

// The log

void shard_copies::on_entry(const state_changes& changes, const shard_set& changed) {
  changed.for_each([&](shard_id shard) {
    shard_copy& copy = shards_[shard];
    const bool is_new = copy.epoch != port_.place_of(shard).epoch;
    if (is_new) begin_epoch(shard);
    if (!port_.owns(shard)) return;
    if (is_new || changes.has_new_view) copy.wanted = ideal_holders(*port_.view->members, shard);
    remove_followers(copy, [this](member_id id) { return !port_.is_member(id); });
    acknowledge(shard);
  });
}

void shard_copies::begin_epoch(shard_id shard) {
  shard_copy& copy = shards_[shard];
  const shard_place& place = port_.place_of(shard);
  // A learner's part of a lost shard is of no use.
  if (!place.holders.has(port_.self()) || copy.lost_at != place.lost_at) copy.records.clear();
  copy.epoch = place.epoch;
  copy.lost_at = place.lost_at;
  copy.version = copy.acknowledged = 0;
  remove_followers(copy, [](member_id /*id*/) { return true; });
  if (port_.owns(shard) && place.holders.backup != no_member) copy.followers.push_back({place.holders.backup});
}

template <class Predicate>
void shard_copies::remove_followers(shard_copy& copy, Predicate is_removed) {
  std::erase_if(copy.followers, [&](const follower& each) {
    if (!is_removed(each.id)) return false;
    bytes_under_way_ -= each.bytes_under_way;
    return true;
  });
}

// Saves

void shard_copies::save(shard_id shard, std::string_view label, bytes_view data) {
  shard_copy& copy = shards_[shard];
  copy.records.put(label, data);
  copy.version = ++last_number_;
  for (const follower& each : copy.followers) {
    put_record(out_, label, data);
    post_records(each.id, head_for(shard, keyed_verb::records, copy.version));
  }
  if (lacks_backup(shard)) on_change_(shard);
  if (copy.followers.empty()) acknowledge(shard);
}

void shard_copies::post_records(member_id to, const keyed_head& head) {
  keyed_message message{head};
  message.body.take_from(out_);
  port_.post(to, std::move(message));
}

void shard_copies::when_acknowledged(shard_id shard, waiter then) {
  if (is_settled(shard)) return then({});
  shards_[shard].waiters.emplace_back(shards_[shard].version, std::move(then));
}

bool shard_copies::lacks_backup(shard_id shard) const {
  return port_.place_of(shard).holders.backup == no_member && shards_[shard].wanted != shard_holders{port_.self()};
}

void shard_copies::acknowledge(shard_id shard) {
  shard_copy& copy = shards_[shard];
  if (copy.acknowledged != copy.version && !lacks_backup(shard)) {
    std::uint64_t least = copy.version;
    for (const follower& each : copy.followers) least = std::min(least, each.stored);
    copy.acknowledged = std::max(copy.acknowledged, least);
  }
  while (port_.is_with_majority && !copy.waiters.empty() && copy.waiters.front().first <= copy.acknowledged) {
    const waiter next = std::move(copy.waiters.front().second);
    copy.waiters.pop_front();
    next({});
  }
}

std::size_t shard_copies::unsettled() const {
  return std::ranges::count_if(
      shards_, [](const shard_copy& each) { return each.acknowledged != each.version || !each.waiters.empty(); });
}

// Learners

bool shard_copies::adjust_followers(shard_id shard) {
  shard_copy& copy = shards_[shard];
  remove_followers(copy, [&](member_id id) {
    if (copy.wanted.has(id) || port_.place_of(shard).holders.has(id)) return false;
    port_.post(id, {head_for(shard, keyed_verb::drop, 0)});
    return true;
  });
  acknowledge(shard);
  const bool is_urgent = lacks_backup(shard) && copy.acknowledged != copy.version;
  for (const member_id id : {copy.wanted.owner, copy.wanted.backup}) {
    if (id == no_member || id == port_.self() || std::ranges::count(copy.followers, id, &follower::id) != 0) continue;
    if (bytes_under_way_ >= copy_budget && !is_urgent) return false;
    add_learner(shard, id);
  }
  return true;
}

void shard_copies::add_learner(shard_id shard, member_id id) {
  follower learner{.id = id, .copied_at = ++last_number_, .bytes_under_way = cost_of_copy};
  keyed_verb verb = keyed_verb::copy;
  const auto send = [&](std::uint64_t number) {
    learner.bytes_under_way += out_.view().size();
    post_records(id, head_for(shard, std::exchange(verb, keyed_verb::records), number));
  };
  shards_[shard].records.for_each([&](std::string_view label, bytes_view data) {
    if (!out_.view().empty() && out_.view().size() + label.size() + data.size() > piece_size) send(0);
    put_record(out_, label, data);
  });
  send(learner.copied_at);
  bytes_under_way_ += learner.bytes_under_way;
  shards_[shard].followers.push_back(learner);
}

bool shard_copies::has_copy(shard_id shard, member_id member) const {
  return member == port_.self() || std::ranges::any_of(shards_[shard].followers, [&](const follower& each) {
           return each.id == member && each.stored >= each.copied_at;
         });
}

bool shard_copies::is_level(shard_id shard) const {
  const shard_copy& copy = shards_[shard];
  return std::ranges::all_of(
      copy.followers, [&](const follower& each) { return each.stored >= std::max(copy.version, each.copied_at); });
}

// Messages

void shard_copies::on_message(const keyed_message& message) {
  const keyed_head& head = message.head;
  shard_copy& copy = shards_[head.shard];
  if (head.epoch != copy.epoch) return;
  if (head.verb == keyed_verb::stored) return note_stored(head);
  if (head.from != port_.place_of(head.shard).holders.owner) return;
  if (head.verb != keyed_verb::records) copy.records.clear();
  if (head.verb != keyed_verb::drop) take_records(message);
}

void shard_copies::take_records(const keyed_message& message) {
  const keyed_head& head = message.head;
  for (byte_reader in{message.body.view()}; !in.rest().empty();) {
    const bytes_view label = in.get_block();
    const bytes_view data = in.get_block();
    if (!in.ok()) return port_.directory().fail_rank({errc::protocol_error, "a shard's owner has sent broken records"});
    shards_[head.shard].records.put({reinterpret_cast<const char*>(label.data()), label.size()}, data);
  }
  if (head.number != 0) port_.post(head.from, {head_for(head.shard, keyed_verb::stored, head.number)});
}

void shard_copies::note_stored(const keyed_head& head) {
  auto& followers = shards_[head.shard].followers;
  const auto sender = std::ranges::find(followers, head.from, &follower::id);
  if (sender == followers.end() || head.number < sender->copied_at) return;
  sender->stored = head.number;
  if (sender->bytes_under_way != 0) {
    bytes_under_way_ -= std::exchange(sender->bytes_under_way, 0);
    on_change_(head.shard);
  }
  acknowledge(head.shard);
}

}  // namespace comm::detail
