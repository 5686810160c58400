#include "actors/runtime/actor_host.hpp"

#include "actors/caf/context.hpp"
#include "actors/caf/exit_guard.hpp"
#include "actors/caf/mailbox.hpp"
#include "actors/caf/own_system.hpp"
#include "actors/caf/runs.hpp"
#include "actors/runtime/actor_tracker.hpp"
#include "actors/runtime/loop_actor.hpp"
#include "actors/runtime/pool.hpp"
#include "libcomm/telemetry/shown_turn.hpp"

namespace comm::detail {
namespace {

// Bits of an actor's flags that CAF leaves unused. They are set at its first wake-up, before it has run.
constexpr int is_placed_flag = 0x00020000;
constexpr int is_pooled_flag = 0x00040000;
/// Only the loop sets this one, for its own actors.
constexpr int is_muted_flag = 0x00080000;

/// The context with which a job was woken. A waker that is no scheduled actor has none of ours.
enum class woken_on { pinned, loop, pool, elsewhere };

class host;

/// A context that has its host route what is woken on it, and runs jobs on itself.
class unit final : public compat::context_base, public job_runner {
public:
  unit(host& owner, woken_on place, telemetry* view = nullptr)
      : owner_{owner}, place_{place}, view_{view}, bursts_{view != nullptr ? compat::make_burst_table() : nullptr} {}

  void wake(caf::resumable* job) override;

  bool resume(caf::resumable* job, time_slice& slice) override {
    if (view_ == nullptr || job->subtype() != caf::resumable::scheduled_actor)
      return end_turn(job, resume_guarded(*job, *this, slice));
    auto& actor = *static_cast<caf::scheduled_actor*>(job);
    if (actor.getf(is_muted_flag)) [[unlikely]]
      return park(actor);
    const shown_turn shown{*view_, caf::actor_control_block::from(&actor)->id()};
    auto* outer = std::exchange(running, &actor);
    const auto result = [&] {
      const compat::burst_scope sends{bursts_.get(), actor};
      return resume_guarded(*job, *this, slice);
    }();
    running = outer;
    return end_turn(job, result);
  }
  void discard(caf::resumable* job) override { compat::discard(job); }
  bool can_nest(caf::resumable* job) override {
    const auto* actor = dynamic_cast<const loop_actor*>(job);
    return actor != nullptr && !actor->is_running();
  }

  /// Only on the loop.
  caf::scheduled_actor* running = nullptr;

private:
  bool end_turn(caf::resumable* job, caf::resumable::resume_result result) {
    if (result == caf::resumable::resume_later) return true;
    if (result == caf::resumable::done) forget(*job);
    intrusive_ptr_release(job);
    return false;
  }

  [[gnu::noinline]] bool park(caf::scheduled_actor& actor);
  [[gnu::noinline]] void forget(caf::resumable& job);

  host& owner_;
  woken_on place_;
  telemetry* view_;
  compat::burst_table_ptr bursts_;
};

class host final : public actor_host {
public:
  host(std::shared_ptr<loop> turns, const options& setup)
      : loop_{std::move(turns)}, owns_system_{setup.system == nullptr}, pool_{on_pool_, setup.pool_threads} {
    loop_->use(&on_loop_);
    compat::announce_types<>();
    if (owns_system_)
      own_system_ = own_system::make(setup.config != nullptr ? *setup.config : own_config_.emplace(), *loop_,
                                     elsewhere_, setup.hosts_users);
    system_ = owns_system_ ? &own_system_->system() : setup.system;
    if (owns_system_) system_->await_actors_before_shutdown(false);
    for (auto* each : {&pinned_, &on_loop_, &on_pool_, &elsewhere_}) each->bind(*system_);
    // Without a middleman the node is empty, and CAF's serializer would take every handle for a local one.
    if (!system_->node()) compat::set_node(*system_, compat::node_of(setup.id));
  }
  ~host() override { end(); }

  caf::actor_system& system() noexcept override { return *system_; }
  [[nodiscard]] bool owns_system() const noexcept override { return owns_system_; }
  compat::context* loop_context() noexcept override { return &pinned_; }
  compat::context* pool_context() noexcept override { return &on_pool_; }
  [[nodiscard]] bool pool_busy() const override { return pool_.busy(); }
  void track(caf::abstract_actor& actor) override {
    if (owns_system_ && compat::is_users(actor)) users_.add(actor);
  }
  std::vector<caf::strong_actor_ptr> living_actors() override { return users_.living(); }
  void forget_timeout(caf::abstract_actor& requester, caf::message_id response) override {
    if (own_system_) own_system_->forget_timeout(requester, response);
  }
  void on_request_timeout(own_system::timeout_listener listener) override {
    if (own_system_) own_system_->on_request_timeout(std::move(listener));
  }
  void shut_down() override { end(); }

  [[nodiscard]] caf::actor_id running_actor() const noexcept override {
    const auto* actor = on_loop_.running;
    return actor != nullptr && compat::is_users(*actor) && !compat::has_ended(*actor) ? actor->id() : 0;
  }
  void mute_running_actor() override {
    caf::scheduled_actor& actor = *on_loop_.running;
    actor.setf(is_muted_flag);
    muted_.try_emplace(actor.id(), muted_actor{actor.ctrl()});
    loop_->end_slice();
  }
  void unmute(caf::actor_id id) override {
    const auto entry = muted_.extract(id);
    if (entry.empty()) return;
    if (const auto actor = entry.mapped().handle.lock()) actor->get()->unsetf(is_muted_flag);
    if (entry.mapped().parked != nullptr) loop_->schedule(entry.mapped().parked);
  }
  [[nodiscard]] bool has_pressing_mail(caf::actor_id muted) override {
    caf::scheduled_actor* actor = muted_.at(muted).parked;
    return actor != nullptr && compat::has_pressing_mail(*actor);
  }
  [[nodiscard]] bool lives_on_loop(const caf::abstract_actor& actor) const noexcept override {
    return actor.getf(is_placed_flag) && !actor.getf(is_pooled_flag);
  }
  /// Takes over the queue's hold on a muted actor whose turn has come.
  void park(caf::scheduled_actor& actor) { muted_.at(actor.id()).parked = &actor; }
  void forget(const caf::abstract_actor& actor) {
    if (compat::has_ended(actor)) users_.remove(actor.id());
  }

  /// CAF runs a woken actor on its waker's thread; here it goes to the place where it first ran.
  void route(caf::resumable* job, woken_on place) {
    if (place == woken_on::pinned) return loop_->schedule(job);
    if (!owns_system_) return compat::schedule(*system_, job);
    if (job->subtype() != caf::resumable::scheduled_actor) return loop_->schedule(job);
    auto& actor = *static_cast<caf::scheduled_actor*>(job);
    if (!actor.getf(is_placed_flag)) settle(actor, place);
    if (actor.getf(is_pooled_flag)) return pool_.schedule(job);
    if (place == woken_on::elsewhere && loop_->is_current() && on_loop_.running != nullptr) refuse_deadlock(actor);
    loop_->schedule(job);
  }

private:
  struct muted_actor {
    caf::weak_actor_ptr handle;
    caf::scheduled_actor* parked = nullptr;
  };

  /// A handler may have woken the actor with the request of a scoped actor, which is about to block the loop.
  [[gnu::noinline]] void refuse_deadlock(caf::scheduled_actor& woken) {
    if (running_actor() == 0 || loop_->is_nested()) return;
    const caf::mailbox_element* mail = compat::only_mail_of(woken);
    if (mail == nullptr || !mail->mid.is_request() || !mail->sender || !compat::is_blocking(*mail->sender->get()))
      return;
    const caf::error reason = to_error({errc::would_deadlock, std::string{blocked_loop}});
    compat::deliver(*mail->sender->get(), compat::make_element(nullptr, mail->mid.response_id(), reason));
  }

  [[gnu::noinline]] void settle(caf::scheduled_actor& actor, woken_on place) {
    const bool is_users = compat::is_users(actor);
    actor.setf(is_placed_flag | (place == woken_on::pool && is_users ? is_pooled_flag : 0));
    if (is_users) users_.add(actor);
  }

  void end() {
    pool_.stop();
    for (const auto& [id, each] : std::exchange(muted_, {}))
      if (each.parked != nullptr) compat::discard(each.parked);
    loop_->close();
    users_.clear();
    own_system_.reset();
  }

  std::shared_ptr<loop> loop_;
  caf::actor_system* system_ = nullptr;
  bool owns_system_;
  unit pinned_{*this, woken_on::pinned};
  unit on_loop_{*this, woken_on::loop, &loop_->view()};
  unit on_pool_{*this, woken_on::pool};
  unit elsewhere_{*this, woken_on::elsewhere};
  pool pool_;
  std::unordered_map<caf::actor_id, muted_actor> muted_;
  actor_tracker users_;
  std::optional<caf::actor_system_config> own_config_;
  std::unique_ptr<own_system> own_system_;
};

void unit::wake(caf::resumable* job) {
  owner_.route(job, place_);
}

void unit::forget(caf::resumable& job) {
  if (job.subtype() == caf::resumable::scheduled_actor) owner_.forget(static_cast<caf::scheduled_actor&>(job));
}

bool unit::park(caf::scheduled_actor& actor) {
  owner_.park(actor);
  return false;
}

}  // namespace

std::shared_ptr<actor_host> actor_host::make(std::shared_ptr<loop> turns, const options& setup) {
  return std::make_shared<host>(std::move(turns), setup);
}

}  // namespace comm::detail
