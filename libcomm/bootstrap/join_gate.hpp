#pragma once

#include <vector>

#include <comm/detail/bytes.hpp>

#include "libcomm/reactor/timers.hpp"

namespace comm::detail {

/// What a running rank does for the ranks that start later. It never blocks or throws, and one thread at a time uses
/// it. Destroying it closes the job to newcomers.
class join_gate {
public:
  join_gate() = default;
  join_gate(const join_gate&) = delete;
  join_gate& operator=(const join_gate&) = delete;
  virtual ~join_gate() = default;

  /// Call `poll` when `fd` is readable, and at `due`, which is `time_point::max()` for never. Any other call may change
  /// both. `fd` is -1 while there is nothing to watch.
  [[nodiscard]] virtual int fd() const noexcept = 0;
  [[nodiscard]] virtual time_point due() const noexcept = 0;
  virtual void poll(time_point now) = 0;

  /// This rank is a member. `records` has that of each member by rank, and is empty for a rank that has none. Called at
  /// the start, and for each new view.
  virtual void on_view(std::vector<bytes> records, bool is_first_on_host) = 0;

  /// A launcher is about to start another process as this rank, or has done so. Only `poll` makes it false.
  [[nodiscard]] virtual bool expects_successor(int /*rank*/) const { return false; }
  /// Has the launcher kill the process that joined with this record, if it can.
  virtual void put_out(int /*rank*/, bytes_view /*record*/) {}
};

}  // namespace comm::detail
