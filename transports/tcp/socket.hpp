// IP addresses, and TCP sockets that never block and never raise SIGPIPE.
#pragma once

#include <sys/socket.h>

#include <array>
#include <optional>
#include <string>

#include "libcomm/driver.hpp"

namespace comm::detail::tcp {

/// An IPv6 address, or an IPv4 address in its mapped form.
struct ip_address {
  std::array<std::uint8_t, 16> octets{};

  static std::optional<ip_address> parse(const std::string& text);
  static std::optional<ip_address> from(const sockaddr* address);

  [[nodiscard]] bool is_v4() const noexcept;
  [[nodiscard]] bool is_loopback() const noexcept;
  [[nodiscard]] bool is_link_local() const noexcept { return octets[0] == 0xfe && (octets[1] & 0xc0U) == 0x80; }
  [[nodiscard]] std::string text() const;
  bool operator==(const ip_address&) const = default;
};

struct ip_port {
  ip_address address;
  std::uint16_t port = 0;

  [[nodiscard]] std::string text() const;
  bool operator==(const ip_port&) const = default;
};

/// A descriptor that the loop watches for input for as long as this owns it.
class watched_fd {
public:
  watched_fd() = default;
  watched_fd(driver_host& host, descriptor fd);
  watched_fd(watched_fd&&) noexcept = default;
  watched_fd& operator=(watched_fd&& other) noexcept;
  ~watched_fd() { reset(); }

  [[nodiscard]] int get() const noexcept { return fd_.get(); }
  explicit operator bool() const noexcept { return static_cast<bool>(fd_); }
  void wait_for(std::uint32_t events);
  /// Until the next `wait_for`.
  void ignore() noexcept;
  [[nodiscard]] bool is_readable() const noexcept;
  void reset() noexcept;

private:
  driver_host* host_ = nullptr;
  descriptor fd_;
  bool is_watched_ = false;
};

/// The kernel picks a port for 0; "::" takes IPv4 too. These three leave the cause of a failure in errno.
descriptor listen_on(const ip_address& address, std::uint16_t port = 0);
descriptor start_connecting(const ip_port& target);
/// A connection that reads what it writes.
descriptor connect_to_itself(const ip_address& loopback);

ip_port local_end(int socket);
ip_port far_end(int socket);
/// The local address from which the kernel would reach `target`. Sends nothing.
std::optional<ip_address> source_for(const ip_port& target);

/// A longer `COMM_SILENCE_TIMEOUT` counts as this.
inline constexpr duration longest_silence = std::chrono::hours{24};
/// How often to probe a host that may be silent for `limit`. The kernel takes whole seconds.
duration probe_interval(duration limit);
/// Makes the kernel probe a connection once it has been `idle`, and go on at each `interval` while no answer comes. It
/// gives up only after several times the limit that `interval` is for.
void keep_alive(int socket, duration idle, duration interval);
/// Makes the kernel end the connection when the other host has not answered for `limit`. It also ends one whose
/// reader leaves the window closed for that long, so this is only for connections that carry next to nothing.
void end_on_silence(int socket, duration limit);
/// Prepares a connection for frames, however long its reader pauses.
void tune_for_frames(int socket);
/// For a connection within one host, where nothing is congested and pacing only costs time.
void stop_pacing(int socket);

/// Makes closing the socket reset the connection, and drop what is unsent.
void reset_on_close(int socket);

/// Sends a short message. False if there is no room for it, or the connection has ended.
bool send_whole(int socket, bytes_view message);

/// Nothing while a connection on which no input is due stays open. Else its errno, 0 if the peer closed it, or EPROTO
/// if the peer wrote to it, which is how it says that it has given up.
std::optional<int> end_of(int socket);

inline bool would_block(int number) noexcept {
  return number == EAGAIN || number == EINTR;
}

/// Whether the end of a connection, as `end_of` gives it, came from the other host rather than from its silence.
inline bool ended_by_peer(int number) noexcept {
  return number == 0 || number == ECONNRESET || number == EPIPE;
}

/// What the end of a connection says about the peer.
status loss_from(int number);

}  // namespace comm::detail::tcp
