#include "libcomm/store/store_queue.hpp"

#include <pthread.h>

#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <variant>

#include "libcomm/log.hpp"
#include "libcomm/os/exhaustion.hpp"
#include "libcomm/store/state_database.hpp"

namespace comm::detail {
namespace {

/// Bounds how long reads keep a lock, and how long the first of them waits for its callback.
constexpr std::size_t most_reads_at_once = 256;

struct kind_call {
  std::string kind;
  std::string layout;
  std::function<void(const status&, store_queue::kind_info)> done;
  store_queue::kind_info info;

  status run(state_database& database) {
    info = database.add_kind(kind, layout);
    return {};
  }
  void report(const status& outcome) { done(outcome, outcome.ok() ? std::move(info) : store_queue::kind_info{}); }
};

struct read_call {
  std::string kind;
  std::string key;
  std::function<void(const status&, std::optional<bytes>)> done;
  std::optional<bytes> state;

  status run(state_database& database) { return database.read(kind, key, state); }
  void report(const status& outcome) {
    if (!outcome.ok()) state.reset();
    done(outcome, std::move(state));
  }
};

struct write_call {
  state_change change;
  std::function<void(const status&)> done;

  status run(state_database& database) const { return database.write(change); }
  void report(const status& outcome) const { done(outcome); }
};

struct call {
  std::variant<kind_call, read_call, write_call> work;
  status outcome;
  /// A write whose transaction has failed. It only waits for its turn to call back.
  bool is_lost = false;

  [[nodiscard]] bool writes() const { return std::holds_alternative<write_call>(work) && !is_lost; }
  void run(state_database& database) {
    outcome = std::visit([&](auto& each) { return each.run(database); }, work);
  }
  void report() {
    std::visit([this](auto& each) { each.report(outcome); }, work);
  }
};

using call_list = std::deque<call>;

template <class Action>
status outcome_of(Action action) try {
  action();
  return {};
} catch (const error& problem) {
  return problem.status();
} catch (const std::exception& problem) {
  return status_of(problem, errc::system);
}

}  // namespace

struct store_queue::parts {
  explicit parts(store_options given) : options{std::move(given)} {}

  void open() {
    failure = outcome_of([this] { database.emplace(options, wait); });
  }

  void submit(call next) {
    if (!thread.joinable()) {
      call_list single;
      single.push_back(std::move(next));
      return serve(single);
    }
    const std::lock_guard lock{mutex};
    queued.push_back(std::move(next));
    if (queued.size() == 1) has_news.notify_one();
  }

  void run_thread() {
    ::pthread_setname_np(::pthread_self(), "comm-store");
    // A write past `ulimit -f` then fails, instead of killing the process.
    sigset_t blocked;
    ::sigemptyset(&blocked);
    ::sigaddset(&blocked, SIGXFSZ);
    ::pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
    open();
    for (call_list batch; await_calls(batch);) serve(batch);
    database.reset();
  }

  /// False once the queue is closed and empty.
  bool await_calls(call_list& batch) {
    std::unique_lock lock{mutex};
    has_news.wait(lock, [this] { return !queued.empty() || wait.is_cancelled(); });
    batch.swap(queued);
    return !batch.empty();
  }

  void take_queued(call_list& batch) {
    const std::lock_guard lock{mutex};
    for (; !queued.empty(); queued.pop_front()) batch.push_back(std::move(queued.front()));
  }

  /// No lock is held during a callback, so that a slow one holds up no other rank.
  void serve(call_list& batch) {
    while (!batch.empty()) {
      std::size_t finished = 1;
      if (!database)
        batch.front().outcome = failure;
      else
        finished = batch.front().writes() ? commit_all(*database, batch) : read_some(*database, batch);
      for (; finished > 0; --finished, batch.pop_front()) batch.front().report();
    }
  }

  /// Runs calls up to the first write, and gives their number.
  static std::size_t read_some(state_database& store, call_list& batch) {
    // Without a transaction each read takes its own lock, which is only slower.
    if (batch.size() > 1) outcome_of([&] { store.begin_reading(); });
    std::size_t count = 0;
    for (; count < std::min(batch.size(), most_reads_at_once) && !batch[count].writes(); ++count) {
      call& next = batch[count];
      if (next.is_lost) continue;
      if (status problem = outcome_of([&] { next.run(store); }); !problem.ok()) next.outcome = std::move(problem);
    }
    store.roll_back();
    return count;
  }

  /// Runs all calls in one transaction, and gives their number. If it fails, gives 0: its reads may have seen its
  /// writes, and must run again.
  std::size_t commit_all(state_database& store, call_list& batch) {
    const status outcome = outcome_of([&] {
      store.begin_writing();
      take_queued(batch);
      for (call& each : batch) each.run(store);
      store.commit();
    });
    if (outcome.ok()) return batch.size();
    store.roll_back();
    for (call& each : batch)
      if (each.writes()) {
        each.outcome = outcome;
        each.is_lost = true;
      }
    return 0;
  }

  store_options options;
  /// Cancelled when the queue is closed.
  lock_wait wait;
  /// Empty after a `failure` to open. Only the thread uses these two, if there is one.
  std::optional<state_database> database;
  status failure;

  std::mutex mutex;
  std::condition_variable has_news;
  call_list queued;
  std::thread thread;
};

store_queue::store_queue(store_options options) : parts_{std::make_unique<parts>(std::move(options))} {
  if (!parts_->options.has_thread) {
    parts_->open();
    return;
  }
  const status started = outcome_of([this] { parts_->thread = std::thread{&parts::run_thread, parts_.get()}; });
  if (!started.ok())
    parts_->failure = {started.code(),
                       "cannot open the store in " + parts_->options.directory + ": " + started.message()};
}

store_queue::~store_queue() {
  if (!parts_->thread.joinable()) return;
  COMM_ASSERT(parts_->thread.get_id() != std::this_thread::get_id());
  {
    const std::lock_guard lock{parts_->mutex};
    parts_->wait.cancel();
  }
  parts_->has_news.notify_one();
  parts_->thread.join();
}

void store_queue::add_kind(std::string kind, std::string layout, std::function<void(const status&, kind_info)> done) {
  parts_->submit({kind_call{std::move(kind), std::move(layout), std::move(done)}});
}

void store_queue::read(std::string kind, std::string key,
                       std::function<void(const status&, std::optional<bytes>)> done) {
  parts_->submit({read_call{std::move(kind), std::move(key), std::move(done)}});
}

void store_queue::write(state_change change, std::function<void(const status&)> done) {
  parts_->submit({write_call{std::move(change), std::move(done)}});
}

}  // namespace comm::detail
