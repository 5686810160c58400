#pragma once

#include <functional>
#include <list>
#include <unordered_map>

#include "libcomm/os/epoll_set.hpp"
#include "libcomm/reactor/timers.hpp"
#include "libcomm/tls/handshake.hpp"

namespace comm::detail::tls {

/// A caller that has proved a key, and waits for the reply.
struct proved_caller {
  descriptor socket;
  handshake exchange;
  /// Why it must be turned away: its COMM_ENCRYPTION differs, or it has the last descriptor.
  status objection;
};

/// Accepts connections, and lets through only those that complete the handshake. A stranger, which is a caller that has
/// not proved a key, gets bounded time and memory.
class acceptor {
public:
  /// Further callers wait in the kernel's backlog.
  static constexpr std::size_t most_strangers = 128;

  struct options {
    listener_terms terms;
    /// How long a caller has for each of its two messages.
    duration timeout{};
    /// Called for each caller that has another key.
    std::function<void()> on_wrong_key = [] {};
    /// Called once, when there is no descriptor for a caller and none to free. Callers then wait for `timeout`, after
    /// which they come with an objection.
    std::function<void(const status&)> on_shortage = [](const status&) {};
  };

  /// The sockets listen, and do not block. Throws `comm::error`.
  explicit acceptor(std::vector<descriptor> sockets);
  /// Call it before the first `poll`.
  void start(options chosen);

  /// Call `poll` when this is readable, and at `due`, which is `time_point::max()` for never.
  [[nodiscard]] int fd() const noexcept { return events_.fd(); }
  [[nodiscard]] time_point due() const noexcept;
  /// Does a bounded amount of work.
  std::vector<proved_caller> poll(time_point now);

private:
  struct caller {
    proved_caller parts;
    time_point since;
    bool is_stranger = true;
  };
  using caller_list = std::list<caller>;

  void watch_sockets(std::uint32_t events);
  void accept_from(int socket, time_point now);
  void admit(descriptor socket, status objection, time_point now);
  /// Gives up the reserve if there has been no other descriptor for too long.
  bool free_reserve(time_point now);
  /// Drops a stranger that has had its time, or else stops accepting for a while and gives false.
  bool make_room(time_point now);
  void advance(caller_list::iterator which, time_point now);
  /// Drops the first of the list, unless its input has come meanwhile.
  void expire_first(caller_list& from, time_point now);
  proved_caller remove(caller_list::iterator which);

  std::vector<descriptor> sockets_;
  options options_;
  epoll_set events_{"create an epoll set for a listener"};
  /// Each has the oldest first.
  caller_list strangers_;
  caller_list key_holders_;
  std::unordered_map<int, caller_list::iterator> by_socket_;
  std::vector<proved_caller> proved_;
  time_point paused_until_ = time_point::max();
  descriptor reserve_;
  time_point full_since_ = time_point::max();
  bool has_reported_shortage_ = false;
};

}  // namespace comm::detail::tls
