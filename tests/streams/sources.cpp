// The sources and the sinks that libcomm brings.
#include <list>
#include <sstream>

#include "tests/streams/simulated_plans.hpp"

namespace comm::test {
namespace {

using texts = std::vector<std::string>;

TEST_CASE("each line of files comes once on any number of ranks, however long, and in order on one") {
  const scratch_directory folder;
  texts expected{"first", "", "with\rinside"};
  for (const std::size_t size : {1, 63, 64, 65, 5000, 300000, 2, 0, 0, 131072}) expected.emplace_back(size, 'x');
  std::string text = "\xef\xbb\xbf";
  for (const std::string& each : expected) text += each + (each.size() % 2 == 0 ? "\n" : "\r\n");
  const texts paths{folder.write("a", text), folder.write("empty", ""), folder.write("b", "no end")};
  expected.emplace_back("no end");
  CHECK((value_on(3, lines("read", paths).collect("all")) == expected));
  std::ranges::sort(expected);
  for (const int ranks : {1, 2, 7}) CHECK((sorted_on(ranks, lines("read", paths, {.ranks = every_rank})) == expected));
}

TEST_CASE("a line knows its file and its offset") {
  const scratch_directory folder;
  const auto place = [](const line& next, emitter<std::pair<int, int>>& emit) { emit({next.file, next.offset}); };
  const auto places =
      lines<std::pair<int, int>>("read", {folder.write("a", "ab\r\nc\n"), folder.write("b", "d")}, place);
  CHECK(sorted_on(2, places) == std::vector<std::pair<int, int>>{{0, 0}, {0, 4}, {1, 0}});
}

TEST_CASE("a line beyond the limit is refused, and so is a file that shrinks") {
  const scratch_directory folder;
  const std::string path = folder.write("a", "short\n");
  std::filesystem::resize_file(path, detail::longest_line + 100);
  check_refusal(1, lines("read", {path}).count("count"), "the one at byte 6 is longer than 64");
  folder.write("a", std::string(1 << 20, '\n'));
  const auto cut = [path](const std::string& /*line*/) {
    std::filesystem::resize_file(path, 1000);
    return false;
  };
  check_refusal(1, lines("read", {path}).filter("cut", cut).count("count"), "has changed since the pipeline began");
}

TEST_CASE("any range is a source") {
  const std::vector<int> all = all_to(1000);
  const stage_options spread{.ranks = every_rank};
  CHECK(value_on(3, from("vector", all).collect("all")) == all);
  CHECK(sorted_on(3, from("list", std::list<int>{all.begin(), all.end()}, spread)) == all);
  CHECK(value_on(3, from("empty", std::vector<int>{}, spread).count("count")) == 0);
  CHECK(value_on(2, from("flags", std::vector{true, false, true}).filter("set", std::identity{}).count("count")) == 2);
#ifndef __clang__  // Clang 14 cannot compile the views of GCC's library
  const auto is_small = [](int each) { return each < 1000; };
  CHECK(sorted_on(3, from("unsized", std::views::iota(0) | std::views::take_while(is_small), spread)) == all);
  CHECK(sorted_on(3, from("jumping", std::views::iota(0, 1000), spread)) == all);
  std::istringstream text{"1 2 3"};
  CHECK(value_on(2, from("once", std::views::istream<int>(text)).collect("all")) == std::vector{1, 2, 3});
#endif
}

TEST_CASE("a stop ends an endless range, and every stage is flushed") {
  const auto counted = from("endless", counting_view{}, {.ranks = every_rank}).count("count");
  simulated_plan run{2, counted};
  run.job().run_until([] { return false; }, 3ms);
  stop(run.job().team(1));
  const pipeline_report report = run.finish();
  CHECK(counted.value_in(report) == figures_of(report, "endless").items_out);
  CHECK(counted.value_in(report) > 0);
}

TEST_CASE("every rank gets each value of a plan") {
  const auto numbers = numbers_to(100, {.ranks = every_rank});
  const auto sum = numbers.fold("sum", 0L, std::plus{});
  const auto digits =
      numbers.fold("digits", std::set<int>{}, [](std::set<int>& seen, int each) { seen.insert(each % 10); });
  const auto count = numbers.count("count");
  simulated_plan run{3, sum + digits + count};
  CHECK(figures_of(run.finish(), "count").items_in == 3);
  REQUIRE(run.reports.size() == 3);
  for (const pipeline_report& each : run.reports) {
    CHECK(sum.value_in(each) == 4950);
    CHECK(digits.value_in(each).size() == 10);
    CHECK(count.value_in(each) == 100);
  }
  CHECK_THROWS_WITH_AS(static_cast<void>(numbers.count("other").value_in(run.reports[0])),
                       doctest::Contains{"another plan"}, error);
}

task<> await_plans(caf::event_based_actor* self, team members, texts* seen) {
  const auto counted = numbers_to(10, {.ranks = every_rank}).count("count");
  const std::uint64_t count = co_await counted.run(self, members);
  seen->push_back(std::to_string(count));
  const auto failing = numbers_to(10).map("fail", [](int) -> int { throw std::runtime_error{"no"}; }).count("count");
  try {
    co_await failing.run(self, members);
  } catch (const error& problem) {
    seen->push_back(std::string{problem.what()}.substr(0, 33));
  }
}

TEST_CASE("a task awaits a plan's value, or its failure") {
  texts seen;
  REQUIRE(simulate({.ranks = 2}, await_plans, &seen).run());
  std::ranges::sort(seen);
  CHECK(seen == texts{"10", "10", "stage \"fail\" failed on rank 0: no", "stage \"fail\" failed on rank 0: no"});
}

TEST_CASE("write replaces its file, also by nothing, and refuses the plan's own input") {
  const scratch_directory folder;
  const std::string path = folder.write("out", "a long old text\n");
  const auto as_text = [](int each) { return std::to_string(each); };
  CHECK(report_on(2, numbers_to(3).write("write", path, as_text)).outcome.ok());
  CHECK(read_file(path) == "0\n1\n2\n");
  check_refusal(2, lines("read", {path}).write("write", folder / "./out"), "stage \"read\" reads that file");
  check_refusal(2, numbers_to(3).write("write", path, as_text, {.ranks = every_rank}), "cannot be replicated");
  CHECK(read_file(path) == "0\n1\n2\n");
  CHECK(report_on(2, numbers_to(0).write("write", path, as_text)).outcome.ok());
  CHECK(read_file(path).empty());
}

}  // namespace
}  // namespace comm::test
