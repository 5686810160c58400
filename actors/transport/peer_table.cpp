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

void peer_table::add_members(std::vector<member> ranks) {
  for (auto& [address, root] : ranks) {
    if (add(std::move(address)) != std::ssize(roots_))
      throw error{errc::protocol_error, "two ranks have the same identity"};
    roots_.push_back(root);
  }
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
  if (!is_member(peer) && found != numbers_.end() && found->second == peer) numbers_.erase(found);
}

void peer_table::retire(int peer) {
  const std::lock_guard lock{mutex_};
  retire_locked(peer);
}

void peer_table::mark_lost(int peer, const status& reason) {
  const std::lock_guard lock{mutex_};
  retire_locked(peer);
  entries_.at(peer).loss = reason;
  if (is_member(peer) && reason.code() != errc::closed) has_failed_member_ = true;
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
  if (is_member(peer)) return "rank " + std::to_string(peer);
  const std::lock_guard lock{mutex_};
  return name_of_guest(peer, entry_of(peer).location);
}

status peer_table::describe_loss(int peer, const status& cause) const {
  const bool never_met = cause.code() == errc::unreachable || cause.code() == errc::refused ||
                         cause.code() == errc::version_mismatch || cause.code() == errc::exhausted;
  // Only a goodbye makes an end an orderly one, whatever the link has seen.
  const errc code = cause.code() == errc::closed ? errc::peer_lost : cause.code();
  return {code, name_of(peer) + (never_met ? " cannot be reached: " : " is lost: ") + cause.message(),
          is_member(peer) ? peer : -1};
}

}  // namespace comm::detail
