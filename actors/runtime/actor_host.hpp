#pragma once

#include <caf/actor_control_block.hpp>
#include <caf/fwd.hpp>
#include <caf/message_id.hpp>

#include <comm/compat.hpp>

#include "actors/runtime/loop.hpp"

namespace comm::detail {

/// Joins a loop to a CAF actor system: either one of its own, whose scheduler and clock the loop then is, or the
/// application's, in which only libcomm's actors run on the loop.
class actor_host {
public:
  struct options {
    /// At most one of these two.
    caf::actor_system* system = nullptr;
    caf::actor_system_config* config = nullptr;
    /// Users' actors will run in the system.
    bool hosts_users = false;
    std::size_t pool_threads = 1;
    worker_id id = 0;
  };

  static std::shared_ptr<actor_host> make(std::shared_ptr<loop> turns, const options& setup);

  actor_host() = default;
  actor_host(const actor_host&) = delete;
  actor_host& operator=(const actor_host&) = delete;
  virtual ~actor_host() = default;

  [[nodiscard]] virtual caf::actor_system& system() noexcept = 0;
  [[nodiscard]] virtual bool owns_system() const noexcept = 0;
  /// Whatever is woken with it runs on the loop.
  [[nodiscard]] virtual compat::context* loop_context() noexcept = 0;
  /// Whatever is spawned with it lives on the pool, or on the application's scheduler.
  [[nodiscard]] virtual compat::context* pool_context() noexcept = 0;
  [[nodiscard]] virtual bool pool_busy() const = 0;
  /// CAF runs a detached or blocking actor without the host, which must be told of it.
  virtual void track(caf::abstract_actor& actor) = 0;
  /// The users' actors that it knows and that have not ended, in a system of its own.
  [[nodiscard]] virtual std::vector<caf::strong_actor_ptr> living_actors() = 0;

  // Muting, on the loop
  /// The application's actor whose handler the loop is in, or 0.
  [[nodiscard]] virtual caf::actor_id running_actor() const noexcept = 0;
  /// It gets no further turn until `unmute`.
  virtual void mute_running_actor() = 0;
  virtual void unmute(caf::actor_id actor) = 0;
  /// Others wait for that muted actor.
  [[nodiscard]] virtual bool has_pressing_mail(caf::actor_id muted) = 0;
  [[nodiscard]] virtual bool lives_on_loop(const caf::abstract_actor& actor) const noexcept = 0;

  /// The answer has come, so the request's timeout need not be kept.
  virtual void forget_timeout(caf::abstract_actor& requester, caf::message_id response) = 0;
  /// See `own_system::on_request_timeout`. The application's system reports none.
  virtual void on_request_timeout(own_system::timeout_listener listener) = 0;
  /// Closes the loop, and ends a system of its own.
  virtual void shut_down() = 0;
};

}  // namespace comm::detail
