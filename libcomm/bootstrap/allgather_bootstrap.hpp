#pragma once

#include "libcomm/bootstrap/bootstrap.hpp"

namespace comm::detail {

/// A way to start that offers only a rank, a size and an allgather. The rest of the placement comes from a first
/// round, in which the ranks introduce themselves.
class allgather_bootstrap : public bootstrap {
public:
  [[nodiscard]] const placement& where() const noexcept final { return where_; }
  std::vector<bytes> exchange(bytes_view record) final;
  void goodbye() noexcept override {}
  void abort(int /*exit_code*/) noexcept override {}

protected:
  /// Gives every rank's record, by rank. Called twice.
  virtual std::vector<bytes> allgather(bytes_view record) = 0;
  /// Called after the second `gather`.
  virtual void disconnect() {}

  /// Calls `gather`. The job's key is made from `secret` and a random share from each rank, so it is new in each
  /// run. Without a secret, it is as private as the exchange.
  void exchange_rank_info(std::string launcher, int rank, int size, const secret_key& secret = {});

private:
  placement where_;
};

}  // namespace comm::detail
