#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <unordered_map>

#include "libcomm/address.hpp"

namespace comm::detail {

/// A worker's peers by number. The ranks of its job come first; a number is never used again. Any thread.
class peer_directory {
public:
  void add_members(std::vector<worker_address> ranks);
  /// The same number for the same worker, until that is retired.
  int add(worker_address address);
  /// For a worker that has connected to us, whose address may be still to come. -1 if there are too many.
  int admit(worker_id id);
  /// Keeps the address that the peer has, if any.
  void learn(int peer, worker_address address);
  /// A worker outside the job may come back, and is a new peer then. A rank's loss is final.
  void retire(int peer);

  /// -1 if unknown.
  [[nodiscard]] int find(worker_id id) const;
  [[nodiscard]] int count() const noexcept { return count_.load(std::memory_order_acquire); }
  [[nodiscard]] bool is_member(int peer) const noexcept { return peer < members_; }
  [[nodiscard]] worker_id id_of(int peer) const;
  /// Null while unknown. It never changes afterwards.
  [[nodiscard]] const worker_address* address_of(int peer) const;
  [[nodiscard]] std::string name_of(int peer) const;
  /// Puts the peer's name before what a driver has said.
  [[nodiscard]] status describe_loss(int peer, const status& cause) const;

private:
  struct entry {
    worker_id id;
    std::optional<worker_address> address;
  };

  int number_for(worker_id id);

  mutable std::mutex mutex_;
  std::deque<entry> entries_;
  std::unordered_map<worker_id, int> numbers_;
  std::atomic<int> count_{0};
  int members_ = 0;
};

}  // namespace comm::detail
