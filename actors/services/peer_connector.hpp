#pragma once

#include "actors/membership/membership_protocol.hpp"
#include "actors/services/connection_manager.hpp"
#include "actors/services/control_rpc.hpp"

namespace comm::detail {

/// Joins the `connection_manager` to the worker. A job on one host has no port open to others. When it first meets a
/// process that shared memory cannot serve, every rank *widens* by opening one, so that all its actors can be reached.
class peer_connector final : connection_manager::owner {
public:
  using on_resolved = std::function<void(const status& failure, const std::vector<tcp::ip_port>& places)>;

  /// The actor that has this as a member. It calls back only in its own turns.
  class owner {
  public:
    /// Input comes back through `listeners().on_ready`.
    virtual void watch(int fd) = 0;
    virtual void unwatch(int fd) = 0;
    virtual async_op run_after(duration delay, std::function<void()> action) = 0;
    /// For an address that is not numeric.
    virtual async_op resolve(const host_port& address, on_resolved use) = 0;

  protected:
    ~owner() = default;
  };

  peer_connector(runtime_ptr shared, const worker_ref& worker, control_rpc& rpc, owner& actor);

  [[nodiscard]] connection_manager& listeners() noexcept { return listeners_; }
  /// Answers with the peer's number, once a link to it works.
  async_op connect(const host_port& address, const user_key& key, const completion_handler& reply);

  /// Gives this rank's new address. These two throw `comm::error`.
  bytes widen();
  void on_widened(bytes_view address);

  void on_view(peer_view_ptr view) { view_ = std::move(view); }
  void close();

private:
  void watch(int fd) override { actor_.watch(fd); }
  void unwatch(int fd) override { actor_.unwatch(fd); }
  async_op run_after(duration delay, std::function<void()> action) override {
    return actor_.run_after(delay, std::move(action));
  }
  async_op get_ready(bool for_tcp, completion_handler ready) override;

  void on_rank_widened(int rank, const status& outcome, bytes_view address);
  [[nodiscard]] bytes own_pass() const;
  async_op greet(const host_port& address, bytes_view pass, const completion_handler& reply);

  runtime_ptr runtime_;
  const worker_ref& worker_;
  control_rpc& rpc_;
  owner& actor_;
  connection_manager listeners_;
  std::optional<worker_address> wide_address_;
  peer_view_ptr view_;
  bool starts_wide_;
  /// All the ranks of the view `widened_in_` have widened.
  bool is_widened_ = false;
  std::uint64_t widened_in_ = 0;
  int ranks_widening_ = 0;
  status own_widening_;
  std::map<std::uint64_t, completion_handler> awaiting_width_;
  std::uint64_t last_waiter_ = 0;
};

}  // namespace comm::detail
