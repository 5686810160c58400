// Pipelines that a sink, `comm::stop` or the end of their actor stops.
#include "tests/pipelines/plans.hpp"

namespace comm::test {
namespace {

const auto same = [](int n) { return n; };

ranks_options impatient(int ranks) {
  return {.ranks = ranks, .environment = {{"COMM_SHUTDOWN_TIMEOUT", "2s"}}};
}

/// A sink that stops at its tenth item.
struct head : collector<> {
  flow operator()(int item) const {
    items->push_back(item);
    return items->size() == 10 ? flow::stop : flow::go_on;
  }
};

TEST_CASE("a sink that stops early ends the pipeline, even with its source blocked in read") {
  run_trials_on({1, 3}, [](team) {
    const auto take_ten = [](const stream<int>& input) -> trial {
      const collector got;
      const auto take = [=](int n) {
        got(n);
        return n == 9 ? flow::stop : flow::go_on;
      };
      return {input.map("same", same, {.ranks = rest, .order = keep_order}).sink("head", take),
              [=](const pipeline_report& report) {
                CHECK(report.stopped_by == "head");
                CHECK(*got.items == first(10));
              }};
    };
    return std::vector{take_ten(count_to(endless)), take_ten(blocks_after(10))};
  });
}

struct counter {
  void operator()(int /*item*/, key_state<int, int>& count, emitter<int>& /*emit*/) const { ++count.state; }
  void flush(key_state<int, int>& count, emitter<int>& emit) const { emit(count.state); }
};

TEST_CASE("a graceful stop ends busy and blocked sources, and flushes all that they gave") {
  run_trial(impatient(3), [](team members) -> trial {
    const auto made = std::make_shared<std::atomic<int>>(0);
    const auto stop_at_500 = [=](int n) {
      if (n == 500) stop(members);
      return n;
    };
    const collector got;
    const auto stages = source("busy", [=] { return std::optional{(*made)++}; })
                            .merge(blocks_after(0))
                            .map("watch", stop_at_500, {.ranks = rest})
                            .keyed<int, int>("tally", [](int n) { return n % 5; }, counter{}, {.ranks = rest})
                            .sink("collect", got);
    return {stages, [=](const pipeline_report&) {
              CHECK(*made > 500);
              CHECK(std::reduce(got.items->begin(), got.items->end()) == *made);
              CHECK(*got.flushes == 1);
            }};
  });
}

TEST_CASE("a sink that stops early leaves the other sinks whole") {
  run_trials_on({1, 3}, [](team) {
    const auto beside = [](const std::function<stream<int>(stream<int>)>& branch) -> trial {
      const head preview;
      const collector all;
      const auto input = count_to(50000);
      return {branch(input).sink("preview", preview) + input.sink("all", all), [=](const pipeline_report& report) {
                CHECK(report.stopped_by == "preview");
                CHECK(preview.items->size() == 10);
                CHECK(*preview.flushes == 1);
                CHECK((*all.items == first(50000)));
                CHECK(*all.flushes == 1);
              }};
    };
    const auto farm = [](const stream<int>& input) {
      return input.map("same", same, {.ranks = rest, .order = keep_order, .retries = 1});
    };
    // Only the sink that stops needs this source, which would never end.
    const auto with_endless = [](const stream<int>& input) {
      return input.merge(source("endless", [] { return std::optional{0}; }));
    };
    return std::vector{beside(std::identity{}), beside(farm), beside(with_endless)};
  });
}

TEST_CASE("an endless source ends when the last of its sinks has stopped") {
  run_trials_on({1, 3}, [](team) {
    const head early;
    const head late;
    const auto [rare, common] =
        count_to(endless).split("sort", [](int n) { return n % 5000 == 0; }, {.ranks = every_rank});
    return std::vector{trial{common.sink("early", early) + rare.sink("late", late), [=](const pipeline_report& report) {
                               CHECK(early.items->size() == 10);
                               CHECK(late.items->size() == 10);
                               CHECK(report.stages.back().items_in == 10);
                               CHECK(*early.flushes + *late.flushes == 2);
                             }}};
  });
}

TEST_CASE("when one replica of a sink stops, all of them are flushed") {
  const collector got;
  struct picky : collector<> {
    flow operator()(int item) const { return item == 1000 ? flow::stop : flow::go_on; }
  };
  run_trial({.ranks = 3}, [&](team) -> trial {
    return {count_to(endless).sink("find", picky{got}, {.ranks = every_rank}),
            [](const pipeline_report& report) { CHECK(report.stopped_by == "find"); }};
  });
  if (is_rank()) CHECK(*got.flushes == 1);
}

TEST_CASE("a stop passes through a channel, and spares the other sinks at both ends") {
  const collector all;
  const head preview;
  run_trial({.ranks = 2}, [&](team members) -> trial {
    const channel<int> way{"way"};
    const auto input = count_to(200000);
    const plan other = input.sink("all", all).with({.ranks = {members.rank()}});
    return {other + (members.rank() == 0 ? input.to(way) : way.source().sink("preview", preview)),
            [](const pipeline_report& report) { CHECK(report.stopped_by == "preview"); }};
  });
  if (!is_rank()) return;
  CHECK((*all.items == first(200000)));
  CHECK(*preview.items == first(own_rank() == 1 ? 10 : 0));
}

/// Stops the job in its call for item `last`, which then takes `lag` more.
stream<int> stops_at(int last, team members, duration lag = {}) {
  return source("count", [=, at = 0]() mutable {
    if (at == last) {
      stop(members);
      CHECK(eventually([&] { return is_stop_requested(members); }));
      std::this_thread::sleep_for(lag);
    }
    return at <= last ? std::optional{at++} : std::nullopt;
  });
}

TEST_CASE("the item of a slow call that was under way at the stop is handled") {
  run_trial({.ranks = 2}, [](team members) -> trial {
    const collector got;
    return {stops_at(3, members, 1s).map("same", same, {.ranks = rest}).sink("collect", got),
            [=](const pipeline_report&) { CHECK(*got.items == first(4)); }};
  });
}

/// Quick for as long as the job runs, so that the batches are large when it turns slow.
struct tiring : collector<> {
  void operator()(int item) const {
    if (item == 5000) CHECK(eventually([&] { return is_stop_requested(members); }));
    if (item >= 5000) std::this_thread::sleep_for(each_item);
    items->push_back(item);
  }

  team members;
  duration each_item;
};

TEST_CASE("after a stop, a sink that gets on is given all the time that it needs, also behind a channel") {
  for (const bool has_channel : {false, true}) {
    ranks_options options = impatient(2);
    if (has_channel) options.environment["HAS_CHANNEL"] = "1";
    const collector got;
    run_trial(options, [&](team members) -> trial {
      const tiring slow{got, members, 100ms};
      const auto items = stops_at(5050, members).map("same", same, {.window = 64});
      const auto nothing = [](const pipeline_report&) {};
      if (std::getenv("HAS_CHANNEL") == nullptr) return {items.sink("slow", slow, {.window = 64}), nothing};
      const channel<int> way{"way"};
      const plan mine = members.rank() == 0 ? way.source().sink("slow", slow) : items.to(way);
      return {mine.with({.ranks = {members.rank()}}), nothing};
    });
    if (!is_rank()) continue;
    CHECK((*got.items == first(own_rank() == 0 ? 5051 : 0)));
    return;
  }
}

/// Runs roots that must fail their rank 0, and gives what the job said.
template <class Root>
std::string complaint_of(ranks_options options, Root root) {
  options.survivors = options.ranks;
  const auto job = in_processes(options, [&] {
    const int code = comm::run(run_options{}, root);
    if (own_rank() == 0) CHECK(code == 1);
  });
  return job ? job->err : std::string{};
}

const auto stuck = [](int) { ::pause(); };

TEST_CASE("a sink that is stuck after a stop fails the job, which counts the items") {
  const std::string said = complaint_of(impatient(1), [](caf::event_based_actor* self, team members) -> caf::behavior {
    stops_at(0, members).sink("stuck", stuck).start(self, members, [self](const pipeline_report& report) {
      CHECK(report.outcome.code() == errc::timed_out);
      self->quit();
    });
    return {[](const stop_requested&) {}};
  });
  if (!is_rank()) CHECK_MESSAGE(contains(said, "stage \"stuck\" did not return (1 item was discarded)"), said);
}

TEST_CASE("a channel's writer that is not closed after a stop fails the job") {
  const std::string said = complaint_of(impatient(1), [](caf::event_based_actor* self, team members) -> caf::behavior {
    const channel<int> way{"way"};
    const auto write_on = [](const channel_writer<int>& out) {
      while (out.send(0)) {
      }
    };
    way.write(self, members, write_on, [](const status& outcome) { CHECK(outcome.code() == errc::timed_out); });
    way.read(
        self, members, [=](int) { stop(members); }, [self](const status&) { self->quit(); });
    return {[](const stop_requested&) {}};
  });
  if (!is_rank()) CHECK_MESSAGE(contains(said, "\"writer of way\" was not closed"), said);
}

TEST_CASE("plans that wait for each other in a circle after a stop fail the job") {
  const std::string said = complaint_of(impatient(1), [](caf::event_based_actor* self, team members) -> caf::behavior {
    const channel<int> out{"out"};
    const channel<int> back{"back"};
    const auto is_new = [](int n) { return n == 0; };
    stops_at(0, members).merge(back.source()).filter("new", is_new).to(out).start(self, members, [=](auto&) {
      self->quit();
    });
    out.source().map("next", [](int n) { return n + 1; }).to(back).start(self, members, [](auto&) {});
    return {[](const stop_requested&) {}};
  });
  if (!is_rank()) CHECK_MESSAGE(contains(said, "came no nearer to its end for 2s"), said);
}

TEST_CASE("a root that quits before its pipeline has ended fails the job, which counts the items") {
  const std::string said = complaint_of({.ranks = 1}, [](caf::event_based_actor* self, team members) -> caf::behavior {
    const auto stop_and_stick = [=](int item) {
      stop(members);
      stuck(item);
    };
    count_to(1).sink("stuck", stop_and_stick).start(self, members, [](const pipeline_report&) {});
    return {[self](const stop_requested&) { self->quit(); }};
  });
  if (!is_rank()) CHECK_MESSAGE(contains(said, "has ended before its report: 1 item was discarded"), said);
}

TEST_CASE("a root may quit while its pipeline has no items") {
  in_roots({.ranks = 2}, [](caf::event_based_actor* self, team members) {
    blocks_after(0).sink("collect", collector{}).start(self, members, [](const pipeline_report&) {});
    self->quit();
  });
}

TEST_CASE("program: late source" * doctest::skip()) {
  // The source outlives the job, and is gone only when its item has been dealt with.
  static std::atomic<bool> job_has_ended{false};
  static std::atomic<bool> source_is_gone{false};
  const auto root = [](caf::event_based_actor* self, team members) -> caf::behavior {
    const auto make = [=] {
      return [=, guard = std::shared_ptr<void>{nullptr, [](void*) { source_is_gone = true; }}] {
        stop(members);
        CHECK(eventually([] { return job_has_ended.load(); }));
        return std::optional{1};
      };
    };
    source("late", factory{make}).sink("drop", [](int) {}).start(self, members, [self](auto&) { self->quit(); });
    return {[](const stop_requested&) {}};
  };
  CHECK(comm::run(run_options{}, root) == 0);
  job_has_ended = true;
  CHECK(eventually([] { return source_is_gone.load(); }));
}

TEST_CASE("an item from a source that was left behind is counted, and fails the process") {
  const outcome result = run(command{"env", "COMM_SHUTDOWN_TIMEOUT=2s", std::filesystem::read_symlink("/proc/self/exe"),
                                     "--no-skip", "--test-case=program: late source"});
  INFO(result);
  CHECK(contains(result.out, "Status: SUCCESS"));
  CHECK(contains(result.err, "stage \"late\" is still blocked 1s after comm::stop"));
  CHECK(contains(result.err, "stage \"late\" gave an item after its stream had ended: 1 item was discarded"));
  CHECK(result.status == 1);
}

}  // namespace
}  // namespace comm::test
