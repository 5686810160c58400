// A task is resumed by a plain call, and its end is passed on after that has returned. So awaits that end at once use
// no stack, whether or not the compiler makes tail calls.
#include "actors/caf/exit_guard.hpp"
#include "actors/caf/task_host.hpp"

namespace comm::detail {
namespace {

/// Lies before each frame.
struct alignas(std::max_align_t) frame_head {
  std::size_t size;
  std::atomic<std::size_t> holders{1};

  static frame_head& of(const void* frame) noexcept {
    return const_cast<frame_head*>(static_cast<const frame_head*>(frame))[-1];
  }
  void release() noexcept {
    if (holders.load(std::memory_order_acquire) == 1 || holders.fetch_sub(1, std::memory_order_acq_rel) == 1)
      free_block(this, sizeof(frame_head) + size);
  }
};

}  // namespace

void* task_frame::operator new(std::size_t size) {
  return new (allocate_block(sizeof(frame_head) + size)) frame_head{size} + 1;
}

void task_frame::operator delete(void* memory, std::size_t /*size*/) noexcept {
  frame_head::of(memory).release();
}

std::span<const std::byte> task_frame::memory() const noexcept {
  return {static_cast<const std::byte*>(handle_.address()), frame_head::of(handle_.address()).size};
}

std::shared_ptr<void> hold_memory(const task_frame& frame) {
  frame_head& head = frame_head::of(frame.memory().data());
  head.holders.fetch_add(1, std::memory_order_relaxed);
  return {&head, [](frame_head* held) { held->release(); }};
}

void task_frame::at_end(std::weak_ptr<const void> reason, std::function<void()> action) {
  if (end_actions_.size() == end_actions_.capacity())
    std::erase_if(end_actions_, [](const auto& each) { return each.first.expired(); });
  end_actions_.emplace_back(std::move(reason), std::move(action));
}

bool task_frame::start(frame_wait& owner) {
  owner_ = &owner;
  context_ = owner.context();
  caller_ = std::exchange(context_.frame, this);
  return run();
}

bool task_frame::run() {
  waiting_ = nullptr;
  task_frame* const outer = std::exchange(running_task, this);
  handle_.resume();
  running_task = outer;
  if (!handle_.done()) return false;
  for (const auto& [reason, action] : end_actions_)
    if (!reason.expired()) action();
  return true;
}

bool task_frame::suspend_on(wait_node& wait) noexcept {
  if (is_cancelled_) [[unlikely]] {
    wait.refuse(std::make_exception_ptr(error{errc::cancelled, "the task was cancelled"}));
    return false;
  }
  // What it awaits may use its variables.
  running_task = nullptr;
  const bool has_ended = wait.begin(context_, *this);
  running_task = this;
  if (!has_ended) waiting_ = &wait;
  return !has_ended;
}

void task_frame::on_end(wait_node& /*child*/) {
  if (run()) owner_->complete();
}

bool task_frame::cancel() {
  is_cancelled_ = true;
  return waiting_ != nullptr && waiting_->cancel() && run();
}

frame_wait::~frame_wait() {
  if (frame_ != nullptr) frame_->destroy();
}

bool frame_wait::start() {
  if (frame_ == nullptr) throw error{errc::invalid_argument, "this task is empty: it has been awaited or moved from"};
  return frame_->start(*this) && note_outcome();
}

bool frame_wait::stop() {
  return frame_->cancel() && note_outcome();
}

bool frame_wait::note_outcome() noexcept {
  has_failed_ = frame_->problem_ != nullptr;
  return true;
}

task_frame& frame_wait::success() {
  check();
  if (frame_->problem_) std::rethrow_exception(frame_->problem_);
  return *frame_;
}

}  // namespace comm::detail
