#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "libcomm/address.hpp"

namespace comm::detail {

using address_ptr = std::shared_ptr<const worker_address>;

/// Such as "peer 5 (node7:4242)". `location` may be empty.
std::string name_of_guest(int peer, const std::string& location);

/// A worker's peers by number: the founders of its job by their ranks, and then guests. A rank that joins later is a
/// guest that becomes a member. A guest's number comes round again only after 2^31 others. Any thread.
class peer_table {
public:
  struct member {
    worker_address address;
    /// The id of its root actor, or 0.
    std::uint64_t root = 0;
    /// It shares its CPUs.
    bool is_crowded = false;
  };

  void add_founders(std::vector<member> ranks);
  /// In its place, for a worker that joins later. Its own number is its rank, and the other first ones are lost.
  void add_latecomer(member self, int rank, int size);
  /// Makes a member of a worker, which may be a guest already. Gives its number.
  int promote(member joined, int rank);
  void set_late_root(int peer, std::uint64_t root);
  /// The same number for the same worker, until that is retired.
  int add(worker_address address);
  /// For a worker that has connected to us, whose address may be still to come. -1 for a member that is lost.
  int admit(worker_id id);
  /// Keeps the address that the peer has, if any.
  void learn(int peer, worker_address address);
  /// Replaces the address that is passed on to others, but not the one by which we reach the peer.
  void update(int peer, worker_address address);

  /// Where a guest was dialled, for its name.
  void set_location(int peer, std::string location);

  /// A guest may come back, and is a new peer then. A member's loss is final.
  void retire(int peer);
  /// Also retires it.
  void mark_lost(int peer, const status& reason);
  /// Drops a lost guest. Only the reasons for the latest losses are kept.
  void forget(int peer);

  /// -1 if unknown.
  [[nodiscard]] int find(worker_id id) const;
  /// No peer has had this number or a higher one.
  [[nodiscard]] int count() const noexcept { return count_.load(std::memory_order_acquire); }
  [[nodiscard]] bool is_founder(int peer) const noexcept { return peer < std::ssize(roots_); }
  /// It is or was a rank of the job.
  [[nodiscard]] bool is_member(int peer) const { return is_founder(peer) || rank_of(peer) >= 0; }
  /// -1 for a guest.
  [[nodiscard]] int rank_of(int peer) const;
  /// Of all time.
  [[nodiscard]] std::size_t member_count() const noexcept { return roots_.size() + promotions_; }
  [[nodiscard]] bool is_crowded(int peer) const;
  /// The root of a founder, whose handles need no counting. 0 for other peers, and for a founder that has none.
  [[nodiscard]] std::uint64_t root_of(int peer) const noexcept { return is_founder(peer) ? roots_[peer] : 0; }
  /// The root of a member that is no founder here, or 0.
  [[nodiscard]] std::uint64_t late_root_of(int peer) const;
  /// 0 for a guest that is forgotten.
  [[nodiscard]] worker_id id_of(int peer) const;
  /// Null while unknown.
  [[nodiscard]] address_ptr address_of(int peer) const;
  [[nodiscard]] address_ptr newest_address_of(int peer) const;
  /// Ok unless the peer is lost.
  [[nodiscard]] status loss_of(int peer) const;
  /// A rank has gone without a goodbye.
  [[nodiscard]] bool has_failed_member() const noexcept { return has_failed_member_; }
  [[nodiscard]] std::string name_of(int peer) const;
  /// Puts the peer's name before what a driver has said.
  [[nodiscard]] status describe_loss(int peer, const status& cause) const;

private:
  struct entry {
    worker_id id = 0;
    address_ptr address;
    address_ptr newest;
    status loss;
    std::string location;
    int rank = -1;
    bool is_crowded = false;
    std::uint64_t late_root = 0;
  };

  int number_for(worker_id id);
  void retire_locked(int peer);
  [[nodiscard]] const entry& entry_of(int peer) const;

  mutable std::mutex mutex_;
  std::unordered_map<int, entry> entries_;
  std::unordered_map<worker_id, int> numbers_;
  std::deque<std::pair<int, status>> recent_losses_;
  int next_number_ = 0;
  std::atomic<int> count_{0};
  std::atomic<std::size_t> promotions_{0};
  std::atomic<bool> has_failed_member_{false};
  /// Set before any other thread looks.
  std::vector<std::uint64_t> roots_;
};

}  // namespace comm::detail
