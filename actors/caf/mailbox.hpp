// What libcomm can learn of a local actor's mailbox. Each CAF version has its own implementation.
#pragma once

#include <deque>

#include "actors/caf/compat.hpp"

namespace comm::detail::compat {

/// A sample, which is out of date at once if the actor runs on another thread.
struct mailbox_state {
  /// The actor sleeps until new mail comes.
  bool is_idle = true;
  /// It is within a handler.
  bool is_handling = false;
  /// Mail that it has yet to look at. All that has come since it last fetched its mail counts as one.
  std::size_t queued = 0;
  /// Mail that it has put aside, as it does while it awaits a response.
  std::size_t skipped = 0;
};

/// On the loop of the actor's worker.
mailbox_state mailbox_of(caf::abstract_actor& actor);

/// Mail that waits for a turn at most this far from the front is seen by `has_pressing_mail`.
inline constexpr std::size_t pressing_mail_depth = 4096;

/// A request, or an order to stop.
bool is_pressing(const caf::mailbox_element& mail);
/// Someone waits for the actor: it has urgent or pressing mail. The caller must hold its turn.
bool has_pressing_mail(caf::scheduled_actor& actor);
/// Null unless the actor has exactly one message. The caller must hold its turn.
const caf::mailbox_element* only_mail_of(caf::scheduled_actor& actor);

/// The name that CAF gives the threads of detached and blocking actors.
extern const char* const actor_thread_name;

/// A detached or blocking actor.
inline bool has_own_thread(const caf::abstract_actor& actor) noexcept {
  return actor.getf(caf::abstract_actor::is_detached_flag | caf::abstract_actor::is_blocking_flag);
}

/// The actor itself is sending, as opposed to one that passes its mail on. `waker` is the context given to `enqueue`.
inline bool is_sending(caf::abstract_actor& sender, const waker_context* waker) noexcept {
  const auto* local = dynamic_cast<const caf::local_actor*>(&sender);
  return local != nullptr && waker != nullptr && local->context() == waker;
}

class handling_listener {
public:
  /// Any thread.
  virtual void on_handled(std::size_t cost) = 0;

protected:
  ~handling_listener() = default;
};

/// Reports each message that a blocking actor is done with. Such an actor would keep a marker for ever.
class handling_watch {
public:
  explicit handling_watch(std::shared_ptr<handling_listener> listener) : listener_{std::move(listener)} {}

  /// Gives the element to deliver.
  caf::mailbox_element_ptr add(caf::mailbox_element_ptr element, std::size_t cost);
  /// CAF 1 has no hook for the end of a message, and reports only here and in `add`.
  void poll() {
    std::erase_if(shared_, [this](const auto& each) { return has_reported(each); });
  }
  /// It shares messages that only a `poll` will let go of, with the handles and buffers in them.
  [[nodiscard]] bool needs_poll() const noexcept { return !shared_.empty(); }

private:
  using shared_message = std::pair<caf::message, std::size_t>;

  bool has_reported(const shared_message& watched);

  std::shared_ptr<handling_listener> listener_;
  std::deque<shared_message> shared_;
};

}  // namespace comm::detail::compat
