// An event-based actor's handlers for responses, beyond what CAF offers.
#pragma once

#include "actors/caf/compat.hpp"

namespace comm::detail::compat {

// Ids that no request reaches. The one after them is a marker's.

/// The response that ends a task's wait.
constexpr std::uint64_t wakeup_id =
    caf::message_id::response_flag_mask | caf::message_id::default_async_value | (caf::message_id::request_id_mask - 1);
/// The same for a task that holds other mail back.
constexpr std::uint64_t held_wakeup_id = wakeup_id - 1;

constexpr std::uint64_t request_number(caf::message_id id) noexcept {
  return id.integer_value() & caf::message_id::request_id_mask;
}

struct response_opener : caf::scheduled_actor {
  using scheduled_actor::awaited_responses_;
  using scheduled_actor::exception_handler_;
  using scheduled_actor::last_request_id_;
  using scheduled_actor::multiplexed_responses_;
};

/// The `request_number` of the last request that the actor has made.
inline std::uint64_t last_request(const caf::scheduled_actor& self) noexcept {
  return request_number(self.*&response_opener::last_request_id_);
}

/// The numbers above `after` of the requests that have a handler.
std::set<std::uint64_t> handled_requests(caf::scheduled_actor& self, std::uint64_t after);
/// Drops the handler, whether it is awaited or not, if there is one.
void forget_response(caf::scheduled_actor& self, caf::message_id response);

/// Sends the actor an error as a response, at a time of its clock. It keeps the actor alive until then.
class response_timer {
public:
  response_timer(caf::scheduled_actor& self, caf::message_id response) noexcept : self_{self}, response_{response} {}
  response_timer(const response_timer&) = delete;
  response_timer& operator=(const response_timer&) = delete;
  ~response_timer() { cancel(); }

  /// Replaces the time before, whose response may be on its way.
  void set(caf::actor_clock::time_point when);

private:
  void cancel();

  caf::scheduled_actor& self_;
  caf::message_id response_;
  std::function<void()> cancel_;
};

/// The values of the mail that the actor is handling.
caf::message take_current_content(caf::scheduled_actor& self);
/// Null unless the mail that the actor is handling is one.
resumption* current_resumption(caf::scheduled_actor& self);
/// Has mail wait while the actor has no behavior, where CAF would drop it. A `stop_requested` needs no handler,
/// and calls `on_early_stop` instead of waiting, which would hold up `quiesce`. `quit` drops that function.
void keep_mail_until_behavior(caf::scheduled_actor& self, std::function<void()> on_early_stop);
/// CAF 0.17 tries skipped mail again only after other mail of the same priority.
void retry_skipped_mail(caf::scheduled_actor& self);
/// Nobody has called `set_exception_handler`.
bool has_stock_exception_handler(caf::scheduled_actor& self);
/// Null unless the visitor is that of an event-based actor's behavior.
caf::scheduled_actor* actor_of(caf::detail::invoke_result_visitor& visitor);

}  // namespace comm::detail::compat
