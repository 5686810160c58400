// The programs, as a user runs them.
#include <doctest/doctest.h>

#include <algorithm>

#include "tests/support/process.hpp"

namespace {

using namespace comm::test;

outcome run_on(int ranks, const std::string& program, const command& arguments, const process_options& options = {}) {
  return run(command{COMM_BIN_DIR "/comm-run", "-n", std::to_string(ranks), COMM_BIN_DIR "/" + program} + arguments,
             options);
}

std::string count_words(const command& arguments, const std::string& input = {}) {
  const outcome result = run_on(3, "comm-wordcount", arguments, {.input = input});
  INFO(result.err);
  CHECK(result.status == 0);
  return result.out;
}

TEST_CASE("every program has --help and --version, and exits with 2 on a usage error") {
  for (const std::string name :
       {"run", "info", "top", "bench", "bfs", "hello", "wordcount", "gzip", "mandelbrot", "heat", "kv"}) {
    const std::string program = COMM_BIN_DIR "/comm-" + name;
    INFO(program);
    const outcome help = run({program, "--help"});
    CHECK((help.status == 0 && contains(help.out, "Usage: comm-" + name)));
    const outcome version = run({program, "--version"});
    CHECK((version.status == 0 && version.out.starts_with("comm-" + name + " ")));
    const outcome mistake = run({program, "--no-such-flag"});
    CHECK((mistake.status == 2 && mistake.out.empty() && lines_of(mistake.err).size() == 1));
    CHECK(contains(mistake.err, "there is no option --no-such-flag"));
  }
}

TEST_CASE("a bad flag or setting is reported once, not by each rank") {
  const auto says_once = [](const outcome& result, std::string_view cause) {
    INFO(result);
    CHECK(result.status != 0);
    CHECK(std::ranges::count_if(lines_of(result.err), [&](const auto& line) { return contains(line, cause); }) == 1);
  };
  says_once(run_on(6, "comm-gzip", {"--fast", "a", "b"}), "--fast");
  const std::string hello = COMM_BIN_DIR "/comm-hello";
  says_once(run_on(1, "comm-hello", {":", "-n", "3", hello, "--fast"}), "--fast");
  says_once(run_on(6, "comm-bench", {"latency", "--api", "worker"}), "needs 2 ranks");
  says_once(run_on(6, "comm-heat", {"/"}), "comm-heat: ");
  says_once(run_on(6, "comm-bench", {"latency"}), "needs 2 ranks");
  for (const char* program : {"comm-hello", "comm-info"})
    for (const auto& [name, value] : {std::pair{"COMM_IDLE", "nap"}, {"COMM_HOLD", "6"}, {"COMM_TRACE", "/dev/null"}})
      says_once(run_on(6, program, {}, {{{name, value}}}), name);
}

TEST_CASE("comm-hello prints one line per rank, with a launcher or without") {
  CHECK(run({COMM_BIN_DIR "/comm-hello"}).out == "0 got hello from 0\n");
  const outcome result = run_on(3, "comm-hello", {});
  CHECK(result.status == 0);
  CHECK(sorted_lines_of(result.out) == command{"0 got hello from 2", "1 got hello from 0", "2 got hello from 1"});
}

TEST_CASE("comm-wordcount gives what tr, sort and uniq give for real text, on any number of ranks") {
  const scratch_directory scratch;
  const std::string text = scratch / "headers.txt";
  const outcome expected = run({"sh", "-c", R"(
    export LC_ALL=C
    cat /usr/include/linux/*.h >"$0"
    tr -s ' \t\n\v\f\r' '\n' <"$0" | grep -av '^$' | sort | uniq -c | sed 's/^ *//' | sort -s -k1,1nr)",
                                text});
  REQUIRE(expected.out.size() > 100000);
  for (const int ranks : {1, 4, 16}) {
    const outcome result = run_on(ranks, "comm-wordcount", {text});
    INFO(ranks, " ranks: ", result.err);
    CHECK(result.status == 0);
    CHECK((result.out == expected.out));
  }
}

TEST_CASE("comm-wordcount takes files as people have them") {
  const scratch_directory scratch;
  const auto windows = scratch.write("with spaces.txt", "\xEF\xBB\xBFone two\r\ntwo\r\n");
  const auto unended = scratch.write("unended", "one \xff\xfe");
  const auto empty = scratch.write("empty", "");
  CHECK(count_words({windows, unended, empty, unended}) == "3 one\n2 two\n2 \xff\xfe\n");
  CHECK(count_words({"--top", "1", windows}) == "2 two\n");
  CHECK(count_words({empty}).empty());
  CHECK(count_words({"-"}, "b a b") == "2 b\n1 a\n");
  const std::string long_word(std::size_t{5} << 20, 'w');
  CHECK((count_words({scratch.write("long", "a " + long_word + " a")}) == "2 a\n1 " + long_word + "\n"));
}

TEST_CASE("bad input gives a line that names the cause, and a failing exit") {
  const scratch_directory scratch;
  const auto fails_with = [](const outcome& result, int status, std::string_view cause) {
    INFO(result);
    CHECK(result.status == status);
    CHECK(result.out.empty());
    CHECK(contains(result.err, cause));
  };
  fails_with(run_on(4, "comm-wordcount", {scratch / "missing"}), 1, "missing: No such file or directory");
  fails_with(run_on(2, "comm-wordcount", {scratch.path()}), 1, "Is a directory");
  fails_with(run_on(2, "comm-wordcount", {"--top", "many", "x"}), 2, "--top");
  fails_with(run_on(2, "comm-hello", {}, {{{"COMM_RING_SIZE", "1"}}}), 1, "COMM_RING_SIZE=\"1\" is not valid");
  fails_with(run_on(2, "comm-hello", {}, {{{"COMM_TRANSPORTS", "cma"}}}), 1, "cannot be reached");
  fails_with(run_on(3, "comm-bench", {"latency"}), 1, "needs 2 ranks");
  fails_with(run({"sh", "-c", "echo a | " COMM_BIN_DIR "/comm-wordcount - >/dev/full"}), 1, "No space left");
}

TEST_CASE("comm-bench runs each test on each API, and its payloads arrive whole") {
  for (const std::string api : {"worker", "tag", "task", "actor"}) {
    for (const std::string test : {"latency", "bandwidth", "handoff", "put", "get", "ring", "exchange"}) {
      if (api == "actor" && (test == "put" || test == "get" || test == "exchange")) continue;
      if (api == "task" && (test == "put" || test == "get" || test == "handoff")) continue;
      const outcome result =
          run_on(test == "ring" ? 3 : 2, "comm-bench", {test, "--api", api, "--bytes", "64K", "--json"});
      INFO(result);
      CHECK(result.status == 0);
      CHECK(contains(result.out, "\"test\":\"" + test + "\""));
      CHECK(contains(result.out, "\"bytes\":65536"));
    }
  }
}

TEST_CASE("comm-bfs finds what a search on one thread finds, on any number of ranks") {
  const command graph{"--vertices", "100000", "--degree", "3", "--seed", "5"};
  const outcome alone = run_on(1, "comm-bfs", graph);
  CHECK(alone.status == 0);
  CHECK(alone.out.starts_with("distance 0: 1\ndistance 1: 3\n"));
  CHECK(contains(alone.out, "of 100000 vertices, as does a search on one thread"));
  for (const int ranks : {2, 5}) CHECK(run_on(ranks, "comm-bfs", graph).out == alone.out);
  CHECK(contains(run_on(3, "comm-bfs", {"--vertices", "1"}).out, "reached 1 of 1 "));
}

TEST_CASE("comm-bench's programs get their results right") {
  for (const command& program : {command{"jacobi"}, command{"sort"}, command{"histogram", "--api", "worker"},
                                 command{"histogram"}, command{"histogram", "--api", "batch"}}) {
    const outcome result = run_on(3, "comm-bench", program + command{"--bytes", "512", "--json"});
    CHECK_MESSAGE((result.status == 0 && contains(result.out, "latency_us")), result);
  }
}

TEST_CASE("comm-bench runs its other tests") {
  for (const std::string test : {"rate", "idle", "pipeline", "spread", "footprint", "swap"}) {
    const outcome result = run_on(2, "comm-bench", {test, "--bytes", "8", "--json"});
    INFO(result);
    CHECK(result.status == 0);
    CHECK(contains(result.out, "\"test\":\"" + test + "\""));
  }
  CHECK(run_on(2, "comm-bench", {"start"}).status == 0);
}

}  // namespace
