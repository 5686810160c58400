// Plain sockets on loopback that play the other side of the tcp driver.
#pragma once

#include "libcomm/tls/handshake.hpp"
#include "tests/net/node.hpp"
#include "transports/tcp/handshake.hpp"

namespace comm::test {

tcp::listen_addresses contact_of(const node& owner);

/// Takes all the input that has come.
bytes take_input(const descriptor& socket);

/// Has the node admit `socket` as the worker `id`.
std::shared_ptr<tls::session> shake_hands_as(worker_id id, node& callee, const descriptor& socket);

/// A socket that the node has greeted.
struct mock_caller {
  explicit mock_caller(node& callee);

  void say(bytes_view data) const;
  [[nodiscard]] bool is_dropped() const;

  descriptor socket;
};

/// A listening socket, and an address that leads to it.
struct mock_listener {
  explicit mock_listener(const node& model);

  [[nodiscard]] descriptor accept(node& dialler) const;

  descriptor socket;
  worker_address address;
};

}  // namespace comm::test
