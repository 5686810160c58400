// comm-gzip and comm-mandelbrot, as their users run them, and the compiler's words for a plan that does not fit.
#include <doctest/doctest.h>
#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <random>

#include "tests/support/process.hpp"

namespace comm::test {
namespace {

const std::string gzip = COMM_BIN_DIR "/comm-gzip";
const std::string mandelbrot = COMM_BIN_DIR "/comm-mandelbrot";

command on(int ranks) {
  return {COMM_BIN_DIR "/comm-run", "-n", std::to_string(ranks)};
}

/// Makes each rank print "rank R is PID" first.
const command announced{"sh", "-c", "echo rank $COMM_RANK is $$; exec \"$@\"", "sh"};

int pid_of(process& job, int rank) {
  const std::string line = job.wait_for_line("rank " + std::to_string(rank) + " is ");
  return std::stoi(line.substr(line.rfind(' ')));
}

/// Lines that repeat across blocks.
std::string text_of_size(std::size_t size) {
  std::minstd_rand random;
  std::vector<std::string> phrases(300);
  for (auto& each : phrases)
    while (each.size() < 60) each += static_cast<char>('a' + random() % 26);
  std::string text;
  while (text.size() < size) text += phrases[random() % phrases.size()] + '\n';
  return text.substr(0, size);
}

std::ptrdiff_t files_in(const scratch_directory& folder) {
  return std::distance(std::filesystem::directory_iterator{folder.path()}, {});
}

void check_failure(const command& words, int status, const std::string& cause) {
  const outcome result = run(words);
  INFO(result);
  CHECK(result.status == status);
  CHECK(contains(result.err, cause));
}

TEST_CASE("gzip restores what comm-gzip packed, which is the same on any number of ranks and nearly as small") {
  const scratch_directory folder;
  for (const std::size_t size : {0, 1, 256 << 10, 2000000}) {
    CAPTURE(size);
    const std::string text = text_of_size(size);
    const std::string input = folder.write("input", text);
    const outcome piped = run(on(4) + command{gzip, "-", "-"}, {.input = text});
    REQUIRE_MESSAGE(piped.status == 0, piped.err);
    CHECK((run({"gzip", "-d"}, {.input = piped.out}).out == text));
    CHECK(piped.out.size() <= run({"gzip"}, {.input = text}).out.size() * 102 / 100 + 8);
    CHECK(run({gzip, input, folder / "alone.gz"}).status == 0);
    CHECK(run({"gzip", "-t", folder / "alone.gz"}).status == 0);
    CHECK((read_file(folder / "alone.gz") == piped.out));
  }
}

TEST_CASE("a failed comm-gzip names the cause, leaves no file and spares an existing one") {
  const scratch_directory folder;
  const std::string old = folder.write("old.gz", "precious");
  check_failure(on(3) + command{gzip, folder / "missing", old}, 1, "missing: No such file or directory");
  check_failure(on(3) + command{gzip, folder.path(), folder / "new.gz"}, 1, "Is a directory");
  check_failure(on(3) + command{gzip, old, folder / "nowhere/new.gz"}, 1, "stage \"write\" failed");
  check_failure(on(3) + command{gzip, old, "/dev/full"}, 1, "No space left");
  check_failure({gzip, old}, 2, "OUTPUT is required");
  check_failure({gzip, "--level", "0", old, "-"}, 2, "--level");

  process job{on(3) + command{"--keep-going"} + announced + command{gzip, "-", old}};
  const int victim = pid_of(job, 2);
  job.write(text_of_size(1000000));
  ::kill(victim, SIGKILL);
  CHECK(contains(job.wait_for_error_line("stage \"compress\" lost its replica"), "rank 2"));
  CHECK(job.wait().status != 0);
  CHECK(read_file(old) == "precious");
  CHECK(files_in(folder) == 1);
}

TEST_CASE("a pipeline shows its progress on comm-run's terminal, and its table on request") {
  const detail::descriptor terminal{::posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK)};
  REQUIRE((terminal && ::grantpt(terminal.get()) == 0 && ::unlockpt(terminal.get()) == 0));
  const command to_terminal{"sh", "-c", "exec \"$@\" 2>\"$0\"", ::ptsname(terminal.get())};
  process job{to_terminal + on(2) + command{gzip, "--table", "-", "/dev/null"}};
  std::string screen;
  const auto shows = [&](const char* text) {
    return eventually([&] {
      std::array<char, 4096> part{};
      screen.append(part.data(), std::max<ssize_t>(0, ::read(terminal.get(), part.data(), part.size())));
      return contains(screen, text);
    });
  };
  job.write(text_of_size(600000));
  CHECK_MESSAGE(shows("read 2 | compress 2 | write 2"), screen);
  CHECK(job.wait().status == 0);
  CHECK_MESSAGE(shows("<- bottleneck"), screen);
}

/// In clock ticks.
int cpu_time_of(int pid) {
  std::ifstream facts{"/proc/" + std::to_string(pid) + "/stat"};
  std::string field = "0";
  for (int i = 0; i < 14; ++i) facts >> field;
  return std::stoi(field);
}

bool has_file_open_in(int pid, const scratch_directory& folder) {
  std::error_code closed_meanwhile;
  for (const auto& each : std::filesystem::directory_iterator{"/proc/" + std::to_string(pid) + "/fd"})
    if (read_symlink(each.path(), closed_meanwhile).parent_path() == canonical(folder.path())) return true;
  return false;
}

TEST_CASE("comm-mandelbrot draws the same picture alone, and on ranks of which all but the first are killed") {
  const scratch_directory folder;
  const command drawing{mandelbrot, "--size", "1200"};
  REQUIRE(run(drawing + command{folder / "alone.png"}).status == 0);
  CHECK(read_file(folder / "alone.png").starts_with("\x89PNG"));

  process job{on(3) + command{"--keep-going"} + announced + drawing + command{folder / "farm.png"}};
  const int first = pid_of(job, 0);
  REQUIRE(eventually([&] { return has_file_open_in(first, folder); }));
  for (const int victim : {pid_of(job, 1), pid_of(job, 2)}) {
    const int before = cpu_time_of(victim);
    REQUIRE(eventually([&] { return cpu_time_of(victim) >= before + 2; }));
    ::kill(victim, SIGKILL);
  }
  const outcome result = job.wait();
  INFO(result);
  CHECK(contains(result.err, "rank 1"));
  CHECK((read_file(folder / "farm.png") == read_file(folder / "alone.png")));
}

TEST_CASE("comm-mandelbrot refuses a bad size or path") {
  const scratch_directory folder;
  check_failure({mandelbrot, "--size", "0", folder / "a.png"}, 2, "--size");
  check_failure({mandelbrot, "--size", "many", folder / "a.png"}, 2, "--size");
  check_failure(on(2) + command{mandelbrot, folder / "nowhere/a.png"}, 1, "a.png: No such file or directory");
  CHECK(files_in(folder) == 0);
}

TEST_CASE("stages whose types do not fit fail to compile, and the message says which") {
  const outcome result = run(lines_of(read_file(MISFIT_COMMAND)), {.deadline = std::chrono::seconds{240}});
  CHECK(result.status != 0);
  for (const char* message :
       {"this map's function cannot take the items of the stage before it",
        "this sink's function cannot take the items of the stage before it",
        "merged streams must have the same type of item", "their type needs an inspect",
        "that has no pointer or view in it", "a view or a span cannot travel", "member tick would never be called",
        "this function's flush must be public", "a sink's flush must be public", "only a sink can return a comm::flow",
        "a fold's function takes (Value, item)", "std::chrono::time_point or a duration",
        "take two values and give one", "write needs text"})
    CHECK_MESSAGE(contains(result.err, message), message);
}

}  // namespace
}  // namespace comm::test
