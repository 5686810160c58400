#pragma once

#include <set>
#include <unordered_map>

#include "libcomm/driver.hpp"
#include "libcomm/peer_map.hpp"
#include "transports/shm/connection.hpp"

namespace comm::detail::shm {

/// Makes and ends connections, and reads their sockets. Each side hands over the ring that it writes, so it can
/// write at once, before the other has even accepted.
class meeting {
public:
  /// What the data path does for it.
  struct owner {
    /// The connection has news, or has failed.
    virtual void activate(connection& link) = 0;
    /// Delivers the last frames, reports the end, and calls `remove`.
    virtual void finish(connection& link) = 0;

  protected:
    ~owner() = default;
  };

  meeting(const driver_context& context, owner& data_path, std::size_t ring_capacity);
  meeting(const meeting&) = delete;
  meeting& operator=(const meeting&) = delete;
  ~meeting();

  [[nodiscard]] connection* find(int peer) noexcept { return connections_.find(peer); }
  void connect(int peer, const worker_address& address);
  void remove(connection& link);

  void on_ready(int fd);
  void read_sockets(connection& link);
  /// Takes every hello that has been sent to us.
  void accept_all();
  [[nodiscard]] bool must_retry() const noexcept { return retry_at_ != time_point::max(); }
  void retry();

private:
  enum class hello_role { call, reply };

  connection& add(int peer, worker_id id, key_kind kind, const secret_key& key);
  void try_dial(connection& link);
  void retry_after(duration delay);
  void greet(connection& link, hello_role role);
  void take_hello(connection& link, socket_message& message);
  void read_socket(connection& link, descriptor& socket);
  void read_stranger(int fd);
  void welcome(descriptor socket, const hello& greeting, socket_message& message);
  void hold(connection& link, descriptor& place, descriptor fd);
  void drop(descriptor& fd);
  void fail(connection& link, status reason);

  driver_context context_;
  owner& owner_;
  std::size_t ring_capacity_;
  descriptor listener_;
  descriptor own_process_;
  descriptor reserve_;
  peer_map<connection> connections_;
  /// Peers whose listener had no room for us.
  std::set<int> to_redial_;
  std::unordered_map<int, connection*> by_descriptor_;
  /// Accepted, but with no hello yet.
  std::unordered_map<int, descriptor> strangers_;
  time_point retry_at_ = time_point::max();
  bool said_exhausted_ = false;
};

}  // namespace comm::detail::shm
