#pragma once

#include <condition_variable>
#include <map>
#include <thread>

#include "actors/caf/own_system.hpp"

namespace comm::detail::compat {

/// Times out the requests that a blocking actor makes on the loop's own thread, where no timer fires while it waits.
/// Its thread starts with the first of them.
class standby_clock {
public:
  void set_request_timeout(time_point when, caf::abstract_actor& requester, caf::message_id response);
  /// Before the actor system ends.
  void stop() { thread_ = {}; }

private:
  void run(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::multimap<time_point, std::pair<caf::weak_actor_ptr, caf::message_id>> timeouts_;
  std::jthread thread_;
};

}  // namespace comm::detail::compat
