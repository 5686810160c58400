// Which of a host's addresses to offer, and which of a peer's to try.
#pragma once

#include <string>
#include <vector>

#include "transports/tcp/socket.hpp"

namespace comm::detail::tcp {

struct subnet {
  ip_address base;
  /// Of the 128 bits of the mapped form.
  int prefix = 128;

  /// "10.1.0.0/16", "fd00::/8", or one address.
  static std::optional<subnet> parse(const std::string& text);
  [[nodiscard]] bool contains(const ip_address& address) const noexcept;
};

/// The host's addresses when the worker started, less IPv6's link-local ones, which mean nothing elsewhere.
class interfaces {
public:
  interfaces() = default;
  /// `wanted` is `COMM_INTERFACES`. Throws if it is malformed or matches nothing.
  explicit interfaces(const std::vector<std::string>& wanted);

  [[nodiscard]] bool restricted() const noexcept { return restricted_; }
  /// The addresses to give to other hosts.
  [[nodiscard]] std::vector<ip_address> offered() const;
  /// The subnet in which this host has the address; else the address alone.
  [[nodiscard]] subnet subnet_of(const ip_address& own) const;
  [[nodiscard]] bool is_in_own_subnet(const ip_address& address) const;
  /// Those of another host's addresses that are worth trying, the likeliest first.
  [[nodiscard]] std::vector<ip_port> candidates(std::vector<ip_port> theirs) const;

private:
  struct entry {
    std::string name;
    subnet net;
    bool loopback = false;
    bool allowed = true;
  };

  void restrict_to(const std::vector<std::string>& wanted);

  std::vector<entry> entries_;
  bool restricted_ = false;
};

}  // namespace comm::detail::tcp
