#include <mutex>

#include "actors/caf/continuation_table.hpp"
#include "actors/caf/responses.hpp"

namespace comm::detail {
namespace {

struct registry {
  /// Never destroyed, because a job in a global variable may end after it would be.
  static registry& instance() {
    static auto* const all = new registry;
    return *all;
  }

  std::mutex mutex;
  std::unordered_map<const caf::abstract_actor*, continuation_table*> tables;
};

}  // namespace

std::shared_ptr<continuation_table> continuation_table::of(caf::scheduled_actor& self) {
  auto& all = registry::instance();
  const std::lock_guard lock{all.mutex};
  auto& known = all.tables[&self];
  if (known != nullptr) return known->shared_from_this();
  auto fresh = std::make_shared<continuation_table>(self);
  known = fresh.get();
  return fresh;
}

continuation_table::continuation_table(caf::scheduled_actor& self)
    : self_{self}, response_{self.new_request_id(caf::message_priority::normal).response_id()} {}

continuation_table::~continuation_table() {
  {
    auto& all = registry::instance();
    const std::lock_guard lock{all.mutex};
    all.tables.erase(&self_);
  }
  // CAF ends an actor without a `quit` only if it is unreachable or its loop has closed. Then nothing is borrowed.
  const bool is_quitting = compat::has_quit(self_) && !compat::has_ended(self_);
  const auto postpone = [this] {
    has_remains_ = false;
    return postpone_exit(self_, std::move(entries_));
  };
  if (on_quit_ && is_needed()) {
    self_.unsetf(is_guarded_flag);
    if (is_quitting) on_quit_(postpone);
  }
  // CAF is clearing its handlers, to which the destructor of a task's variable might add one.
  if (has_remains_ && is_quitting && running_job == &self_) postpone();
}

std::pair<reply_address, continuation_table::entry&> continuation_table::add(std::unique_ptr<continuation> next) {
  arm();
  entry& added = entries_[++last_number_] = {std::move(next)};
  return {{response_.integer_value(), last_number_}, added};
}

void continuation_table::remove(reply_address which) {
  if (which.response != response_.integer_value()) return;
  const auto removed = entries_.extract(which.continuation);
  if (!is_needed() && std::exchange(is_armed_, false)) compat::forget_response(self_, response_);
}

reply_address continuation_table::guard(guard_term term, quit_handler on_quit) {
  // Under that term a continuation or the tasks hold the table.
  if (term != guard_term::continuations) arm();
  on_quit_ = std::move(on_quit);
  if (term == guard_term::life) self_.setf(is_guarded_flag);
  if (term != guard_term::until_released) return {};
  ++guards_;
  return {response_.integer_value(), 0};
}

void continuation_table::arm() {
  if (std::exchange(is_armed_, true)) return;
  self_.add_multiplexed_response_handler(
      response_, caf::behavior{[table = shared_from_this()](resumption& message) { table->run(message); }});
}

void continuation_table::run(resumption& message) {
  is_armed_ = false;
  const auto due = entries_.extract(message.continuation);
  if (message.continuation == 0) --guards_;
  // Before the continuation runs, so that a `quit` in it removes the handler.
  if (is_needed()) arm();
  if (due) due.mapped().next->resume(message.outcome);
}

std::size_t unfinished_handlers(const caf::abstract_actor& actor) {
  auto& all = registry::instance();
  const std::lock_guard lock{all.mutex};
  const auto found = all.tables.find(&actor);
  return found != all.tables.end() ? found->second->handler_tasks.load() : 0;
}

reply_address add_continuation(caf::scheduled_actor& self, std::unique_ptr<continuation> next) {
  return continuation_table::of(self)->add(std::move(next)).first;
}

reply_address add_monitor(caf::scheduled_actor& self, caf::abstract_actor* observed,
                          std::unique_ptr<continuation> next) {
  const auto added = continuation_table::of(self)->add(std::move(next));
  const reply_address reply = added.first;
  if (observed == nullptr) return resume(self, reply, caf::make_error(caf::exit_reason::unknown)), reply;
  added.second.monitor = {*observed, [weak = caf::weak_actor_ptr{self.ctrl()}, reply](const caf::error& reason) {
                            if (const auto observer = weak.lock()) resume(*observer->get(), reply, reason);
                          }};
  return reply;
}

void remove_continuation(caf::scheduled_actor& self, reply_address which) {
  if (!compat::has_quit(self)) continuation_table::of(self)->remove(which);
}

void resume(caf::abstract_actor& self, reply_address reply, wait_outcome outcome) {
  compat::deliver(self, compat::make_element(nullptr, caf::message_id{reply.response},
                                             resumption{reply.continuation, std::move(outcome)}));
}

}  // namespace comm::detail
