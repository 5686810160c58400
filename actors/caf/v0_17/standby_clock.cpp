#include "actors/caf/v0_17/standby_clock.hpp"

namespace comm::detail::compat {

void standby_clock::set_request_timeout(time_point when, caf::abstract_actor& requester, caf::message_id response) {
  if (!thread_.joinable()) thread_ = std::jthread{[this](const std::stop_token& stop) { run(stop); }};
  const std::lock_guard lock{mutex_};
  const auto added = timeouts_.emplace(when, std::pair{caf::weak_actor_ptr{requester.ctrl()}, response});
  if (added == timeouts_.begin()) changed_.notify_one();
}

void standby_clock::run(const std::stop_token& stop) {
  const auto first = [this] { return timeouts_.empty() ? time_point::max() : timeouts_.begin()->first; };
  for (std::unique_lock lock{mutex_}; !stop.stop_requested();) {
    const time_point due = first();
    if (changed_.wait_until(lock, stop, due, [&] { return first() != due; }) || stop.stop_requested()) continue;
    const auto [requester, response] = std::move(timeouts_.extract(timeouts_.begin()).mapped());
    if (const auto actor = requester.lock())
      deliver(*actor->get(),
              make_element(nullptr, response, caf::make_error(caf::sec::request_timeout, std::string{blocked_loop})));
  }
}

}  // namespace comm::detail::compat
