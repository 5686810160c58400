#pragma once

#include <atomic>

#include "actors/membership/membership_protocol.hpp"
#include "actors/worker/worker_frontend.hpp"

namespace comm::detail {

/// What each rank tells the others as it starts, and their roots.
class roster {
public:
  roster(runtime_ptr shared, worker_ref worker) : runtime_{std::move(shared)}, worker_{std::move(worker)} {}

  /// Sets the next actor id aside, so that the root can be announced before it runs.
  void expect_root() { root_id_ = runtime_->system().latest_actor_id() + 1; }
  /// 0 if this rank has no root.
  [[nodiscard]] caf::actor_id root_id() const noexcept { return root_id_; }
  [[nodiscard]] bytes own_record() const;

  /// Makes the founders the worker's first peers. Throws `comm::error`.
  std::vector<member_info> admit(const std::vector<bytes>& records);
  /// In its place, for a rank that joins late. Gives the addresses of the ranks that may let it in.
  std::vector<worker_address> find_contacts(const bytes& own_record, const std::vector<bytes>& records);
  /// With the root if there is one.
  void complete(caf::actor root);

  /// Any thread. Null if that peer has none.
  [[nodiscard]] caf::actor root_of(int peer) const;

private:
  runtime_ptr runtime_;
  worker_ref worker_;
  caf::actor_id root_id_ = 0;
  caf::actor root_;
  /// A root with a thread of its own may ask for itself before `spawn` has returned.
  std::atomic<bool> is_complete_{false};
};

}  // namespace comm::detail
