#pragma once

#include <atomic>

#include "actors/worker/worker_frontend.hpp"

namespace comm::detail {

/// Who is in the job: what each rank tells the others at the start, and their roots.
class roster {
public:
  roster(runtime_ptr shared, worker_ref worker) : runtime_{std::move(shared)}, worker_{std::move(worker)} {}

  /// Before `own_record`: sets the next actor id aside, so that the root can be announced before it runs.
  void expect_root() { root_id_ = runtime_->system().latest_actor_id() + 1; }
  /// 0 if this rank has no root.
  [[nodiscard]] caf::actor_id root_id() const noexcept { return root_id_; }
  [[nodiscard]] bytes own_record() const;

  /// Makes the ranks the worker's first peers. Gives for each whether it shares its CPUs. Throws `comm::error`.
  std::vector<bool> admit(const std::vector<bytes>& records);
  /// After `admit`, with the root if there is one.
  void complete(caf::actor root);

  /// Any thread. Null if that rank has none.
  [[nodiscard]] caf::actor root_of(int rank) const;

private:
  runtime_ptr runtime_;
  worker_ref worker_;
  caf::actor_id root_id_ = 0;
  caf::actor root_;
  /// A root with a thread of its own may ask for itself before `spawn` has returned.
  std::atomic<bool> is_complete_{false};
};

}  // namespace comm::detail
