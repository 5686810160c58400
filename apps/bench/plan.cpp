#include "bench/plan.hpp"

#include <algorithm>
#include <cstdio>

#include <comm/status.hpp>

#include "bench/json_result.hpp"
#include "standard_output.hpp"

namespace bench {
namespace {

constexpr std::size_t batches = 9;
constexpr double shortest_batch = 0.04;

std::byte payload_byte(std::size_t index) {
  return static_cast<std::byte>(1 + index % 251);
}

struct metric {
  const char* name;
  double value;
};

metric metric_of(const std::string& test, double step, double bytes, int ranks) {
  if (test == "latency" || test == "handoff") return {"latency_us", 0.5e6 * step};
  if (test == "ring") return {"latency_us", 1e6 * step / ranks};
  if (test == "pipeline") return {"msgs_per_s", 1 / step};
  if (test == "rate") return {"msgs_per_s", window / step};
  if (test == "bandwidth" || test == "put" || test == "get") return {"mb_per_s", 1e-6 * bytes * window / step};
  return {"latency_us", 1e6 * step};
}

}  // namespace

void check_ranks(const options& chosen, int ranks) {
  if (chosen.needs_two_ranks && ranks != 2)
    throw comm::error{comm::errc::invalid_argument,
                      chosen.test + " needs 2 ranks, not " + std::to_string(ranks) + " (use comm-run -n 2)"};
}

plan::plan(options chosen, int ranks) : options_{std::move(chosen)}, ranks_{ranks} {
  check_ranks(options_, ranks);
}

batch plan::next() const {
  if (size_index_ == options_.sizes.size()) return {};
  return {options_.sizes[size_index_], steps_};
}

void plan::start() {
  cpu_at_start_ = std::clock();
  started_ = std::chrono::steady_clock::now();
}

void plan::stop() {
  const double took = std::chrono::duration<double>(std::chrono::steady_clock::now() - started_).count();
  cpu_share_ = static_cast<double>(std::clock() - cpu_at_start_) / CLOCKS_PER_SEC / took;
  if (warm_ || options_.test == "idle")
    seconds_per_step_.push_back(took / static_cast<double>(steps_));
  else if (took < shortest_batch)
    steps_ *= 2;
  else
    warm_ = true;
  // Reduce the steps if the machine has become busy since the warm-up.
  if (took > 10 * shortest_batch)
    steps_ = 1 + static_cast<std::uint64_t>(static_cast<double>(steps_) * shortest_batch / took);
  if (seconds_per_step_.size() < (options_.test == "idle" ? 1 : batches)) return;
  report();
  ++size_index_;
  steps_ = 1;
  warm_ = false;
  seconds_per_step_.clear();
}

void plan::report() {
  std::ranges::sort(seconds_per_step_);
  const auto bytes = static_cast<unsigned long long>(options_.sizes[size_index_]);
  const double step = seconds_per_step_[seconds_per_step_.size() / 2];
  const auto [name, value] = options_.test == "idle"
                                 ? metric{"cpu_percent", 100 * cpu_share_}
                                 : metric_of(options_.test, step, static_cast<double>(bytes), ranks_);
  if (options_.json) {
    std::puts(to_json({options_.test, options_.api, ranks_, bytes, {{name, value}}}, /*digits=*/4).c_str());
  } else {
    if (size_index_ == 0)
      std::printf("%s, %s API, %d ranks\n%12s %14s\n", options_.test.c_str(), options_.api.c_str(), ranks_, "bytes",
                  name);
    std::printf("%12llu %14.*f\n", bytes, value < 100 ? 3 : 0, value);
  }
  app::flush_standard_output();
}

comm::buffer payload(std::size_t size, comm::memory_kind kind) {
  comm::buffer data{size, {kind}};
  std::size_t index = 0;
  for (auto& each : data.writable()) each = payload_byte(index++);
  return data;
}

void check_payload(std::span<const std::byte> data, std::size_t size) {
  std::size_t index = 0;
  if (data.size() != size || !std::ranges::all_of(data, [&](std::byte each) { return each == payload_byte(index++); }))
    throw comm::error{comm::errc::mismatch, "a message of " + std::to_string(size) + " bytes arrived damaged"};
}

void touch_ends(const comm::buffer& data) {
  if (!data.empty() && (data.view().front() != payload_byte(0) || data.view().back() != payload_byte(data.size() - 1)))
    throw comm::error{comm::errc::mismatch, "a shared buffer arrived damaged"};
}

}  // namespace bench
