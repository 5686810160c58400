// What the tests of pipelines share.
#pragma once

#include <unistd.h>

#include <numeric>
#include <thread>

#include <comm/pipeline.hpp>

#include "tests/support/actors.hpp"

namespace comm::test {

using namespace std::chrono_literals;
using numbers = std::vector<int>;

inline constexpr int endless = std::numeric_limits<int>::max();

inline stream<int> count_to(int end, stage_options options = {}) {
  const auto next = [end, at = 0]() mutable { return at < end ? std::optional{at++} : std::nullopt; };
  return source("count", next, std::move(options));
}

/// Gives so many items, and then blocks in `read` for ever.
inline stream<int> blocks_after(int count) {
  return source("count", [count, at = 0]() mutable {
    std::array<int, 2> ends{};
    char byte = 0;
    if (at == count && ::pipe(ends.data()) == 0 && ::read(ends[0], &byte, 1) < 0) throw std::runtime_error{"read"};
    return std::optional{at++};
  });
}

inline numbers first(int count) {
  numbers all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

template <class T>
std::vector<T> sorted(std::vector<T> items) {
  std::ranges::sort(items);
  return items;
}

/// A sink's function. What it has collected may be read once the pipeline has ended.
template <class T = int>
struct collector {
  void operator()(T item) const { items->push_back(std::move(item)); }
  void flush() const { ++*flushes; }

  std::shared_ptr<std::vector<T>> items = std::make_shared<std::vector<T>>();
  std::shared_ptr<int> flushes = std::make_shared<int>(0);
};

/// A plan, and what must hold of it on its rank 0 at the end.
struct trial {
  plan stages;
  std::function<void(const pipeline_report&)> check;
  /// What every rank must be told.
  errc outcome = errc::ok;
};

inline std::function<void(const pipeline_report&)> says(std::vector<std::string> parts) {
  return [parts = std::move(parts)](const pipeline_report& report) {
    for (const auto& part : parts) CHECK_MESSAGE(contains(report.outcome.message(), part), part);
  };
}

inline void run_in_turn(caf::event_based_actor* self, const team& members, std::vector<trial> trials) {
  if (trials.empty()) return self->quit();
  const trial next = trials.front();
  trials.erase(trials.begin());
  next.stages.start(self, members, [=](const pipeline_report& report) {
    INFO(report.outcome.message());
    CHECK(name_of(report.outcome.code()) == name_of(next.outcome));
    if (members.rank() == 0) next.check(report);
    run_in_turn(self, members, trials);
  });
}

/// Runs one plan after the other in a job.
inline void run_trials(const ranks_options& options, const std::function<std::vector<trial>(team)>& make) {
  in_roots(options, [&](caf::event_based_actor* self, team members) -> caf::behavior {
    run_in_turn(self, members, make(members));
    return {[](const stop_requested&) {}};
  });
}

inline void run_trial(const ranks_options& options, const std::function<trial(team)>& make) {
  run_trials(options, [&](team members) { return std::vector{make(members)}; });
}

inline void run_trials_on(std::initializer_list<int> sizes, const std::function<std::vector<trial>(team)>& make) {
  for (const int ranks : sizes) {
    CAPTURE(ranks);
    run_trials({.ranks = ranks}, make);
    if (is_rank()) return;
  }
}

}  // namespace comm::test
