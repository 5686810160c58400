#include "actors/transport/peer_table.hpp"

#include <algorithm>
#include <limits>

namespace comm::detail {
namespace {

constexpr std::size_t remembered_losses = 256;

}  // namespace

std::string name_of_guest(int peer, const std::string& location) {
  return "peer " + std::to_string(peer) + (location.empty() ? "" : " (" + location + ')');
}

int peer_table::number_for(worker_id id) {
  if (const auto found = numbers_.find(id); found != numbers_.end()) return found->second;
  int number = 0;
  do {
    if (next_number_ == std::numeric_limits<int>::max()) next_number_ = static_cast<int>(roots_.size());
    number = next_number_++;
  } while (!entries_.try_emplace(number, entry{id}).second);
  numbers_[id] = number;
  count_.store(std::max(count(), next_number_), std::memory_order_release);
  return number;
}

void peer_table::add_founders(std::vector<member> ranks) {
  for (auto& [address, root, is_crowded] : ranks) {
    const int peer = add(std::move(address));
    if (peer != std::ssize(roots_)) throw error{errc::protocol_error, "two ranks have the same identity"};
    roots_.push_back(root);
    entries_[peer].rank = peer;
    entries_[peer].is_crowded = is_crowded;
  }
}

void peer_table::add_latecomer(member self, int rank, int size) {
  const auto address = std::make_shared<const worker_address>(std::move(self.address));
  for (int each = 0; each < size; ++each)
    entries_[each] = {
        .loss = {errc::peer_lost, "rank " + std::to_string(each) + " was not in the job when this one joined", each},
        .rank = each};
  entries_[rank] = {.id = address->id, .address = address, .rank = rank, .is_crowded = self.is_crowded};
  numbers_[address->id] = rank;
  roots_.resize(size);
  count_ = next_number_ = size;
}

int peer_table::promote(member joined, int rank) {
  const std::lock_guard lock{mutex_};
  const int peer = number_for(joined.address.id);
  entry& known = entries_[peer];
  known.address = std::make_shared<const worker_address>(std::move(joined.address));
  known.rank = rank;
  known.is_crowded = joined.is_crowded;
  ++promotions_;
  return peer;
}

void peer_table::set_late_root(int peer, std::uint64_t root) {
  const std::lock_guard lock{mutex_};
  entries_.at(peer).late_root = root;
}

int peer_table::add(worker_address address) {
  const std::lock_guard lock{mutex_};
  const int peer = number_for(address.id);
  if (entry& known = entries_[peer]; !known.address)
    known.address = std::make_shared<const worker_address>(std::move(address));
  return peer;
}

int peer_table::admit(worker_id id) {
  const std::lock_guard lock{mutex_};
  const int peer = number_for(id);
  return entries_[peer].loss.ok() ? peer : -1;
}

void peer_table::learn(int peer, worker_address address) {
  const std::lock_guard lock{mutex_};
  if (entry& known = entries_.at(peer); !known.address)
    known.address = std::make_shared<const worker_address>(std::move(address));
}

void peer_table::update(int peer, worker_address address) {
  const std::lock_guard lock{mutex_};
  entries_.at(peer).newest = std::make_shared<const worker_address>(std::move(address));
}

void peer_table::set_location(int peer, std::string location) {
  const std::lock_guard lock{mutex_};
  if (const auto found = entries_.find(peer); found != entries_.end()) found->second.location = std::move(location);
}

void peer_table::retire_locked(int peer) {
  const auto found = numbers_.find(entry_of(peer).id);
  if (entry_of(peer).rank < 0 && found != numbers_.end() && found->second == peer) numbers_.erase(found);
}

void peer_table::retire(int peer) {
  const std::lock_guard lock{mutex_};
  retire_locked(peer);
}

void peer_table::mark_lost(int peer, const status& reason) {
  const std::lock_guard lock{mutex_};
  retire_locked(peer);
  entries_.at(peer).loss = reason;
  if (entry_of(peer).rank >= 0 && reason.code() != errc::closed) has_failed_member_ = true;
}

void peer_table::forget(int peer) {
  if (is_member(peer)) return;
  const std::lock_guard lock{mutex_};
  if (recent_losses_.size() == remembered_losses) recent_losses_.pop_front();
  recent_losses_.emplace_back(peer, std::move(entries_.extract(peer).mapped().loss));
}

const peer_table::entry& peer_table::entry_of(int peer) const {
  static const auto* const forgotten = new entry;
  const auto found = entries_.find(peer);
  return found != entries_.end() ? found->second : *forgotten;
}

int peer_table::find(worker_id id) const {
  const std::lock_guard lock{mutex_};
  const auto found = numbers_.find(id);
  return found == numbers_.end() ? -1 : found->second;
}

int peer_table::rank_of(int peer) const {
  if (is_founder(peer)) return peer;
  if (promotions_ == 0) return -1;
  const std::lock_guard lock{mutex_};
  return entry_of(peer).rank;
}

bool peer_table::is_crowded(int peer) const {
  const std::lock_guard lock{mutex_};
  return entry_of(peer).is_crowded;
}

std::uint64_t peer_table::late_root_of(int peer) const {
  const std::lock_guard lock{mutex_};
  return entry_of(peer).late_root;
}

worker_id peer_table::id_of(int peer) const {
  const std::lock_guard lock{mutex_};
  return entry_of(peer).id;
}

address_ptr peer_table::address_of(int peer) const {
  const std::lock_guard lock{mutex_};
  return entry_of(peer).address;
}

address_ptr peer_table::newest_address_of(int peer) const {
  const std::lock_guard lock{mutex_};
  const entry& known = entry_of(peer);
  return known.newest ? known.newest : known.address;
}

status peer_table::loss_of(int peer) const {
  const std::lock_guard lock{mutex_};
  if (const auto found = entries_.find(peer); found != entries_.end()) return found->second.loss;
  const auto recent = std::ranges::find(recent_losses_, peer, &std::pair<int, status>::first);
  return recent != recent_losses_.end() ? recent->second : status{errc::closed, name_of_guest(peer, {}) + " has gone"};
}

std::string peer_table::name_of(int peer) const {
  if (const int rank = rank_of(peer); rank >= 0) return "rank " + std::to_string(rank);
  const std::lock_guard lock{mutex_};
  return name_of_guest(peer, entry_of(peer).location);
}

status peer_table::describe_loss(int peer, const status& cause) const {
  const bool never_met = cause.code() == errc::unreachable || cause.code() == errc::refused ||
                         cause.code() == errc::version_mismatch || cause.code() == errc::exhausted;
  // Only a goodbye makes an end an orderly one, whatever the link has seen.
  const errc code = cause.code() == errc::closed ? errc::peer_lost : cause.code();
  return {code, name_of(peer) + (never_met ? " cannot be reached: " : " is lost: ") + cause.message(), rank_of(peer)};
}

}  // namespace comm::detail
