// The TCP address at which the ranks of a rendezvous meet.
#pragma once

#include <string>
#include <vector>

#include "libcomm/bootstrap/channel.hpp"

namespace comm::detail {

class rendezvous_address {
public:
  /// "name:port", "10.0.0.1:port" or "[::1]:port". Throws `comm::error` on anything else.
  explicit rendezvous_address(std::string text);

  [[nodiscard]] const std::string& text() const noexcept { return text_; }

  /// Listens on a numeric address or on localhost alone. Any other name may mean another address to other hosts
  /// than it does here, so it listens on all. The sockets do not block. Throws `comm::error`.
  [[nodiscard]] std::vector<descriptor> listen() const;

  /// Tries each address of the name once. Gives an empty descriptor, and the reason in `why_not`, if none answers.
  [[nodiscard]] descriptor connect(deadline end, std::string& why_not) const;

private:
  std::string text_;
  std::string host_;
  std::string port_;
};

}  // namespace comm::detail
