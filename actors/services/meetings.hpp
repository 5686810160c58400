#pragma once

#include "actors/services/doorway.hpp"
#include "actors/services/switchboard.hpp"
#include "libcomm/reactor/poll_set.hpp"

namespace comm::detail {

/// Joins the doorway to the worker. A job on one host has no port open to others; at its first meeting with a process
/// that shared memory cannot serve, every rank *widens* by opening one, so that all its actors can be reached.
class meetings final : doorway::owner {
public:
  /// Runs an action as an operation of the actor that owns this. Any thread may call it.
  using performer = std::function<void(std::function<void()>)>;

  /// `self` gives a performer that does nothing once the loop has closed.
  meetings(node& home, switchboard& board, descriptor_listener& listener, std::function<performer()> self);

  [[nodiscard]] doorway& doors() noexcept { return doors_; }
  /// Answers with the peer's number, once a link to it works.
  undo connect(const street_address& address, const secret_key& key, const answer& reply);

  /// Gives this rank's new address. These two throw `comm::error`.
  bytes widen();
  void on_widened(bytes_view address);

  void close();

private:
  /// The step that a `connect` is at.
  struct attempt {
    undo step;
    bool is_off = false;
  };

  void watch(int fd) override;
  void unwatch(int fd) override;
  undo run_after(duration delay, std::function<void()> action) override;
  undo get_ready(bool for_tcp, answer ready) override;

  void on_rank_widened(int rank, const status& outcome, bytes_view address);
  [[nodiscard]] bytes own_pass() const;
  undo greet(bytes_view pass, const answer& reply);

  node& node_;
  switchboard& board_;
  descriptor_listener& listener_;
  std::function<performer()> self_;
  doorway doors_;
  std::optional<worker_address> wide_address_;
  bool job_is_wide_;
  int ranks_widening_ = 0;
  status own_widening_;
  std::map<std::uint64_t, answer> awaiting_width_;
  std::uint64_t last_waiter_ = 0;
};

}  // namespace comm::detail
