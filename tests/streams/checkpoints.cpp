// Checkpoints. The seeds try recovery at large; these cases are about what is refused, stopped and kept.
#include <fstream>

#include "tests/streams/simulated_plans.hpp"

namespace comm::test {
namespace {

const pipeline_options in_memory{.checkpoint_every = 100us};

std::string as_text(int number) {
  return std::to_string(number);
}

TEST_CASE("a plan that cannot be replayed says why before it starts") {
  int calls = 0;
  const auto check = [](const plan& stages, const std::string& why) {
    CHECK(contains(stages.replayable().message(), why));
    check_refusal(2, stages.with(in_memory), "the plan cannot have checkpoints: " + why);
  };
  check(source("next", [&] { return ++calls, std::optional{1}; }).count("count"),
        "stage \"next\" cannot give its items again");
  check(lines("read", {"-"}).count("count"), "stage \"read\" reads standard input");
  check(numbers_to(5).map("number", [at = 0](int) mutable { return at++; }).count("count"),
        "stage \"number\" has a function that is not const");
  check(numbers_to(5).sink("print", [&](int) { ++calls; }), "stage \"print\" would get items again");
  check(numbers_to(5).write("write", "-", as_text), "stage \"write\" writes to standard output");
  check(numbers_to(5).drop_oldest(1).collect("all"), "stage \"all\" is behind a drop_oldest");
  check(numbers_to(5).to(channel<int>{"out"}), "channel \"out\" joins it to another plan");
  const auto keep = [](int, key_state<int, std::unique_ptr<int>>&, emitter<int>&) {};
  check(numbers_to(5).keyed<std::unique_ptr<int>, int>("keep", std::identity{}, keep).count("count"),
        "stage \"keep\" has a key or a state that cannot be saved");
  CHECK(calls == 0);
  CHECK(report_on(2, numbers_to(5).sink("print", [&](int) { ++calls; }, {.may_repeat = true}).with(in_memory))
            .outcome.ok());
  CHECK(calls == 5);
}

TEST_CASE("after a death the plan goes back to its last checkpoint, and not to the start") {
  int calls = 0;
  const auto counted =
      numbers_to(2000000, {.ranks = every_rank}).filter("call", [&](int) { return ++calls != 0; }).count("count");
  simulated_plan run{3, counted.with(in_memory)};
  run.job().run_until([&] { return calls > 1900000; });
  run.job().kill(0);
  const pipeline_report report = run.finish();
  CHECK(counted.value_in(report) == 2000000);
  CHECK(report.recoveries == 1);
  CHECK(report.checkpoints > 1);
  CHECK(calls < 3000000);
}

TEST_CASE("a state of many megabytes and shards is copied, and shared out anew after a death") {
  const scratch_directory folder;
  int calls = 0;
  const auto key = [&](int each) { return ++calls, each; };
  const auto text = [](int /*each*/) { return std::string(5000, 'x'); };
  const auto add = [](std::size_t sum, const std::pair<int, std::string>& next) { return sum + next.second.size(); };
  const auto numbers = numbers_to(3000);
  // It keeps the keys from being flushed.
  const auto nothing = from("endless", counting_view{}).filter("none", [](int) { return false; });
  const auto bytes = numbers.merge(nothing)
                         .reduce("keep", key, text, std::plus{}, {.ranks = every_rank})
                         .fold("sum", std::size_t{0}, add);
  const plan last =
      numbers.filter("last", [](int each) { return each == 2999; }).write("write", folder / "output", as_text);
  simulated_plan run{3, (bytes + last).with(in_memory)};
  while (!std::filesystem::exists(folder / "output") || read_file(folder / "output").empty())
    REQUIRE_FALSE(run.job().run(10ms));
  run.job().kill(1);
  stop(run.job().team(0));
  CHECK(bytes.value_in(run.finish()) == 3000 * 5000);
  CHECK(calls == 3000);
}

TEST_CASE("much output has checkpoints taken early") {
  const scratch_directory folder;
  const auto text = [](int /*each*/) { return std::string(9999, 'x'); };
  const plan stages = numbers_to(6000).map("text", text).write("write", folder / "output");
  CHECK(report_on(1, stages.with({.checkpoint_every = 1h})).checkpoints >= 3);
  CHECK(file_size(folder.path() / "output") == 60'000'000);
}

TEST_CASE("much output after the sources' end is saved in several parts, and written again from those") {
  const scratch_directory folder;
  const auto same = [](int each) { return each; };
  const auto text = [](const std::pair<int, int>& each) { return std::to_string(each.first) + std::string(9999, 'x'); };
  const plan stages = numbers_to(1500)
                          .reduce("all", same, same, std::plus{})
                          .write("write", folder / "output", text)
                          .with({.directory = folder / "state"});
  REQUIRE(report_on(2, stages).outcome.ok());
  const std::string whole = read_file(folder / "output");
  CHECK(std::ranges::count(whole, '\n') == 1500);
  // As after a power cut, before which the last checkpoint was complete and its lines were not all written.
  std::filesystem::resize_file(folder / "output", 1000);
  REQUIRE(report_on(3, stages).outcome.ok());
  CHECK((read_file(folder / "output") == whole));
}

TEST_CASE("without a directory, a stop ends the sources and flushes every stage") {
  const auto counted = from("endless", counting_view{}, {.ranks = every_rank}).count("count");
  simulated_plan run{3, counted.with(in_memory)};
  run.job().run_until([] { return false; }, 10ms);
  run.job().kill(1);
  stop(run.job().team(0));
  CHECK(counted.value_in(run.finish()) > 0);
}

task<> run_in_halves(caf::event_based_actor* self, team members, std::multiset<std::uint64_t>* values) {
  const team half = co_await members.split(members.rank() % 2, -members.rank());
  const auto counted = numbers_to(500000 + members.rank() % 2, {.ranks = every_rank}).count("count").with(in_memory);
  const std::uint64_t value = co_await counted.run(self, half);
  values->insert(value);
}

TEST_CASE("two teams run their plans side by side, and one outlives a rank") {
  std::multiset<std::uint64_t> values;
  simulation_options options{.ranks = 4};
  options.config.log = log_level::off;
  simulation job = simulate(options, run_in_halves, &values);
  job.run_until([] { return false; }, 4ms);
  job.kill(1);
  REQUIRE(job.run());
  CHECK(values == std::multiset<std::uint64_t>{500000, 500000, 500001});
}

TEST_CASE("a stage's failure is not tried again") {
  const auto fail = [](int) -> int { throw error{errc::peer_lost, "its own"}; };
  const pipeline_report report = report_on(3, numbers_to(5).map("fail", fail).count("count").with(in_memory));
  CHECK(contains(report.outcome.message(), "stage \"fail\" failed on rank 0: its own"));
  CHECK(report.recoveries == 0);
}

task<> run_twice(caf::event_based_actor* self, team members, int* calls, std::vector<std::uint64_t>* values) {
  for (const int size : {10, 200000}) {
    const auto counted = numbers_to(size, {.ranks = every_rank})
                             .filter("call", [=](int) { return size != 10 || ++*calls != 0; })
                             .count("count")
                             .with(in_memory);
    const std::uint64_t value = co_await counted.run(self, members);
    values->push_back(value);
  }
}

TEST_CASE("a restarted rank gets the value of a plan that has ended, and joins the next") {
  int calls = 0;
  std::vector<std::uint64_t> values;
  simulation_options options{.ranks = 2};
  options.config.log = log_level::off;
  simulation job = simulate(options, run_twice, &calls, &values);
  job.run_until([&] { return values.size() == 2; });
  job.restart(0);
  REQUIRE(job.run());
  CHECK(values == std::vector<std::uint64_t>{10, 10, 10, 200000, 200000});
  CHECK(calls == 10);
}

/// Its numbers' sums by their last digit and by thousands, as the stored sample has it.
plan sums_to(int end, const scratch_directory& folder, std::chrono::seconds window = 1000s) {
  const auto row = [](const windowed<std::string, long>& sum) {
    return std::to_string(sum.start.time_since_epoch() / 1s) + ' ' + sum.key + ' ' + std::to_string(sum.value);
  };
  return numbers_to(end, {.ranks = every_rank})
      .timed("time", [](int each) { return std::chrono::seconds{each}; })
      .window(
          "sum", tumbling(window), [](int each) { return "digit-" + as_text(each % 10); },
          [](int each) { return long{each}; }, std::plus{})
      .write("write", folder / "output", row)
      .with({.checkpoint_every = 1ms, .directory = folder / "state"});
}

std::vector<std::string> rows_to(int end) {
  std::vector<std::string> rows;
  for (long start = 0; start < end; start += 1000)
    for (int digit = 0; digit < 10; ++digit)
      rows.push_back(std::to_string(start) + " digit-" + as_text(digit) + ' ' +
                     std::to_string(100 * (start + digit) + 49500));
  std::ranges::sort(rows);
  return rows;
}

constexpr int sample_size = 300000;

void stop_midway(const scratch_directory& folder) {
  simulated_plan run{2, sums_to(sample_size, folder)};
  run.job().run_until(
      [&] { return std::filesystem::exists(folder / "output") && file_size(folder.path() / "output") != 0; });
  stop(run.job().team(0));
  const status outcome = run.finish().outcome;
  REQUIRE_MESSAGE(outcome.message().ends_with("to resume"), outcome.message());
}

void check_resumes(const scratch_directory& folder) {
  const std::string before = read_file(folder / "output");
  const pipeline_report report = report_on(3, sums_to(sample_size, folder));
  REQUIRE_MESSAGE(report.outcome.ok(), report.outcome.message());
  CHECK(figures_of(report, "numbers").items_out < sample_size);
  CHECK(figures_of(report, "numbers").items_out > 0);
  CHECK(read_file(folder / "output").starts_with(before));
  CHECK((sorted_lines_of(read_file(folder / "output")) == rows_to(sample_size)));
}

TEST_CASE("with a directory, a stop ends at a checkpoint, from which only the same plan and input resume") {
  const scratch_directory folder;
  stop_midway(folder);
  check_refusal(2, sums_to(sample_size + 1, folder), "the input of stage \"numbers\" has changed");
  check_refusal(2, sums_to(sample_size, folder, 10s), "it is of another plan: stage \"sum\" was");
  check_refusal(2, numbers_to(sample_size).count("count").with({.directory = folder / "state"}),
                "it is of another plan");
  check_resumes(folder);
  std::filesystem::resize_file(folder / "output", 1);
  check_refusal(2, sums_to(sample_size, folder), "output is not as the pipeline left it (to start anew");
  std::ofstream{folder / "state/state.db"} << "garbage";
  check_refusal(2, sums_to(sample_size, folder), "state.db");
}

TEST_CASE("a checkpoint of format 1 resumes") {
  const scratch_directory folder;
  copy(std::filesystem::path{STORED_SAMPLES "/checkpoint-1"}, folder.path(), std::filesystem::copy_options::recursive);
  check_resumes(folder);
}

TEST_CASE("writes a sample of the present format of checkpoints into ./checkpoint" * doctest::skip()) {
  const scratch_directory folder;
  stop_midway(folder);
  copy(folder.path(), "checkpoint", std::filesystem::copy_options::recursive);
}

}  // namespace
}  // namespace comm::test
