#pragma once

#include <thread>

#include <comm/job.hpp>

#include "actors/loop/loop_actor.hpp"
#include "actors/mail/actor_directory.hpp"
#include "actors/node/introducer.hpp"
#include "actors/node/peer_directory.hpp"
#include "libcomm/bootstrap/bootstrap.hpp"
#include "libcomm/driver.hpp"

namespace comm::detail {

class worker_actor;
class endpoint_actor;
class member;

enum class turned_by {
  /// Whichever one thread uses the worker at the time.
  application,
  /// One thread for good; the others reach the actors by mail.
  library,
};

struct node_options {
  settings config;
  /// Nothing for a worker outside any job.
  std::optional<placement> where;
  turned_by turner = turned_by::application;
  actor_host::options host;
  type_list types;
  /// Lets `comm-top` see it.
  bool publishes_stats = false;
  /// For simulation: the clock, and the one driver to use.
  const time_source* time = nullptr;
  std::function<std::unique_ptr<driver>(const driver_context&)> only_driver;
};

/// One worker with its loop and its actors. It holds them together and routes the public classes' calls to them;
/// the state is theirs.
class node final : public dispatcher {
public:
  static constexpr const char* simulated_launcher = "simulation";

  /// Throws `comm::error`.
  explicit node(node_options options);
  node(const node&) = delete;
  node& operator=(const node&) = delete;
  ~node();

  // Any thread
  [[nodiscard]] const settings& config() const noexcept override { return config_; }
  [[nodiscard]] const identity& self() const noexcept { return self_; }
  [[nodiscard]] const logger& log() const noexcept { return log_; }
  [[nodiscard]] const placement& where() const noexcept { return where_; }
  /// A bare worker's peers may be anywhere.
  [[nodiscard]] bool single_host() const noexcept { return in_job_ && where_.local_size == where_.size; }
  [[nodiscard]] bool spans_hosts() const noexcept { return where_.local_size != where_.size; }
  /// A simulated rank must start no thread and read no real clock, and only its simulation may turn it.
  [[nodiscard]] bool is_simulated() const noexcept { return is_simulated_; }
  /// Without the guest key.
  [[nodiscard]] const worker_address& address() const noexcept { return address_; }
  [[nodiscard]] const loop_home& home() const noexcept { return home_; }
  [[nodiscard]] loop& turns() const noexcept { return *home_.turns; }
  [[nodiscard]] actor_host& host() const noexcept { return *home_.host; }
  [[nodiscard]] worker_actor& worker() const noexcept { return *worker_; }
  [[nodiscard]] peer_directory& peers() noexcept { return peers_; }
  [[nodiscard]] actor_directory& actors() noexcept { return actors_; }
  [[nodiscard]] const communicator& all_peers() const noexcept { return all_peers_; }
  [[nodiscard]] bool is_turned_by_application() const noexcept { return turner_ == turned_by::application; }
  /// The rank that this worker serves, if any.
  member* rank = nullptr;

  /// Made on first use, which also connects.
  endpoint_actor& endpoint(int peer) {
    const auto index = static_cast<std::size_t>(peer);
    if (turns().is_current() && index < known_endpoints_.size() && known_endpoints_[index] != nullptr)
      return *known_endpoints_[index];
    return find_or_make_endpoint(peer);
  }
  /// Keeps a scope for the worker's life.
  const communicator& add_scope(communicator members);
  /// Call before using the worker from outside. If the application turns it, the caller becomes its thread.
  void enter() noexcept {
    if (is_turned_by_application()) turns().claim();
  }

  request_state* submit(request_state& request) override;
  void interrupt(const ticket& which, errc why) override;
  void abandon(request_state& request) override;
  void turn_once() override;
  void refuse_hopeless_wait() override;
  void wait(const request_state& request) override;
  region expose(std::span<const std::byte> memory, permission mode) override;
  [[nodiscard]] int find_peer(worker_id id) const override { return peers_.find(id); }
  [[nodiscard]] int peer_count() const override { return peers_.count(); }

  // On the loop
  [[nodiscard]] introducer& introductions() noexcept { return introductions_; }
  void for_each_endpoint(const std::function<void(endpoint_actor&)>& visit);
  void count_connecting(int change) noexcept { connecting_ += change; }
  [[nodiscard]] bool is_connecting() const noexcept { return connecting_ != 0; }
  [[nodiscard]] bool is_open() const noexcept { return closed_.ok(); }
  [[nodiscard]] const status& closed_reason() const noexcept { return closed_; }
  [[nodiscard]] bool has_transports() const noexcept { return has_transports_; }
  void warn_once(const std::string& text);
  /// Throws `errc::would_deadlock` inside a handler or callback.
  void refuse_nesting(const char* call) const;

  /// Fails all that is pending, and drops every connection. Users' actors can still run afterwards.
  void close();

private:
  endpoint_actor& find_or_make_endpoint(int peer);
  void route(request_state& request);
  void start_slowly(request_state& request);
  void finish_fully(request_state& request) override;
  void wake_distant_waiters();
  void wait_from_afar(const request_state& request);
  void settle();
  void open_view(const node_options& options);

  settings config_;
  bool in_job_;
  placement where_;
  bool is_simulated_ = where_.launcher == simulated_launcher;
  turned_by turner_;
  identity self_;
  logger log_;
  time_source real_time_;
  loop_home home_;
  peer_directory peers_;
  actor_directory actors_;
  communicator all_peers_;
  worker_address address_;
  actor_ref<worker_actor> worker_;

  std::mutex mutex_;
  std::map<int, actor_ref<endpoint_actor>> endpoints_;
  std::deque<communicator> scopes_;

  // The loop's own
  introducer introductions_{*this};
  std::vector<endpoint_actor*> known_endpoints_;
  int connecting_ = 0;
  bool warned_ = false;
  bool has_transports_ = true;
  status closed_;
  /// Counts completions while another thread waits.
  std::atomic<std::uint32_t> endings_{0};
};

}  // namespace comm::detail
