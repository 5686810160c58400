#include "tests/net/node.hpp"

#include <doctest/doctest.h>
#include <poll.h>
#include <sys/epoll.h>

#include <filesystem>

namespace comm::test {
namespace {

using std::chrono::steady_clock;

/// Gives false if the deadline came first.
bool run(const nodes& all, const std::function<bool()>& condition, time_point deadline) {
  while (!condition()) {
    if (steady_clock::now() >= deadline) return false;
    std::size_t done = 0;
    for (node* each : all) done += each->turn();
    if (done != 0 || condition()) continue;
    std::vector<pollfd> fds;
    time_point wake = deadline;
    for (node* each : all) {
      wake = each->tested().arm() ? std::min(wake, each->wake_time()) : time_point{};
      fds.push_back({each->event_fd(), POLLIN, 0});
    }
    const auto wait = std::max(duration{}, wake - steady_clock::now());
    const timespec timeout{wait / 1s, (wait % 1s).count()};
    ::ppoll(fds.data(), fds.size(), &timeout, nullptr);
  }
  return true;
}

}  // namespace

bytes numbered_frame(std::size_t number, std::size_t size) {
  bytes frame(size);
  std::uint64_t word = number;
  for (std::size_t at = 0; at < size; at += sizeof word, word += 0x9e3779b97f4a7c15)
    std::memcpy(frame.data() + at, &word, size - at < sizeof word ? size - at : sizeof word);
  return frame;
}

node::node(node_options options)
    : config_{std::move(options.config)},
      self_{identity::make(key_from_text(options.key))},
      log_{config_.log, "test"},
      epoll_{checked_descriptor(::epoll_create1(EPOLL_CLOEXEC), "create an epoll set")},
      next_number_{options.first_peer_number} {
  driver_ = options.make({config_, self_, log_, *this, *this, options.single_host, options.local_rank});
}

worker_address node::address() const {
  return {.id = self_.id,
          .host = self_.host,
          .tag_budget = config_.tag_budget,
          .mail_budget = config_.mail_budget,
          .parts = {{driver_->describe().name, {}, driver_->address()}}};
}

memory_registrar& node::regions() {
  if (!regions_) regions_ = driver_->as_remote_memory()->make_registrar(-1);
  return *regions_;
}

int node::number_of(worker_id id) {
  if (!numbers_.contains(id) || records_[numbers_[id]].closed) numbers_[id] = next_number_++;
  return numbers_[id];
}

int node::connect(const worker_address& to) {
  const int peer = number_of(to.id);
  link().connect(peer, to);
  return peer;
}

void node::close(int peer) {
  link().close(peer);
  records_[peer].closed = status{};
}

void node::forget(worker_id id) {
  records_.erase(numbers_.at(id));
  numbers_.erase(id);
}

send_result node::try_send(int peer, bytes_view frame) {
  const std::size_t head = std::min<std::size_t>(frame.size(), 5);
  const send_result result = link().try_send(peer, frame.first(head), frame.subspan(head));
  if (result != send_result::sent) records_[peer].awaits_drained = true;
  return result;
}

std::size_t node::turn() {
  ++turns;
  in_turn_ = true;
  if (now() >= wake_time_) wake_time_ = time_point::max();
  const std::size_t done = driver_->poll();
  std::array<epoll_event, 16> ready{};
  const auto count = static_cast<std::size_t>(std::max(0, ::epoll_wait(epoll_.get(), ready.data(), ready.size(), 0)));
  for (std::size_t i = 0; i < count; ++i) driver_->on_ready(ready[i].data.fd, ready[i].events);
  in_turn_ = false;
  return done + count;
}

void node::watch(int fd, std::uint32_t events) {
  epoll_event entry{.events = events, .data = {.fd = fd}};
  COMM_ASSERT(::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &entry) == 0 ||
              ::epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, fd, &entry) == 0);
}

void node::unwatch(int fd) {
  COMM_ASSERT(::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr) == 0);
}

int node::admit(worker_id id) {
  COMM_ASSERT(in_turn_);
  ++admissions;
  return refuses_all ? -1 : number_of(id);
}

node::record& node::reported(int peer) {
  COMM_ASSERT(in_turn_ && !records_[peer].closed);
  return records_[peer];
}

void node::on_frame(int peer, bytes_view frame) {
  reported(peer).frames.emplace_back(frame.begin(), frame.end());
}

void node::on_descriptor(int peer, bytes_view frame, descriptor fd) {
  COMM_ASSERT(fd && driver_->as_descriptor_link() != nullptr);
  on_frame(peer, frame);
}

void node::on_drained(int peer) {
  reported(peer).awaits_drained = false;
}

void node::on_closed(int peer, status reason) {
  reported(peer).closed = std::move(reason);
}

void node::on_transferred(std::uint64_t transfer, status outcome) {
  COMM_ASSERT(in_turn_ && !transfers.contains(transfer));
  transfers[transfer] = std::move(outcome);
}

void node::on_fallback(int peer, const std::string& carrier, const status& /*reason*/) {
  reported(peer).fallback = carrier;
}

void run_until(const nodes& all, const std::function<bool()>& condition) {
  if (!run(all, condition, steady_clock::now() + 40s)) FAIL("what the test waits for has not happened");
}

void run_for(const nodes& all, duration time) {
  const auto never = [] { return false; };
  run(all, never, steady_clock::now() + time);
}

void drain(const nodes& all, int peer) {
  const auto& to = (*all.front())[peer];
  run_until(all, [&] { return !to.awaits_drained || to.closed; });
  if (to.awaits_drained) FAIL("the peer was closed: " << to.closed.value_or(status{}).message());
}

void send(const nodes& all, int peer, bytes_view frame) {
  while (all.front()->try_send(peer, frame) == send_result::full) drain(all, peer);
}

void send_numbered(const nodes& all, int peer, std::size_t count, std::size_t size) {
  for (std::size_t i = 0; i < count; ++i) send(all, peer, numbered_frame(i, size));
  drain(all, peer);
}

std::pair<int, int> join(node& a, node& b) {
  const int to_b = a.connect(b.address());
  const int to_a = b.number_of(a.self().id);
  send({&a, &b}, to_b, numbered_frame(0, 1));
  run_until({&a, &b}, [&] { return !b[to_a].frames.empty(); });
  b[to_a].frames.clear();
  return {to_b, to_a};
}

std::size_t fill(node& sender, int peer, std::size_t size) {
  const auto drained = [&] { return !sender[peer].awaits_drained; };
  for (std::size_t count = 0;; ++count) {
    REQUIRE(count * size < std::size_t{1} << 30);
    while (sender.try_send(peer, numbered_frame(count, size)) == send_result::full)
      if (!run({&sender}, drained, steady_clock::now() + 200ms)) return count;
  }
}

void require_numbered(const node::record& from, std::size_t count, std::size_t size) {
  REQUIRE(from.frames.size() == count);
  for (std::size_t i = 0; i < count; ++i)
    if (from.frames[i] != numbered_frame(i, size)) FAIL("frame " << i << " is not what was sent");
}

void require_end(const nodes& all, int peer, errc code, std::string_view words) {
  const auto& closed = (*all.front())[peer].closed;
  run_until(all, [&] { return closed.has_value(); });
  const status reason = closed.value_or(status{});
  INFO(reason.message());
  REQUIRE(reason.code() == code);
  REQUIRE(reason.message().find(words) != std::string::npos);
}

std::size_t open_descriptors() {
  return static_cast<std::size_t>(std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {}));
}

}  // namespace comm::test
