// Pipelines that fail or lose a rank.
#include "tests/pipelines/plans.hpp"

namespace comm::test {
namespace {

const auto same = [](int n) { return n; };

TEST_CASE("an exception or error in any stage ends the pipeline and names the stage") {
  run_trials_on({1, 3}, [](team) {
    const auto fail_at_77 = [](int n) { return n != 77 ? n : throw std::runtime_error{"bad luck"}; };
    const auto refuse = [](int) -> caf::expected<int> { return to_error({errc::not_found, "no such row"}); };
    const auto no_room = [](int) { return status{errc::exhausted, "disk full"}; };
    const auto no_file = factory{[]() -> std::function<void(int)> { throw error{errc::system, "no such file"}; }};
    const collector got;
    return std::vector<trial>{
        {count_to(endless).map("risky", fail_at_77, {.ranks = rest, .retries = 2}).sink("collect", got),
         says({"stage \"risky\" failed on rank", "bad luck"}), errc::aborted},
        {source("broken", [=, at = 0]() mutable { return std::optional{fail_at_77(at++)}; }).sink("collect", got),
         says({"stage \"broken\" failed on rank 0: bad luck"}), errc::aborted},
        {blocks_after(1).map("find", refuse).sink("collect", got), says({"\"find\"", "no such row"}), errc::not_found},
        {count_to(endless).sink("save", no_room), says({"\"save\"", "disk full", " discarded"}), errc::exhausted},
        {count_to(endless).sink("open", no_file, {.ranks = on_ranks({2})}),
         [=](const pipeline_report& report) {
           says({"\"open\"", "no such file"})(report);
           CHECK(*got.flushes == 0);
         },
         errc::system}};
  });
}

/// Rank 1 exits and rank 2 is killed, each at its 50th item.
const auto mortal = factory{[](const replica& self) {
  return [self, seen = 0](int n) mutable {
    if (++seen == 50 && self.rank == 1) std::_Exit(0);
    if (seen == 50 && self.rank == 2) die();
    return numbers{2 * n, 2 * n + 1};
  };
}};

TEST_CASE("with retry, the work of replicas that exit or are killed is redone, once and in order") {
  run_trial({.ranks = 4, .keep_going = true, .survivors = 2}, [](team) -> trial {
    const collector got;
    const stage_options farm{.ranks = rest, .order = keep_order, .feed = in_turn, .retries = 2};
    return {count_to(1000).flat_map("work", mortal, farm).sink("collect", got),
            [=](const pipeline_report&) { CHECK(*got.items == first(2000)); }};
  });
}

TEST_CASE("with retry and no order, every result comes once, also in the next plan on the ranks that are left") {
  run_trials({.ranks = 4, .keep_going = true, .survivors = 2}, [](team) {
    const auto farm = [](feeding feed) -> trial {
      const collector got;
      return {count_to(5000).flat_map("work", mortal, {.ranks = rest, .feed = feed, .retries = 2}).sink("collect", got),
              [=](const pipeline_report&) { CHECK(sorted(*got.items) == first(10000)); }};
    };
    return std::vector{farm(in_turn), farm(on_demand)};
  });
}

TEST_CASE("without retry, a replica's death fails the pipeline and says what was unfinished") {
  run_trial({.ranks = 4, .keep_going = true, .survivors = 3}, [](team) -> trial {
    return {count_to(endless).flat_map("work", mortal, {.ranks = on_ranks({2, 3})}).sink("drop", [](int) {}),
            says({"stage \"work\" lost its replica on rank 2", "items were unfinished in stage \"work\"",
                  "stage \"drop\" had taken"}),
            errc::peer_lost};
  });
}

TEST_CASE("an item that kills every replica is given up after its retries") {
  run_trial({.ranks = 5, .keep_going = true, .survivors = 3}, [](team) -> trial {
    const auto fatal = [](int) -> int { die(); };
    return {count_to(1).map("work", fatal, {.ranks = rest, .retries = 1}).sink("drop", [](int) {}),
            says({"stage \"work\" gave up", "lost 2 times"}), errc::peer_lost};
  });
}

TEST_CASE("a farm that loses its last replica fails, and its sink is not flushed") {
  run_trial({.ranks = 2, .keep_going = true, .survivors = 1}, [](team) -> trial {
    const collector got;
    return {count_to(100).flat_map("work", mortal, {.ranks = rest, .retries = 5}).sink("collect", got),
            [=](const pipeline_report& report) {
              says({"stage \"work\" has no replica left", "rank 1"})(report);
              CHECK(*got.flushes == 0);
            },
            errc::peer_lost};
  });
}

TEST_CASE("the death of the first rank fails the pipeline on the others") {
  run_trial({.ranks = 3, .keep_going = true, .survivors = 2}, [](team) -> trial {
    return {count_to(endless).map("same", same, {.ranks = rest}).sink("die", [](int) { die(); }), {}, errc::peer_lost};
  });
}

TEST_CASE("ranks with different plans are told so") {
  run_trial({.ranks = 3}, [](team members) -> trial {
    return {count_to(5).sink(members.rank() == 2 ? "other" : "drop", [](int) {}), says({"rank 2 has another plan"}),
            errc::mismatch};
  });
}

struct flushed {
  int operator()(int item) const { return item; }
  void flush() const {}
};

TEST_CASE("a plan that makes no sense is refused with the stage's name") {
  in_roots({.ranks = 1}, [](caf::event_based_actor* self, team members) {
    const auto refusal = [&](const plan& stages) -> std::string {
      try {
        stages.start(self, members, [](const pipeline_report&) {});
        return "none";
      } catch (const error& problem) {
        return problem.what();
      }
    };
    const auto drop = [](int) {};
    CHECK(refusal(count_to(1).sink("count", drop)) == "stage \"count\" is in the plan twice: rename one");
    CHECK(contains(refusal(count_to(1).sink("drop", drop, {.window = 0})), "\"drop\" needs a window"));
    CHECK(contains(refusal(count_to(1).sink("drop", drop, {.retries = 1})), "\"drop\" cannot retry"));
    CHECK(contains(refusal(count_to(1).split("half", same).first.sink("drop", drop)), "\"half\" has a branch"));
    CHECK(contains(refusal(count_to(1).sink("drop", drop).with({.ranks = {0, 4}})), "names rank 4"));
    const auto one = [](int) { return 1; };
    const auto refusal_of = [&](const stream<int>& items) { return refusal(items.sink("drop", drop)); };
    CHECK(contains(refusal_of(count_to(1, {.window = 2})), "\"count\" cannot have a window"));
    CHECK(contains(refusal_of(count_to(1, {.feed = in_turn})), "\"count\" cannot be fed in turn"));
    CHECK(contains(refusal_of(channel<int>{"way"}.source({.blocking = true})), "\"way\" cannot be blocking"));
    CHECK(contains(refusal_of(count_to(1).by_key(one).merge(channel<int>{"way"}.source())), "by_key after merge"));
    CHECK(contains(refusal_of(count_to(1).map("last", flushed{}, {.retries = 1})), "holds for its flush"));
    const auto ignore = [](int, key_state<int, int>&, emitter<int>&) {};
    CHECK(contains(refusal_of(count_to(1).keyed<int, int>("idle", one, ignore, {.tick = -1s})), "negative tick"));
    const plan first = count_to(1).sink("drop", drop);
    CHECK(contains(refusal(first + first.with({.ranks = {0, 4}})), "names rank 4"));
    CHECK_THROWS_WITH(first.with({.name = "a"}) + first.with({.name = "b"}), doctest::Contains{"different names"});
  });
}

TEST_CASE("a channel carries a wrong type, a failure and an early stop to its other end") {
  run_trials({.ranks = 2}, [](team members) {
    const auto either = [&](const trial& reader, const trial& writer) {
      trial mine = members.rank() == 1 ? reader : writer;
      mine.stages = mine.stages.with({.ranks = {members.rank()}});
      return mine;
    };
    const channel<int> way{"way"};
    const auto fail_at_9 = [](int n) { return n != 9 ? n : throw std::runtime_error{"bad luck"}; };
    const auto feeder = count_to(endless).to(way);
    return std::vector{
        either({way.source().sink("head", [](int) { return flow::stop; })},
               {feeder, [](const pipeline_report& report) { CHECK(report.stopped_by == "head"); }}),
        either({way.source().sink("risky", [=](int n) { fail_at_9(n); }), {}, errc::aborted},
               {feeder, says({"channel \"way\" lost its reader", "\"risky\"", "bad luck"}), errc::closed}),
        either({channel<double>{"way"}.source().sink("drop", [](double) {}), {}, errc::mismatch},
               {feeder, says({"written as int but read as double"}), errc::mismatch})};
  });
}

TEST_CASE("a channel's reader hears of the writer's death") {
  std::string heard;
  in_roots({.ranks = 2, .keep_going = true, .survivors = 1}, [&heard](caf::event_based_actor* self, team members) {
    const channel<int> way{"way"};
    const auto die_later = [](int n) { return n < 100000 ? n : (die(), 0); };
    if (members.rank() == 1)
      return count_to(endless).map("work", die_later).to(way).with({.ranks = {1}}).start(self, members, {});
    way.read(
        self, members, [](int) {}, [&heard](const status& outcome) { heard = outcome.message(); });
  });
  if (!is_rank()) return;
  CHECK(contains(heard, "channel \"way\" lost its writer"));
  CHECK(contains(heard, "rank 1"));
}

TEST_CASE("standard input is refused on a rank that it does not reach, and is not taken for empty") {
  const auto job = in_processes({.ranks = 2, .survivors = 2}, [] {
    CHECK(evaluate(lines("read", {"-"}, {.ranks = on_ranks({1})}).count("count")).status == 1);
  });
  if (job) CHECK(contains(job->err, "standard input does not reach this rank"));
}

// The two programs of the next test, which share nothing but the channel's name.
TEST_CASE("program: producer" * doctest::skip()) {
  const auto stages = count_to(1000).map("square", [](int n) { return n * n; }).to(channel<int>{"squares"});
  CHECK(run(run_options{}, stages.with({.ranks = {0, 1}})) == 0);
}

TEST_CASE("program: consumer" * doctest::skip()) {
  const collector got;
  CHECK(run(run_options{}, channel<int>{"squares"}.source().sink("collect", got).with({.ranks = {2}})) == 0);
  std::cout << "sum " << std::reduce(got.items->begin(), got.items->end()) << std::endl;
}

TEST_CASE("a channel joins two programs of one job") {
  const command self{std::filesystem::read_symlink("/proc/self/exe"), "--minimal", "--no-skip"};
  const outcome result =
      run(command{COMM_BIN_DIR "/comm-run", "-n", "2"} + self +
          command{"--test-case=program: producer", ":", "-n", "1"} + self + command{"--test-case=program: consumer"});
  INFO(result);
  CHECK(result.status == 0);
  CHECK(contains(result.out, "sum 332833500\n"));
}

}  // namespace
}  // namespace comm::test
