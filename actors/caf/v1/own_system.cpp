#include "actors/caf/own_system.hpp"

#include <list>
#include <thread>

#include "libcomm/os/exhaustion.hpp"

namespace comm::detail {
namespace {

/// CAF's clock as timers of the loop, with no thread. Any thread may call it.
class loop_clock final : public caf::actor_clock {
public:
  explicit loop_clock(clock_host& timers) : loop_{timers} {}

  [[nodiscard]] time_point now() const noexcept override { return loop_.now(); }
  using actor_clock::schedule;
  caf::disposable schedule(time_point when, caf::action work) override {
    if (loop_.is_current())
      add(when, work);
    else
      loop_.post([this, when, work] { add(when, work); });
    return std::move(work).as_disposable();
  }
  /// After the loop has closed. Actions hold actors, which must go while their system is whole.
  void drop_all() {
    for (auto& each : std::exchange(pending_, {})) each.work.dispose();
  }

private:
  struct entry {
    caf::action work;
    timer_id timer;
  };

  void add(time_point when, const caf::action& work) {
    if (pending_.size() >= sweep_at_) sweep();
    const auto at = pending_.insert(pending_.end(), {work, {}});
    at->timer = loop_.run_at(unwrapped(when), [this, at] {
      auto due = std::move(at->work);
      pending_.erase(at);
      due.run();
    });
  }

  /// CAF cancels a timeout without telling the clock, and most timeouts are cancelled long before they are due.
  void sweep() {
    for (auto at = pending_.begin(); at != pending_.end();) {
      if (const auto here = at++; here->work.disposed()) {
        loop_.cancel(here->timer);
        pending_.erase(here);
      }
    }
    sweep_at_ = 2 * pending_.size() + least_sweep;
  }

  static constexpr std::size_t least_sweep = 64;

  clock_host& loop_;
  std::list<entry> pending_;
  std::size_t sweep_at_ = least_sweep;
};

class loop_scheduler final : public caf::scheduler {
public:
  loop_scheduler(caf::actor_system& system, compat::context_base& jobs, loop_clock& clock, bool has_printer)
      : system_{system}, jobs_{jobs}, clock_{clock}, has_printer_{has_printer} {}

  void schedule(caf::resumable* job) override { jobs_.wake(job); }
  void delay(caf::resumable* job) override { jobs_.wake(job); }
  void start() override {
    if (has_printer_) return;
    // CAF starts its own printer unless it finds one here.
    const auto mute = system_.spawn<caf::hidden + caf::lazy_init>([] {});
    caf::detail::actor_system_access{system_}.printer(caf::actor_cast<caf::strong_actor_ptr>(mute));
  }
  void stop() override { clock_.drop_all(); }

private:
  caf::actor_system& system_;
  compat::context_base& jobs_;
  loop_clock& clock_;
  bool has_printer_;
};

class loop_system final : public own_system {
public:
  loop_system(caf::actor_system_config& config, clock_host& timers, compat::context_base& scheduler, bool hosts_users)
      : loop_{timers}, jobs_{scheduler}, hosts_users_{hosts_users}, system_{config, set_up, this} {}

  caf::actor_system& system() noexcept override { return system_; }
  /// CAF 1 cancels the timeout itself.
  void forget_timeout(caf::abstract_actor& /*requester*/, caf::message_id /*response*/) override {}
  void on_request_timeout(timeout_listener /*listener*/) override {}

private:
  static void set_up(caf::actor_system& system, caf::actor_system_config& /*config*/, void* owner) {
    const auto& self = *static_cast<loop_system*>(owner);
    auto clock = std::make_unique<loop_clock>(self.loop_);
    caf::detail::actor_system_access parts{system};
    parts.scheduler(std::make_unique<loop_scheduler>(system, self.jobs_, *clock, self.hosts_users_));
    parts.clock(std::move(clock));
  }

  clock_host& loop_;
  compat::context_base& jobs_;
  bool hosts_users_;
  caf::actor_system system_;
};

/// If CAF's second thread does not start, its first runs on in a system that is gone. These fail safely instead, or
/// leave their stacks in the C library's cache for CAF's.
void try_threads(std::size_t count) {
  try {
    std::vector<std::jthread> threads(count);
    for (auto& each : threads) each = std::jthread{[] {}};
  } catch (const std::system_error& problem) {
    status_of(problem, errc::system).check();
  }
}

}  // namespace

std::unique_ptr<own_system> own_system::make(caf::actor_system_config& config, clock_host& timers,
                                             compat::context_base& scheduler, bool hosts_users) {
  // One thread keeps those of detached actors, and the printer has another.
  try_threads(hosts_users ? 2 : 1);
  return std::make_unique<loop_system>(config, timers, scheduler, hosts_users);
}

}  // namespace comm::detail
