// The launcher and the demos with too few descriptors, too little memory and too little disk.
#include <caf/config.hpp>

#include "tests/field/usage.hpp"
#include "tests/launch/jobs.hpp"

namespace comm::test {
namespace {

const std::string bin = COMM_BIN_DIR "/";
constexpr std::size_t mib = std::size_t{1} << 20;

command limited(const std::string& resource, std::size_t value, const command& words) {
  return command{"prlimit", "--" + resource + "=" + std::to_string(value)} + words;
}

void check_names(const outcome& result, const std::string& resource) {
  INFO("expected \"", resource, "\" in ", result);
  CHECK(contains(result.err, resource));
  // glibc aborts if a new thread of CAF 1 finds no memory for its own variables.
  if (CAF_MAJOR_VERSION != 0 && contains(result.err, "failed to register TLS destructor")) return;
  CHECK((result.status > 0 && result.status < 128));
  CHECK_FALSE(contains(result.err, "signal"));
}

/// The least limit at which the system can start the program at all.
std::size_t least_for(const std::string& resource, const std::string& program, std::size_t step) {
  std::size_t too_low = 0;
  std::size_t enough = 4096;
  while (enough - too_low > 1) {
    const std::size_t middle = (too_low + enough) / 2;
    (run(limited(resource, middle * step, {program, "--version"})).status == 0 ? enough : too_low) = middle;
  }
  return enough * step;
}

/// Raises a limit until it is enough. Each run before that must name the resource.
void sweep(std::size_t from, std::size_t step, const std::string& resource,
           const std::function<outcome(std::size_t)>& run_with) {
  for (std::size_t limit = from; limit < from + 1000 * step; limit += step) {
    CAPTURE(limit);
    const outcome result = run_with(limit);
    if (result.status == 0) return [&] { CHECK(limit != from); }();
    check_names(result, resource);
  }
  FAIL("no limit was enough");
}

std::string noise(std::size_t size) {
  std::string text(size, ' ');
  std::uint32_t state = 1;
  for (char& each : text) each = static_cast<char>((state = state * 1664525 + 1013904223) >> 24);
  return text;
}

TEST_CASE("with any limit on descriptors, the launcher and a rank's start either work or name it") {
  const command hello{bin + "comm-hello"};
  sweep(least_for("nofile", comm_run, 1), 1, "ulimit -n",
        [&](std::size_t limit) { return run(limited("nofile", limit, ranks(3, hello))); });
  for (const char* link : {"shm,cma", "tcp"}) {
    CAPTURE(std::string{link});
    sweep(least_for("nofile", hello[0], 1), 1, "ulimit -n", [&](std::size_t limit) {
      return run(ranks(3, limited("nofile", limit, hello)),
                 {{{"COMM_TRANSPORTS", link}, {"COMM_SILENCE_TIMEOUT", "2s"}}});
    });
  }
}

TEST_CASE("with any limit on memory, the launcher and the demos either work or name it, and leave no file") {
  if (!can_limit_memory()) return;
  const scratch_directory inputs;
  const std::string text = inputs.write("text", "set key " + std::string(4 * mib, 'v') + "\nget key\n");
  const scratch_directory outputs;
  const std::string output = outputs / "output";
  const std::vector<command> demos{{bin + "comm-wordcount", text},
                                   {bin + "comm-kv"},
                                   {bin + "comm-gzip", text, output},
                                   {bin + "comm-heat", "--size", "1000", "--steps", "1", output},
                                   {bin + "comm-mandelbrot", "--size", "64", output}};
  // For a finer search by hand: LIBCOMM_TEST_STEP=65536.
  const char* wish = std::getenv("LIBCOMM_TEST_STEP");
  const std::size_t step = wish != nullptr ? std::stoul(wish) : 3 * mib;
  for (const auto& demo : demos) {
    CAPTURE(demo[0]);
    const command from_text = shell(R"(exec "${@:2}" <"$1")", {text});
    std::filesystem::remove(output);
    const std::string expected = run(from_text + demo).out;
    std::filesystem::remove(output);
    sweep(least_for("as", demo[0], 64 << 10), step, "out of memory", [&](std::size_t limit) {
      outcome result = run(from_text + ranks(2, limited("as", limit, demo)));
      CHECK((result.status == 0 ? result.out == expected : std::filesystem::is_empty(outputs.path())));
      return result;
    });
  }
  // The launcher keeps an unfinished line for each rank.
  const command talkers = ranks(8, shell("ulimit -Sv unlimited; head -c 900000 /dev/zero; sleep 30"));
  const std::string limit = "--as=" + std::to_string(least_for("as", comm_run, 64 << 10) + mib) + ":unlimited";
  check_names(run(command{"prlimit", limit} + talkers), "out of memory");
}

TEST_CASE("a limit on the size of files is named, for shared memory and for an output") {
  check_names(run(ranks(2, limited("fsize", 4096, {bin + "comm-hello"}))), "ulimit -f");
  const scratch_directory folder;
  check_names(run(limited("fsize", 4096, {bin + "comm-gzip", "-", folder / "out.gz"}), {.input = noise(mib)}),
              "out.gz: File too large");
  CHECK(std::filesystem::is_empty(folder.path()));
}

TEST_CASE("a full disk is named by every demo, which leaves no file and spares the old one") {
  if (!can_isolate()) return;
  const scratch_directory disk;
  const std::string output = disk / "output";
  const command on_small_disk = shell(R"(
      mount -t tmpfs -o size=8k tmpfs "$1" && echo old >"$1/output" || exit 0
      "${@:2}"; status=$?
      ls -A "$1"; cat "$1/output"; exit $status)",
                                      {disk.path()});
  for (const command& demo :
       {command{bin + "comm-gzip", "-", output}, command{bin + "comm-heat", "--steps", "100", output},
        command{bin + "comm-mandelbrot", "--size", "256", output}}) {
    const outcome result = run(isolated(on_small_disk + ranks(3, demo + command{"--force"})), {.input = noise(mib)});
    check_names(result, "output: No space left on device");
    CHECK(result.out == "output\nold\n");
  }
}

TEST_CASE("a standard output that is full is named by every demo, with a launcher or without") {
  for (const command& demo :
       {command{bin + "comm-wordcount", "-"}, command{bin + "comm-kv"}, command{bin + "comm-gzip", "-", "-"},
        command{bin + "comm-heat", "--size", "8", "-"}, command{bin + "comm-mandelbrot", "--size", "8", "-"}})
    for (const command& job : {demo, ranks(2, demo)})
      check_names(run(shell(R"("$@" >/dev/full)", job), {.input = "get key\n"}), "No space left on device");
}

}  // namespace
}  // namespace comm::test
