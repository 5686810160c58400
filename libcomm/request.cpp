#include <algorithm>

#include "libcomm/dispatcher.hpp"
#include "libcomm/units.hpp"

namespace comm {

using detail::request_state;

namespace {

request_state& whole(detail::request_end* end) noexcept {
  return *static_cast<request_state*>(end);
}

[[noreturn, gnu::noinline]] void misused(const char* how) {
  throw error{errc::invalid_argument, how};
}

}  // namespace

void ticket::cancel() const {
  if (home_ != nullptr) home_->interrupt(*this, errc::cancelled);
}

bool request::test() {
  if (!ready()) whole(state_).members->home->turn_once();
  return ready();
}

void request::await() {
  if (state_ == nullptr) misused("this request is empty: it was never started, or has been moved from");
  whole(state_).members->home->wait(whole(state_));
}

void request::cancel() const {
  if (!ready()) whole(state_).members->home->cancel(whole(state_));
}

[[gnu::flatten]] void request::release() noexcept {
  request_state& state = whole(state_);
  if (!ready()) return state.members->home->abandon(state);
  // A cancel may still be on its way to the worker.
  if (!state.was_cancelled || state.let_go()) delete &state;
}

namespace detail {
namespace {

ticket start_detached(request_state& state) {
  state.detached = true;
  const ticket name = state.make_ticket();
  state.members->home->submit(state);
  return name;
}

}  // namespace

void wait_and_keep_failure(request& one, status& first_failure) {
  try {
    if (const status& outcome = one.result().outcome; !outcome.ok() && first_failure.ok()) first_failure = outcome;
  } catch (const error& problem) {
    // An empty one is no reason to leave while the others still borrow memory.
    if (!one.ready()) throw;
    if (first_failure.ok()) first_failure = problem.status();
  }
}

std::size_t wait_for_any(std::span<request* const> requests) {
  for (;;) {
    std::vector<request_state*> running;
    for (std::size_t index = 0; index < requests.size(); ++index) {
      request_end* const end = requests[index]->state_;
      if (end == nullptr || end->was_reported) continue;
      if ((end->was_reported = requests[index]->ready())) return index;
      running.push_back(&whole(end));
    }
    if (running.empty()) return requests.size();
    dispatcher* const home = running.front()->members->home;
    if (std::ranges::any_of(running, [home](const request_state* each) { return each->members->home != home; }))
      misused("wait_any was given requests of more than one job or worker");
    home->wait_any(running);
  }
}

std::uint64_t first_serial() {
  return random_value<std::uint64_t>() >> 1;
}

status no_such_rank(int rank, int size) {
  return {errc::invalid_argument,
          "there is no rank " + std::to_string(rank) + ": the team has ranks 0 to " + std::to_string(size - 1)};
}

void refuse_rank(request_state& state, int rank) {
  state.result.outcome =
      state.members->size != 0
          ? no_such_rank(rank, state.members->size)
          : status{errc::invalid_argument, "there is no peer " + std::to_string(rank) + " on this worker"};
}

status not_in_first_team() {
  return {
      errc::mismatch,
      "this rank has joined a running job, and is not in the team that the others started with (see comm::regroup)"};
}

request_state* make_task(const messenger& peers, std::unique_ptr<compound_work> work) {
  auto* state = make_request(peers, op::task, any_source);
  state->more().work = std::move(work);
  return state;
}

status about_peer(const request_state& request, const status& failure) {
  const bool is_with_rank = request.members->size != 0 && request.peer >= 0;
  if (!is_with_rank || failure.rank() >= 0) return failure;
  return {failure.code(), failure.message(), request.members->home->job_rank_of(request.peer)};
}

status interruption(const request_state& request, errc why, std::string_view doing) {
  if (why == memory_recalled)
    return {errc::cancelled,
            (request.owner != nullptr ? "its actor has ended while " : "its request was dropped while ") +
                std::string{doing}};
  const std::string how = why == errc::timed_out ? "timed out after " + format_duration(request.timeout) : "cancelled";
  return {why, how + " while " + std::string{doing}};
}

request_state& operation_base::state() {
  if (state_ == nullptr) misused("this operation has been started already");
  return *state_;
}

void operation_base::discard(request_state* state) noexcept {
  delete state;
}

void operation_base::set_timeout(duration limit) {
  state().timeout = std::max(limit, duration{});
}

void operation_base::set_id(std::uint64_t id) {
  state().result.id = id;
}

void operation_base::set_mask(std::uint64_t mask) {
  state().mask = mask;
}

void operation_base::set_synchronous() {
  state().synchronous = true;
}

void operation_base::set_survives_deaths() {
  state().survives_deaths = true;
}

void operation_base::set_value(buffer holder) {
  state().result.data = std::move(holder);
  state_->borrows = false;
}

request_end* operation_base::submit(request_state* state) {
  if (state == nullptr) misused("this operation has been started already");
  return state->members->home->submit(*state);
}

request operation_base::start_for_waiting() {
  state().members->home->refuse_hopeless_wait();
  state_->is_awaited = true;
  return start();
}

ticket operation_base::start(std::function<void(completion&)> callback) {
  state().callback = std::move(callback);
  return start_detached(*std::exchange(state_, nullptr));
}

ticket operation_base::start(deliver_function deliver, void* owner, reply_address reply) {
  state().deliver = deliver;
  state_->owner = owner;
  state_->reply = reply;
  return start_detached(*std::exchange(state_, nullptr));
}

}  // namespace detail
}  // namespace comm
