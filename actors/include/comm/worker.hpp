// A worker inside the application's own event loop. See docs/embedding.md.
#pragma once

#include <memory>
#include <vector>

#include <comm/messenger.hpp>

namespace comm {

namespace detail {
class worker_frontend;
struct worker_access;
}  // namespace detail

/// Plain bytes, to be carried to another worker by any means. Whoever has them can connect: keep them secret.
using address = std::vector<std::byte>;

/// What `worker::arm` gives. After `busy` there is work, and the caller must not sleep.
enum class arm_result { ok, busy };

/// What becomes of unfinished operations when a connection is closed.
enum class close_mode {
  graceful,   ///< first lets pending operations end
  immediate,  ///< fails them with `errc::closed`
};

/// A worker that the application turns. A process may have any number. One thread at a time may use it and its
/// requests; only `signal` may be called from another. Its peers are the numbers that `connect` and completions give.
class worker : public messenger {
public:
  /// Throws `comm::error` on a bad setting, or if a transport that was asked for cannot start.
  explicit worker(const settings& config = settings::from_environment());
  /// Takes over the other's loop.
  worker(worker&& other) noexcept;
  /// Closes its own loop, and takes over the other's.
  worker& operator=(worker&& other) noexcept;
  /// Pending operations end with `errc::closed`. To its peers it dies, unless their endpoints were closed first. It
  /// waits for a peer that is in the midst of writing its memory, for at most `COMM_SHUTDOWN_TIMEOUT`.
  ~worker();

  /// The same for the worker's whole life.
  [[nodiscard]] comm::address address() const;
  /// Makes an endpoint without waiting, and gives its peer number; the same one while that endpoint is open.
  /// Throws `comm::error` if `peer` is no address, or of another wire version.
  int connect(std::span<const std::byte> peer);
  /// Done when the peer has had all that was sent. Later operations on this number fail. Fails with
  /// `errc::invalid_argument` for a rank of the job.
  operation<done> close(int peer, close_mode mode = close_mode::graceful) const;

  /// Does what can be done without waiting, runs callbacks, and gives the number of events handled.
  /// Like `arm` and `wait`, it throws `errc::would_deadlock` inside a callback.
  std::size_t progress();
  /// Turns readable when there is something for `progress`, provided that `arm` last answered ok. It stays the
  /// worker's: do not read or close it.
  [[nodiscard]] int event_fd() const noexcept;
  /// Call before each sleep on `event_fd`. After `busy`, call `progress` instead of sleeping.
  [[nodiscard]] arm_result arm();
  /// Arms and sleeps until there may be something for `progress`. False if `limit` passed first.
  bool wait(any_duration limit = duration::max());
  /// Any thread. Wakes the sleeper; without one, the next `arm` answers busy.
  void signal() const noexcept;
  /// Adds `event_fd` to the caller's epoll set, with `data` in each of its events. Throws `comm::error`.
  void add_to_epoll(int epoll_fd, std::uint64_t data) const;

private:
  friend struct detail::worker_access;

  explicit worker(std::shared_ptr<detail::worker_frontend> frontend) noexcept;

  std::shared_ptr<detail::worker_frontend> frontend_;
};

}  // namespace comm
