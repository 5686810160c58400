#pragma once

#include "actors/mail/send_throttle.hpp"

namespace comm::detail {

/// Stands for an actor of a peer, and passes its mail and links to that peer's endpoint. Any thread.
///
/// A link exists on both sides, between the real actor and the other's proxy. So an exit never travels as mail:
/// the `down` that ends the proxy fires the link there.
class proxy final : public compat::proxy_base {
public:
  /// One without a port must be ended at once. The port's worker owns the throttle.
  proxy(caf::actor_config& config, int peer, mail_port port, send_throttle* throttle)
      : proxy_base{config}, peer_{peer}, port_{std::move(port)}, throttle_{throttle} {
    setf(compat::is_proxy_flag);
  }

  static proxy& behind(const caf::strong_actor_ptr& handle) noexcept { return *static_cast<proxy*>(handle->get()); }

  void ask_for_room(caf::strong_actor_ptr asker);
  void forward(caf::mailbox_element_ptr element, const compat::waker_context* waker) override;
  [[nodiscard]] std::size_t longest_run() const noexcept override {
    return compat::has_ended(*this) ? 0 : throttle_->longest_run();
  }
  [[nodiscard]] send_throttle& throttle() const noexcept { return *throttle_; }

  bool add_backlink(caf::abstract_actor* other) override;
  bool remove_backlink(caf::abstract_actor* other) override;

private:
  void on_link(link_change change, caf::abstract_actor& local) override;
  [[gnu::noinline]] void drop(const caf::mailbox_element& element);
  /// False if the message has been refused.
  [[gnu::noinline]] bool admit(const caf::mailbox_element& element, const compat::waker_context* waker);

  int peer_;
  mail_port port_;
  send_throttle* throttle_;
};

}  // namespace comm::detail
