#include <sys/epoll.h>

#include "actors/node/endpoint_actor.hpp"
#include "actors/node/node.hpp"
#include "actors/node/worker_access.hpp"

namespace comm {

using namespace detail;

namespace {

/// A handshake needs turns of the peer, which may be a worker that the waiting thread itself has to turn.
constexpr duration longest_wait_while_connecting = std::chrono::milliseconds{2};

loop& loop_to_turn(node& home, const char* call) {
  if (!home.is_turned_by_application())
    throw error{errc::invalid_argument, std::string{call} + " is not for a worker that has a thread of its own"};
  home.enter();
  home.refuse_nesting(call);
  return home.turns();
}

}  // namespace

worker::worker(std::shared_ptr<node> home) noexcept : messenger{&home->all_peers()}, node_{std::move(home)} {}

worker::worker(const settings& config) : worker{std::make_shared<node>(node_options{config})} {}

worker::worker(worker&& other) noexcept
    : messenger{std::exchange(other.communicator_, nullptr)}, node_{std::move(other.node_)} {}

worker& worker::operator=(worker&& other) noexcept {
  worker taken{std::move(other)};
  std::swap(communicator_, taken.communicator_);
  std::swap(node_, taken.node_);
  return *this;
}

worker::~worker() = default;

address worker::address() const {
  worker_address own = node_->address();
  own.guest_key = node_->self().guest_key_of(own.id);
  return own.encode();
}

int worker::connect(std::span<const std::byte> peer) {
  node_->enter();
  const int number = node_->peers().add(worker_address::decode(peer));
  // It may have reached us first, and have an endpoint that waits for its address.
  tell_by_mail<&endpoint_actor::start>(node_->endpoint(number), static_cast<transport_actor*>(nullptr));
  return number;
}

operation<done> worker::close(int peer, close_mode mode) const {
  auto* state = make_request(*communicator_, mode == close_mode::graceful ? op::close : op::abort, peer);
  if (state->result.outcome.ok() && node_->peers().is_member(peer))
    state->result.outcome = {errc::invalid_argument, "the endpoints of a job's ranks close when the job ends"};
  return operation<done>{state};
}

std::size_t worker::progress() {
  return loop_to_turn(*node_, "progress").progress();
}

int worker::event_fd() const noexcept {
  return node_->turns().descriptors().fd();
}

arm_result worker::arm() {
  return loop_to_turn(*node_, "arm").arm() ? arm_result::ok : arm_result::busy;
}

bool worker::wait(duration limit) {
  loop& turns = loop_to_turn(*node_, "wait");
  if (!turns.arm()) return true;
  const bool shortened = node_->is_connecting() && limit > longest_wait_while_connecting;
  const bool woken = turns.descriptors().sleep(shortened ? longest_wait_while_connecting : limit);
  turns.view().head().asleep = 0;
  if (woken) turns.forget_signal();
  return woken || shortened;
}

void worker::signal() const noexcept {
  node_->turns().signal();
}

void worker::add_to_epoll(int epoll_fd, std::uint64_t data) const {
  epoll_event event{EPOLLIN, {.u64 = data}};
  if (::epoll_ctl(epoll_fd, EPOLL_CTL_ADD, event_fd(), &event) != 0)
    system_failure("add the worker to epoll set " + std::to_string(epoll_fd)).check();
}

}  // namespace comm
