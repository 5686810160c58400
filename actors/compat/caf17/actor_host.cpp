#include "actors/loop/actor_host.hpp"

#include <caf/scheduler/abstract_coordinator.hpp>

#include "actors/compat.hpp"
#include "actors/compat/caf17/loop_clock.hpp"
#include "actors/loop/census.hpp"
#include "actors/loop/pool.hpp"

namespace comm::detail {
namespace {

// Bits of an actor's flags that CAF leaves unused. They are set at its first wake-up, before it has run.
constexpr int is_placed_flag = 0x00020000;
constexpr int is_pooled_flag = 0x00040000;

constexpr std::size_t messages_per_resume = 256;

/// A context that hands what is woken on it to `route`, and runs jobs on itself.
class unit final : public caf::execution_unit, public job_runner {
public:
  explicit unit(std::function<void(caf::resumable*)> route) : route_{std::move(route)} {}

  void bind(caf::actor_system& system) noexcept { system_ = &system; }
  void exec_later(caf::resumable* job) override { route_(job); }

  bool resume(caf::resumable* job) override {
    if (job->resume(this, messages_per_resume) == caf::resumable::resume_later) return true;
    intrusive_ptr_release(job);
    return false;
  }
  void discard(caf::resumable* job) override { caf::scheduler::abstract_coordinator::cleanup_and_release(job); }

private:
  std::function<void(caf::resumable*)> route_;
};

class host final : public actor_host {
public:
  host(std::shared_ptr<loop> home, const options& setup)
      : loop_{std::move(home)},
        system_{setup.system},
        hosts_users_{setup.hosts_users},
        pool_{on_pool_, setup.pool_threads} {
    loop_->use(&on_loop_);
    if (system_ == nullptr)
      make_system(setup.config != nullptr ? *setup.config : own_config_.emplace());
    else
      bind(*system_);
    // Without a middleman the node is empty, and CAF's serializer would take every handle for a local one.
    if (!system_->node()) const_cast<caf::node_id&>(system_->node()) = compat::node_of(setup.id);
  }
  ~host() override { end(); }

  caf::actor_system& system() noexcept override { return *system_; }
  [[nodiscard]] bool owns_system() const noexcept override { return owns_system_; }
  compat::context* loop_context() noexcept override { return &pinned_; }
  compat::context* pool_context() noexcept override { return &on_pool_; }
  [[nodiscard]] bool pool_busy() const override { return pool_.busy(); }
  std::vector<caf::strong_actor_ptr> living_actors() override { return census_.living(); }
  void forget_timeout(caf::abstract_actor& requester, caf::message_id response) override {
    if (owns_system_) clock_.cancel_request_timeout(&requester, response);
  }
  void shut_down() override { end(); }

private:
  class coordinator final : public caf::scheduler::abstract_coordinator {
  public:
    coordinator(caf::actor_system& system, host& owner) : abstract_coordinator{system}, host_{owner} {}

    void enqueue(caf::resumable* job) override { host_.route(job, false); }
    caf::actor_clock& clock() noexcept override { return host_.clock_; }
    // The printer behind `aout` takes a thread, which a bare worker has no use for.
    void start() override {
      if (host_.hosts_users_) abstract_coordinator::start();
    }
    void stop() override {
      if (host_.hosts_users_) stop_actors();
    }

  private:
    host& host_;
  };

  void bind(caf::actor_system& system) {
    system_ = &system;
    for (auto* each : {&pinned_, &on_loop_, &on_pool_}) each->bind(system);
  }

  void make_system(caf::actor_system_config& config) {
    owns_system_ = true;
    config.add_error_category(caf::atom("comm"),
                              [](std::uint8_t code, caf::atom_value category, const caf::message& text) {
                                return to_status(caf::error{code, category, text}).message();
                              });
    config.module_factories.emplace_back([this](caf::actor_system& system) -> caf::actor_system::module* {
      bind(system);
      return new coordinator{system, *this};
    });
    own_system_ = std::make_unique<caf::actor_system>(config);
    config.module_factories.pop_back();
    own_system_->await_actors_before_shutdown(false);
  }

  /// CAF runs a woken actor on its waker's thread; here it goes to the place where it first ran.
  void route(caf::resumable* job, bool woken_on_pool) {
    if (!owns_system_) return system_->scheduler().enqueue(job);
    if (job->subtype() != caf::resumable::scheduled_actor) return loop_->schedule(job);
    auto& actor = *static_cast<caf::scheduled_actor*>(job);
    if (!actor.getf(is_placed_flag)) {
      const bool is_users = compat::is_users(actor);
      actor.setf(is_placed_flag | (woken_on_pool && is_users ? is_pooled_flag : 0));
      if (is_users) census_.add(actor);
    }
    if (actor.getf(is_pooled_flag))
      pool_.schedule(job);
    else
      loop_->schedule(job);
  }

  void end() {
    pool_.stop();
    loop_->close();
    census_.clear();
    own_system_.reset();
  }

  std::shared_ptr<loop> loop_;
  caf::actor_system* system_;
  bool owns_system_ = false;
  bool hosts_users_;
  unit pinned_{[this](caf::resumable* job) { loop_->schedule(job); }};
  unit on_loop_{[this](caf::resumable* job) { route(job, false); }};
  unit on_pool_{[this](caf::resumable* job) { route(job, true); }};
  pool pool_;
  census census_;
  compat::loop_clock clock_{*loop_};
  std::optional<caf::actor_system_config> own_config_;
  std::unique_ptr<caf::actor_system> own_system_;
};

}  // namespace

std::shared_ptr<actor_host> actor_host::make(std::shared_ptr<loop> home, const options& setup) {
  return std::make_shared<host>(std::move(home), setup);
}

}  // namespace comm::detail
