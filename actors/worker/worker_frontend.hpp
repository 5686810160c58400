#pragma once

#include <comm/worker.hpp>

#include "actors/worker/worker_actor.hpp"

namespace comm::detail {

class collective_actor;
class job_supervisor;
class membership_actor;
class roster;
class services_actor;
struct keyed_home;

/// How the actors of a rank reach their worker, and the two tables that all of them read.
struct worker_ref {
  actor_ref<worker_actor> actor;
  std::shared_ptr<peer_table> peers;
  std::shared_ptr<actor_directory> directory;

  /// On the loop. Throws `comm::error`. The caller sends it to the worker with `msg::add_transport`.
  [[nodiscard]] opened_transport open_transport(const runtime_ptr& shared, const driver_factory& make) const {
    return transport_actor::open(shared, peers, recipient<transport_events>{*actor}, make);
  }
};

struct worker_options {
  runtime_options runtime;
  turned_by turner = turned_by::application;
  type_list types;
  /// For simulation: the drivers to use in place of the registered ones.
  std::vector<driver_factory> drivers;
};

/// The owner of a worker actor, behind the public classes. It turns their calls into messages, and waits for the
/// worker's exit. No actor knows it but as the `loop_dispatcher` that delivers completions.
class worker_frontend final : public loop_dispatcher {
public:
  /// Where a team's calls go. Null for a worker outside any job.
  struct rank_actors {
    collective_actor* collectives = nullptr;
    membership_actor* membership = nullptr;
    services_actor* services = nullptr;
    const roster* ranks = nullptr;
    job_supervisor* supervisor = nullptr;
    keyed_home* keys = nullptr;
  };

  static worker_frontend& of(const messenger& peers) {
    return static_cast<worker_frontend&>(loop_dispatcher::of(peers));
  }

  /// Throws `comm::error`.
  explicit worker_frontend(worker_options options);
  worker_frontend(const worker_frontend&) = delete;
  worker_frontend& operator=(const worker_frontend&) = delete;
  ~worker_frontend();

  // Any thread
  [[nodiscard]] const worker_ref& worker() const noexcept { return worker_; }
  [[nodiscard]] const communicator& all_peers() const noexcept { return all_peers_; }
  rank_actors rank;
  /// How often it has been called with that name before. It tells the runs of a pipeline apart.
  std::uint64_t count_start(const std::string& name) {
    const std::lock_guard lock{starts_mutex_};
    return starts_[name]++;
  }

  request_state* submit(request_state& request) override;
  void interrupt(const ticket& which, errc why) override;
  void cancel(request_state& request) override;
  void abandon(request_state& request) override;
  void wait(request_state& request) override;
  void wait_any(std::span<request_state* const> requests) override;
  bool access_at_once(const access_draft& draft, int& peer) override;
  bool send_at_once(int peer, std::uint32_t context, std::uint64_t tag, bytes_view data, caller_kind caller) override;
  region expose(std::span<const std::byte> memory, container_ref container, permission mode) override;
  [[nodiscard]] int find_peer(worker_id id) const override { return worker_.peers->find(id); }
  [[nodiscard]] int job_rank_of(int peer) const override { return worker_.peers->rank_of(peer); }
  [[nodiscard]] int peer_count() const override { return worker_.peers->count(); }

  /// Fails all that is pending, and drops every connection. Users' actors can still run afterwards.
  void close();
  /// Turns the loop until it has nothing to do.
  void settle();

private:
  template <class Message>
  void send(Message message);
  [[gnu::noinline]] void submit_from_afar(request_state& request);
  /// Sees to it that a request which borrows memory cannot outlive that. See lending.cpp.
  void secure_loan(request_state& request);
  [[gnu::noinline]] void secure_loan_slowly(request_state& request);
  /// For one that no actor gets the completion of.
  void secure_callers_loan(request_state& request);
  /// The actor whose end withdraws memory that is being exposed; null for none. Throws for a local variable.
  std::shared_ptr<const void> secure_region(const loan& memory);
  /// Has a region in a variable of a task end with that task.
  void withdraw_with_task(const loan& memory, const region& exposed, std::weak_ptr<const void> lender);
  region expose_on_loop(std::span<const std::byte> memory, permission mode, std::shared_ptr<const void> lender);
  [[gnu::noinline]] void count_access();
  [[gnu::noinline]] void prepare_accesses(worker_id owner);
  void take_memory_back(request_state& request);
  void open_transports();

  worker_ref worker_;
  communicator all_peers_{this};
  /// The owner of the region last accessed at once, and its number.
  std::pair<worker_id, int> last_owner_{0, -1};
  int accesses_to_turn_ = 0;
  std::uint64_t accesses_started_ = 0;
  /// Once the worker closes, nothing may turn the loop for another thread's request.
  std::mutex closing_mutex_;
  status closed_;
  std::mutex starts_mutex_;
  std::map<std::string, std::uint64_t> starts_;
};

struct worker_access {
  static worker make(std::shared_ptr<worker_frontend> frontend) noexcept { return worker{std::move(frontend)}; }
};

/// A handle for a communicator that lasts as long as its worker. Copying it counts nothing.
inline std::shared_ptr<const communicator> unowned(const communicator& members) noexcept {
  return {std::shared_ptr<void>{}, &members};
}

}  // namespace comm::detail
