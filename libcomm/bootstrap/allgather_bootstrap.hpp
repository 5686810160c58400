#pragma once

#include "libcomm/bootstrap/bootstrap.hpp"
#include "libcomm/bootstrap/rank_info.hpp"

namespace comm::detail {

/// The base of backends that offer only a rank, a size and an allgather. A first allgather of each rank's host, CPUs
/// and key share gives the rest of the placement.
class allgather_bootstrap : public bootstrap {
public:
  [[nodiscard]] const placement& where() const noexcept final { return where_; }
  std::vector<bytes> exchange(bytes_view record) override;
  void goodbye() noexcept override {}
  void abort(abort_role /*role*/) noexcept override {}

protected:
  /// Gives every rank's record, by rank. Called twice.
  virtual std::vector<bytes> allgather(bytes_view record) = 0;
  /// Called after the second `allgather`.
  virtual void disconnect() {}

  /// Runs the first `allgather`. The job key derives from `secret` and a random share from each rank, so it is new in
  /// each run. Without a secret, anyone who can read the exchange can compute it.
  void exchange_rank_info(std::string launcher, int rank, int size, const secret_key& secret = {});
  /// The second half of that, for a backend that gathers the `rank_info` records itself. `known` has the secret as its
  /// key. Gives the records, decoded.
  std::vector<rank_info> place(placement known, const rank_info& mine, const std::vector<bytes>& records);

private:
  placement where_;
};

}  // namespace comm::detail
