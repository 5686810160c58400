// What a task waits for. A wait may be moved until it begins. From then on it stays in the task's frame until it has
// ended, or its actor has. All calls come in that actor's turns.
#pragma once

#include <caf/actor_clock.hpp>
#include <caf/message.hpp>
#include <caf/message_id.hpp>
#include <exception>
#include <optional>

#include <comm/messages.hpp>

namespace comm::detail {

class task_frame;
class task_host;
class wait_node;
struct top_task;

struct wait_context {
  task_host* host = nullptr;
  /// The task that was started, and that has awaited all the others on the way here.
  top_task* top = nullptr;
  task_frame* frame = nullptr;
  /// Within `comm::holding_mail`.
  bool holds_mail = false;
  /// Within a `comm::any` that is within that.
  bool races = false;
};

class wait_parent {
public:
  virtual void on_end(wait_node& child) = 0;

protected:
  ~wait_parent() = default;
};

class wait_node {
public:
  wait_node() = default;
  /// A wait that has not begun has nothing here to move.
  wait_node(wait_node&& /*other*/) noexcept {}
  wait_node& operator=(wait_node&&) = delete;

  /// True if it has ended already. Otherwise `parent` hears of its end, in a later handler.
  bool begin(const wait_context& context, wait_parent& parent) noexcept;
  /// Asks it to end early. True if this call has ended it, of which its parent does not hear.
  bool cancel();
  /// Ends it before it has begun.
  void refuse(std::exception_ptr problem) noexcept;

  [[nodiscard]] bool has_failed() const noexcept { return has_failed_; }
  [[nodiscard]] const wait_context& context() const noexcept { return context_; }

protected:
  ~wait_node() = default;

  /// These two give true if it has ended. If the first throws, it has.
  virtual bool start() = 0;
  virtual bool stop() = 0;
  /// The parent may destroy it in this call.
  void end() {
    is_running_ = false;
    parent_->on_end(*this);
  }
  void check() const {
    if (problem_) std::rethrow_exception(problem_);
  }

  bool has_failed_ = false;

private:
  bool is_running_ = false;
  wait_context context_;
  wait_parent* parent_ = nullptr;
  std::exception_ptr problem_;
};

class operation_wait : public wait_node {
public:
  explicit operation_wait(operation_base& work) noexcept : work_{std::move(work)} {}
  operation_wait(operation_wait&& other) noexcept : operation_wait{other.work_} {}

  void complete(completion&& end);

protected:
  completion& success() {
    check();
    end_->outcome.check();
    return *end_;
  }
  bool start() override;

  operation_base work_;
  std::optional<completion> end_;

private:
  bool stop() final;

  ticket ticket_;
};

/// A send that a ring takes ends at once, and needs neither a request nor mail.
class send_wait final : public operation_wait {
public:
  using result_type = sent;

  explicit send_wait(std::pair<operation_base&, draft_slot<send_draft>&> parts) noexcept
      : operation_wait{parts.first}, draft_{std::move(parts.second)} {}

  sent take() { return std::move(success()); }

private:
  bool start() final;

  draft_slot<send_draft> draft_;
};

/// For the answer to a request that has been sent.
class response_wait : public wait_node {
public:
  /// `timer` cancels the request's timeout, where CAF leaves that to its handler.
  response_wait(caf::abstract_actor* requester, caf::message_id response, std::shared_ptr<void> timer = {}) noexcept
      : requester_{requester}, response_{response}, timer_{std::move(timer)} {}

  void complete(caf::message answer);

protected:
  /// Throws `comm::reply_error` if the answer is an error.
  caf::message& success();

private:
  bool start() final;
  bool stop() final;
  void keep(caf::message answer);

  caf::abstract_actor* requester_;
  caf::message_id response_;
  std::shared_ptr<void> timer_;
  caf::message answer_;
};

class sleep_wait : public wait_node {
public:
  using result_type = void;
  /// The time, and a number that keeps equal times in order.
  using key = std::pair<caf::actor_clock::time_point, std::uint64_t>;

  explicit sleep_wait(duration time) noexcept : time_{time} {}

  void complete() { end(); }
  void take() const;

private:
  bool start() final;
  bool stop() final;

  duration time_;
  key key_;
};

/// For a task, which it owns.
class frame_wait : public wait_node {
public:
  explicit frame_wait(task_frame* frame) noexcept : frame_{frame} {}
  frame_wait(frame_wait&& other) noexcept : wait_node{std::move(other)}, frame_{std::exchange(other.frame_, nullptr)} {}
  ~frame_wait();

  void complete() {
    note_outcome();
    end();
  }
  /// Throws what the task has.
  task_frame& success();

private:
  bool start() final;
  bool stop() final;
  bool note_outcome() noexcept;

  task_frame* frame_;
};

/// For several, which run side by side. It ends when all of them have.
class group_wait : public wait_node, wait_parent {
public:
  /// What makes it cancel the rest.
  enum class rule : std::uint8_t { first_failure, first_end };

  explicit group_wait(rule decides) noexcept : rule_{decides} {}
  group_wait(group_wait&&) noexcept = default;

protected:
  ~group_wait() = default;

  [[nodiscard]] virtual std::size_t size() const = 0;
  virtual wait_node& at(std::size_t index) = 0;
  /// The first to fail. Under `first_end` it is the first to succeed, if any has. Otherwise `size()`.
  std::size_t decider();

private:
  bool start() final;
  bool stop() final;
  void on_end(wait_node& child) final;
  void note(wait_node& ended) noexcept;
  bool settle();

  rule rule_;
  bool has_cancelled_ = false;
  std::size_t running_ = 0;
  wait_node* decider_ = nullptr;
};

/// For one, with a difference.
class wrapping_wait : public wait_node, wait_parent {
public:
  enum class effect : std::uint8_t { hides_failure, holds_mail };

  explicit wrapping_wait(effect has) noexcept : effect_{has} {}
  wrapping_wait(wrapping_wait&&) noexcept = default;

protected:
  ~wrapping_wait() = default;

  virtual wait_node& inner() = 0;

private:
  bool start() final;
  bool stop() final;
  void on_end(wait_node& child) final;
  bool settle();

  effect effect_;
  bool was_cancelled_ = false;
};

}  // namespace comm::detail
