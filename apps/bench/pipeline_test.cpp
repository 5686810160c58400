// Items through a source on rank 0, a map on rank 1 and a sink on rank 0, timed at the sink as they flow.
#include <atomic>

#include <comm/pipeline.hpp>

#include "bench/plan.hpp"

namespace bench {
namespace {

/// The timer that rank 0's source and sink share.
class stopwatch {
public:
  stopwatch(const options& chosen, int ranks) : conduct_{chosen, ranks} {}

  /// Called on the source's thread.
  [[nodiscard]] bool is_over(std::size_t size_index) const { return sizes_done_ > size_index; }

  void count_item(std::size_t size_index) {
    if (left_ > 1) return static_cast<void>(--left_);
    if (is_over(size_index)) return;
    const std::uint64_t bytes = conduct_.next().bytes;
    if (std::exchange(left_, 0) == 1) conduct_.stop();
    if (conduct_.next().steps == 0 || conduct_.next().bytes != bytes) return static_cast<void>(++sizes_done_);
    left_ = conduct_.next().steps;
    conduct_.start();
  }

private:
  plan conduct_;
  std::atomic<std::size_t> sizes_done_{0};
  /// On a cache line of its own, away from what the source reads.
  alignas(64) std::uint64_t left_ = 0;
};

comm::plan numbers_plan(const std::shared_ptr<stopwatch>& watch, std::size_t index) {
  return comm::source("source",
                      [=, next = std::int64_t{0}]() mutable {
                        return watch->is_over(index) ? std::nullopt : std::optional{next++};
                      })
      .map("map", [](std::int64_t number) { return number + 1; })
      .sink("sink", [=, last = std::int64_t{0}](std::int64_t number) mutable {
        if (number != ++last) throw comm::error{comm::errc::mismatch, "an item is missing or out of order"};
        watch->count_item(index);
      });
}

comm::plan buffers_plan(const std::shared_ptr<stopwatch>& watch, std::size_t index, const comm::buffer& item) {
  return comm::source("source", [=] { return watch->is_over(index) ? std::nullopt : std::optional{item}; })
      .map("map", [](comm::buffer data) { return data; })
      .sink("sink", [=](const comm::buffer& data) {
        touch_ends(data);
        watch->count_item(index);
      });
}

void measure_from(caf::event_based_actor* self, const comm::team& team, const options& chosen,
                  const std::shared_ptr<stopwatch>& watch, std::size_t index) {
  if (index == chosen.sizes.size()) return self->quit();
  const std::size_t bytes = chosen.sizes[index];
  const comm::plan stages = bytes == 8 ? numbers_plan(watch, index) : buffers_plan(watch, index, payload(bytes));
  stages.with({.progress = false}).start(self, team, [=](const comm::pipeline_report& report) {
    if (!report.outcome.ok()) return self->quit(comm::to_error(report.outcome));
    measure_from(self, team, chosen, watch, index + 1);
  });
}

}  // namespace

int run_pipeline(const options& chosen) {
  return comm::run(comm::run_options{}, [chosen](caf::event_based_actor* self, comm::team team) {
    measure_from(self, team, chosen, std::make_shared<stopwatch>(chosen, team.size()), 0);
  });
}

}  // namespace bench
