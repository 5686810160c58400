#include "actors/node/peer_directory.hpp"

namespace comm::detail {
namespace {

constexpr std::size_t most_peers = std::size_t{1} << 24;

}  // namespace

int peer_directory::number_for(worker_id id) {
  if (const auto found = numbers_.find(id); found != numbers_.end()) return found->second;
  if (entries_.size() == most_peers) return -1;
  const int number = static_cast<int>(entries_.size());
  entries_.push_back({id, {}});
  numbers_[id] = number;
  count_.store(number + 1, std::memory_order_release);
  return number;
}

void peer_directory::add_members(std::vector<worker_address> ranks) {
  for (auto& address : ranks)
    if (add(std::move(address)) != members_++) throw error{errc::protocol_error, "two ranks have the same identity"};
}

int peer_directory::add(worker_address address) {
  const int peer = admit(address.id);
  if (peer < 0) throw error{errc::exhausted, "this worker has had " + std::to_string(most_peers) + " peers"};
  learn(peer, std::move(address));
  return peer;
}

int peer_directory::admit(worker_id id) {
  const std::lock_guard lock{mutex_};
  return number_for(id);
}

void peer_directory::learn(int peer, worker_address address) {
  const std::lock_guard lock{mutex_};
  if (!entries_[peer].address) entries_[peer].address = std::move(address);
}

void peer_directory::retire(int peer) {
  const std::lock_guard lock{mutex_};
  const auto found = numbers_.find(entries_[peer].id);
  if (!is_member(peer) && found != numbers_.end() && found->second == peer) numbers_.erase(found);
}

int peer_directory::find(worker_id id) const {
  const std::lock_guard lock{mutex_};
  const auto found = numbers_.find(id);
  return found == numbers_.end() ? -1 : found->second;
}

worker_id peer_directory::id_of(int peer) const {
  const std::lock_guard lock{mutex_};
  return entries_[peer].id;
}

const worker_address* peer_directory::address_of(int peer) const {
  const std::lock_guard lock{mutex_};
  const auto& address = entries_[peer].address;
  return address ? &*address : nullptr;
}

std::string peer_directory::name_of(int peer) const {
  return (is_member(peer) ? "rank " : "peer ") + std::to_string(peer);
}

status peer_directory::describe_loss(int peer, const status& cause) const {
  const bool never_met = cause.code() == errc::unreachable || cause.code() == errc::refused ||
                         cause.code() == errc::version_mismatch || cause.code() == errc::exhausted;
  // Only a goodbye makes an end an orderly one, whatever the link has seen.
  const errc code = cause.code() == errc::closed ? errc::peer_lost : cause.code();
  return {code, name_of(peer) + (never_met ? " cannot be reached: " : " is lost: ") + cause.message()};
}

}  // namespace comm::detail
