#include <sys/epoll.h>

#include "actors/worker/worker_frontend.hpp"

namespace comm {

using namespace detail;

namespace {

/// A handshake needs turns of the peer, which may be a worker that the waiting thread itself has to turn.
constexpr duration longest_wait_while_connecting = std::chrono::milliseconds{2};

loop& loop_to_turn(worker_frontend& home, const char* call) {
  if (!home.is_turned_by_application())
    throw error{errc::invalid_argument, std::string{call} + " is not for a worker that has a thread of its own"};
  home.enter();
  home.refuse_nesting(call);
  return home.turns();
}

}  // namespace

worker::worker(std::shared_ptr<worker_frontend> frontend) noexcept
    : messenger{unowned(frontend->all_peers())}, frontend_{std::move(frontend)} {}

worker::worker(const settings& config) : worker{std::make_shared<worker_frontend>(worker_options{{config}})} {}

worker::worker(worker&& other) noexcept
    : messenger{std::exchange(other.communicator_, nullptr)}, frontend_{std::move(other.frontend_)} {}

worker& worker::operator=(worker&& other) noexcept {
  worker taken{std::move(other)};
  std::swap(communicator_, taken.communicator_);
  std::swap(frontend_, taken.frontend_);
  return *this;
}

worker::~worker() = default;

address worker::address() const {
  worker_address own = *frontend_->worker().actor->address();
  own.guest_key = frontend_->env().self.guest_key_of(own.id);
  return own.encode();
}

int worker::connect(std::span<const std::byte> peer) {
  frontend_->enter();
  const int number = frontend_->worker().peers->add(worker_address::decode(peer));
  // It may have reached us first, and have an endpoint that waits for its address.
  tell_by_mail(*frontend_->worker().actor, msg::find_route{number});
  return number;
}

operation<done> worker::close(int peer, close_mode mode) const {
  auto* state = make_request(*this, mode == close_mode::graceful ? op::close : op::abort, peer);
  if (state->result.outcome.ok() && frontend_->worker().peers->is_member(peer))
    state->result.outcome = {errc::invalid_argument, "the endpoints of a job's ranks close when the job ends"};
  return operation<done>{state};
}

std::size_t worker::progress() {
  return loop_to_turn(*frontend_, "progress").progress();
}

int worker::event_fd() const noexcept {
  return frontend_->turns().descriptors().fd();
}

arm_result worker::arm() {
  return loop_to_turn(*frontend_, "arm").arm() ? arm_result::ok : arm_result::busy;
}

bool worker::wait(any_duration limit) {
  loop& turns = loop_to_turn(*frontend_, "wait");
  if (!turns.arm()) return true;
  const bool shortened = turns.has_handshakes() && limit > longest_wait_while_connecting;
  const bool woken = turns.descriptors().sleep(shortened ? longest_wait_while_connecting : duration{limit});
  turns.view().head().asleep = 0;
  if (woken) turns.forget_signal();
  return woken || shortened;
}

void worker::signal() const noexcept {
  frontend_->turns().signal();
}

void worker::add_to_epoll(int epoll_fd, std::uint64_t data) const {
  epoll_event event{EPOLLIN, {.u64 = data}};
  if (::epoll_ctl(epoll_fd, EPOLL_CTL_ADD, event_fd(), &event) != 0)
    system_failure("add the worker to epoll set " + std::to_string(epoll_fd)).check();
}

}  // namespace comm
