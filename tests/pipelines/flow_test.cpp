// What comes out of pipelines that run to their end.
#include "tests/pipelines/plans.hpp"

namespace comm::test {
namespace {

using pair = std::pair<int, int>;

struct document {
  int number = 0;
  std::string text;
  std::vector<double> values;
  buffer data;
};

template <class F>
auto inspect(F& f, document& x) {
  return comm::fields(f, x, x.number, x.text, x.values, x.data);
}

/// Says which replica has seen each item.
const auto stamp = factory{[](const replica& self) { return [self](int item) { return pair{item, self.index}; }; }};

trial ordered_chain(const stage_options& options) {
  const collector got;
  const auto stages = count_to(5000)
                          .filter(
                              "odd", [](int n) { return n % 2 != 0; }, options)
                          .flat_map(
                              "repeat", [](int n) { return numbers(n % 3, n); }, options)
                          .map(
                              "negate", [](int n) { return -n; }, options)
                          .sink("collect", got);
  return {stages, [=](const pipeline_report& report) {
            numbers expected;
            for (int n = 1; n < 5000; n += 2) expected.insert(expected.end(), n % 3, -n);
            CHECK((options.order == keep_order ? *got.items == expected : sorted(*got.items) == sorted(expected)));
            CHECK(*got.flushes == 1);
            REQUIRE(report.stages.size() == 5);
            CHECK(report.stages[1].items_in == 5000);
            CHECK(report.stages[1].items_out == 2500);
            CHECK(report.stages[4].items_in == expected.size());
          }};
}

struct summer {
  void operator()(int item, key_state<int, int>& sum, emitter<pair>& /*emit*/) const { sum.state += item; }
  void flush(key_state<int, int>& sum, emitter<pair>& emit) const { emit({sum.key, sum.state}); }
};

trial keyed_sums() {
  const collector<pair> got;
  const auto stages = count_to(7000)
                          .map("spread", [](int n) { return n; }, {.ranks = every_rank})
                          .keyed<int, pair>("sum", [](int n) { return n % 7; }, summer{}, {.ranks = every_rank})
                          .sink("collect", got);
  return {stages, [=](const pipeline_report&) {
            std::vector<pair> expected;
            for (int key = 0; key < 7; ++key) expected.emplace_back(key, 1000 * key + 7 * 999 * 500);
            CHECK(sorted(*got.items) == expected);
          }};
}

/// Each key's items are counted in threes, by erasing the key.
trial ordered_keys() {
  const collector<pair> got;
  const auto count = [](int item, key_state<int, int>& seen, emitter<pair>& emit) {
    emit({item, seen.state});
    if (++seen.state == 3) seen.erase();
  };
  const auto stages =
      count_to(1000)
          .keyed<int, pair>("thirds", [](int n) { return n / 5 % 10; }, count, {.ranks = rest, .order = keep_order})
          .sink("collect", got);
  return {stages, [=](const pipeline_report&) {
            std::vector<pair> expected;
            for (std::array<int, 10> seen{}; const int n : first(1000))
              expected.emplace_back(n, seen[n / 5 % 10]++ % 3);
            CHECK(*got.items == expected);
          }};
}

trial branches() {
  const collector merged;
  const collector all;
  const auto input = count_to(3000);
  const auto [even, odd] = input.split("parity", [](int n) { return n % 2 == 0; }, {.ranks = rest});
  const auto halves = even.map("halve", [](int n) { return n / 2; }, {.ranks = rest, .retries = 1});
  const auto upper = odd.map("lift", [](int n) { return 1500 + n / 2; });
  return {halves.merge(upper).sink("merged", merged) + input.sink("all", all), [=](const pipeline_report&) {
            CHECK(sorted(*merged.items) == first(3000));
            CHECK(*all.items == first(3000));
          }};
}

trial nothing() {
  const collector got;
  return {count_to(0).map("same", [](int n) { return n; }, {.ranks = rest, .order = keep_order}).sink("collect", got),
          [=](const pipeline_report&) {
            CHECK(got.items->empty());
            CHECK(*got.flushes == 1);
          }};
}

trial large_and_small() {
  const collector<bool> got;
  const auto size_of = [](int n) -> std::size_t { return n % 2 == 0 ? 8 : 300000; };
  const auto write = [=](int n) {
    return document{n, std::string(size_of(n), char('a' + n)), std::vector<double>(size_of(n) / 8, n),
                    buffer::adopt(pattern(size_of(n), n))};
  };
  const auto compare = [=, next = 0](const document& item) mutable {
    const document expected = write(next++);
    return item.number == expected.number && item.text == expected.text && item.values == expected.values &&
           item.data == expected.data;
  };
  return {
      count_to(12).map("write", write, {.ranks = rest, .order = keep_order}).map("compare", compare).sink("all", got),
      [=](const pipeline_report&) { CHECK(*got.items == std::vector<bool>(12, true)); }};
}

TEST_CASE("a plan gives the same result on 1, 2, 3 and 5 ranks") {
  run_trials_on({1, 2, 3, 5}, [](team) {
    return std::vector{ordered_chain({.order = keep_order}),
                       ordered_chain({.ranks = rest}),
                       ordered_chain({.ranks = every_rank, .window = 1, .order = keep_order}),
                       ordered_chain({.ranks = rest, .order = keep_order, .retries = 1, .blocking = true}),
                       keyed_sums(),
                       ordered_keys(),
                       branches(),
                       nothing(),
                       large_and_small()};
  });
}

TEST_CASE("hundreds of short plans run one after the other") {
  run_trials({.ranks = 3}, [](team) {
    std::vector<trial> trials;
    while (trials.size() < 300) trials.push_back(nothing());
    return trials;
  });
}

TEST_CASE("replicas are fed in turn, or by key with each key's order kept") {
  run_trials({.ranks = 4}, [](team) {
    const auto dealt = [](ordering order) -> trial {
      const collector<pair> got;
      return {count_to(300).map("stamp", stamp, {.ranks = rest, .order = order, .feed = in_turn}).sink("collect", got),
              [=](const pipeline_report&) {
                std::vector<pair> expected;
                for (const int n : first(300)) expected.emplace_back(n, n % 3);
                CHECK((order == keep_order ? *got.items : sorted(*got.items)) == expected);
              }};
    };
    const collector<pair> keyed;
    const auto key_of = [](int n) { return n % 20; };
    const trial by_key{count_to(4000).by_key(key_of).map("stamp", stamp, {.ranks = rest}).sink("collect", keyed),
                       [=](const pipeline_report&) {
                         std::map<int, pair> last;
                         std::set<int> used;
                         for (const auto& [item, by] : *keyed.items) {
                           pair& before = last.try_emplace(key_of(item), item - 20, by).first->second;
                           if (before != pair{item - 20, by}) FAIL_CHECK("item " << item << " is out of line");
                           before.first = item;
                           used.insert(by);
                         }
                         CHECK(keyed.items->size() == 4000);
                         CHECK(used.size() == 3);
                       }};
    return std::vector{dealt(ordering::any), dealt(keep_order), by_key};
  });
}

TEST_CASE("a slow or late replica gets little of the work") {
  run_trials({.ranks = 4}, [](team) {
    const auto farm = [](duration start, duration each_item, ordering order) -> trial {
      const collector<pair> got;
      const auto make = [=](const replica& self) {
        if (self.index == 0) std::this_thread::sleep_for(start);
        return [=](int item) {
          std::this_thread::sleep_for(self.index == 0 ? each_item : 1ms);
          return pair{item, self.index};
        };
      };
      return {count_to(300).map("work", factory{make}, {.ranks = rest, .order = order}).sink("collect", got),
              [=](const pipeline_report&) {
                CHECK(got.items->size() == 300);
                CHECK(std::ranges::count(*got.items, 0, &pair::second) < 50);
              }};
    };
    return std::vector{farm(0ms, 100ms, ordering::any), farm(0ms, 100ms, keep_order), farm(1s, 50ms, keep_order)};
  });
}

TEST_CASE("a factory runs once for each replica, on its rank alone") {
  run_trial({.ranks = 3}, [](team members) -> trial {
    const auto calls = std::make_shared<std::atomic<int>>(0);
    const collector got;
    const auto make = [=](const replica& self) {
      CHECK(++*calls == 1);
      CHECK(self.rank == members.rank());
      return [given = std::make_unique<int>(10 * self.rank + self.count)] {
        return *given != 0 ? std::optional{std::exchange(*given, 0)} : std::nullopt;
      };
    };
    return {source("open", factory{make}, {.ranks = on_ranks({1, 2})}).sink("collect", got),
            [=](const pipeline_report&) {
              CHECK(*calls == 0);
              CHECK(sorted(*got.items) == numbers{12, 22});
            }};
  });
}

struct window_counter {
  void operator()(int /*item*/, key_state<int, int>& count, emitter<int>& /*emit*/) const { ++count.state; }
  void tick(key_state<int, int>& count, emitter<int>& emit) const {
    emit(count.state);
    count.erase();
  }
};

TEST_CASE("a lone item passes at once, and ticks come while the source is blocked") {
  run_trials_on({1, 3}, [](team) {
    // The source gives its next item only when the sink has had the window of the one before.
    const auto windows = std::make_shared<std::atomic<int>>(0);
    const auto next = [=, at = 0]() mutable {
      CHECK(eventually([&] { return *windows == at; }));
      return at < 5 ? std::optional{at++} : std::nullopt;
    };
    const auto stages = source("sparse", next)
                            .keyed<int, int>("window", [](int n) { return n; }, window_counter{},
                                             {.ranks = rest, .order = keep_order, .tick = 10ms})
                            .sink("count", [=](int count) { *windows += count; });
    return std::vector{trial{stages, [=](const pipeline_report&) { CHECK(*windows == 5); }}};
  });
}

TEST_CASE("a stalled sink or replica holds up the source, and the table shows the bottleneck") {
  run_trials({.ranks = 3}, [](team) {
    const auto stalled = [](const std::string& where) -> trial {
      const auto made = std::make_shared<std::atomic<int>>(0);
      const auto lead = std::make_shared<int>(0);
      const auto next = [=]() -> std::optional<std::string> {
        if (*made == 400) return std::nullopt;
        return std::string(100000, ++*made == 20 ? 'x' : ' ');
      };
      const auto stall_if = [=](const std::string& here, const std::string& item) {
        if (here == where && item[0] == 'x') std::this_thread::sleep_for(1s);
      };
      const auto pass = [=](std::string item) {
        stall_if("pass", item);
        return item;
      };
      const auto take = [=, taken = 0](const std::string& item) mutable {
        stall_if("take", item);
        *lead = std::max(*lead, *made - ++taken);
      };
      return {
          source("make", next).map("pass", pass, {.ranks = rest, .window = 2, .order = keep_order}).sink("take", take),
          [=](const pipeline_report& report) {
            // Twice the two windows, one item in the source's hand and one waiting for credit.
            CHECK(*lead <= 10);
            CHECK(report.stages[2].items_in == 400);
            CHECK(report.stages[0].blocked > 500ms);
            CHECK(report.stages[where == "pass" ? 1 : 2].busy >= 1s);
          }};
    };
    return std::vector{stalled("take"), stalled("pass")};
  });
  const pipeline_report report{.elapsed = 2s, .stages = {{"read", 1, 0, 10, 1s, 0s, 1s}, {"pack", 2, 10, 10, 4s}}};
  const auto lines = lines_of(report.table());
  CHECK(lines[1] == "read          1           0          10           5    50.0%     0.0%    50.0%");
  CHECK(lines[2].ends_with("100.0%     0.0%     0.0%  <- bottleneck"));
}

TEST_CASE("channels join an actor to a plan, that to another plan, and that to an actor") {
  in_roots({.ranks = 4}, [](caf::event_based_actor* self, team members) {
    const channel<int> raw{"raw"};
    const channel<int> doubled{"doubled"};
    const channel<std::string> texts{"texts"};
    const auto quit_if_ok = [self](const status& outcome) {
      self->quit(outcome.ok() ? caf::error{} : to_error(outcome));
    };
    const auto on_report = [=](const pipeline_report& report) { quit_if_ok(report.outcome); };
    if (members.rank() == 1 || members.rank() == 2) {
      const auto twice = [](int n) { return 2 * n; };
      const auto stages = raw.source().map("double", twice, {.ranks = every_rank, .order = keep_order}).to(doubled);
      return stages.with({.ranks = {2, 1}}).start(self, members, on_report);
    }
    if (members.rank() == 3) {
      const auto stages = doubled.source().map("print", [](int n) { return std::to_string(n); }).to(texts);
      return stages.with({.ranks = {3}}).start(self, members, on_report);
    }
    constexpr int total = 20000;
    const auto sent = std::make_shared<int>(0);
    const auto read = std::make_shared<int>(0);
    const auto refills = std::make_shared<int>(0);
    const auto on_room = [=](const channel_writer<int>& out) {
      ++*refills;
      while (*sent < total)
        if (!out.send((*sent)++)) return;
      out.close();
      CHECK_THROWS_AS(out.send(0), error);
    };
    raw.write(self, members, on_room, [=](const status& outcome) {
      CHECK(outcome.message() == "");
      CHECK(*refills > 4);
    });
    const auto on_text = [=](const std::string& text) {
      if (text != std::to_string(2 * (*read)++)) FAIL_CHECK(text << " is out of line");
    };
    // With no behavior, the actor ends when both of its channels have.
    texts.read(self, members, on_text, [=](const status& outcome) {
      CHECK(outcome.message() == "");
      CHECK(*read == total);
    });
  });
}

}  // namespace
}  // namespace comm::test
