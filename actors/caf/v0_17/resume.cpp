// An actor's turn on CAF 0.17. CAF's own reads the clock and visits four queues before, between and after messages,
// which costs as much as handling one. While an actor has only ordinary mail, it is handed that here, in the same way;
// for anything else CAF takes over.
#include "actors/caf/context.hpp"

namespace comm::detail::compat {
namespace {

using outcome = caf::resumable::resume_result;

/// CAF's logger wants to know who runs.
constexpr bool may_stand_in = CAF_LOG_LEVEL == CAF_LOG_LEVEL_QUIET;

/// The function that `job.resume` would call, by the Itanium ABI.
const void* resume_of(const caf::resumable& job) noexcept {
  const std::size_t offset = std::bit_cast<std::array<std::size_t, 2>>(&caf::resumable::resume)[0];
  const void* const* table = nullptr;
  std::memcpy(&table, static_cast<const void*>(&job), sizeof table);
  return table[offset / sizeof(void*)];
}

/// A scheduled actor whose class leaves `resume` alone, as libcomm's own do.
bool has_stock_resume(const caf::resumable& job) noexcept {
  static constinit std::atomic<const void*> stock{nullptr};
  const void* known = stock.load(std::memory_order_relaxed);
  if (known == nullptr && dynamic_cast<const pinned_actor*>(&job) != nullptr) stock = known = resume_of(job);
  return resume_of(job) == known;
}

outcome resume_by_caf(caf::resumable& job, context& place, time_slice& slice) {
  // Even with logging compiled out, CAF would tell the thread's logger who runs, under a lock.
  if constexpr (CAF_LOG_LEVEL == CAF_LOG_LEVEL_QUIET) caf::logger::set_current_actor_system(nullptr);
  for (;;) {
    const int handlers = slice.stride();
    const outcome result = job.resume(&place, handlers);
    if (result != caf::resumable::resume_later || slice.is_over(handlers)) return result;
  }
}

}  // namespace

[[gnu::flatten]] outcome resume(caf::resumable& job, context& place, time_slice& slice) {
  if (!may_stand_in || !has_stock_resume(job)) return resume_by_caf(job, place, slice);
  auto& actor = static_cast<caf::scheduled_actor&>(job);
  if (!actor.activate(&place)) return caf::resumable::done;
  auto& mailbox = actor.mailbox();
  auto& ordinary = std::get<caf::scheduled_actor::normal_queue_index>(mailbox.queue().queues());
  for (bool has_handled = false;;) {
    mailbox.fetch_more();
    const bool is_plain = ordinary.total_task_size() == mailbox.queue().total_task_size() && ordinary.cache().empty() &&
                          actor.stream_managers().empty();
    if (!is_plain || ordinary.empty() || (has_handled && slice.is_over())) {
      if (has_handled) actor.set_receive_timeout();
      if (!is_plain) return resume_by_caf(job, place, slice);
      if (!ordinary.empty()) return caf::resumable::resume_later;
      if (mailbox.try_block()) return caf::resumable::awaiting_message;
      continue;
    }
    auto mail = ordinary.take_front();
    switch (actor.reactivate(*mail)) {
      using enum caf::scheduled_actor::activation_result;
      case success: has_handled = true; break;
      case skipped: ordinary.cache().push_back(mail.release()); break;
      case dropped: break;
      case terminated:
        if (actor.finalize()) return caf::resumable::done;
    }
  }
}

}  // namespace comm::detail::compat
