#pragma once

#include <vector>

#include "libcomm/tls/acceptor.hpp"
#include "transports/tcp/handshake.hpp"
#include "transports/tcp/interfaces.hpp"

namespace comm::detail::tcp {

/// A worker's listening sockets.
class listener {
public:
  listener(const driver_context& context, const interfaces& local);
  listener(const listener&) = delete;
  listener& operator=(const listener&) = delete;
  ~listener() { host_.unwatch(acceptor_.fd()); }

  [[nodiscard]] const listen_addresses& where() const noexcept { return where_; }
  [[nodiscard]] tls::acceptor& callers() noexcept { return acceptor_; }

private:
  driver_host& host_;
  listen_addresses where_;
  tls::acceptor acceptor_;
};

}  // namespace comm::detail::tcp
