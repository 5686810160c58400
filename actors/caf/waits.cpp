#include <comm/detail/delivery.hpp>

#include "actors/caf/task_host.hpp"

namespace comm {
namespace detail {

bool wait_node::begin(const wait_context& context, wait_parent& parent) noexcept {
  context_ = context;
  parent_ = &parent;
  // It never ends, and the task is destroyed where it stands.
  if (context.host->has_quit()) return false;
  try {
    is_running_ = !start();
    return !is_running_;
  } catch (...) {
    refuse(std::current_exception());
    return true;
  }
}

bool wait_node::cancel() {
  if (!is_running_ || !stop()) return false;
  is_running_ = false;
  return true;
}

void wait_node::refuse(std::exception_ptr problem) noexcept {
  problem_ = std::move(problem);
  has_failed_ = true;
}

// Operations

bool operation_wait::start() {
  const std::uint64_t response = context().holds_mail ? compat::held_wakeup_id : compat::wakeup_id;
  ticket_ = start_for_resumption(work_, context().host->self(), {response, reinterpret_cast<std::uintptr_t>(this)});
  return false;
}

bool operation_wait::stop() {
  ticket_.cancel();
  return false;
}

void operation_wait::complete(completion&& end) {
  has_failed_ = !end_.emplace(std::move(end)).outcome.ok();
  wait_node::end();
}

bool send_wait::start() {
  if (!draft_) return operation_wait::start();
  if (int peer = -1; context().host->may_skip_mailbox() && draft_.try_at_once(peer, caller_kind::goes_on)) {
    end_.emplace(draft_.result(peer));
    return true;
  }
  work_.adopt(draft_.make_request());
  return operation_wait::start();
}

// Requests

bool response_wait::start() {
  task_host& host = *context().host;
  if (requester_ != &host.self()) throw error{errc::invalid_argument, "a task can await only its own actor's requests"};
  if (context().holds_mail && context().races)
    throw error{errc::invalid_argument,
                "comm::any cannot race a request while mail is held back, because the actor then takes nothing but the "
                "answer (give the request a timeout)"};
  auto answer = host.expect(*this, response_);
  if (answer) keep(std::move(*answer));
  return answer.has_value();
}

bool response_wait::stop() {
  context().host->withdraw(*this, response_);
  keep(caf::make_message(to_error({errc::cancelled, "cancelled while waiting for an answer"})));
  return true;
}

void response_wait::keep(caf::message answer) {
  timer_.reset();
  answer_ = std::move(answer);
  has_failed_ = answer_.match_elements<caf::error>();
}

void response_wait::complete(caf::message answer) {
  keep(std::move(answer));
  end();
}

caf::message& response_wait::success() {
  check();
  if (has_failed_) throw reply_error{answer_.get_as<caf::error>(0)};
  return answer_;
}

// Sleeps

bool sleep_wait::start() {
  key_ = context().host->add_sleeper(*this, time_);
  return false;
}

bool sleep_wait::stop() {
  context().host->remove_sleeper(*this, key_);
  return has_failed_ = true;
}

void sleep_wait::take() const {
  check();
  if (has_failed_) throw error{errc::cancelled, "cancelled while sleeping"};
}

// Groups

bool group_wait::start() {
  if (rule_ == rule::first_end && size() == 0)
    throw error{errc::invalid_argument, "comm::any was given nothing to wait for"};
  wait_context inner = context();
  inner.races |= rule_ == rule::first_end;
  // All begin, even after one has decided, so that the other ranks hear of each collective.
  for (std::size_t index = 0; index < size(); ++index)
    at(index).begin(inner, *this) ? note(at(index)) : void(++running_);
  return settle();
}

bool group_wait::stop() {
  if (!std::exchange(has_cancelled_, true))
    for (std::size_t index = 0; index < size(); ++index) {
      if (!at(index).cancel()) continue;
      --running_;
      note(at(index));
    }
  return running_ == 0;
}

void group_wait::on_end(wait_node& child) {
  --running_;
  note(child);
  if (settle()) end();
}

void group_wait::note(wait_node& ended) noexcept {
  const bool decides = rule_ == rule::first_failure ? decider_ == nullptr && ended.has_failed()
                                                    : decider_ == nullptr || (has_failed_ && !ended.has_failed());
  if (!decides) return;
  decider_ = &ended;
  has_failed_ = ended.has_failed();
}

bool group_wait::settle() {
  return running_ == 0 || (decider_ != nullptr && stop());
}

std::size_t group_wait::decider() {
  std::size_t index = 0;
  while (index < size() && &at(index) != decider_) ++index;
  return index;
}

// Wrappers

bool wrapping_wait::start() {
  wait_context within = context();
  if (effect_ == effect::holds_mail) {
    within.races &= std::exchange(within.holds_mail, true);
    within.host->begin_hold();
  }
  return inner().begin(within, *this) && settle();
}

bool wrapping_wait::stop() {
  was_cancelled_ = true;
  return inner().cancel() && settle();
}

void wrapping_wait::on_end(wait_node& /*child*/) {
  settle();
  end();
}

bool wrapping_wait::settle() {
  if (effect_ == effect::holds_mail) context().host->end_hold();
  has_failed_ = inner().has_failed() && (effect_ != effect::hides_failure || was_cancelled_);
  return true;
}

}  // namespace detail

void reply::refuse() const {
  throw error{errc::mismatch, "the answer has other types than were expected: " + to_string(content_).substr(0, 200)};
}

}  // namespace comm
