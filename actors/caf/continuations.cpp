// CAF searches an actor's response handlers one by one, so all of its continuations share one such handler.
#include <mutex>
#include <unordered_map>

#include "actors/caf/exit_watch.hpp"

namespace comm::detail {
namespace {

/// An actor's continuations. Its response handler owns it, so it goes when that has run for the last time, or when
/// CAF drops the actor's handlers.
class continuation_table : public std::enable_shared_from_this<continuation_table> {
public:
  struct entry {
    std::unique_ptr<continuation> next;
    exit_watch monitor;
  };

  static std::shared_ptr<continuation_table> of(caf::scheduled_actor& self) {
    auto& all = registry::instance();
    const std::lock_guard lock{all.mutex};
    auto& known = all.tables[&self];
    if (known != nullptr) return known->shared_from_this();
    auto fresh = std::make_shared<continuation_table>(self);
    known = fresh.get();
    return fresh;
  }

  explicit continuation_table(caf::scheduled_actor& self)
      : self_{self}, response_{self.new_request_id(caf::message_priority::normal).response_id()} {}
  continuation_table(const continuation_table&) = delete;
  continuation_table& operator=(const continuation_table&) = delete;
  ~continuation_table() {
    auto& all = registry::instance();
    const std::lock_guard lock{all.mutex};
    all.tables.erase(&self_);
  }

  std::pair<reply_address, entry&> add(std::unique_ptr<continuation> next) {
    arm();
    entry& added = entries_[++last_number_] = {std::move(next)};
    return {{response_.integer_value(), last_number_}, added};
  }

private:
  struct registry {
    /// Never destroyed, because a job in a global variable may end after it would be.
    static registry& instance() {
      static auto* const all = new registry;
      return *all;
    }

    std::mutex mutex;
    std::unordered_map<const caf::scheduled_actor*, continuation_table*> tables;
  };

  void arm() {
    if (std::exchange(is_armed_, true)) return;
    self_.add_multiplexed_response_handler(
        response_, caf::behavior{[table = shared_from_this()](resumption& message) { table->run(message); }});
  }

  void run(resumption& message) {
    is_armed_ = false;
    const auto due = entries_.extract(message.continuation);
    // Before the continuation runs, so that a `quit` in it removes the handler.
    if (!entries_.empty()) arm();
    due.mapped().next->resume(message.outcome);
  }

  caf::scheduled_actor& self_;
  caf::message_id response_;
  bool is_armed_ = false;
  std::unordered_map<std::uint64_t, entry> entries_;
  std::uint64_t last_number_ = 0;
};

}  // namespace

reply_address add_continuation(caf::scheduled_actor& self, std::unique_ptr<continuation> next) {
  return continuation_table::of(self)->add(std::move(next)).first;
}

void add_monitor(caf::scheduled_actor& self, caf::abstract_actor* observed, std::unique_ptr<continuation> next) {
  const auto added = continuation_table::of(self)->add(std::move(next));
  const reply_address reply = added.first;
  if (observed == nullptr) return resume(self, reply, caf::make_error(caf::exit_reason::unknown));
  added.second.monitor = {*observed, [weak = caf::weak_actor_ptr{self.ctrl()}, reply](const caf::error& reason) {
                            if (const auto observer = weak.lock()) resume(*observer->get(), reply, reason);
                          }};
}

void resume(caf::abstract_actor& self, reply_address reply, wait_outcome outcome) {
  compat::deliver(self, compat::make_element(nullptr, caf::message_id{reply.response},
                                             resumption{reply.continuation, std::move(outcome)}));
}

}  // namespace comm::detail
