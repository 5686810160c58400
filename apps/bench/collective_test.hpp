// The barrier, allreduce and bcast tests, shared by the worker API and the tag API.
#pragma once

#include <algorithm>

#include <comm/team.hpp>

#include "bench/plan.hpp"

namespace bench {

class collective_test {
public:
  static bool is_named(const std::string& test) { return test == "barrier" || test == "allreduce" || test == "bcast"; }

  collective_test(comm::team team, const std::string& test, std::size_t bytes)
      : team_{team},
        reduces_{test == "allreduce"},
        broadcasts_{test == "bcast"},
        terms_(reduces_ ? bytes / sizeof(double) : 0, team.rank() + 1),
        sums_(terms_.size()),
        message_{payload(broadcasts_ ? bytes : 0)} {}

  /// A broadcast is followed by a barrier.
  [[nodiscard]] int calls_per_step() const { return broadcasts_ ? 2 : 1; }

  comm::operation<comm::done> next_call() {
    if (reduces_) return team_.allreduce(terms_, sums_, comm::sum);
    return broadcasts_ && calls_++ % 2 == 0 ? team_.broadcast(message_.writable(), 0) : team_.barrier();
  }

  void clear() {
    std::ranges::fill(sums_, 0);
    if (team_.rank() != 0) std::ranges::fill(message_.writable(), std::byte{});
  }

  /// Throws `comm::error` if a result is wrong.
  void check() const {
    check_payload(message_.view(), message_.size());
    if (std::ranges::count(sums_, team_.size() * (team_.size() + 1.0) / 2) != std::ssize(sums_))
      throw comm::error{comm::errc::mismatch, "an allreduce gave a wrong sum"};
  }

private:
  comm::team team_;
  bool reduces_;
  bool broadcasts_;
  std::vector<double> terms_;
  std::vector<double> sums_;
  comm::buffer message_;
  std::uint64_t calls_ = 0;
};

}  // namespace bench
