#pragma once

#include <map>
#include <set>

#include "transports/ofi/exposures.hpp"
#include "transports/ofi/fragments.hpp"

namespace comm::detail::ofi {

/// Gets and puts, by RMA. The owner's guard word is read before each, unless the key `stays_readable`, and after a get.
///
/// Large ones use the caller's memory itself. libfabric cannot cancel an RMA that has been posted, except by closing
/// its endpoint. So gets and puts each start from an endpoint of their own, which is replaced if a transfer that has
/// failed does not leave the memory by itself. That also keeps a bad access, which drops its connection, away from
/// frames.
class transfer_engine {
public:
  enum class direction : std::uint8_t { get, put };

  transfer_engine(fabric& owner, registration_cache& cache, const driver_context& context);
  transfer_engine(const transfer_engine&) = delete;
  transfer_engine& operator=(const transfer_engine&) = delete;
  ~transfer_engine() { stop(); }

  /// Transfers with a peer wait until this has been called.
  void open(int peer, destination to, remote_place guards);
  /// Fails the peer's unfinished transfers.
  void abandon(int peer, const status& reason);
  void forget(int peer, const status& reason);
  void start(const remote_memory::transfer& work, direction way);
  void give_up(std::uint64_t id);
  void reject(const remote_memory::transfer& work, status reason);
  /// Ends all transfers, and reports none.
  void stop();

  /// Takes completions, posts what can be posted, and reports what has ended. Gives the number of things done.
  std::size_t advance();
  [[nodiscard]] bool needs_advance() const noexcept { return !jobs_.empty() || !ended_.empty() || is_woken_; }
  /// False if the descriptor is not the engine's.
  bool on_ready(int fd);
  /// False if `advance` has work now.
  bool arm();
  [[nodiscard]] bool is_busy() const noexcept { return !jobs_.empty(); }
  /// A number that grows unless the fabric holds up the peer's transfers; nothing if there are none.
  std::optional<std::uint64_t> progress_with(int peer);

private:
  enum class stage : std::uint8_t { check_before, move, check_after };

  struct job {
    remote_memory::transfer work;
    direction way;
    stage now = stage::check_before;
    /// The data does not pass through fragments.
    bool is_direct = false;
    shared_registration local;
    std::size_t posted_bytes = 0;
    /// A put has yet to post the read that shows that it has landed.
    bool owes_read = false;
    std::size_t in_flight = 0;
    int failed_checks = 0;
    /// Why the data did not move, unless the guard turns out to have been withdrawn.
    status failure;
    /// It has failed, and only waits for the provider to leave the memory.
    bool is_cancelled = false;

    [[nodiscard]] bool wants_to_post() const noexcept;
    [[nodiscard]] bool is_moving() const noexcept { return now == stage::move && in_flight != 0; }
  };

  struct target {
    destination to;
    remote_place guards;
    /// By direction.
    std::array<std::size_t, 2> fragments_held{};
    std::uint64_t progress = 0;
    /// Gives the provider time to replace a connection that has failed.
    time_point paused_until{};
    /// By direction: jobs that may have something to post, the oldest first.
    std::array<std::set<std::uint64_t>, 2> ready;
    /// All its unfinished jobs.
    std::set<std::uint64_t> jobs;
  };

  /// Where the transfers of one direction start. It opens on first use.
  struct lane {
    lane(fabric& owner, driver_host& host);

    fabric_endpoint port;
    fragment_pool pool;
    std::size_t cancelled_jobs = 0;
    /// When it closes, if it still has cancelled jobs.
    time_point deadline;
    /// Lanes that cannot close form a list, by which a leak checker can reach them.
    lane* left_open_before = nullptr;
  };

  using job_map = std::map<std::uint64_t, job>;

  std::unique_ptr<lane>& lane_of(direction way) noexcept { return lanes_[static_cast<std::size_t>(way)]; }
  [[nodiscard]] bool is_overdue(direction way);
  void replace_if_overdue(direction way);
  void close_lane(direction way);
  void outwait_reads();

  std::size_t serve(target& peer);
  /// False if the peer has to wait.
  bool post_next(job_map::iterator which, target& peer);
  void choose_buffer(job& which, const lane& from);
  static ssize_t post(const job& which, const target& peer, lane& from, fragment& piece);
  void finish_piece(direction way, fragment& piece, std::int64_t failure);
  void on_checked(job_map::iterator which, const fragment& piece, std::int64_t failure);
  void on_moved(job_map::iterator which, const fragment& piece, std::int64_t failure);
  void resume(job_map::iterator which);
  void cancel(job_map::iterator which, const status& reason);
  void unlist(job_map::iterator which);
  void end(job_map::iterator which, status outcome);

  fabric& fabric_;
  registration_cache& cache_;
  driver_context context_;
  std::array<std::unique_ptr<lane>, 2> lanes_;
  std::unordered_map<int, target> targets_;
  /// Peers that have ready jobs.
  std::set<int> waiting_;
  /// By a number of the engine's own, which a late completion can never mistake for a newer job's.
  job_map jobs_;
  std::unordered_map<std::uint64_t, job_map::iterator> by_transfer_id_;
  std::uint64_t last_job_ = 0;
  std::vector<std::pair<std::uint64_t, status>> ended_;
  /// A lane has work that is no transfer's, such as the end of a connection.
  bool is_woken_ = false;
};

}  // namespace comm::detail::ofi
