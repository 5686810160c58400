#include "libcomm/request_state.hpp"
#include "libcomm/units.hpp"

namespace comm {

using detail::request_state;

void ticket::cancel() const {
  if (home_ != nullptr) home_->interrupt(*this, errc::cancelled);
}

bool ticket::names(const request_state& state) const noexcept {
  return &state == state_ && state.serial == serial_;
}

bool request::ready() const noexcept {
  return state_ == nullptr || state_->ended.load(std::memory_order_acquire);  // [ended]
}

bool request::test() {
  if (!ready()) state_->members->home->turn_once();
  return ready();
}

completion& request::result() & {
  if (state_ == nullptr) throw error{errc::invalid_argument, "this request is empty"};
  if (!ready()) state_->members->home->wait(*state_);
  return state_->result;
}

completion& request::wait() & {
  auto& end = result();
  end.outcome.check();
  return end;
}

void request::cancel() const {
  if (!ready()) state_->make_ticket().cancel();
}

void request::release() noexcept {
  if (ready())
    delete state_;
  else
    state_->members->home->abandon(*state_);
}

void wait_all(std::span<request> requests) {
  const status* failure = nullptr;
  for (auto& each : requests)
    if (const auto& end = each.result(); failure == nullptr && !end.outcome.ok()) failure = &end.outcome;
  if (failure != nullptr) failure->check();
}

namespace detail {
namespace {

/// Tells a request from an earlier one at the same address. Each thread counts from a start of its own.
std::uint64_t next_serial() {
  [[gnu::tls_model("initial-exec")]] thread_local std::uint64_t serial = 0;
  if (serial == 0) serial = random_value<std::uint64_t>() >> 1;
  return ++serial;
}

[[gnu::cold, gnu::noinline]] void refuse_rank(request_state& state, int rank) {
  const int size = state.members->size;
  const std::string number = std::to_string(rank);
  state.result.outcome = {errc::invalid_argument,
                          size != 0
                              ? "there is no rank " + number + ": the team has ranks 0 to " + std::to_string(size - 1)
                              : "there is no peer " + number + " on this worker"};
}

ticket start_detached(request_state& state) {
  state.detached = true;
  const ticket name = state.make_ticket();
  state.members->home->submit(state);
  return name;
}

}  // namespace

ticket request_state::make_ticket() const noexcept {
  ticket name;
  name.home_ = members->home;
  name.state_ = this;
  name.serial_ = serial;
  name.peer_ = for_endpoint() ? peer : -1;
  return name;
}

request_state* make_request(const scope& members, op kind, int rank) {
  auto* state = new request_state{members, kind};
  state->serial = next_serial();
  state->result.peer = rank;
  if (rank == any_source && !state->for_endpoint()) return state;
  if (rank >= 0 && rank < (members.size != 0 ? members.size : members.home->peer_count()))
    state->peer = members.peer_of(rank);
  else
    refuse_rank(*state, rank);
  return state;
}

request_state* make_task(const scope& members, std::unique_ptr<task> work) {
  auto* state = make_request(members, op::task, any_source);
  state->more().work = std::move(work);
  return state;
}

status interruption(const request_state& request, errc why, std::string_view doing) {
  const std::string how = why == errc::timed_out ? "timed out after " + format_duration(request.timeout) : "cancelled";
  return {why, how + " while " + std::string{doing}};
}

request_state& operation_base::state() {
  if (state_ == nullptr) throw error{errc::invalid_argument, "this operation has been started already"};
  return *state_;
}

void operation_base::discard() noexcept {
  delete state_;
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

request operation_base::start() {
  auto& started = state();
  request handle{std::exchange(state_, nullptr)};
  started.members->home->submit(started);
  return handle;
}

ticket operation_base::start(std::function<void(completion&)> callback) {
  state().callback = std::move(callback);
  return start_detached(*std::exchange(state_, nullptr));
}

ticket operation_base::start(deliver_function deliver, void* owner, std::uint64_t response) {
  state().deliver = deliver;
  state_->owner = owner;
  state_->response = response;
  return start_detached(*std::exchange(state_, nullptr));
}

}  // namespace detail
}  // namespace comm
