// Event time. The seeds compare windows and joins with a model; these cases are about when things happen.
#include "tests/streams/simulated_plans.hpp"

namespace comm::test {
namespace {

using std::chrono::seconds;

seconds as_time(int number) {
  return seconds{number};
}
int same_key(int /*number*/) {
  return 0;
}
int one(int /*number*/) {
  return 1;
}
using count_window = windowed<int, int>;

stream<count_window> counts_of(const stream<int>& timed, seconds size) {
  return timed.window("count", tumbling(size), same_key, one, std::plus{});
}

TEST_CASE("a late item fails the pipeline, unless it has a stream of its own") {
  const auto timed = from("times", std::vector{10, 20, 15, 14, 30}).timed("time", as_time, {.lateness = 5s});
  check_refusal(2, counts_of(timed, 10s).count("windows"), "an item is 1s later than its lateness allows");
  const auto late = timed.late().collect("late");
  CHECK(late.value_in(report_on(2, late + counts_of(timed, 10s).count("windows"))) == std::vector{14});
}

TEST_CASE("each of several timed stages behind one source has its own time for each file") {
  const scratch_directory folder;
  std::vector<std::string> paths;
  for (const int day : {0, 2, 1}) {
    std::string text;
    for (int second = 0; second < 10000; ++second) text += std::to_string(10000 * day + second) + '\n';
    paths.push_back(folder.write(std::to_string(day), text));
  }
  const auto number = [](const line& next, emitter<int>& emit) { emit(std::stoi(std::string{next.text})); };
  const auto [even, odd] =
      lines<int>("read", paths, number, {.ranks = every_rank}).split("split", [](int each) { return each % 2 == 0; });
  const auto windows = counts_of(even.timed("even", as_time).merge(odd.timed("odd", as_time)), 100s);
  const auto whole = windows.filter("whole", [](const count_window& each) { return each.value == 100; }).count("all");
  for (const int ranks : {1, 3}) CHECK(value_on(ranks, whole) == 300);
}

TEST_CASE("little of each file is read before the first window closes, however many files there are") {
  const scratch_directory folder;
  constexpr int files = 50;
  constexpr int lines_each = 20000;
  std::vector<std::string> paths;
  for (int file = files; file-- != 0;) {
    std::string text;
    for (int second = 0; second < lines_each; ++second) text += std::to_string(lines_each * file + second) + '\n';
    paths.push_back(folder.write(std::to_string(file), text));
  }
  const auto read = std::make_shared<int>(0);
  const auto number = [read](const line& next, emitter<int>& emit) {
    ++*read;
    emit(std::stoi(std::string{next.text}));
  };
  const auto read_by_then = [read](const count_window& /*closed*/) { return *read; };
  const auto windows = counts_of(lines<int>("read", paths, number).timed("time", as_time), 1000s);
  CHECK(value_on(1, windows.map("so far", read_by_then).collect("all")).front() < files * lines_each / 20);
}

TEST_CASE("what makes no sense in event time is refused") {
  const auto timed = numbers_to(5).timed("time", as_time);
  check_refusal(1, counts_of(numbers_to(5), 1s).count("windows"), "stage \"count\" needs event time");
  check_refusal(1, counts_of(timed.merge(from("more", all_to(1))), 1s).count("windows"), "needs event time");
  const auto far = [](int) { return std::chrono::hours{1L << 40}; };
  check_refusal(1, numbers_to(5).timed("time", far).count("count"), "event time reaches 146 years");
  CHECK_THROWS_WITH_AS(static_cast<void>(counts_of(timed, 0s)), doctest::Contains{"more than 0"}, error);
  CHECK_THROWS_WITH_AS(static_cast<void>(timed.window("gaps", sliding{1s, 2s}, same_key, one, std::plus{})),
                       doctest::Contains{"would fall between them"}, error);
}

TEST_CASE("a sliding window combines its items in the order of time, with few combinations however long it is") {
  const auto digit = [](int each) { return std::to_string(each); };
  const auto texts = from("times", std::vector{1, 0, 3, 2, 4, 9})
                         .timed("time", as_time, {.lateness = 1s})
                         .window("join", sliding{3s, 1s}, same_key, digit, std::plus{})
                         .map("text", &windowed<int, std::string>::value);
  CHECK(value_on(2, texts.collect("all")) ==
        std::vector<std::string>{"0", "01", "012", "123", "234", "34", "4", "9", "9", "9"});

  int combinations = 0;
  const auto add = [&](int a, int b) { return ++combinations, a + b; };
  const auto sums = numbers_to(3000).timed("time", as_time).window("sum", sliding{1000s, 1s}, same_key, one, add);
  CHECK(value_on(1, sums.count("count")) == 3999);
  CHECK(combinations < 4 * 3999);
}

/// Counts its living copies.
struct tracked {
  static inline std::ptrdiff_t living = 0;
  static inline std::ptrdiff_t most = 0;

  tracked() { most = std::max(most, ++living); }
  tracked(const tracked& /*other*/) : tracked{} {}
  tracked& operator=(const tracked&) = default;
  ~tracked() { --living; }
};

TEST_CASE("state is freed as time passes, also if one stream is much faster than the other") {
  tracked::most = 0;
  using item = std::pair<int, tracked>;
  const auto side = [](const std::string& name, int count, int step) {
    return from(name, counting_view{count}, {.ranks = every_rank})
        .map(name + " items",
             [step](int each) {
               return item{each * step, {}};
             })
        .timed(name + " time", [](const item& each) { return seconds{each.first}; }, {.lead = 500});
  };
  const auto joined = side("dense", 600000, 1)
                          .join("join", side("sparse", 60000, 10), within{0s, 0s}, &item::first, &item::first,
                                [](const item& a, const item&) { return a.first; });
  CHECK(value_on(1, joined.count("count")) == 60000);
  CHECK(tracked::most < 50000);
}

/// Ends with the job's stop, as an idle live source would never end.
task<> write_and_rest(caf::event_based_actor* self, team members, std::string name, int end) {
  const auto write = [end, at = std::make_shared<int>(0)](const channel_writer<int>& out) {
    while (*at < end && out.send((*at)++)) {
    }
  };
  const auto out = channel<int>{name}.write(self, members, write, [](const status&) {});
  co_await wait_for_stop(members);
  out.close();
  co_await sleep(1s);
}

task<> watch_windows(caf::event_based_actor* self, team members, const plan* stages) {
  if (members.rank() == 0) {
    self->spawn(write_and_rest, members, std::string{"busy"}, 100);
    self->spawn(write_and_rest, members, std::string{"quiet"}, 0);
  }
  co_await stages->run(self, members);
  co_await sleep(2s);
}

TEST_CASE("an idle source holds up no window, unless it is told to") {
  for (const duration idle : {duration{2s}, duration{}}) {
    const auto timed = [&](const std::string& name) {
      return channel<int>{name}.source().timed(name + " time", as_time, {.idle = idle});
    };
    int windows = 0;
    const plan stages =
        counts_of(timed("busy").merge(timed("quiet")), 10s).sink("note", [&](count_window) { ++windows; });
    simulation job = simulate({.ranks = 2}, watch_windows, &stages);
    job.run_until([] { return false; }, 1s);
    CHECK(windows == 0);
    job.run_until([] { return false; }, 5s);
    CHECK(windows == (idle != duration{} ? 9 : 0));
    stop(job.team(0));
    REQUIRE(job.run());
    CHECK(job.outcome(0).ok());
    CHECK(windows == 10);
  }
}

/// Says when a key has been silent for 10 s, and then every 10 s.
struct watchdog {
  using last_seen = key_state<int, event_time>;

  void operator()(int /*item*/, last_seen& key, emitter<int>& /*emit*/) const {
    key.cancel_timer(key.state + 10s);
    key.set_timer((key.state = key.time) + 10s);
  }
  void on_timer(last_seen& key, emitter<int>& emit) const {
    emit(static_cast<int>(key.time.time_since_epoch() / 1s));
    key.set_timer((key.state = key.time) + 10s);
  }
};

TEST_CASE("a timer can be cancelled, and a periodic one does not outlast the stream") {
  const auto alarms =
      from("times", std::vector{0, 5, 7}).timed("time", as_time).keyed<event_time, int>("watch", same_key, watchdog{});
  CHECK(value_on(2, alarms.collect("all")) == std::vector{17});
}

}  // namespace
}  // namespace comm::test
