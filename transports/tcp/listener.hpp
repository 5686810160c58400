#pragma once

#include <list>
#include <vector>

#include "transports/tcp/handshake.hpp"
#include "transports/tcp/interfaces.hpp"

namespace comm::detail::tcp {

/// A caller that has proved its key and waits for the reply.
struct authenticated_caller {
  watched_fd socket;
  auth_request request;
  secret_key key;
  /// Set if it was accepted with the reserve descriptor, so the connection cannot be kept.
  status accept_failure;

  /// False if the caller has gone.
  bool send_reply(auth_result given) const;
};

/// Accepts connections, and lets through only those that prove a key.
class listener {
public:
  listener(const driver_context& context, const interfaces& local);

  [[nodiscard]] const listen_addresses& where() const noexcept { return where_; }
  /// Ignores a descriptor that is not its own.
  std::optional<authenticated_caller> on_ready(int fd);
  /// When `on_time` has something to do; `time_point::max()` for never.
  [[nodiscard]] time_point due() const noexcept;
  void on_time();

private:
  struct caller {
    watched_fd socket;
    time_point since;
    greeting greeted;
    message_reader<auth_request> request;
    status accept_failure;
  };

  std::optional<ip_port> open(const ip_address& address);
  void accept_from(int socket);
  /// Gives up the reserve if there has been no other descriptor for too long.
  bool free_reserve();
  void make_room();
  std::optional<authenticated_caller> read_request(std::list<caller>::iterator from);

  driver_context context_;
  duration handshake_timeout_;
  listen_addresses where_;
  std::vector<watched_fd> sockets_;
  /// Not yet authenticated; the oldest first.
  std::list<caller> callers_;
  time_point paused_until_ = time_point::max();
  descriptor reserve_;
  time_point full_since_ = time_point::max();
  bool warned_ = false;
};

}  // namespace comm::detail::tcp
