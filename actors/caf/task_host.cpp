#include "actors/caf/task_host.hpp"

#include <comm/control.hpp>

#include "libcomm/log.hpp"
#include "libcomm/recycled.hpp"

namespace comm::detail {
namespace {

caf::message_id response_to(std::uint64_t number, caf::message_priority priority) {
  const caf::message_id id = caf::make_message_id(number).response_id();
  return priority == caf::message_priority::high ? id.with_high_priority() : id;
}

constexpr std::array both_priorities{caf::message_priority::normal, caf::message_priority::high};

template <class Handler, class... Arguments>
caf::behavior make_handler(Arguments&&... arguments) {
  return caf::behavior{caf::behavior::impl_ptr{new Handler{std::forward<Arguments>(arguments)...}, false}};
}

/// The tasks of an actor that has quit.
struct abandoned_tasks final : continuation {
  explicit abandoned_tasks(std::list<top_task>&& all) noexcept : tasks{std::move(all)} {}

  void resume(wait_outcome& /*outcome*/) override {}

  std::list<top_task> tasks;
};

}  // namespace

class task_host::hold {
public:
  explicit hold(task_host& held) noexcept : host{held} { ++host.holders_; }
  hold(const hold&) = delete;
  hold& operator=(const hold&) = delete;
  ~hold() {
    if (--host.holders_ == 0) delete &host;
  }

  task_host& host;
};

class task_host::wakeup_handler final : public compat::any_response {
public:
  explicit wakeup_handler(task_host& host) noexcept : hold_{host} { host.handler_ = this; }
  ~wakeup_handler() override { hold_.host.handler_ = nullptr; }

  caf::behavior share() { return caf::behavior{caf::behavior::impl_ptr{this}}; }

private:
  void on_response() override { hold_.host.on_response(); }

  hold hold_;
};

class task_host::answer_handler final : public compat::any_response, public recycled<answer_handler> {
public:
  explicit answer_handler(response_wait& wait) noexcept : wait_{wait} {}

private:
  void on_response() override {
    task_host& host = *wait_.context().host;
    host.resume(*wait_.context().top, [&] { wait_.complete(compat::take_current_content(host.self_)); });
  }

  response_wait& wait_;
};

class task_host::early_answer_handler final : public compat::any_response {
public:
  early_answer_handler(task_host& host, top_task& task) noexcept : host_{host}, task_{task} {}

private:
  void on_response() override {
    const std::uint64_t number = compat::request_number(host_.self_.current_mailbox_element()->mid);
    task_.early.at(number) = compat::take_current_content(host_.self_);
    host_.forget_request(number);
  }

  task_host& host_;
  top_task& task_;
};

// Its life

task_host::task_host(std::shared_ptr<continuation_table> table, caf::scheduled_actor& self)
    : table_{std::move(table)}, self_{self} {
  self_.add_multiplexed_response_handler(caf::message_id{compat::wakeup_id}, make_handler<wakeup_handler>(*this));
  table_->tasks = this;
}

task_host::~task_host() {
  if (table_->tasks == this) table_->tasks = nullptr;
  if (tasks_.empty()) return;
  // CAF 0.17 would leave these requests unanswered.
  for (top_task& each : tasks_)
    if (each.promise.pending() && !each.promise.async() && has_quit())
      each.promise.deliver(caf::make_error(caf::sec::request_receiver_down));
  table_->keep(std::make_unique<abandoned_tasks>(std::move(tasks_)));
}

void task_host::start(caf::scheduled_actor& self, frame_wait&& started, task_role role) {
  if (compat::has_quit(self)) return;
  auto table = continuation_table::of(self);
  task_host& host = table->tasks != nullptr ? *table->tasks : *new task_host{table, self};
  top_task& task = host.tasks_.emplace_back(std::move(started), role);
  task.place = std::prev(host.tasks_.end());
  task.before_start = compat::last_request(self);
  if (role == task_role::body) compat::keep_mail_until_behavior(self, [&host] { host.has_missed_stop_ = true; });
  const caf::strong_actor_ptr sender = role == task_role::handler ? self.current_sender() : nullptr;
  if (role == task_role::handler) {
    ++table->handler_tasks;
    task.promise = self.make_response_promise();
    // The promise has taken it, and the task may ask for it until it first waits.
    self.current_mailbox_element()->sender = sender;
  }
  host.run(task, [&] { task.has_ended = task.root.begin({&host, &task}, task); });
}

template <class Step>
void task_host::run(top_task& task, Step step) {
  const hold alive{*this};
  task.before_run = compat::last_request(self_);
  task.awaited = 0;
  task.withdrawn.clear();
  step();
  compat::retry_skipped_mail(self_);
  if (has_missed_stop_ && self_.has_behavior()) {
    has_missed_stop_ = false;
    compat::deliver(self_, compat::make_element(nullptr, caf::make_message_id(), stop_requested{}));
  }
  if (task.has_ended) return finish(task);
  if (compat::last_request(self_) != task.before_run + task.awaited && !has_quit()) keep_early_answers(task);
}

template <class Step>
void task_host::resume(top_task& task, Step step) {
  sends_in_a_row_ = 0;
  run(task, step);
}

[[gnu::noinline]] void task_host::finish(top_task& task) {
  for (const auto& [number, answer] : task.early)
    if (!answer) forget_request(number);
  try {
    task_frame& frame = task.root.success();
    if (task.role == task_role::handler) {
      caf::message answer = static_cast<task_result<caf::message>&>(frame).take();
      if (task.promise.pending() && !(answer.empty() && task.promise.async())) task.promise.deliver(std::move(answer));
    }
  } catch (...) {
    fail(task, std::current_exception());
  }
  if (task.role == task_role::handler) --table_->handler_tasks;
  if (task.role == task_role::body) self_.quit();
  // Out of the list before it is destroyed, because a destructor may start another.
  std::list<top_task> ended;
  ended.splice(ended.end(), tasks_, task.place);
  ended.clear();
  if (!tasks_.empty()) return;
  table_->tasks = nullptr;
  compat::forget_response(self_, caf::message_id{compat::wakeup_id});
}

void task_host::fail(top_task& task, std::exception_ptr problem) {
  const bool is_stock = compat::has_stock_exception_handler(self_);
  caf::error reason = is_stock
                          ? compat::reason_for(problem)
                          : self_.call_handler(self_.*&compat::response_opener::exception_handler_, &self_, problem);
  if (is_stock)
    logger{}.error("an exception in a task has ended actor " + std::to_string(self_.id()) + ": " +
                   to_status(reason).message());
  if (task.promise.pending() && !task.promise.async()) task.promise.deliver(reason);
  self_.quit(std::move(reason));
}

// Operations

void task_host::on_response() {
  const caf::message_id response = self_.current_mailbox_element()->mid;
  const bool is_held = response.integer_value() == compat::held_wakeup_id;
  // CAF has taken the handler out. It goes back first, so that a `quit` in the task removes it.
  if (is_held)
    self_.add_awaited_response_handler(response, handler_->share());
  else
    self_.add_multiplexed_response_handler(response, handler_->share());
  if (resumption* message = compat::current_resumption(self_)) return wake(*message);
  sleepers& queue = is_held ? held_sleepers_ : sleepers_;
  if (compat::content_of(*self_.current_mailbox_element()).empty()) queue.is_posted = false;
  wake_sleeper(queue);
}

[[gnu::flatten]] void task_host::wake(resumption& message) {
  auto& wait = *reinterpret_cast<operation_wait*>(message.continuation);
  wait.context().host->resume(*wait.context().top,
                              [&] { wait.complete(std::get<completion>(std::move(message.outcome))); });
}

// Requests

top_task::early_answer task_host::expect(response_wait& wait, caf::message_id response) {
  top_task& task = *wait.context().top;
  const std::uint64_t number = compat::request_number(response);
  if (auto early = task.early.extract(number)) {
    if (early.mapped()) return std::move(early.mapped());
    forget_request(number);
  } else if (number > task.before_run) {
    ++task.awaited;
  } else if (number > task.before_start) {
    throw error{errc::invalid_argument, "this request has been awaited already, or another task has made it"};
  }
  if (wait.context().holds_mail)
    self_.add_awaited_response_handler(response, make_handler<answer_handler>(wait));
  else
    self_.add_multiplexed_response_handler(response, make_handler<answer_handler>(wait));
  return std::nullopt;
}

void task_host::withdraw(const response_wait& wait, caf::message_id response) {
  compat::forget_response(self_, response);
  wait.context().top->withdrawn.push_back(compat::request_number(response));
}

// A task may make a request, await something else, and then await the answer, which CAF would have dropped.
[[gnu::noinline]] void task_host::keep_early_answers(top_task& task) {
  std::set<std::uint64_t> handled = compat::handled_requests(self_, task.before_run);
  handled.insert(task.withdrawn.begin(), task.withdrawn.end());
  const caf::behavior keeper = make_handler<early_answer_handler>(*this, task);
  for (std::uint64_t number = task.before_run + 1; number <= compat::last_request(self_); ++number) {
    if (handled.contains(number)) continue;
    task.early[number];
    for (const auto priority : both_priorities)
      self_.add_multiplexed_response_handler(response_to(number, priority), keeper);
  }
}

void task_host::forget_request(std::uint64_t number) {
  for (const auto priority : both_priorities) compat::forget_response(self_, response_to(number, priority));
}

// Sleeping. All of an actor's sleeps share one timer, and each that is due takes a message of its own.

sleep_wait::key task_host::add_sleeper(sleep_wait& wait, duration time) {
  const sleep_wait::key key{self_.clock().now() + time, ++last_sleeper_};
  sleepers& queue = sleepers_of(wait);
  queue.waits.emplace(key, &wait);
  set_timer(queue);
  return key;
}

// The timer stays, so that a sleep that serves as a timeout costs the clock nothing.
void task_host::remove_sleeper(const sleep_wait& wait, sleep_wait::key key) {
  sleepers_of(wait).waits.erase(key);
}

void task_host::set_timer(sleepers& queue) {
  if (queue.waits.empty() || queue.is_posted || queue.due <= queue.waits.begin()->first.first) return;
  queue.due = queue.waits.begin()->first.first;
  if (queue.due > self_.clock().now()) return queue.timer.set(queue.due);
  queue.is_posted = true;
  compat::deliver(self_, compat::element_with(caf::message{}, queue.response));
}

void task_host::wake_sleeper(sleepers& queue) {
  queue.due = caf::actor_clock::time_point::max();
  const bool is_due = !queue.waits.empty() && queue.waits.begin()->first.first <= self_.clock().now();
  sleep_wait* const first = is_due ? queue.waits.extract(queue.waits.begin()).mapped() : nullptr;
  set_timer(queue);
  if (first != nullptr) resume(*first->context().top, [first] { first->complete(); });
}

// Holding mail back

void task_host::begin_hold() {
  if (holds_++ != 0) return;
  // Its timer may have gone off while nothing listened.
  held_sleepers_.due = caf::actor_clock::time_point::max();
  held_sleepers_.is_posted = false;
  self_.add_awaited_response_handler(caf::message_id{compat::held_wakeup_id}, handler_->share());
}

void task_host::end_hold() {
  if (--holds_ == 0) compat::forget_response(self_, caf::message_id{compat::held_wakeup_id});
}

void start_task(caf::scheduled_actor& self, frame_wait&& started, task_role role) {
  task_host::start(self, std::move(started), role);
}

void start_handler(caf::detail::invoke_result_visitor& visitor, handler_task& handler) {
  caf::scheduled_actor* const self = compat::actor_of(visitor);
  if (self == nullptr)
    throw error{errc::invalid_argument, "only a handler in the behavior of an event-based actor can be a task"};
  task_host::start(*self, make_wait(handler.work), task_role::handler);
}

}  // namespace comm::detail
