#include "actors/pipeline/executor.hpp"

#include <condition_variable>
#include <thread>

#include "actors/runtime/runtime.hpp"

namespace comm::detail {
namespace {

struct task_list {
  std::mutex mutex;
  std::deque<std::function<void()>> tasks;
  bool retired = false;
};

class thread_executor final : public executor {
public:
  ~thread_executor() override { end(last_task::may_block); }

  void run(std::function<void()> task) override {
    {
      const std::lock_guard lock{shared_->mutex};
      shared_->tasks.push_back(std::move(task));
    }
    shared_->changed.notify_one();
  }
  void retire(last_task last) override { end(last); }

private:
  struct state : task_list {
    std::condition_variable changed;
  };

  static void serve(const std::shared_ptr<state>& shared) {
    std::unique_lock lock{shared->mutex};
    for (;;) {
      shared->changed.wait(lock, [&] { return shared->retired || !shared->tasks.empty(); });
      if (shared->tasks.empty()) return;
      auto task = std::move(shared->tasks.front());
      shared->tasks.pop_front();
      lock.unlock();
      std::exchange(task, {})();
      lock.lock();
    }
  }

  void end(last_task last) {
    if (!thread_.joinable()) return;
    {
      const std::lock_guard lock{shared_->mutex};
      shared_->retired = true;
    }
    shared_->changed.notify_one();
    if (last == last_task::at_its_end)
      thread_.join();
    else
      thread_.detach();
  }

  std::shared_ptr<state> shared_ = std::make_shared<state>();
  std::thread thread_{serve, shared_};
};

/// A response is the one message whose handler libcomm can add to a user's actor, so the host always awaits one.
class actor_executor final : public executor {
public:
  explicit actor_executor(caf::event_based_actor* host) : host_{host->ctrl()} { serve(host, shared_); }

  void run(std::function<void()> task) override {
    std::unique_lock lock{shared_->mutex};
    shared_->tasks.push_back(std::move(task));
    wake(lock);
  }
  void retire(last_task /*last*/) override {
    std::unique_lock lock{shared_->mutex};
    shared_->retired = true;
    wake(lock);
  }

private:
  struct state : task_list {
    std::optional<caf::message_id> awaited;
  };

  static void serve(caf::event_based_actor* host, const std::shared_ptr<state>& shared) {
    std::unique_lock lock{shared->mutex};
    auto tasks = std::exchange(shared->tasks, {});
    if (!shared->retired)
      shared->awaited =
          compat::expect_response(*host, {[host, shared](const deferred_action&) { serve(host, shared); }});
    lock.unlock();
    for (const auto& task : tasks) task();
  }

  void wake(std::unique_lock<std::mutex>& lock) {
    const auto response = std::exchange(shared_->awaited, {});
    lock.unlock();
    if (const auto host = host_.lock(); host && response)
      compat::deliver(*host->get(), compat::make_element(nullptr, *response, deferred_action{}));
  }

  caf::weak_actor_ptr host_;
  std::shared_ptr<state> shared_ = std::make_shared<state>();
};

class simulated_thread final : public executor {
public:
  explicit simulated_thread(loop& turns) : turns_{turns} {}

  void run(std::function<void()> task) override {
    // The seed has decided the time, and so decides the delay.
    const time_point now = turns_.now();
    last_ = std::max(last_, now + now.time_since_epoch() % std::chrono::microseconds{20});
    turns_.run_at(last_, std::move(task));
  }
  void retire(last_task /*last*/) override {}

private:
  loop& turns_;
  time_point last_;
};

}  // namespace

std::function<time_point()> task_clock(const runtime& env) {
  if (env.is_simulated()) return [&turns = *env.turns] { return turns.now(); };
  return [] { return std::chrono::steady_clock::now(); };
}

std::shared_ptr<executor> make_thread_executor(const runtime& env) {
  if (env.is_simulated()) return std::make_shared<simulated_thread>(*env.turns);
  return std::make_shared<thread_executor>();
}

std::shared_ptr<executor> make_actor_executor(caf::event_based_actor* host) {
  return std::make_shared<actor_executor>(host);
}

}  // namespace comm::detail
