// What a transport implements. A driver is passive: it has no thread and no timer, and only its transport actor
// calls it. Peers are numbers up to INT_MAX that the worker hands out and never reuses, so no table is indexed by them.
// A driver keeps nothing for a peer that has ended, and that end costs time only in proportion to what the peer had.
#pragma once

#include <array>
#include <chrono>
#include <memory>
#include <optional>

#include "libcomm/address.hpp"
#include "libcomm/log.hpp"
#include "libcomm/os/descriptor.hpp"
#include "libcomm/reactor/poll_hint.hpp"
#include "libcomm/reactor/timers.hpp"

namespace comm::detail {

/// Where a driver reports. It does so only from within `poll` and `on_ready`. The handlers do not call the
/// driver, but may use or destroy its registrars.
class driver_events {
public:
  /// A worker that has proved its key wants a connection. Gives its peer number, or -1 to refuse it.
  /// It never gives a number that has been closed.
  /// If that number has an established connection already, the peer has closed the old one: deliver its last
  /// frames, report it closed, and ask again.
  virtual int admit(worker_id id) = 0;
  /// The frame is valid only during the call.
  virtual void on_frame(int peer, bytes_view frame) = 0;
  /// In order with the frames.
  virtual void on_descriptor(int peer, bytes_view frame, descriptor fd) = 0;
  /// Follows every `held` and every `full`: all frames accepted so far are on their way, and there is room.
  virtual void on_drained(int peer) = 0;
  /// The last word about a peer, after all frames that it had sent. Also when connecting failed.
  /// The message gives only the cause, such as "its process ended"; the endpoint adds who.
  virtual void on_closed(int peer, status reason) = 0;
  /// Exactly once for each transfer. A put has then landed.
  virtual void on_transferred(std::uint64_t transfer, status outcome) = 0;
  /// The driver's own medium does not lead to the peer, so the link runs over `carrier`, without remote memory.
  virtual void on_fallback(int /*peer*/, const std::string& /*carrier*/, const status& /*reason*/) {}

protected:
  ~driver_events() = default;
};

/// The worker's loop, as far as a driver sees it.
class driver_host {
public:
  /// Adds `fd` or changes its epoll events. Readiness comes back through `driver::on_ready`.
  virtual void watch(int fd, std::uint32_t events) = 0;
  /// Call before closing a watched descriptor.
  virtual void unwatch(int fd) = 0;
  /// Asks for one `poll` at or after `when`, even if the loop sleeps. The earliest of several wishes counts.
  virtual void poll_at(time_point when) = 0;
  [[nodiscard]] virtual time_point now() const = 0;

protected:
  ~driver_host() = default;
};

/// All of these outlive the driver. Its constructor throws `comm::error` if it cannot work here.
struct driver_context {
  const settings& config;
  const identity& self;
  const logger& log;
  driver_host& host;
  driver_events& events;
  /// No peer will be on another host, so nothing may listen beyond loopback.
  bool single_host = true;
  int local_rank = 0;
};

enum class send_result {
  sent,  ///< copied, and will arrive without further calls
  held,  ///< copied, but needs `poll` to leave
  full,  ///< not taken: there is no room, or no connection yet
};

/// Asks a worker's kernel whether that worker is still there. A closed connection does not tell: the worker may have
/// closed it, and live on. It stays safe to use after its driver is destroyed.
class death_probe {
public:
  enum class finding { unknown, alive, dead };

  death_probe() = default;
  death_probe(const death_probe&) = delete;
  death_probe& operator=(const death_probe&) = delete;
  virtual ~death_probe() = default;

  /// Never blocks. Gives `unknown` until the kernel has answered, and after `alive` asks anew.
  virtual finding poll() = 0;
};

/// Carries frames to a peer whole, reliably and in order, and notices the peer's death.
class link {
public:
  /// Starts connecting, unless a connection with `peer` exists or is being made by either side.
  /// The driver does not remember closed numbers, so `peer` must not be one.
  virtual void connect(int peer, const worker_address& address) = 0;
  /// Sends `head` and `body` as one frame of 1 to `max_frame` bytes. For a peer that is closed, or was never
  /// connected or admitted, it gives `full`, and no `on_drained` follows.
  virtual send_result try_send(int peer, bytes_view head, bytes_view body) = 0;
  /// Frames that were `sent` or drained still arrive, then the peer sees `on_closed`. No event follows here.
  /// Does nothing for a peer that is closed or unknown.
  virtual void close(int peer) = 0;

protected:
  ~link() = default;
};

/// A link that can pass descriptors, by which shared buffers move without a copy.
class descriptor_link {
public:
  virtual send_result try_pass(int peer, bytes_view frame, int fd) = 0;

protected:
  ~descriptor_link() = default;
};

/// Tells a peer's driver where exposed memory is. Opaque above the driver.
using remote_key = std::array<std::uint64_t, 4>;

enum class access : std::uint8_t { read_only, writable };

/// Exposes local memory to one peer, or to all. Its user owns it and calls it on the driver's thread. It reports no
/// events, and stays safe to use after `detach` and after the driver is destroyed.
class memory_registrar {
public:
  memory_registrar() = default;
  memory_registrar(const memory_registrar&) = delete;
  memory_registrar& operator=(const memory_registrar&) = delete;
  /// Withdraws and releases all that it still exposes.
  virtual ~memory_registrar() = default;

  /// Gives nothing if the memory cannot be exposed; the data then moves in frames.
  virtual std::optional<remote_key> expose(std::span<std::byte> memory, access mode) = 0;
  /// From now on a get that ends, and a put that starts, fail with `withdrawn`. The memory may change at once.
  virtual void withdraw(const remote_key& key) = 0;
  /// Withdraws the key and frees what stands behind it. Peers have stopped using it, or are gone.
  virtual void release(const remote_key& key) = 0;

  /// Withdraws the key, and says whether this registrar's peer has certainly stopped writing to it. Only a driver
  /// that `copies_by_cpu` can know.
  virtual bool reclaim(const remote_key& key) {
    withdraw(key);
    return false;
  }
  /// Whether the peer is seen to be in the midst of a write through a key that the worker's registrar has withdrawn.
  /// Only a driver that `copies_by_cpu` can see that; any other stops all writes when it is destroyed.
  [[nodiscard]] virtual bool is_writing(const remote_key& /*key*/) { return false; }
};

/// Reads and writes a peer's memory without its program's help. Callers check bounds.
class remote_memory {
public:
  struct transfer {
    /// Opaque, and unique among this driver's unreported transfers.
    std::uint64_t id;
    int peer;
    remote_key key;
    std::uint64_t offset;
    /// Stays valid until `on_transferred`, and may be of any length. A put only reads it.
    std::span<std::byte> local;
  };

  /// Called once before the first transfer with `peer`. Proves what it can, or says why there is no access.
  virtual status attach(int peer, const worker_address& address) = 0;
  /// The peer is gone: the driver forgets it, and its unfinished transfers fail as soon as their memory is out of use.
  virtual void detach(int peer) = 0;

  /// Call it between `attach`, whatever that gave, and `detach`. A `peer` of -1 stands for the worker's own regions,
  /// which any peer may access and which are never reclaimed.
  virtual std::unique_ptr<memory_registrar> make_registrar(int peer) = 0;

  /// A failure with `refused` means that frames must carry the data instead.
  virtual void get(const transfer& work) = 0;
  virtual void put(const transfer& work) = 0;
  /// Fails the transfer as `detach` does, unless it has ended or could still write to the peer afterwards.
  virtual void give_up(std::uint64_t id) = 0;

protected:
  ~remote_memory() = default;
};

struct driver_traits {
  std::string name;
  /// At least 4 KiB for a link; 0 for a driver that is none.
  std::size_t max_frame = 0;
  duration latency{};
  double bytes_per_second = 0;
  /// The CPU that starts a transfer also makes the copy, so two CPUs can share the work.
  bool copies_by_cpu = false;
  /// `try_send` never gives `held`, so a send that it takes needs no request.
  bool never_holds = false;
  /// For people: the provider and device, say.
  std::string details;
};

class driver {
public:
  driver() = default;
  driver(const driver&) = delete;
  driver& operator=(const driver&) = delete;
  virtual ~driver() = default;

  [[nodiscard]] virtual driver_traits describe() const = 0;
  /// This driver's part of the worker's address.
  [[nodiscard]] virtual bytes address() const = 0;
  /// Whether this driver can lead to a worker that has a part for it, or why not. It changes nothing, and any
  /// thread may call it.
  [[nodiscard]] virtual status reach(const worker_address& peer) const = 0;

  /// For a worker that it can `reach`. Null if it has no means to ask.
  [[nodiscard]] virtual std::unique_ptr<death_probe> make_probe(const worker_address& /*peer*/) { return nullptr; }

  virtual link* as_link() noexcept { return nullptr; }
  virtual descriptor_link* as_descriptor_link() noexcept { return nullptr; }
  virtual remote_memory* as_remote_memory() noexcept { return nullptr; }

  /// Does a bounded amount of work, and gives the number of things done. It runs on every turn of a busy loop,
  /// whereas `on_ready` may lag by `COMM_DESCRIPTOR_INTERVAL`; so it polls active peers itself, and costs next to
  /// nothing when there are none.
  virtual std::size_t poll() = 0;
  /// A watched descriptor is ready; now and then it only seems so.
  virtual void on_ready(int /*fd*/, std::uint32_t /*events*/) {}
  /// The loop wants to sleep. False if `poll` has work now; true promises that any new work makes a watched
  /// descriptor ready, or is covered by `poll_at`. `on_ready` and any other call end the promise: `poll` must follow.
  virtual bool arm() = 0;
  /// True promises that `poll` has no work until a word given to `watcher` changes, or a descriptor is ready.
  virtual bool fill_poll_hint(poll_hint& /*watcher*/) { return false; }
};

}  // namespace comm::detail
