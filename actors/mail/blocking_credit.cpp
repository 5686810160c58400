#include "actors/mail/blocking_credit.hpp"

#include "actors/mail/mail_frames.hpp"

namespace comm::detail {

/// The messages share it, and report to it on the actor's thread.
class blocking_credit::account final : public compat::handling_listener {
public:
  account(mail_port port, int peer, caf::actor_id receiver, std::size_t lump)
      : port_{std::move(port)}, peer_{peer}, receiver_{receiver}, lump_{lump} {}

  void on_delivered(std::size_t cost) {
    const std::lock_guard lock{mutex_};
    unhandled_ += cost;
  }
  void on_handled(std::size_t cost) override {
    const std::lock_guard lock{mutex_};
    unhandled_ -= cost;
    handled_ += cost;
    if (handled_ >= lump_ || (wants_rest_ && unhandled_ == 0)) give_back();
  }
  void return_rest() {
    const std::lock_guard lock{mutex_};
    give_back();
    wants_rest_ = unhandled_ != 0;
  }
  /// Messages may outlive the worker, and must not hold it.
  void close() {
    const std::lock_guard lock{mutex_};
    port_ = {};
  }

private:
  void give_back() {
    wants_rest_ = wants_rest_ && unhandled_ != 0;
    const control_head credit{.kind = frame_kind::mail_credit, .id = receiver_, .size = std::exchange(handled_, 0)};
    if (credit.size != 0 && port_) tell_by_mail(port_, msg::send_control{peer_, credit});
  }

  std::mutex mutex_;
  mail_port port_;
  int peer_;
  caf::actor_id receiver_;
  std::size_t lump_;
  std::size_t unhandled_ = 0;
  std::size_t handled_ = 0;
  bool wants_rest_ = false;
};

blocking_credit::blocking_credit(mail_port port, int peer, caf::actor_id receiver, std::size_t budget)
    : account_{std::make_shared<account>(std::move(port), peer, receiver, credit_lump(budget))}, watch_{account_} {}

blocking_credit::~blocking_credit() {
  account_->close();
}

caf::mailbox_element_ptr blocking_credit::add(caf::mailbox_element_ptr element, std::size_t cost) {
  account_->on_delivered(cost);
  return watch_.add(std::move(element), cost);
}

void blocking_credit::skip(std::size_t cost) {
  account_->on_delivered(cost);
  account_->on_handled(cost);
}

void blocking_credit::return_rest() {
  watch_.poll();
  account_->return_rest();
}

}  // namespace comm::detail
