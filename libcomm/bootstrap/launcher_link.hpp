#pragma once

#include <mutex>

#include "libcomm/bootstrap/channel.hpp"

namespace comm::detail {

/// A rank's channel to comm-run. The bootstrap and its gate share it, from different threads.
class launcher_link {
public:
  explicit launcher_link(channel link) noexcept : link_{std::move(link)} {}

  template <class Action>
  auto use(Action action) {
    const std::lock_guard lock{mutex_};
    return action(link_);
  }

  void tell(channel_topic kind, bytes_view body = {}) {
    // A forked child has a copy of this object, but must not send on the rank's behalf.
    if (::getpid() == owner_) use([&](channel& link) { link.send(kind, body); });
  }

private:
  std::mutex mutex_;
  channel link_;
  int owner_ = ::getpid();
};

}  // namespace comm::detail
