// A stage's members are called, and what it only shows is left alone.
#include "tests/pipelines/plans.hpp"

namespace comm::test {
namespace {

using words = std::vector<std::string>;

int sum_of(const collector<>& got) {
  return std::reduce(got.items->begin(), got.items->end());
}

/// Hands on how many items it has had: after each 300, and at the end.
struct tally {
  void operator()(int /*item*/, emitter<int>& emit) {
    if (++count == 300) flush(emit);
  }
  void flush(auto& emit) { emit(std::exchange(count, 0)); }

  int count = 0;
};

/// Passes each item on when the next comes.
struct delay {
  int operator()(int item) { return std::exchange(last, item); }
  void flush(emitter<int>& emit) const { emit(last); }

  int last = -1;
};

TEST_CASE("what a flat_map or a map emits in its flush reaches the sink, after all else") {
  run_trials_on({1, 3}, [](team) {
    const auto counted = [](const stage_options& options) -> trial {
      const collector got;
      return {count_to(1000).flat_map<int>("tally", tally{}, options).sink("collect", got),
              [=](const pipeline_report&) { CHECK(sum_of(got) == 1000); }};
    };
    const collector got;
    const trial delayed{count_to(3).map("delay", delay{}).sink("collect", got), [=](const pipeline_report&) {
                          CHECK(*got.items == numbers{-1, 0, 1, 2});
                        }};
    return std::vector{counted({}), counted({.ranks = every_rank, .blocking = true}),
                       counted({.ranks = every_rank, .order = keep_order}), delayed};
  });
}

template <class Function>
struct with_flush : Function {
  status flush() const {
    ++*flushes;
    return outcome;
  }

  std::shared_ptr<std::atomic<int>> flushes;
  status outcome{};
};

TEST_CASE("a source, a filter, a split and a sink behind std::ref are flushed, and a flush can fail") {
  collector kept;
  run_trials({.ranks = 1}, [&](team) {
    const auto flushes = std::make_shared<std::atomic<int>>(0);
    const auto next = [at = 0]() mutable { return at < 9 ? std::optional{at++} : std::nullopt; };
    const auto is_odd = [](int n) { return n % 2 != 0; };
    using test = with_flush<std::remove_const_t<decltype(is_odd)>>;
    const auto [odd, even] = source("count", with_flush<std::remove_const_t<decltype(next)>>{next, flushes})
                                 .filter("filter", test{is_odd, flushes})
                                 .split("split", test{is_odd, flushes});
    const test failing{is_odd, flushes, {errc::exhausted, "disk full"}};
    return std::vector<trial>{{odd.merge(even).sink("collect", std::ref(kept)),
                               [=, &kept](const pipeline_report&) {
                                 CHECK(*flushes == 3);
                                 CHECK(*kept.flushes == 1);
                               }},
                              {count_to(5).filter("log", failing).sink("drop", [](int) {}),
                               says({"stage \"log\" failed", "disk full"}), errc::exhausted}};
  });
}

TEST_CASE("a status that an emitting or a keyed function returns fails the pipeline") {
  run_trials({.ranks = 1}, [](team) {
    const auto refuse = [](int, auto&...) { return status{errc::not_found, "no such row"}; };
    const auto drop = [](int) {};
    return std::vector<trial>{
        {count_to(1).flat_map<int>("find", refuse).sink("drop", drop), says({"no such row"}), errc::not_found},
        {count_to(1).keyed<int, int>("find", std::identity{}, refuse).sink("drop", drop), says({"no such row"}),
         errc::not_found}};
  });
}

struct ticking_count {
  void operator()(int /*item*/, key_state<int, int>& count, emitter<int>& /*emit*/) const { ++count.state; }
  void tick(key_state<int, int>& count, emitter<int>& emit) const { emit(std::exchange(count.state, 0)); }
};

TEST_CASE("a keyed stage with a tick and no flush hands on its last period") {
  run_trial({.ranks = 2}, [](team) -> trial {
    const collector got;
    return {count_to(100)
                .keyed<int, int>("count by hour", [](int n) { return n % 3; }, ticking_count{}, {.tick = 1h})
                .sink("collect", got),
            [=](const pipeline_report&) { CHECK(sum_of(got) == 100); }};
  });
}

TEST_CASE("a data member or a capture may be named tick or flush") {
  run_trial({.ranks = 1}, [](team) -> trial {
    struct numbering {
      int operator()(int /*item*/) { return tick++; }
      int tick = 0;
    };
    const collector got;
    return {
        count_to(3).map("number", numbering{}).map("add", [flush = 1](int n) { return n + flush; }).sink("all", got),
        [=](const pipeline_report&) {
          CHECK(*got.items == numbers{1, 2, 3});
        }};
  });
}

/// A range of the user's own, which nothing marks as a view.
struct slice {
  [[nodiscard]] std::string* begin() const { return table->data(); }
  [[nodiscard]] std::string* end() const { return table->data() + table->size(); }

  words* table;
};

template <class Show>
trial shown_twice(Show show) {
  const collector<std::string> got;
  const auto expand = [show, table = words{"oak", "ash"}](int) mutable -> decltype(auto) { return show(table); };
  return {count_to(2).flat_map("expand", expand).sink("collect", got), [=](const pipeline_report&) {
            CHECK(*got.items == words{"oak", "ash", "oak", "ash"});
          }};
}

TEST_CASE("flat_map copies from a table that it is only shown") {
  run_trials({.ranks = 1}, [](team) {
    return std::vector{shown_twice([](words& all) { return std::span{all}; }),
                       shown_twice([](words& all) -> words& { return all; }),
                       shown_twice([](words& all) { return slice{&all}; })};
  });
}

}  // namespace
}  // namespace comm::test
