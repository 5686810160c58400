// comm-run: the standard streams.
#include <algorithm>
#include <csignal>
#include <random>

#include "tests/launch/jobs.hpp"

namespace comm::test {
namespace {

/// Counts the lines that are `length` times one character.
std::ptrdiff_t whole_lines(const std::string& output, std::size_t length) {
  return std::ranges::count_if(lines_of(output), [&](const std::string& line) {
    return line.size() == length && line.find_first_not_of(line[0]) == std::string::npos;
  });
}

command on_terminal(const std::string& arguments) {
  return {"script", "--quiet", "--return", "--command", "exec '" + comm_run + "' " + arguments, "/dev/null"};
}

TEST_CASE("lines stay whole however they are written") {
  const auto in_pieces = shell("for i in {1..300}; do for j in {1..10}; do printf $COMM_RANK; done; echo; done");
  CHECK(whole_lines(run(ranks(4, in_pieces)).out, 10) == 1200);
  const auto huge = shell(R"(for i in 1 2 3; do head -c 3000000 /dev/zero | tr '\0' $COMM_RANK; echo; done)");
  CHECK(whole_lines(run(ranks(3, huge)).out, 3'000'000) == 9);
}

TEST_CASE("binary data passes from standard input through rank 0 alone, unchanged") {
  std::string data(5'000'001, '\0');
  std::ranges::generate(data, [engine = std::minstd_rand{1}]() mutable { return static_cast<char>(engine()); });
  std::replace(data.begin() + 1'000'000, data.end(), '\n', '\0');
  const auto result = run(ranks(3, {"cat"}), {.input = data});
  CHECK(result.status == 0);
  CHECK((result.out == data));
}

TEST_CASE("the two streams stay apart, or in order when they lead to the same place") {
  const auto both = ranks(1, shell("echo a; echo b >&2; echo c; printf d >&2; exit 3"));
  const auto apart = run(both);
  CHECK(apart.out == "a\nc\n");
  CHECK(apart.err == "b\nd\ncomm-run: rank 0 exited with status 3\n");
  CHECK(run(shell(R"("$@" 2>&1)", both)).out == "a\nb\nc\nd\ncomm-run: rank 0 exited with status 3\n");
}

TEST_CASE("an unfinished line does not hold up other ranks, however long it is") {
  for (const std::string length : {"10", "2000000"}) {
    const scratch_directory scratch;
    const auto first = shell("head -c " + length + R"( /dev/zero; touch "$1"; read; true)", {scratch / "written"});
    const auto second = shell(R"(until [ -e "$1" ]; do sleep 0.01; done; echo hello)", {scratch / "written"});
    process job{ranks(1, first + command{":", "-n", "1"} + second)};
    job.wait_for_line("hello");
    CHECK(job.wait().out.size() == std::stoul(length) + 6);
  }
}

TEST_CASE("a reader that takes nothing holds up the ranks, but not the launcher") {
  process job{ranks(2, shell("echo pid $$; exec yes"))};
  const int writer = number_at_end(job.wait_for_line("pid"));
  const auto written = [&] { return lines_of(read_file("/proc/" + std::to_string(writer) + "/io")).at(1); };
  // Nothing reads the job's output from here on.
  std::string before;
  int unchanged = 0;
  REQUIRE(eventually([&] {
    unchanged = std::exchange(before, written()) == before ? unchanged + 1 : 0;
    return unchanged >= 100;
  }));
  CHECK(number_at_end(before) < 16 << 20);
  job.signal(SIGTERM);
  CHECK(eventually([&] { return has_ended(job.pid()); }));
  CHECK(job.wait().status == 143);
}

TEST_CASE("a rank that floods a slow reader does not starve the others") {
  const auto slow_reader = R"("$@" | while read -r line; do [ "$line" = hello ] && echo seen && break; done)";
  const auto both = ranks(1, command{"yes", std::string(99, 'y'), ":", "-n", "1"} + shell("seq 50000; echo hello"));
  CHECK(run(shell(slow_reader, both)).out == "seen\n");
}

TEST_CASE("a closed pipe ends the job quietly, and output that cannot be written is an error") {
  const auto piped = run(shell(R"("$@" | head -n 1; exit ${PIPESTATUS[0]})", ranks(3, {"yes"})));
  CHECK(piped.status == 128 + SIGPIPE);
  CHECK(piped.out == "y\n");
  CHECK(piped.err.empty());
  check_failure(run(shell(R"("$@" >/dev/full)", ranks(2, {"echo", "hello"}))), 1,
                "cannot write to standard output: No space left on device");
  check_failure(run(shell(R"("$@" >&- <&-)", ranks(2, {"echo", "hello"}))), 1, "cannot write to standard output");
}

TEST_CASE("on a terminal, rank 0 gets what is typed and every rank gets Ctrl-C once") {
  process terminal{on_terminal("-n 2 '" + rank_program + "' block=2 join exchange 0/line pid await=2 goodbye")};
  terminal.wait_for_line("rank 1 pid");
  terminal.write("typed\n");
  terminal.wait_for_line("rank 0 pid");
  terminal.write("\x03");
  terminal.wait_for_line("rank 0 got signal 2");
  terminal.wait_for_line("rank 1 got signal 2");
  CHECK(terminal.wait().status == 0);
}

TEST_CASE("a rank that opens the terminal itself fails the job and does not hang it") {
  process terminal{on_terminal("-n 1 cat /dev/tty")};
  terminal.wait_for_line("rank 0 tried to use the terminal");
  CHECK(terminal.wait().status == 1);
}

}  // namespace
}  // namespace comm::test
