// The least that a driver needs around it: an epoll loop, and a record of what it reports.
#pragma once

#include <functional>
#include <map>

#include "libcomm/driver.hpp"

namespace comm::test {

using namespace comm::detail;
using namespace std::chrono_literals;

/// Each test program defines these for the driver that it is about.
std::unique_ptr<driver> make_tested_driver(const driver_context& context);
settings tested_settings();

struct node_options {
  settings config = tested_settings();
  std::string key = "the job's key";
  bool single_host = true;
  int local_rank = 0;
  int first_peer_number = 0;
  std::function<std::unique_ptr<driver>(const driver_context&)> make = make_tested_driver;
};

/// Frame `number` of a stream in which any loss, repeat or damage shows.
bytes numbered_frame(std::size_t number, std::size_t size);

class node final : driver_host, driver_events {
public:
  struct record {
    std::vector<bytes> frames;
    std::optional<status> closed;
    bool awaits_drained = false;
    /// The carrier that the link has fallen back to.
    std::string fallback;
  };

  explicit node(node_options options = {});
  node(const node&) = delete;
  node& operator=(const node&) = delete;
  ~node() { driver_.reset(); }

  [[nodiscard]] worker_address address() const;
  [[nodiscard]] const identity& self() const { return self_; }
  driver& tested() { return *driver_; }
  detail::link& link() { return *driver_->as_link(); }
  /// The registrar for memory that any peer may access. It outlives the driver.
  memory_registrar& regions();

  /// The present peer number of a worker. It gets a new one once the old one is closed.
  int number_of(worker_id id);
  int connect(const worker_address& to);
  void close(int peer);
  /// Drops the record of a closed peer.
  void forget(worker_id id);
  send_result try_send(int peer, bytes_view frame);
  record& operator[](int peer) { return records_[peer]; }

  /// One poll and one look at the descriptors. Gives the number of things done.
  std::size_t turn();
  [[nodiscard]] int event_fd() const { return epoll_.get(); }
  [[nodiscard]] time_point wake_time() const { return wake_time_; }

  bool refuses_all = false;
  std::size_t admissions = 0;
  std::size_t turns = 0;
  std::map<std::uint64_t, status> transfers;

private:
  void watch(int fd, std::uint32_t events) override;
  void unwatch(int fd) override;
  void poll_at(time_point when) override { wake_time_ = std::min(wake_time_, when); }
  [[nodiscard]] time_point now() const override { return std::chrono::steady_clock::now(); }

  int admit(worker_id id) override;
  void on_frame(int peer, bytes_view frame) override;
  void on_descriptor(int peer, bytes_view frame, descriptor fd) override;
  void on_drained(int peer) override;
  void on_closed(int peer, status reason) override;
  void on_transferred(std::uint64_t transfer, status outcome) override;
  void on_fallback(int peer, const std::string& carrier, const status& reason) override;
  record& reported(int peer);

  settings config_;
  identity self_;
  logger log_;
  descriptor epoll_;
  time_point wake_time_ = time_point::max();
  bool in_turn_ = false;
  std::map<worker_id, int> numbers_;
  std::map<int, record> records_;
  int next_number_;
  std::unique_ptr<memory_registrar> regions_;
  std::unique_ptr<driver> driver_;
};

using nodes = std::vector<node*>;

/// Turns the nodes, and sleeps whenever their drivers allow it, so a lost wake-up ends in a failed test.
void run_until(const nodes& all, const std::function<bool()>& condition);
void run_for(const nodes& all, duration time);

/// Sends from the first node, waiting for `on_drained` when it is full.
void send(const nodes& all, int peer, bytes_view frame);
void drain(const nodes& all, int peer);
void send_numbered(const nodes& all, int peer, std::size_t count, std::size_t size);
/// Connects two nodes of this process, and gives the number that each has for the other.
std::pair<int, int> join(node& a, node& b);
/// Sends numbered frames until no more have been taken for a while, and gives their number.
std::size_t fill(node& sender, int peer, std::size_t size);

/// Checks that exactly the first `count` numbered frames of that size have come.
void require_numbered(const node::record& from, std::size_t count, std::size_t size);
/// Waits for the peer's end, and checks its code and a part of its message.
void require_end(const nodes& all, int peer, errc code, std::string_view words = "");

std::size_t open_descriptors();

}  // namespace comm::test
