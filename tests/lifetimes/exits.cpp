// Ranks that leave `main` in various ways: lifetimes-exits WAY.
#include <memory>
#include <string_view>
#include <thread>

#include <comm/control.hpp>
#include <comm/job.hpp>

namespace {

std::unique_ptr<comm::job> global_job;

int in_a_global() {
  global_job = std::make_unique<comm::job>();
  int ranks = 1;
  global_job->team().allreduce(ranks, comm::sum).wait();
  return ranks == global_job->team().size() ? 0 : 2;
}

/// Rank 1 gives up at once, and the others die of the failure that this causes them.
int early() {
  const comm::job rank;
  if (rank.team().rank() == 1) return 3;
  rank.team().recv(1, 0).wait();
  return 0;
}

/// The job is aborted, and `main` does not look at the outcome.
int unaware(int status) {
  const comm::job rank;
  comm::abort(rank.team(), "it went wrong");
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view way = argc > 1 ? argv[1] : "";
  if (way == "global") return in_a_global();
  if (way == "early") return early();
  if (way == "slow") {
    const int status = early();
    std::this_thread::sleep_for(std::chrono::milliseconds{800});
    return status;
  }
  return unaware(way == "unaware" ? 0 : 5);
}
