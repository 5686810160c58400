// How items get from stage to stage: fused, combined, broadcast or dropped.
#include "tests/streams/simulated_plans.hpp"

namespace comm::test {
namespace {

/// It can neither travel nor be copied, nor be assigned.
struct handle {
  const int number;
  std::unique_ptr<int> twice;
};

handle wrap(int number) {
  return {number, std::make_unique<int>(2 * number)};
}
int unwrap(const handle& given) {
  return *given.twice - given.number;
}
bool is_even(const handle& given) {
  return given.number % 2 == 0;
}

TEST_CASE("items that stay on their rank need neither travel nor be copied") {
  const auto counter = [at = 0]() mutable { return at < 1000 ? std::optional{at++} : std::nullopt; };
  for (const int ranks : {1, 3}) {
    CAPTURE(ranks);
    const auto handles = source("count", counter).map("wrap", wrap, {.ranks = rest});
    CHECK(sorted_on(ranks, handles.map("unwrap", unwrap)) == all_to(1000));
    CHECK(value_on(ranks, handles.filter("even", is_even, {.blocking = true}).count("count them")) == 500);
    int sum = 0;
    const auto add = [&](handle next) { sum += unwrap(next); };
    CHECK(report_on(ranks, source("count", counter).map("wrap", wrap).sink("add", add)).outcome.ok());
    CHECK(sum == 499500);
  }
}

TEST_CASE("a plan in which they might have to is refused, on one rank too") {
  const auto handles = numbers_to(10, {.ranks = every_rank}).map("wrap", wrap);
  const auto drop = [](const handle&) {};
  check_refusal(1, handles.sink("drop", drop), "handle cannot travel: give the type an inspect");
  check_refusal(1, handles.by_key(is_even).sink("drop", drop, {.ranks = every_rank}), "cannot travel");
  check_refusal(1, handles.count("a") + handles.count("b"), "is continued twice, but its items cannot be copied");
}

TEST_CASE("fused stages hand an item on at once, and in small batches if one makes many") {
  std::vector<int> calls;
  const auto note = [&](int mark) { return [&calls, mark](int each) { return calls.push_back(mark), each; }; };
  CHECK(value_on(3, numbers_to(2).map("a", note(1)).map("b", note(2)).count("count")) == 2);
  CHECK(calls == std::vector{1, 2, 1, 2});

  std::size_t living = 0;
  std::size_t most = 0;
  const auto blow_up = [&](int /*each*/) { return most = std::max(most, ++living), std::string(10000, 'x'); };
  const auto use_up = [&](const std::string& /*text*/) { return --living, true; };
  const auto many = numbers_to(1).flat_map("many", [](int) { return all_to(5000); });
  CHECK(value_on(1, many.map("blow up", blow_up).filter("use up", use_up).count("count")) == 5000);
  CHECK(most < 20);
}

TEST_CASE("a failure names the fused stage that has failed") {
  const auto fail = [](int each) { return each < 50 ? each : throw std::runtime_error{"fifty"}; };
  check_refusal(2, numbers_to(100).map("good", std::identity{}).map("bad", fail).count("count"),
                "stage \"bad\" failed on rank 0: fifty");
}

TEST_CASE("reduce combines on the sender, in each sender's order") {
  const auto parity = [](int each) { return each % 2; };
  const auto sums = numbers_to(100000, {.ranks = every_rank})
                        .reduce(
                            "sum", parity, [](int each) { return long{each}; }, std::plus{})
                        .collect("all");
  const pipeline_report report = report_on(3, sums);
  const auto& found = sums.value_in(report);
  CHECK(std::map<int, long>{found.begin(), found.end()} == std::map<int, long>{{0, 2499950000}, {1, 2500000000}});
  CHECK(figures_of(report, "sum").items_in <= 6);
  CHECK(figures_of(report, "sum").replicas == 3);

  const auto digit = [](int each) { return std::to_string(each); };
  CHECK(sorted_on(3, numbers_to(10).reduce("join", parity, digit, std::plus{})) ==
        std::vector<std::pair<int, std::string>>{{0, "02468"}, {1, "13579"}});
}

TEST_CASE("many keys that come and go are all found again") {
  const auto key = [](int each) { return std::to_string(each * 7919L % 30011); };
  const auto pairs = numbers_to(4 * 30011).window(
      "pair up", each_count{2}, key, [](int) { return 1; }, std::plus{});
  const auto is_whole = [](const std::pair<std::string, int>& each) { return each.second == 2; };
  CHECK(value_on(1, pairs.filter("whole", is_whole).count("count")) == 2 * 30011);
}

TEST_CASE("a broadcast reaches every replica") {
  const factory tag{[](const replica& which) { return [index = which.index](int each) { return 10 * index + each; }; }};
  CHECK(sorted_on(3, numbers_to(10).broadcast().map("tag", tag, {.ranks = every_rank})) == all_to(30));
  check_refusal(2, numbers_to(10).broadcast().by_key(std::identity{}).count("count"), "both by key and by broadcast");
}

TEST_CASE("drop_oldest never holds its sender up, keeps the newest, and counts the rest") {
  const auto kept = numbers_to(1)
                        .flat_map("burst", [](int) { return all_to(100000); })
                        .drop_oldest(10)
                        .collect("all", {.ranks = on_ranks({1}), .window = 1});
  const pipeline_report report = report_on(2, kept);
  const std::vector<int>& got = kept.value_in(report);
  CHECK(std::ranges::is_sorted(got));
  CHECK(got.back() == 99999);
  CHECK(figures_of(report, "all").dropped > 0);
  CHECK(figures_of(report, "all").dropped + got.size() == 100000);
  CHECK(contains(report.table(), " dropped"));
}

}  // namespace
}  // namespace comm::test
