#include "actors/node/transport_actor.hpp"

#include "actors/node/endpoint_actor.hpp"
#include "actors/node/node.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

/// The value in the last "name:value" entry for this driver.
std::optional<std::string> estimate_for(const std::string& name, const std::vector<std::string>& entries) {
  std::optional<std::string> found;
  for (const auto& entry : entries)
    if (const auto text = folded(entry); text.starts_with(name + ":")) found = text.substr(name.size() + 1);
  return found;
}

}  // namespace

transport_actor::transport_actor(caf::actor_config& config, loop_home home, detail::node* owner)
    : loop_actor{config, std::move(home)}, node_{*owner} {}

void transport_actor::open(const driver_factory& make) {
  driver_ =
      make({node_.config(), node_.self(), node_.log(), *this, *this, node_.single_host(), node_.where().local_rank});
  traits_ = driver_->describe();
  address_ = driver_->address();
  if (const auto text = estimate_for(traits_.name, node_.config().latency))
    traits_.latency = parse_duration(*text).value_or(traits_.latency);
  if (const auto text = estimate_for(traits_.name, node_.config().bandwidth))
    traits_.bytes_per_second = static_cast<double>(parse_size(*text).value_or(0));
}

remote_memory& transport_actor::memory() const noexcept {
  COMM_ASSERT(home().is_current());
  return *driver_->as_remote_memory();
}

void transport_actor::shut_down() {
  driver_.reset();
  lanes_.clear();
}

// Sending

transport_actor::lane& transport_actor::make_lane(int peer) {
  if (static_cast<std::size_t>(peer) >= lanes_.size()) lanes_.resize(peer + 1);
  lanes_[peer] = std::make_unique<lane>(
      lane{{*driver_, traits_.max_frame, peer, home().view().row(peer).link_backlog}, &node_.endpoint(peer)});
  return *lanes_[peer];
}

void transport_actor::list(int peer) {
  if (!std::exchange(lanes_[peer]->listed, true)) pumping_.push_back(peer);
}

void transport_actor::connect(int peer, const worker_address* address) {
  if (lane_of(peer).end.ok()) driver_->as_link()->connect(peer, *address);
}

void transport_actor::send_stream(int peer, stream data) {
  if (!lane_of(peer).end.ok()) return;
  lanes_[peer]->waiting.add(std::move(data));
  list(peer);
}

void transport_actor::send_descriptor(int peer, const control_head& head, descriptor fd) {
  if (auto& to = lane_of(peer); to.end.ok()) to.waiting.send_descriptor(bytes_of(head), std::move(fd));
}

void transport_actor::expire(int peer, const ticket& which) {
  lane_of(peer).waiting.expire(which, node_.peers().name_of(peer));
}

void transport_actor::close(int peer, const status& reason) {
  auto& to = lane_of(peer);
  if (!to.end.ok()) return;
  to.end = reason;
  to.closing = true;
  list(peer);
}

void transport_actor::abort(int peer, const status& reason) {
  auto& to = lane_of(peer);
  if (!to.end.ok() && !to.closing) return;
  to.end = reason;
  to.closing = false;
  to.waiting.fail(reason);
  driver_->as_link()->close(peer);
}

void transport_actor::get(const remote_memory::transfer& work) {
  memory().get(work);
  home().add(*this, poll_rate::every_turn);
}

void transport_actor::put(const remote_memory::transfer& work) {
  memory().put(work);
  home().add(*this, poll_rate::every_turn);
}

// The loop's calls

std::size_t transport_actor::pump() {
  std::size_t count = 0;
  std::erase_if(pumping_, [&](int peer) {
    auto& to = *lanes_[peer];
    count += to.waiting.pump();
    if (to.closing && to.waiting.flushed()) abort(peer, to.end);
    to.listed = to.waiting.can_pump();
    return !to.listed;
  });
  return count;
}

std::size_t transport_actor::take_turn() {
  return as_running([this] {
    const std::size_t polled = driver_->poll();
    // Remote memory alone has only the work that it is given, so it leaves the loop until there is more.
    if (polled == 0 && !is_link() && driver_->arm()) home().remove(*this);
    return pumping_.empty() ? polled : polled + pump();
  });
}

bool transport_actor::arm() {
  return pumping_.empty() && driver_->arm();
}

void transport_actor::on_ready(int fd, std::uint32_t events) {
  as_running([&] {
    driver_->on_ready(fd, events);
    return true;
  });
}

void transport_actor::poll_at(time_point when) {
  if (wish_ && wish_.when <= when) return;
  home().cancel(wish_);
  // Firing is enough: every turn polls.
  wish_ = home().run_at(when, [this] { wish_ = {}; });
}

// The driver's events

int transport_actor::admit(worker_id id) {
  const int peer = node_.peers().admit(id);
  return peer >= 0 && lane_of(peer).end.ok() ? peer : -1;
}

void transport_actor::on_descriptor(int peer, bytes_view frame, descriptor fd) {
  tell<&endpoint_actor::on_descriptor>(*lane_of(peer).endpoint, frame, std::move(fd));
}

void transport_actor::on_drained(int peer) {
  auto& to = lane_of(peer);
  to.waiting.on_drained();
  if (to.waiting.can_pump() || to.closing) list(peer);
}

void transport_actor::on_closed(int peer, status reason) {
  auto& to = lane_of(peer);
  if (to.end.ok()) to.end = node_.peers().describe_loss(peer, reason);
  to.closing = false;
  to.waiting.fail(to.end);
  node_.peers().retire(peer);
  tell<&endpoint_actor::on_link_closed>(*to.endpoint, to.end);
}

void transport_actor::on_transferred(std::uint64_t transfer, status outcome) {
  const auto peer = static_cast<int>(transfer & ((1U << transfer_peer_bits) - 1));
  tell<&endpoint_actor::on_transferred>(node_.endpoint(peer), transfer, std::move(outcome));
}

}  // namespace comm::detail
