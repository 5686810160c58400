#pragma once

#include "actors/caf_context.hpp"
#include "actors/loop/loop.hpp"

namespace comm::detail {

/// An actor system whose clock is a loop's timers, and whose scheduler hands every job to a context. Each CAF version
/// has its own implementation.
class own_system {
public:
  /// Without `hosts_users` it does without the printer behind `aout`, which takes a thread.
  static std::unique_ptr<own_system> make(caf::actor_system_config& config, loop& home, compat::context_base& scheduler,
                                          bool hosts_users);

  own_system() = default;
  own_system(const own_system&) = delete;
  own_system& operator=(const own_system&) = delete;
  virtual ~own_system() = default;

  [[nodiscard]] virtual caf::actor_system& system() noexcept = 0;
  /// The answer has come, so the request's timeout need not be kept.
  virtual void forget_timeout(caf::abstract_actor& requester, caf::message_id response) = 0;
};

}  // namespace comm::detail
