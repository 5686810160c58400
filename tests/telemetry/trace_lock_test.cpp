// A trace on file systems whose flock fails, or holds only on one host. This program mocks both calls.
#include <doctest/doctest.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include <algorithm>
#include <thread>

#include "libcomm/telemetry/trace_file.hpp"
#include "tests/support/process.hpp"

namespace {

enum class mount { lustre_with_localflock, without_flock };
mount mocked = mount::without_flock;

}  // namespace

extern "C" int flock(int /*fd*/, int /*operation*/) noexcept {
  errno = ENOSYS;
  return mocked == mount::without_flock ? -1 : 0;
}

extern "C" int fstatfs(int fd, struct statfs* facts) noexcept {  // NOLINT(readability-inconsistent-*)
  const auto outcome = static_cast<int>(::syscall(SYS_fstatfs, fd, facts));
  if (mocked == mount::lustre_with_localflock) facts->f_type = 0x0bd00bd0;
  return outcome;
}

namespace comm::test {
namespace {

using detail::if_locked;
using detail::trace_file;

std::ptrdiff_t files_in(const scratch_directory& folder) {
  return std::distance(std::filesystem::directory_iterator{folder.path()}, {});
}

TEST_CASE("ranks that write one trace at once lose no event, whatever flock does") {
  constexpr int ranks = 4;
  constexpr int events = 500;
  for (const mount each : {mount::lustre_with_localflock, mount::without_flock}) {
    mocked = each;
    const scratch_directory scratch;
    std::vector<std::thread> writers;
    writers.reserve(ranks);
    for (int rank = 0; rank < ranks; ++rank)
      writers.emplace_back([&] {
        trace_file file{scratch / "trace.json", 7, {}};
        for (int count = 0; count < events; ++count) file.append(",\n{}", if_locked::wait);
      });
    for (auto& writer : writers) writer.join();
    const auto lines = lines_of(read_file(scratch / "trace.json"));
    CHECK(std::ranges::count(lines, "{},") == ranks * events - 1);
    CHECK(lines.back() == "]}");
    CHECK(files_in(scratch) == 1);
  }
}

TEST_CASE("a trace's lock is respected, until it seems left by a killed rank") {
  const scratch_directory scratch;
  trace_file file{scratch / "trace.json", 7, {}};
  std::filesystem::create_symlink("libcomm-1", scratch / "trace.json.lock");
  CHECK_FALSE(file.append(",\n{}", if_locked::give_up));
  CHECK(eventually([&] { return file.append(",\n{}", if_locked::give_up); }));
  CHECK(files_in(scratch) == 1);
}

}  // namespace
}  // namespace comm::test
