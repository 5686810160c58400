// Tests whose body runs in several real processes. The test program starts itself under comm-run, and each copy runs
// just the calling test case as one rank. A rank always enters the case's first call, so a loop must pass the same
// body each time, and leave if `is_rank()`. CTest picks the transports, by the environment.
#pragma once

#include <doctest/doctest.h>

#include <comm/job.hpp>

#include "tests/support/process.hpp"

namespace comm::test {

struct ranks_options {
  int ranks = 2;
  std::map<std::string, std::string> environment;
  /// Passes --keep-going.
  bool keep_going = false;
  /// The ranks that reach the end of the body; by default all, and the job must then succeed.
  std::optional<int> survivors;
  /// Words before the program, such as `unshare --pid --fork`.
  command wrapper;
};

/// Whether this process is one of the copies.
bool is_rank();
/// The copy's rank, which it knows before it joins the job.
int own_rank();

/// Whether `COMM_TRANSPORTS` lets this run use the driver within a host.
bool uses(std::string_view driver);

/// Fails for a failed check, a crash or a sanitizer's report in any rank, even one that was meant to die.
void check_no_fault(const outcome& job);

/// Runs `body` in every rank, and fails unless all their checks hold. Gives the job's outcome in the test's own
/// process, and nothing in the ranks.
std::optional<outcome> in_processes(const ranks_options& options, const std::function<void()>& body);

/// The same, with a `comm::job` made for the body.
std::optional<outcome> in_job(const ranks_options& options, const std::function<void(team)>& body);

/// Ends this process as `kill -9` would.
[[noreturn]] void die();

/// Bytes that depend on the seed and on their place.
std::vector<std::byte> pattern(std::size_t size, std::uint64_t seed = 0);

}  // namespace comm::test
