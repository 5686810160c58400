// The TCP address in `COMM_RENDEZVOUS`, on which rank 0 listens, or a member in its place.
#pragma once

#include <sys/socket.h>

#include <string>
#include <vector>

#include "libcomm/bootstrap/channel.hpp"

namespace comm::detail {

/// One of the addresses that a name stands for.
struct resolved_address {
  sockaddr_storage storage;
  socklen_t size;

  /// Whether it is an address of this host.
  [[nodiscard]] bool is_local() const;
  /// Gives a non-blocking socket that may still be connecting, or an empty descriptor.
  [[nodiscard]] descriptor start_connecting() const;
};

class rendezvous_address {
public:
  /// "name:port", "10.0.0.1:port" or "[::1]:port". Throws `comm::error` on anything else.
  explicit rendezvous_address(std::string text);

  [[nodiscard]] const std::string& text() const noexcept { return text_; }
  /// Whether `listen` binds loopback only.
  [[nodiscard]] bool is_loopback() const;

  /// Binds a numeric address or localhost as given. For any other name it binds all addresses, because other hosts may
  /// resolve the name differently. The sockets are non-blocking, and no name server is asked. Throws
  /// `comm::error`, with `errc::already_exists` if the port is taken.
  [[nodiscard]] std::vector<descriptor> listen() const;

  /// Tries each address of the name once. Gives an empty descriptor, and the reason in `why_not`, if none answers.
  [[nodiscard]] descriptor connect(deadline end, std::string& why_not) const;

  /// May block on a name server. Empty if the name is unknown.
  [[nodiscard]] std::vector<resolved_address> resolve() const;

private:
  std::string text_;
  std::string host_;
  std::string port_;
};

}  // namespace comm::detail
