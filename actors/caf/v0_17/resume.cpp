// An actor's turn on CAF 0.17. CAF's own reads the clock and visits four queues before, between and after messages, and
// makes a promise for each, which costs more than a short handler. While an actor has only ordinary mail, it is handed
// that here, with the same effects; for anything else CAF takes over.
#include "actors/caf/context.hpp"
#include "actors/caf/runs.hpp"
#include "actors/caf/task_host.hpp"
#include "actors/caf/v0_17/handler_match.hpp"
#include "actors/caf/v0_17/inbox.hpp"

namespace comm::detail::compat {
namespace {

using outcome = caf::resumable::resume_result;
using activation = caf::scheduled_actor::activation_result;

/// CAF's logger wants to know who runs.
constexpr bool may_stand_in = CAF_LOG_LEVEL == CAF_LOG_LEVEL_QUIET;
/// Within a run of short handlers, the most between two looks at the clock.
constexpr int longest_stride = 16;

struct opener : caf::scheduled_actor {
  using scheduled_actor::awaited_responses_;
  using scheduled_actor::exception_handler_;
};

/// The function that a virtual call of `member` on `object` would reach, by the Itanium ABI.
template <class Class, class Member>
const void* target_of(const Class& object, Member Class::*member) noexcept {
  const std::size_t offset = std::bit_cast<std::array<std::size_t, 2>>(member)[0];
  const void* const* table = nullptr;
  std::memcpy(&table, static_cast<const void*>(&object), sizeof table);
  return table[offset / sizeof(void*)];
}

const void* enqueue_of(const caf::abstract_actor& actor) noexcept {
  void (caf::abstract_actor::*member)(caf::mailbox_element_ptr, context*) = &caf::abstract_actor::enqueue;
  return target_of(actor, member);
}

/// What CAF's own class of actors has for these two, which a user's may override.
constinit std::atomic<const void*> stock_resume{nullptr};
constinit std::atomic<const void*> stock_enqueue{nullptr};

/// CAF itself handles these, or some of them.
bool may_be_system_message(std::uint32_t types) noexcept {
  return types == caf::make_type_token<caf::atom_value, caf::atom_value, std::string>() ||
         types == caf::make_type_token<caf::timeout_msg>() || types == caf::make_type_token<caf::exit_msg>() ||
         types == caf::make_type_token<caf::down_msg>() || types == caf::make_type_token<caf::error>() ||
         types == caf::make_type_token<caf::open_stream_msg>();
}

[[gnu::noinline]] activation end_by_exception(caf::scheduled_actor& actor, const caf::mailbox_element& mail) {
  std::exception_ptr thrown = std::current_exception();
  caf::error reason = actor.call_handler(actor.*&opener::exception_handler_, &actor, thrown);
  if (mail.mid.is_request()) actor.make_response_promise().deliver(reason);
  actor.quit(std::move(reason));
  actor.finalize();
  return activation::terminated;
}

/// As `reactivate`, for mail that is neither a response nor a system message. `call` does what the behavior's own call
/// would, and `by_caf` is called before CAF takes the mail.
template <class Call, class ByCaf>
activation call_behavior(caf::scheduled_actor& actor, caf::mailbox_element& mail, Call call, ByCaf by_caf) {
  if ((actor.*&opener::awaited_responses_).empty() && actor.has_behavior() &&
      !actor.getf(caf::abstract_actor::has_timeout_flag)) [[likely]] {
    actor.current_mailbox_element(&mail);
    try {
      const auto& handlers = actor.bhvr_stack().back().as_behavior_impl();
      const auto found = handlers ? call(*handlers) : caf::match_case::no_match;
      if (found == caf::match_case::skip) return activation::skipped;
      if (found == caf::match_case::match) {
        actor.bhvr_stack().cleanup();
        return !actor.has_behavior() && actor.finalize() ? activation::terminated : activation::success;
      }
    } catch (...) {
      return end_by_exception(actor, mail);
    }
  }
  by_caf();
  return actor.reactivate(mail);
}

void put_in_front(caf::scheduled_actor& actor, caf::mailbox_element_ptr mail) {
  normal_queue(actor).cache().push_back(mail.release());
  normal_queue(actor).flush_cache();
}

/// Hands over the messages of a run until one is skipped, which `mail` then is, or until `slice` is over.
activation handle_run(caf::scheduled_actor& actor, caf::mailbox_element_ptr& mail, time_slice& slice) {
  auto& run = static_cast<mail_run&>(*mail);
  const caf::strong_actor_ptr sender = run.sender;
  run_handler handler{run};
  const auto call = [&](caf::detail::behavior_impl& handlers) {
    if (!handler.takes_next(handlers)) [[unlikely]]
      return handler.find_and_call(actor, handlers);
    handler.call();
    return caf::match_case::match;
  };
  for (int stride = 1, until_check = 1;;) {
    const activation result = call_behavior(actor, run, call, [&] { handler.forget(); });
    if (result == activation::terminated || !run.has_more()) return result;
    // A response promise takes these two.
    if (!run.sender) run.sender = sender;
    run.mid = caf::make_message_id();
    if (result == activation::skipped) {
      auto skipped = take_first(mail);
      put_in_front(actor, std::exchange(mail, std::move(skipped)));
      return result;
    }
    run.drop_first();
    if (--until_check != 0 && !slice.has_ended()) continue;
    if (slice.is_over(stride) || top_of_inbox(actor).load(std::memory_order_relaxed) != nullptr) {
      actor.mailbox().fetch_more();
      if (slice.has_ended() || !urgent_queue(actor).empty()) break;
    }
    until_check = stride = std::min({2 * stride, slice.stride(), longest_stride});
  }
  put_in_front(actor, std::move(mail));
  return activation::success;
}

bool is_for_task(caf::scheduled_actor& actor, const caf::mailbox_element& mail) noexcept {
  return mail.mid.integer_value() == wakeup_id && typeid(mail) == typeid(recycled_element<resumption>) &&
         (actor.*&opener::awaited_responses_).empty() && !has_quit(actor);
}

/// As `reactivate`, without taking the tasks' handler out of the actor's table and putting it back.
activation wake_task(caf::scheduled_actor& actor, caf::mailbox_element& mail) {
  actor.current_mailbox_element(&mail);
  try {
    task_host::wake(std::get<0>(static_cast<recycled_element<resumption>&>(mail).data()));
  } catch (...) {
    return end_by_exception(actor, mail);
  }
  actor.bhvr_stack().cleanup();
  return !actor.alive() && actor.finalize() ? activation::terminated : activation::success;
}

activation handle(caf::scheduled_actor& actor, caf::mailbox_element_ptr& mail, time_slice& slice) {
  if (mail_run* run = mail_run::of(*mail)) {
    run->seal();
    if (run->has_more()) return handle_run(actor, mail, slice);
  }
  if (mail->mid.is_response()) return is_for_task(actor, *mail) ? wake_task(actor, *mail) : actor.reactivate(*mail);
  caf::type_erased_tuple& values = mail->content();
  const std::uint32_t types = values.type_token();
  if (may_be_system_message(types)) return actor.reactivate(*mail);
  const auto call = [&](auto& handlers) { return handler_match{actor}.call(handlers, values, types); };
  return call_behavior(actor, *mail, call, [] {});
}

/// CAF would take a run for its first message.
[[gnu::noinline]] void split_runs(caf::scheduled_actor& actor) {
  auto& ordinary = normal_queue(actor);
  actor.mailbox().fetch_more();
  std::remove_reference_t<decltype(ordinary.cache())> skipped{ordinary.policy()};
  skipped.append(ordinary.cache());
  for (std::size_t left = ordinary.total_task_size(); left != 0; --left)
    for (auto mail = ordinary.take_front(); mail;) ordinary.push_back(take_first(mail));
  ordinary.cache().append(skipped);
  actor.unsetf(has_runs_flag);
}

[[gnu::noinline]] outcome resume_by_caf(caf::resumable& job, context& place, time_slice& slice) {
  // Even with logging compiled out, CAF would tell the thread's logger who runs, under a lock.
  if constexpr (CAF_LOG_LEVEL == CAF_LOG_LEVEL_QUIET) caf::logger::set_current_actor_system(nullptr);
  for (;;) {
    const int handlers = slice.stride();
    const outcome result = job.resume(&place, handlers);
    if (result != caf::resumable::resume_later || slice.is_over(handlers)) return result;
  }
}

[[gnu::noinline]] outcome hand_over_to_caf(caf::scheduled_actor& actor, context& place, time_slice& slice) {
  if (actor.getf(takes_runs_flag)) {
    actor.unsetf(takes_runs_flag);
    // Until its mailbox is empty, so that each element is looked at here once at most.
    actor.setf(needs_caf_flag);
    if (actor.getf(has_runs_flag)) split_runs(actor);
  }
  return resume_by_caf(actor, place, slice);
}

}  // namespace

[[gnu::tls_model("initial-exec")]] constinit thread_local direct_handler last_handler;

stock_actor::stock_actor(caf::actor_config& config) : event_based_actor{config} {
  stock_resume.store(target_of<caf::resumable>(*this, &caf::resumable::resume), std::memory_order_relaxed);
  stock_enqueue.store(enqueue_of(*this), std::memory_order_relaxed);
}

[[gnu::flatten]] outcome resume(caf::resumable& job, context& place, time_slice& slice) {
  if (!may_stand_in || target_of(job, &caf::resumable::resume) != stock_resume.load(std::memory_order_relaxed))
    return resume_by_caf(job, place, slice);
  auto& actor = static_cast<caf::scheduled_actor&>(job);
  const bool is_on_loop = running_bursts != nullptr && running_bursts->sender == &actor;
  if (is_on_loop && !actor.getf(takes_runs_flag | needs_caf_flag) &&
      enqueue_of(actor) == stock_enqueue.load(std::memory_order_relaxed))
    actor.setf(takes_runs_flag);
  if (!actor.activate(&place)) return caf::resumable::done;
  auto& mailbox = actor.mailbox();
  auto& ordinary = normal_queue(actor);
  for (bool has_handled = false;;) {
    mailbox.fetch_more();
    const bool is_plain = ordinary.total_task_size() == mailbox.queue().total_task_size() && ordinary.cache().empty() &&
                          actor.stream_managers().empty();
    if (!is_plain || ordinary.empty() || (has_handled && slice.is_over())) {
      if (has_handled) actor.set_receive_timeout();
      if (!is_plain) return hand_over_to_caf(actor, place, slice);
      if (!ordinary.empty()) return caf::resumable::resume_later;
      if (actor.getf(has_runs_flag | needs_caf_flag) && top_of_inbox(actor).load() == nullptr)
        actor.unsetf(has_runs_flag | needs_caf_flag);
      if (mailbox.try_block()) return caf::resumable::awaiting_message;
      continue;
    }
    auto mail = ordinary.take_front();
    switch (handle(actor, mail, slice)) {
      case activation::success: has_handled = true; break;
      case activation::skipped: ordinary.cache().push_back(mail.release()); break;
      case activation::dropped: break;
      case activation::terminated:
        if (actor.finalize()) return caf::resumable::done;
    }
  }
}

}  // namespace comm::detail::compat
