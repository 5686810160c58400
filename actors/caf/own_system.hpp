#pragma once

#include "actors/caf/context.hpp"
#include "libcomm/reactor/timers.hpp"

namespace comm::detail {

inline constexpr std::string_view blocked_loop =
    "a blocking request cannot be answered while it holds up the rank's loop (in a handler, use request and then)";

/// The loop, as CAF's clock sees it. The first four are for any thread.
class clock_host {
public:
  [[nodiscard]] virtual time_point now() const noexcept = 0;
  [[nodiscard]] virtual bool is_current() const noexcept = 0;
  [[nodiscard]] virtual bool has_real_time() const noexcept = 0;
  virtual void post(std::function<void()> action) = 0;
  virtual timer_id run_at(time_point when, std::function<void()> action) = 0;
  virtual void cancel(timer_id& timer) = 0;

protected:
  ~clock_host() = default;
};

/// An actor system whose clock is a loop's timers, and whose scheduler hands every job to a context. Each CAF version
/// has its own implementation.
class own_system {
public:
  using timeout_listener = std::function<void(caf::actor_id requester, caf::message_id response)>;

  /// Without `hosts_users` it does without the printer behind `aout`, which takes a thread.
  static std::unique_ptr<own_system> make(caf::actor_system_config& config, clock_host& timers,
                                          compat::context_base& scheduler, bool hosts_users);

  own_system() = default;
  own_system(const own_system&) = delete;
  own_system& operator=(const own_system&) = delete;
  virtual ~own_system() = default;

  [[nodiscard]] virtual caf::actor_system& system() noexcept = 0;
  /// The answer has come, so the request's timeout need not be kept.
  virtual void forget_timeout(caf::abstract_actor& requester, caf::message_id response) = 0;
  /// `listener` runs on the loop for each request that times out. CAF 1 needs none, since it answers every request.
  virtual void on_request_timeout(timeout_listener listener) = 0;
};

}  // namespace comm::detail
