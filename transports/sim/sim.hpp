#pragma once

#include <map>
#include <random>

#include "libcomm/driver.hpp"

namespace comm::detail {

/// A network for many workers on one thread. Its seed decides every delay, and its clock moves only when told to.
class sim_network final : public time_source {
public:
  struct options {
    std::uint64_t seed = 1;
    duration longest_delay = std::chrono::microseconds{50};
    std::size_t max_frame = 4096;
    /// Bytes on their way in one direction, past which the link is full.
    std::size_t capacity = 16384;
  };

  explicit sim_network(const options& shape) : shape_{shape}, random_{shape.seed} {}

  [[nodiscard]] time_point now() const noexcept override { return now_; }
  void advance_to(time_point when) noexcept { now_ = std::max(now_, when); }
  /// When the next frame or death arrives anywhere.
  [[nodiscard]] time_point next_arrival() const;

  /// The network must outlive it.
  std::unique_ptr<driver> make_driver(const driver_context& context);
  /// The worker is cut off as if its process had been killed: what it had sent arrives, then its death.
  void kill(worker_id victim);

private:
  class sim_driver;

  duration random_delay();

  options shape_;
  std::mt19937_64 random_;
  time_point now_ = time_point{} + std::chrono::hours{1};
  /// In the order of joining, because ids are random and must not decide anything.
  std::vector<sim_driver*> members_;
  std::map<worker_id, sim_driver*> by_id_;
};

}  // namespace comm::detail
