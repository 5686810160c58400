#include "actors/shards/credit_gate.hpp"

#include "actors/caf/mailbox.hpp"

namespace comm::detail {
namespace {

constexpr duration poll_interval = std::chrono::milliseconds{2};

}  // namespace

bool credit_gate::is_working(const caf::strong_actor_ptr& actor) const {
  return actor && !compat::mailbox_of(*actor->get()).is_idle && !port_.directory().throttle().holder_of(*actor->get());
}

void credit_gate::hold(caf::mailbox_element_ptr marker, const caf::strong_actor_ptr& receiver) {
  if (!is_working(receiver)) return;
  // Whoever drops the last copy of this gives the credit, on whatever thread.
  const auto credit = std::make_shared<caf::mailbox_element_ptr>(std::move(marker));
  if (held_.empty()) port_.run_after(poll_interval, [this] { poll(); });
  held_.push_back({credit, receiver.get()});
  compat::deliver(*receiver->get(), compat::make_marker([credit] {}));
}

void credit_gate::poll() {
  std::erase_if(held_, [this](const held_credit& each) {
    const auto credit = each.marker.lock();
    if (credit && is_working(each.receiver.lock())) return false;
    if (credit) credit->reset();
    return true;
  });
  if (!held_.empty()) port_.run_after(poll_interval, [this] { poll(); });
}

}  // namespace comm::detail
