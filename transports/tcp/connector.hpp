#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "transports/tcp/dial.hpp"
#include "transports/tcp/listener.hpp"

namespace comm::detail::tcp {

/// An authenticated connection with a peer.
struct channel {
  watched_fd socket;
  /// Turns readable when the peer is gone: a silent connection between hosts, and within one a pidfd, if any.
  watched_fd monitor;
  std::uint64_t host = 0;
  bool same_host = false;
  /// Null for clear data. They differ only in a worker's connection to itself.
  std::shared_ptr<tls::session> tls_out;
  std::shared_ptr<tls::session> tls_in;
};

/// Listens and dials, so that each pair of workers ends up with one channel, whoever starts.
class connector {
public:
  /// Called only from `on_ready` and `poll`.
  class owner {
  public:
    [[nodiscard]] virtual bool is_connected(int peer) const = 0;
    virtual void on_connected(int peer, channel made) = 0;
    virtual void on_failed(int peer, status reason) = 0;

  protected:
    ~owner() = default;
  };

  connector(const driver_context& context, owner& user);

  [[nodiscard]] const listen_addresses& where() const noexcept { return listener_.where(); }
  [[nodiscard]] status reach(const worker_address& address) const;
  [[nodiscard]] std::unique_ptr<death_probe> make_probe(const worker_address& address) const;

  /// Does nothing if a channel with `peer` is being made already.
  void connect(int peer, const worker_address& address);
  [[nodiscard]] bool is_pending(int peer) const { return pending_.contains(peer); }
  /// Does nothing unless the peer is pending.
  void cancel(int peer);

  void on_ready(int fd);
  /// When `poll` has something to do; `time_point::max()` for never.
  [[nodiscard]] time_point due() const noexcept { return due_; }
  void poll();

private:
  /// A channel whose handshake is under way.
  struct pending {
    worker_id id = 0;
    /// Empty if the peer called, or if `failure` or `parts.socket` says already how it ends.
    std::optional<dial> call;
    channel parts;
    status failure;
    /// Its keys in `by_descriptor_` and `by_due_`.
    std::vector<int> indexed_descriptors;
    time_point indexed_due{};

    [[nodiscard]] bool awaits_second() const noexcept { return !parts.same_host && parts.monitor; }
    [[nodiscard]] time_point due() const noexcept;
  };

  status prepare(pending& entry, const worker_address& address);
  /// False if the process has ended.
  bool watch_process(channel& parts, const process_name& process);
  void add(int peer, pending entry);
  void index(int peer, pending& entry);
  void unindex(int peer, pending& entry);
  /// The number under which a worker is pending, or -1.
  [[nodiscard]] int pending_peer(worker_id id) const;
  /// Runs `step`, and keeps the indexes current.
  void advance(int peer);
  void step(int peer, pending& entry);
  void finish(int peer, status outcome);
  /// Makes this the connection that carries the frames.
  void use_for_frames(channel& parts, watched_fd socket, const std::shared_ptr<tls::session>& tls) const;
  status connect_to_self(channel& parts);
  void accept_callers();
  void accept_first(tls::proved_caller& caller, worker_id id, const process_name& process);
  void accept_second(tls::proved_caller& caller, worker_id id);
  void update_due();

  driver_context context_;
  owner& owner_;
  interfaces interfaces_;
  listener listener_;
  std::map<int, pending> pending_;
  // Indexes of `pending_`, so that no event scans it.
  std::set<std::pair<worker_id, int>> by_worker_;
  std::unordered_map<int, int> by_descriptor_;
  std::set<std::pair<time_point, int>> by_due_;
  time_point due_ = time_point::max();
};

}  // namespace comm::detail::tcp
