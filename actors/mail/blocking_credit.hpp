#pragma once

#include "actors/caf/mailbox.hpp"
#include "actors/mail/mail_port.hpp"

namespace comm::detail {

/// Returns a peer's credit as a blocking actor handles its mail, in whatever order. Only on the loop.
class blocking_credit {
public:
  blocking_credit(mail_port port, int peer, caf::actor_id receiver, std::size_t budget);
  blocking_credit(const blocking_credit&) = delete;
  blocking_credit& operator=(const blocking_credit&) = delete;
  ~blocking_credit();

  /// Gives the element to deliver.
  caf::mailbox_element_ptr add(caf::mailbox_element_ptr element, std::size_t cost);
  /// For a message that counts as handled at once.
  void skip(std::size_t cost);
  /// Returns less than a lump too: what is handled now, and the rest once all is.
  void return_rest();
  [[nodiscard]] bool needs_poll() const noexcept { return watch_.needs_poll(); }
  void poll() { watch_.poll(); }

private:
  class account;

  std::shared_ptr<account> account_;
  compat::handling_watch watch_;
};

}  // namespace comm::detail
