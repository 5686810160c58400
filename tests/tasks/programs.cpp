// The command line of `comm::run`, and what the compiler says of mistakes with tasks.
#include <doctest/doctest.h>

#include <algorithm>

#include "tests/support/process.hpp"

namespace comm::test {
namespace {

outcome on_four(const command& arguments, const process_options& options = {}) {
  return run(command{COMM_BIN_DIR "/comm-run", "-n", "4", CONFIGURED_RANK} + arguments, options);
}

std::ptrdiff_t lines_with(const std::string& text, std::string_view part) {
  return std::ranges::count_if(lines_of(text), [&](const auto& line) { return contains(line, part); });
}

TEST_CASE("comm::run parses the command line into the application's configuration") {
  CHECK(on_four({}).out == "4 steps\n");
  CHECK(on_four({"--steps=5"}).out == "20 steps\n");
}

TEST_CASE("the help and a bad argument are printed once") {
  const outcome help = on_four({"--help"});
  CHECK_MESSAGE((help.status == 0 && lines_with(help.out, "the steps to take") == 1), help);
  CHECK(!contains(help.out, "4 steps"));
  for (const char* mistake : {"--stepz=5", "--steps=many"}) {
    const outcome bad = on_four({mistake});
    CHECK_MESSAGE((bad.status == 1 && bad.out.empty() && lines_with(bad.err, mistake) == 1), bad);
  }
}

TEST_CASE("without a configuration the arguments stay the application's") {
  const outcome result = on_four({"--help", "--anything"}, {.environment = {{"WITHOUT_CONFIG", "1"}}});
  CHECK_MESSAGE((result.status == 0 && result.out.empty() && result.err.empty()), result);
}

TEST_CASE("a line of the log that the sink cannot take goes to standard error") {
  CHECK(contains(on_four({"--stepz"}, {.environment = {{"THROWING_SINK", "1"}}}).err, "--stepz"));
}

TEST_CASE("a task that would be lost or miscompiled is refused by the compiler") {
  const outcome result = run(lines_of(read_file(MISFIT_COMMAND)), {.deadline = std::chrono::seconds{240}});
  INFO(result.err);
  std::string errors;
  for (const auto& line : lines_of(result.err))
    if (contains(line, "error: ")) errors += line + '\n';
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ < 13
  constexpr int miscompiled = 2;
#else
  constexpr int miscompiled = 0;
#endif
  CHECK(lines_with(errors, "write comm::start(self, function, arguments...)") == 1);
  CHECK(lines_with(errors, "a callback cannot be a task") == 1);
  CHECK(lines_with(errors, "GCC before 13") == miscompiled);
  CHECK(lines_with(errors, "error: ") == 2 + miscompiled);
}

}  // namespace
}  // namespace comm::test
