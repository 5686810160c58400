#pragma once

#include <map>
#include <set>

#include "transports/ofi/exposures.hpp"
#include "transports/ofi/fragments.hpp"

namespace comm::detail::ofi {

/// Gets and puts, by RMA. Each reads the owner's guard word first, and a get reads it again at the end.
///
/// The data passes through registered fragments. libfabric cannot cancel an RMA that has been posted, so this is
/// what lets a transfer with a lost or stopped peer fail at once, with the caller's memory safe from late data.
class transfer_engine {
public:
  enum class direction : std::uint8_t { get, put };

  transfer_engine(fabric& owner, const driver_context& context);

  /// Transfers with a peer wait until this has been called.
  void open(int peer, destination to, remote_place guards);
  /// Fails the peer's unfinished transfers.
  void abandon(int peer, const status& reason);
  void forget(int peer, const status& reason);
  void start(const remote_memory::transfer& work, direction way);
  void give_up(std::uint64_t id);
  void reject(const remote_memory::transfer& work, status reason);

  void on_completion(fragment& used, const queue_entry& result);
  /// Posts what can be posted, and reports what has ended. Gives the number of things done.
  std::size_t advance();
  [[nodiscard]] bool is_busy() const noexcept { return !jobs_.empty(); }
  [[nodiscard]] bool has_reports() const noexcept { return !ended_.empty(); }

private:
  enum class stage : std::uint8_t { check_before, move, check_after };

  struct job {
    remote_memory::transfer work;
    direction way;
    stage now = stage::check_before;
    std::size_t posted_bytes = 0;
    std::size_t in_flight = 0;
    int failed_checks = 0;
    /// Why the data did not move, unless the guard turns out to have been withdrawn.
    status failure;

    [[nodiscard]] bool wants_to_post() const noexcept;
  };

  struct target {
    destination to;
    remote_place guards;
    std::size_t fragments_held = 0;
    /// Gives the provider time to replace a connection that has failed.
    time_point paused_until{};
    /// Jobs that may have something to post, the oldest first.
    std::set<std::uint64_t> ready;
    /// All its unfinished jobs.
    std::set<std::uint64_t> jobs;
  };

  using job_map = std::map<std::uint64_t, job>;

  std::size_t serve(target& peer);
  /// False if the peer has to wait.
  bool post_next(job_map::iterator which, target& peer);
  ssize_t post(const job& which, const target& peer, fragment& piece);
  void on_checked(job_map::iterator which, const fragment& piece, std::int64_t failure);
  void on_moved(job_map::iterator which, const fragment& piece, std::int64_t failure);
  void finish_piece(fragment& piece, std::int64_t failure);
  void resume(job_map::iterator which);
  void end(job_map::iterator which, status outcome);

  fabric& fabric_;
  driver_context context_;
  fragment_pool pool_;
  std::unordered_map<int, target> targets_;
  /// Peers that have ready jobs.
  std::set<int> waiting_;
  /// By a number of the engine's own, which a late completion can never mistake for a newer job's.
  job_map jobs_;
  std::unordered_map<std::uint64_t, job_map::iterator> by_transfer_id_;
  std::uint64_t last_job_ = 0;
  std::vector<std::pair<std::uint64_t, status>> ended_;
};

}  // namespace comm::detail::ofi
