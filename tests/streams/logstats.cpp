// comm-logstats, as its users run it.
#include <doctest/doctest.h>

#include <fstream>

#include "tests/streams/sample_log.hpp"

namespace comm::test {
namespace {

const std::string first_line = R"(192.0.2.1 - - [31/Jan/2026:13:00:59 +0100] "GET / HTTP/1.1" 404 17)";
const std::string first_row = "2026-01-31T12:00:00Z 404 1 17\n";

struct workplace {
  outcome run_on(int ranks, const command& arguments, const process_options& options = {}) const {
    return run(command{COMM_RUN, "-n", std::to_string(ranks), LOGSTATS, "--output", output} + arguments, options);
  }
  std::string rows_for(const std::string& log, const command& options = {}) const {
    const outcome end = run_on(2, options + command{folder.write("log", log)});
    REQUIRE_MESSAGE(end.status == 0, end.err);
    return read_file(output);
  }

  scratch_directory folder;
  std::string output = folder / "output";
};

void check_failure(const outcome& end, const std::string& cause, int status = 1) {
  INFO(end);
  CHECK(end.status == status);
  CHECK(contains(end.err, cause));
}

TEST_CASE_FIXTURE(workplace, "logs that overlap in time give one row for each window and status, in order") {
  log_sums sums;
  write_log(folder / "a", {.lines = 60000, .seed = 1}, sums);
  write_log(folder / "b", {.lines = 30000, .seed = 2}, sums);
  for (const int ranks : {1, 2, 5}) {
    const outcome end = run_on(ranks, {folder / "a", folder / "b"});
    REQUIRE_MESSAGE(end.status == 0, end.err);
    CHECK(end.err.empty());
    const std::string rows = read_file(output);
    CHECK((sums_in(rows) == sums));
    CHECK(lines_of(rows).size() == sums.size());
    CHECK((lines_of(rows) == sorted_lines_of(rows)));
  }
}

TEST_CASE_FIXTURE(workplace, "late lines add further rows, from a file and from a pipe") {
  log_sums sums;
  write_log(folder / "a", {.lines = 60000, .late_odds = 100}, sums);
  CHECK(run_on(3, {folder / "a"}).status == 0);
  CHECK((sums_in(read_file(output)) == sums));
  CHECK(lines_of(read_file(output)).size() > sums.size());
  const outcome piped = run({COMM_RUN, "-n", "2", LOGSTATS, "--output", "-", "-"}, {.input = read_file(folder / "a")});
  CHECK(piped.status == 0);
  CHECK((sums_in(piped.out) == sums));
}

TEST_CASE_FIXTURE(workplace, "a log as servers and editors save it gives the same rows") {
  for (const std::string& log :
       {first_line, first_line + "\r\n", "\n \r\n" + first_line + "\n\n", "\xef\xbb\xbf" + first_line,
        first_line + R"( "-" "a "quoted" 200 5 agent")", first_line + " 1234 "})
    CHECK_MESSAGE(rows_for(log) == first_row, log);
  CHECK(rows_for(R"(::1 - - [31/Jan/2026:12:00:00 +0000] "GET /"a" 200 5 b" 404 17 "-" "-")") == first_row);
  CHECK(rows_for("").empty());
  CHECK(rows_for(first_line, {"--window", "1d", "--lateness", "0"}) == "2026-01-31T00:00:00Z 404 1 17\n");
  CHECK(rows_for(first_line, {"--window", "10s"}) == "2026-01-31T12:00:50Z 404 1 17\n");
}

TEST_CASE_FIXTURE(workplace, "unreadable lines are counted and the first is named, and the others are summed") {
  const std::string text = "\n" + first_line + "\nnonsense\n" + R"(a - - [30/Feb/2026:13:00:59 +0100] "-" 200 1)" +
                           '\n' + first_line + R"( "-" "-")" + first_line + '\n' + first_line.substr(0, 60);
  const std::string log = folder.write("log", text);
  for (const int ranks : {1, 3}) {
    check_failure(
        run_on(ranks, {log}),
        "4 lines are not in the Common or the Combined Log Format, and left out; the first is " + log + ":3\n");
    CHECK(read_file(output) == first_row);
  }
  check_failure(run_on(2, {"-"}, {.input = text}), "the first is standard input:3\n");
  const outcome restartable = run({COMM_RUN, "-n", "2", "--restart", "3", LOGSTATS, "--output", output, log});
  check_failure(restartable, "4 lines are not");
  CHECK_FALSE(contains(restartable.err, "restart"));
}

TEST_CASE_FIXTURE(workplace, "a mistake is named, and costs neither the log nor the old output") {
  const std::string log = folder.write("log", first_line);
  folder.write("output", "old\n");
  check_failure(run_on(2, {log, folder / "missing"}), "missing: No such file or directory");
  check_failure(run_on(2, {folder.path()}), "Is a directory");
  check_failure(run_on(2, {folder.write("log.gz", "\x1f\x8b\x08")}), "it is compressed");
  check_failure(run_on(2, {folder.write("wide",
                                        "\xff\xfe"
                                        "a")}),
                "UTF-16");
  check_failure(run_on(2, {folder.write("mac", first_line + '\r' + first_line + '\r')}), "they end in CR alone");
  check_failure(run_on(2, {output}), "reads that file");
  check_failure(run_on(2, {"--state", folder / "state", "-"}), "reads standard input, which cannot be read again");
  check_failure(run_on(2, {"--window", "0s", log}), "--window takes whole seconds", 2);
  check_failure(run({LOGSTATS, "--output", log, output}), "it is an access log", 2);
  check_failure(run({LOGSTATS, "--output", folder.write("spaced", "\r\n" + first_line), log}), "an access log", 2);
  check_failure(run({LOGSTATS, "--output", folder.write("old.gz", {"\x1f\x8b\x08\0", 4}), log}), "not text", 2);
  check_failure(run_on(2, {folder.write("unmarked", {"a\0 \0-\0 \0\n\0", 10})}), "UTF-16");
  check_failure(run({"sh", "-c", R"("$0" --output - "$1" >>"$1")", LOGSTATS, log}), "reads that file");
  check_failure(run({LOGSTATS, "--output", folder / "no/such", log}), "cannot write");
  check_failure(run({LOGSTATS, "--output", "/dev/full", log}), "No space left");
  CHECK(read_file(output) == "old\n");
  CHECK(read_file(log) == first_line);
}

TEST_CASE_FIXTURE(workplace, "a finished job's state gives the same output again, and refuses what has changed") {
  const std::string log = folder.write("log", first_line + '\n');
  const command resumed{"--state", folder / "state", log};
  for (const int ranks : {2, 3}) {
    CHECK(run_on(ranks, resumed).status == 0);
    CHECK(read_file(output) == first_row);
  }
  check_failure(run_on(2, command{"--window", "1h"} + resumed), "it is of another plan: stage \"sum\"");
  std::ofstream{log, std::ios::app} << first_line;
  check_failure(run_on(2, resumed), log + " has changed");
  CHECK(read_file(output) == first_row);
}

}  // namespace
}  // namespace comm::test
