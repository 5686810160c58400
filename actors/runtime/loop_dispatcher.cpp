#include "actors/runtime/loop_dispatcher.hpp"

namespace comm::detail {
namespace {

void scatter(request_state& request) {
  const buffer whole = std::move(request.result.data);
  if (!request.result.outcome.ok()) return;
  bytes_view rest = whole.view().first(request.result.size);
  for (const auto piece : request.extra->pieces) {
    const std::size_t size = std::min(piece.size(), rest.size());
    copy_bytes(piece.data(), rest.data(), size);
    rest = rest.subspan(size);
  }
}

}  // namespace

loop_dispatcher::loop_dispatcher(runtime_ptr shared, turned_by turner)
    : runtime_{std::move(shared)}, loop_{*runtime_->turns}, turner_{turner} {
  view_ = &loop_.view();
}

// Completions

void loop_dispatcher::finish_fully(request_state& request) {
  pending_.remove(request);
  if (request.timer) loop_.cancel(request.timer);
  if (request.extra && !request.extra->pieces.empty()) scatter(request);
  // The lender goes last, because its state may hold this request.
  const auto lender = request.extra ? request.extra->end_loan() : nullptr;
  if (request.deliver != nullptr) {
    request.deliver(request.owner, request.reply, request.result, system_);
  } else if (request.callback) {
    return loop_.schedule(request);
  } else if (!request.detached) {
    request.ended.store(true, std::memory_order_release);  // [ended]
    return distant_waiters_ != 0 ? wake_distant_waiters() : void();
  }
  delete &request;
}

void loop_dispatcher::refuse(request_state& request, const status& reason) {
  request.result.outcome = reason;
  if (!request.detached) return request.ended.store(true, std::memory_order_release);  // [ended]
  const std::unique_ptr<request_state> owned{&request};
  if (request.deliver != nullptr) return request.deliver(request.owner, request.reply, request.result, nullptr);
  if (request.callback) reason.check();
}

bool loop_dispatcher::has_callers() {
  return sources_ != 0 || distant_waiters_ != 0 || std::ranges::any_of(pending_.all(), [this](std::uint64_t serial) {
           const request_state& request = *pending_.find(serial);
           return request.deliver != nullptr || request.callback;
         });
}

// Waiting

void loop_dispatcher::refuse_nesting(const char* call) const {
  if (loop_.is_current() && loop_.is_turning())
    throw error{errc::would_deadlock, std::string{call} +
                                          " cannot be called in a handler or callback on the loop, "
                                          "which would have to do the work (use co_await, post or then)"};
}

void loop_dispatcher::turn_once() {
  enter();
  if (!loop_.is_current() || loop_.is_turning() || is_simulated_) return;
  loop_.progress();
  loop_.finish_library_work();
}

void loop_dispatcher::refuse_hopeless_wait() {
  enter();
  refuse_nesting("wait");
  if (is_simulated_ && loop_.is_current())
    throw error{errc::would_deadlock,
                "wait cannot be called in a simulation, which stands still meanwhile (use run_until)"};
}

void loop_dispatcher::wake_distant_waiters() {
  ++endings_;
  endings_.notify_all();
}

void loop_dispatcher::wait_from_afar(std::span<request_state* const> requests) {
  loop_.post([this] {
    ++distant_waiters_;
    wake_distant_waiters();
  });
  for (auto seen = endings_.load(); !has_any_ended(requests); seen = endings_.load()) endings_.wait(seen);
  loop_.post([this] { --distant_waiters_; });
}

}  // namespace comm::detail
