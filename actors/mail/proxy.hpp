#pragma once

#include "actors/loop/loop_actor.hpp"

namespace comm::detail {

class endpoint_actor;

/// Stands for an actor of a peer, and passes its mail and links to that peer's endpoint. Any thread.
///
/// A link exists on both sides, between the real actor and the other's proxy. So an exit never travels as mail:
/// the `down` that ends the proxy fires the link there.
class proxy final : public compat::proxy_base {
public:
  proxy(caf::actor_config& config, actor_ref<endpoint_actor> endpoint)
      : proxy_base{config}, endpoint_{std::move(endpoint)} {
    setf(compat::is_proxy_flag);
  }

  [[nodiscard]] endpoint_actor& endpoint() const noexcept { return *endpoint_; }
  void forward(caf::mailbox_element_ptr element) override;

  bool add_backlink(caf::abstract_actor* other) override;
  bool remove_backlink(caf::abstract_actor* other) override;

private:
  void on_link(link_change change, caf::abstract_actor& local) override;

  actor_ref<endpoint_actor> endpoint_;
};

/// Answers a request with `reason`; other mail to an actor that has ended is dropped, as CAF does.
void bounce(const caf::strong_actor_ptr& sender, caf::message_id id, const caf::error& reason);

}  // namespace comm::detail
