#include "actors/caf/own_system.hpp"

#include "actors/caf/v0_17/loop_clock.hpp"

namespace comm::detail {
namespace {

class coordinator final : public caf::scheduler::abstract_coordinator {
public:
  coordinator(caf::actor_system& system, compat::context_base& jobs, caf::actor_clock& clock, bool has_printer)
      : abstract_coordinator{system}, jobs_{jobs}, clock_{clock}, has_printer_{has_printer} {}

  void enqueue(caf::resumable* job) override { jobs_.wake(job); }
  caf::actor_clock& clock() noexcept override { return clock_; }
  void start() override {
    if (has_printer_) abstract_coordinator::start();
  }
  void stop() override {
    clock_.cancel_all();
    if (has_printer_) stop_actors();
  }

private:
  compat::context_base& jobs_;
  caf::actor_clock& clock_;
  bool has_printer_;
};

class loop_system final : public own_system {
public:
  loop_system(caf::actor_system_config& config, clock_host& timers, compat::context_base& scheduler, bool hosts_users)
      : clock_{timers} {
    config.add_error_category(caf::atom("comm"),
                              [](std::uint8_t code, caf::atom_value category, const caf::message& text) {
                                return to_status(caf::error{code, category, text}).message();
                              });
    config.module_factories.emplace_back([&](caf::actor_system& system) -> caf::actor_system::module* {
      return new coordinator{system, scheduler, clock_, hosts_users};
    });
    system_ = std::make_unique<caf::actor_system>(config);
    config.module_factories.pop_back();
  }

  caf::actor_system& system() noexcept override { return *system_; }
  void forget_timeout(caf::abstract_actor& requester, caf::message_id response) override {
    clock_.cancel_request_timeout(&requester, response);
  }
  void on_request_timeout(timeout_listener listener) override { clock_.on_request_timeout = std::move(listener); }

private:
  compat::loop_clock clock_;
  std::unique_ptr<caf::actor_system> system_;
};

}  // namespace

std::unique_ptr<own_system> own_system::make(caf::actor_system_config& config, clock_host& timers,
                                             compat::context_base& scheduler, bool hosts_users) {
  return std::make_unique<loop_system>(config, timers, scheduler, hosts_users);
}

}  // namespace comm::detail
