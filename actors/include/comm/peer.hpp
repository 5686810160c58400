// Processes that were started apart. Any thread may make these calls if it may use the team.
#pragma once

#include <comm/detail/delivery.hpp>
#include <comm/team.hpp>

namespace comm {

namespace detail {
struct peer_access;
}

/// A process on which to look up, spawn and monitor. A small handle, valid while this process's job lives.
class peer {
public:
  /// No process: every call with it throws.
  peer() noexcept = default;
  /// One of the team's ranks. Throws `comm::error` if there is no such rank.
  peer(const team& members, int rank);

  /// What errors call it, such as "rank 2" or "peer 5 (node7:4242)".
  [[nodiscard]] std::string name() const;
  /// As `connect` was given it; empty for a rank of this job.
  [[nodiscard]] const std::string& address() const noexcept { return address_; }

  /// Equal for the same rank, by whichever team, and for the same connection to a process outside.
  friend bool operator==(const peer& a, const peer& b) noexcept { return a.identity_ == b.identity_; }
  friend auto operator<=>(const peer& a, const peer& b) noexcept { return a.identity_ <=> b.identity_; }

private:
  friend struct detail::peer_access;
  friend struct std::hash<peer>;

  team home_;
  /// Its number in the job, and which of this process's jobs that is.
  std::pair<int, std::uintptr_t> identity_{-1, 0};
  std::string address_;
};

/// Its `name`, or "no peer".
std::string to_string(const peer& other);
/// Writes its `to_string`.
std::ostream& operator<<(std::ostream& out, const peer& other);

/// Admits those who connect to `address` ("HOST:PORT" or "[IPV6]:PORT") with the same key, until `stop_listening` or
/// the end of the job. Gives the port, which the kernel picks if it is 0. A host's name is resolved before it returns.
/// Throws `errc::invalid_argument` for a bad address or a key that is empty or too short for it (see docs/security.md),
/// `errc::unreachable` for a name that does not resolve, and `errc::already_exists` for a port in use.
std::uint16_t listen(const team& members, const std::string& address, std::string_view key);
/// Those who have connected stay.
void stop_listening(const team& members, std::uint16_t port);

/// Meets the process that listens at `address`, in `COMM_START_TIMEOUT` unless given another. Fails with
/// `errc::unreachable` if none does, with `errc::refused` if it has another key, and with `errc::mismatch` if its
/// `COMM_ENCRYPTION` differs. While a connection to that process stands, it gives the same peer.
pending<peer> connect(const team& members, const std::string& address, std::string_view key);

/// Sends what is still waiting, then closes the connection: to each side, the other's actors end with `errc::closed`.
/// Fails with `errc::invalid_argument` for a rank of this job.
pending<void> disconnect(const peer& other);

namespace detail {
/// Only ever fails.
pending<void> loss_of(const peer& other);
}  // namespace detail

/// Calls `on_down(const caf::error&)` in `self` when the peer has gone: with `errc::closed` if it left in good order.
/// Call it only in `self`'s own handlers.
template <class Self, class OnDown>
[[nodiscard]] monitor_ticket monitor(Self* self, const peer& other, OnDown on_down, cancellable_t /*with_ticket*/) {
  auto next = [f = std::move(on_down)](detail::wait_outcome& end) mutable {
    failed loss{std::get<completion>(std::move(end))};
    detail::run_callback([&] { return f(loss.reason); });
  };
  auto wait = detail::loss_of(other);
  const auto callback = detail::add_continuation(*self, detail::make_continuation(std::move(next)));
  return {*self, callback, detail::start_for_resumption(detail::operation_access::base_of(wait), *self, callback)};
}

/// The same for a monitor that is never cancelled.
template <class Self, class OnDown>
void monitor(Self* self, const peer& other, OnDown on_down) {
  static_cast<void>(monitor(self, other, std::move(on_down), cancellable));
}

}  // namespace comm

/// Lets a peer be the key of a hash table.
template <>
struct std::hash<comm::peer> {
  /// Equal for equal peers.
  std::size_t operator()(const comm::peer& other) const noexcept { return std::hash<int>{}(other.identity_.first); }
};

COMM_DETAIL_LOCAL_MESSAGE(23, comm::peer)
