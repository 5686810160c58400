// What is measured, in what batches, and how it is reported.
#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>
#include <span>
#include <string>
#include <vector>

#include <comm/team.hpp>

namespace bench {

/// Messages, puts or gets in one step of the streaming tests.
inline constexpr int window = 64;

struct options {
  std::string test;
  std::string api = "actor";
  std::vector<std::uint64_t> sizes;
  bool json = false;
  bool needs_two_ranks = false;
};

/// The message size and the number of steps. Zero steps ends the test.
struct batch {
  std::uint64_t bytes = 0;
  std::uint64_t steps = 0;
};

/// Drives a test on rank 0. For each size it warms up by doubling the steps until a batch lasts about 50 ms, and then
/// prints the median of 9 batches.
class plan {
public:
  plan(options chosen, int ranks);

  [[nodiscard]] batch next() const;
  void start();
  void stop();

private:
  void report();

  options options_;
  int ranks_;
  std::size_t size_index_ = 0;
  std::uint64_t steps_ = 1;
  bool warm_ = false;
  std::vector<double> seconds_per_step_;
  std::chrono::steady_clock::time_point started_;
  std::clock_t cpu_at_start_ = 0;
  double cpu_share_ = 0;
};

/// The bytes that every test sends.
comm::buffer payload(std::size_t size, comm::memory_kind kind = comm::memory_kind::heap);

/// Throws `comm::error` unless `data` is the payload of that size.
void check_payload(std::span<const std::byte> data, std::size_t size);

/// Reads and checks the first and last byte, as the receiver of a shared buffer does.
void touch_ends(const comm::buffer& data);

/// Throws `comm::error` if the test is not for that many ranks.
void check_ranks(const options& chosen, int ranks);

/// Surveys always use a worker that the program drives itself.
inline bool is_survey(const std::string& test) {
  return test == "spread" || test == "wakeup" || test == "footprint";
}
void run_survey(const comm::team& team, const options& chosen);

inline bool is_keyed(const std::string& test) {
  return test == "keyed" || test == "keys" || test == "failover";
}
int run_keyed(const options& chosen);

int run_pipeline(const options& chosen);
int run_mail_histogram(const options& chosen);
int run_on_worker(const options& chosen);
int run_in_actors(const options& chosen);

}  // namespace bench
