#pragma once

#include <comm/team.hpp>

#include <memory>
#include <string_view>

namespace comm::test {

/// Ranks on made-up hosts, all on this thread, with a seeded network and a virtual clock.
class simulated_job {
public:
  struct options {
    /// A letter for each rank, which names its host.
    std::string_view hosts;
    bool crowded = false;
    std::uint64_t seed = 1;
  };

  explicit simulated_job(const options& shape);
  ~simulated_job();

  [[nodiscard]] int size() const;
  [[nodiscard]] team world(int rank) const;
  /// False if `limit` of virtual time passes first.
  bool run_until(const std::function<bool()>& done, duration limit = std::chrono::seconds{20});
  void kill(int rank);
  /// The rank's loop no longer turns, as if it were stopped or computing.
  void pause(int rank);

private:
  struct parts;

  std::unique_ptr<parts> parts_;
};

}  // namespace comm::test
