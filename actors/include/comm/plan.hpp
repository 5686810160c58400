// A whole pipeline, and the ways to run it. <comm/pipeline.hpp> includes it; see docs/pipelines.md.
#pragma once

#include <comm/actors.hpp>
#include <comm/detail/stage_body.hpp>

namespace comm {

namespace detail {
struct plan_access;
}

/// Stages that end in sinks.
class plan {
public:
  /// Runs in the actor that has started the plan.
  using on_end = std::function<void(const pipeline_report&)>;

  /// Both as one pipeline, with the options of both. The stages that they have in common run once. Throws
  /// `comm::error` if their options contradict each other.
  friend plan operator+(plan a, const plan& b);
  /// The same stages, with these options in place of any before.
  [[nodiscard]] plan with(pipeline_options options) const;

  /// Success if the plan can have checkpoints, and otherwise the stage that stands in the way, and why.
  [[nodiscard]] status replayable() const;

  /// Starts this rank's part beside `self`, and later calls `ended` in `self`. The pipeline fails if `self` ends
  /// before that, and so does the rank's exit status if items are lost. Every rank of the plan must call it. Throws
  /// `comm::error` if the plan makes no sense, or this rank is not among its ranks.
  void start(caf::event_based_actor* self, const team& members, on_end ended) const;
  /// The same, for a task of `self` to await. It throws the pipeline's failure. Cancelling it does not end the
  /// pipeline.
  [[nodiscard]] task<pipeline_report> run(caf::event_based_actor* self, const team& members) const&;
  /// A plan that is built within a `co_await` has options and functions among its temporaries.
  [[nodiscard]] auto run(caf::event_based_actor* self, const team& members) && {
    return detail::fragile_if<detail::doubles_temporaries, task<pipeline_report>>{run(self, members)};
  }

private:
  friend struct detail::plan_access;
  template <class>
  friend class stream;

  explicit plan(detail::stage_spec sink);

  std::vector<detail::stream_end> sinks_;
  pipeline_options options_;
};

plan operator+(plan a, const plan& b);

namespace detail {

/// Gives `program` a root that runs its part of `stages`, and calls `ended` with its rank and the report.
rank_program with_plan(rank_program program, plan stages, std::function<void(int, const pipeline_report&)> ended);
int run_plan(const run_options& options, rank_program program, const plan& stages, pipeline_report& report);
/// Throws `comm::error` if there is none.
const std::any& value_of_stage(const pipeline_report& report, const std::string& stage);

}  // namespace detail

/// A plan whose `fold`, `collect` or `count` gives a value. Every rank of the plan gets it.
template <class T>
class plan_for : public plan {
public:
  /// It keeps the value of `b`. The sum of two plans with values is a plain plan, whose report has both.
  friend plan_for operator+(const std::same_as<plan> auto& a, const plan_for& b) { return {b.stage_, a + plan{b}}; }
  friend plan_for operator+(const plan_for& a, const std::same_as<plan> auto& b) { return {a.stage_, plan{a} + b}; }
  /// As `plan::with`.
  [[nodiscard]] plan_for with(pipeline_options options) const { return {stage_, plan::with(std::move(options))}; }

  /// From the report of this plan, or of one that it is part of. Throws the pipeline's failure.
  [[nodiscard]] const T& value_in(const pipeline_report& report) const {
    return std::any_cast<const T&>(detail::value_of_stage(report, stage_));
  }
  /// As `plan::run`, but it gives the value.
  [[nodiscard]] task<T> run(caf::event_based_actor* self, const team& members) const& {
    return take_value(plan::run(self, members), stage_);
  }
  /// See `plan::run`.
  [[nodiscard]] auto run(caf::event_based_actor* self, const team& members) && {
    return detail::fragile_if<detail::doubles_temporaries, task<T>>{run(self, members)};
  }

private:
  template <class>
  friend class stream;

  plan_for(std::string stage, plan stages) : plan{std::move(stages)}, stage_{std::move(stage)} {}

  static task<T> take_value(task<pipeline_report> work, std::string stage) {
    pipeline_report report = co_await work;
    co_return std::any_cast<T>(std::move(report.values.at(stage)));
  }

  std::string stage_;
};

/// How `evaluate` has ended.
template <class T>
struct evaluation {
  /// The exit code for `main`, as `run` gives it.
  int status = 1;
  /// Absent after a failure.
  std::optional<T> value;
  /// True on one rank: the one to print the value.
  bool is_first = false;
};

/// Runs this process as a rank that does its part of `stages`. Gives the exit code for `main`: 0, or 1 after a line
/// on standard error that names the stage and the cause.
template <class... Blocks>
int run(const run_options& options, plan stages) {
  detail::prepare_to_run();
  pipeline_report report;
  return detail::run_plan(options, {register_types<Blocks...>, types<Blocks...>(), {}}, stages, report);
}

/// The same. The arguments stay the application's.
template <class... Blocks>
int run(int /*argc*/, char** /*argv*/, plan stages) {
  return run<Blocks...>(run_options{}, std::move(stages));
}

/// Does not compile, as the value would be lost: call `evaluate`.
template <class... Blocks, class T>
int run(const run_options& /*options*/, plan_for<T> /*stages*/) {
  static_assert(sizeof(T) == 0, "comm pipeline: this plan gives a value, so run it with comm::evaluate");
  return 1;
}

/// Likewise.
template <class... Blocks, class T>
int run(int /*argc*/, char** /*argv*/, plan_for<T> stages) {
  return run<Blocks...>(run_options{}, std::move(stages));
}

/// As `run`, for a plan that gives a value.
template <class... Blocks, class T>
[[nodiscard]] evaluation<T> evaluate(const plan_for<T>& stages, const run_options& options = {}) {
  detail::prepare_to_run();
  pipeline_report report;
  evaluation<T> end{detail::run_plan(options, {register_types<Blocks...>, types<Blocks...>(), {}}, stages, report)};
  if (report.outcome.ok()) end.value = std::move(const_cast<T&>(stages.value_in(report)));
  end.is_first = report.is_first;
  return end;
}

}  // namespace comm
