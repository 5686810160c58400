// Runs a plan in a simulated job.
#pragma once

#include <doctest/doctest.h>

#include <comm/simulation.hpp>

#include "tests/support/process.hpp"

namespace comm::test {

using namespace std::chrono_literals;

class simulated_plan {
public:
  simulated_plan(int ranks, plan stages) : stages_{std::move(stages)}, job_{simulate(options_for(ranks), root, this)} {}

  simulation& job() noexcept { return job_; }
  /// The report of the plan's rank 0. A plan that is refused has only an outcome.
  pipeline_report finish() {
    REQUIRE(job_.run());
    REQUIRE(first_.has_value());
    return *first_;
  }

  /// By the order in which ranks have got them.
  std::vector<pipeline_report> reports;

private:
  static simulation_options options_for(int ranks) {
    simulation_options options{.ranks = ranks};
    options.config.log = log_level::off;
    return options;
  }

  static caf::behavior root(caf::event_based_actor* self, const team& members, simulated_plan* run) {
    const auto ended = [=](const pipeline_report& report) {
      run->reports.push_back(report);
      if (report.is_first) run->first_ = report;
      self->quit();
    };
    try {
      run->stages_.start(self, members, ended);
    } catch (const error& problem) {
      ended({.outcome = problem.status(), .is_first = true});
    }
    return {[](const stop_requested&) {}};
  }

  plan stages_;
  std::optional<pipeline_report> first_;
  simulation job_;
};

inline pipeline_report report_on(int ranks, const plan& stages) {
  return simulated_plan{ranks, stages}.finish();
}

template <class T>
T value_on(int ranks, const plan_for<T>& stages) {
  return stages.value_in(report_on(ranks, stages));
}

template <class T>
std::vector<T> sorted_on(int ranks, const stream<T>& items) {
  std::vector<T> all = value_on(ranks, items.collect("all"));
  std::ranges::sort(all);
  return all;
}

inline void check_refusal(int ranks, const plan& stages, const std::string& cause) {
  const status outcome = report_on(ranks, stages).outcome;
  INFO(outcome.message());
  CHECK_MESSAGE(contains(outcome.message(), cause), cause);
}

inline const stage_figures& figures_of(const pipeline_report& report, const std::string& stage) {
  const auto found = std::ranges::find(report.stages, stage, &stage_figures::name);
  REQUIRE(found != report.stages.end());
  return *found;
}

/// In place of `std::views::iota`, which Clang 14 cannot compile.
struct counting_view : std::ranges::view_base {
  struct iterator {
    using difference_type = std::ptrdiff_t;
    using value_type = int;

    int operator*() const { return at; }
    iterator& operator++() { return ++at, *this; }
    iterator operator++(int) { return {at++}; }
    bool operator==(const iterator&) const = default;

    int at = 0;
  };

  explicit counting_view(int end = std::numeric_limits<int>::max()) : count{end} {}

  [[nodiscard]] iterator begin() const { return {}; }
  [[nodiscard]] iterator end() const { return {count}; }
  [[nodiscard]] std::size_t size() const { return count; }

  int count;
};

inline stream<int> numbers_to(int end, stage_options options = {}) {
  return from("numbers", counting_view{end}, std::move(options));
}

inline std::vector<int> all_to(int end) {
  std::vector<int> all(end);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

}  // namespace comm::test
