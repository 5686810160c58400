// Compiles with a CAF that has the interfaces which actors/caf/v1 implements and calls.
#include <caf/actor_system.hpp>
#include <caf/detail/actor_system_access.hpp>
#include <caf/resumable.hpp>
#include <caf/scheduled_actor.hpp>
#include <caf/scheduler.hpp>
#include <type_traits>

struct own_scheduler final : caf::scheduler {
  void schedule(caf::resumable* job) override;
  void delay(caf::resumable* job) override;
  void start() override;
  void stop() override;
};

struct own_actor final : caf::scheduled_actor {
  void launch(caf::scheduler* context, bool lazy, bool hide) override;
  resume_result resume(caf::scheduler* context, std::size_t max_throughput) override;
};

static_assert(std::is_integral_v<caf::type_id_t>);

void install_scheduler(caf::actor_system& system) {
  caf::detail::actor_system_access{system}.scheduler(std::make_unique<own_scheduler>());
}
