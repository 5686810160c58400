// Every collective in every form, each with its result as one process would work it out.
#pragma once

#include <comm/team.hpp>

#include <memory>
#include <string>

namespace comm::test {

/// One rank's part in some collectives that are all in flight at once.
class trials {
public:
  /// Starts them. A share has about `count` elements of 16 bytes, or twice as many of 8.
  trials(const team& members, std::size_t count, int root);
  trials(trials&&) noexcept;
  ~trials();

  [[nodiscard]] bool ready() const;
  /// Waits for them, and compares every output.
  void check();

private:
  class runs;

  std::unique_ptr<runs> runs_;
};

/// The count from which a team of this size cuts its data into shares.
std::size_t large_count(int ranks);

/// Numbers whose sum depends on the order of the additions.
std::vector<double> awkward_terms(int rank, std::size_t count);

}  // namespace comm::test
