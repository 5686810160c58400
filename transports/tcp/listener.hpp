#pragma once

#include <list>
#include <vector>

#include "transports/tcp/handshake.hpp"
#include "transports/tcp/interfaces.hpp"

namespace comm::detail::tcp {

/// A caller that has proved its key and waits for the verdict.
struct applicant {
  watched socket;
  claim claimed;
  secret_key key;
  /// Set if there is no descriptor to keep it with.
  status obstacle;

  /// False if the caller has gone.
  bool tell(answer given) const;
};

/// Accepts connections, and lets through only those that prove a key.
class listener {
public:
  listener(const driver_context& context, const interfaces& local);

  [[nodiscard]] const contact& where() const noexcept { return where_; }
  /// Ignores a descriptor that is not its own.
  std::optional<applicant> on_ready(int fd);
  /// When `on_time` has something to do; `time_point::max()` for never.
  [[nodiscard]] time_point due() const noexcept;
  void on_time();

private:
  struct caller {
    watched socket;
    time_point since;
    greeting greeted;
    inbox<claim> claimed;
    status obstacle;
  };

  std::optional<ip_port> open(const ip_address& address);
  void accept_from(int socket);
  /// Gives up the reserve if there has been no other descriptor for too long.
  bool free_reserve();
  void make_room();
  std::optional<applicant> hear(std::list<caller>::iterator from);

  driver_context context_;
  duration patience_;
  contact where_;
  std::vector<watched> sockets_;
  /// Not yet proved; the oldest first.
  std::list<caller> callers_;
  time_point paused_until_ = time_point::max();
  descriptor reserve_;
  time_point full_since_ = time_point::max();
  bool warned_ = false;
};

}  // namespace comm::detail::tcp
