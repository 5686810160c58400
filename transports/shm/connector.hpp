#pragma once

#include <set>
#include <unordered_map>

#include "libcomm/driver.hpp"
#include "libcomm/peer_map.hpp"
#include "transports/shm/connection.hpp"

namespace comm::detail::shm {

/// Makes and ends connections, and reads their sockets. In the handshake each side passes the ring that it writes, so
/// it can write before the other side has accepted.
///
/// The kernel counts all of a user's descriptors in flight against the sender's limit, so a large job's hellos do not
/// all go at once. The rest wait until receivers have read.
class connector {
public:
  /// The driver's data path, which the connector calls back.
  struct owner {
    /// Asks for the connection to be polled, because it has input or has failed.
    virtual void activate(connection& link) = 0;
    /// Delivers the last frames, reports the end, and calls `remove`.
    virtual void finish(connection& link) = 0;

  protected:
    ~owner() = default;
  };

  connector(const driver_context& context, owner& data_path, std::size_t ring_capacity);
  connector(const connector&) = delete;
  connector& operator=(const connector&) = delete;
  ~connector();

  [[nodiscard]] connection* find(int peer) noexcept { return connections_.find(peer); }
  [[nodiscard]] peer_map<connection>& connections() noexcept { return connections_; }
  void connect(int peer, const worker_address& address);
  void remove(connection& link);

  void on_ready(int fd);
  void read_sockets(connection& link);
  /// Accepts all waiting connections, and reads the hellos that have arrived.
  void accept_all();
  [[nodiscard]] bool must_retry() const noexcept { return retry_at_ != time_point::max(); }
  void retry();
  /// A descriptor could not be sent, because too many are in flight. Warns if that lasts.
  void note_congestion();
  void end_congestion() noexcept { congested_since_.reset(); }

private:
  connection& add(int peer, worker_id id, key_kind kind, const secret_key& key);
  void greet(connection& link);
  void try_greet(connection& link);
  void retry_after(duration delay);
  void send_hello(connection& link);
  void take_hello(connection& link, socket_message& message);
  void read_socket(connection& link, descriptor& socket);
  void read_first_hello(int fd);
  void admit_caller(descriptor socket, const hello& greeting, socket_message& message);
  void watch_descriptor(connection& link, descriptor& place, descriptor fd);
  void close_watched(descriptor& fd);
  void fail(connection& link, status reason);

  driver_context context_;
  owner& owner_;
  std::size_t ring_capacity_;
  descriptor listener_;
  descriptor own_process_;
  descriptor reserve_;
  peer_map<connection> connections_;
  /// Peers whose hello has to wait, for room in their listener or for descriptors in flight.
  std::set<int> to_greet_;
  /// The last hello met too many descriptors in flight. Only `retry` sends one then, so those that wait hold none.
  bool is_congested_ = false;
  /// The ring that the next hello passes.
  ring_writer next_ring_;
  std::optional<time_point> congested_since_;
  std::unordered_map<int, connection*> by_descriptor_;
  /// Accepted sockets whose hello has not arrived.
  std::unordered_map<int, descriptor> unidentified_;
  time_point retry_at_ = time_point::max();
  bool logged_exhaustion_ = false;
  bool logged_congestion_ = false;
};

}  // namespace comm::detail::shm
