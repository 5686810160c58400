// The tests that run in an actor. The actor's messages drive each one.
#pragma once

#include <comm/actors.hpp>

#include "bench/plan.hpp"

namespace bench {

class exercise {
public:
  struct setting {
    caf::event_based_actor* self;
    comm::team team;
    std::size_t bytes;
    /// Called when this rank's part of a batch is over.
    std::function<void()> finished;
  };

  explicit exercise(setting given) : given_{std::move(given)}, first_{given_.team.rank() == 0} {}
  exercise(const exercise&) = delete;
  exercise& operator=(const exercise&) = delete;
  virtual ~exercise() = default;

  /// Called before the clock starts. The batch's mail may arrive from then on.
  void prepare(std::uint64_t steps) {
    steps_left_ = steps;
    clear();
  }
  virtual void start() = 0;
  /// Called after the clock has stopped on all ranks. Throws `comm::error` if data arrived damaged.
  virtual void check() const = 0;

  virtual void on_number(std::int64_t /*number*/) {}
  virtual void on_buffer(comm::buffer& /*data*/) {}
  virtual void on_received(comm::received& /*message*/) {}
  /// A send, a put, a get or a collective has ended.
  virtual void on_done() {}
  virtual void on_room() {}

protected:
  virtual void clear() {}
  /// True while steps remain after this one; otherwise reports the end.
  bool count_step() {
    if (--steps_left_ == 0) given_.finished();
    return steps_left_ != 0;
  }

  setting given_;
  bool first_;
  std::uint64_t steps_left_ = 0;
};

/// Plain CAF sends.
std::unique_ptr<exercise> make_mail_exercise(const std::string& test, exercise::setting given);
/// Operations whose completions come to the actor.
std::unique_ptr<exercise> make_tag_exercise(const std::string& test, exercise::setting given);
/// Operations that a task awaits.
std::unique_ptr<exercise> make_task_exercise(const std::string& test, exercise::setting given);

}  // namespace bench
