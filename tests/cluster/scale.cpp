// Many ranks on one host, for a user with the usual limits.
#include "tests/cluster/scenes.hpp"
#include "tests/field/usage.hpp"

namespace comm::test {
namespace {

/// Without its capabilities, root has to keep to the limit on descriptors in flight too.
command as_ordinary_user(const std::string& descriptors) {
  return command{"setpriv", "--bounding-set=-all", "--inh-caps=-all", "prlimit", "--nofile=" + descriptors};
}

void check_rings(const outcome& job, int size, int most_megabytes) {
  INFO(job);
  REQUIRE(job.status == 0);
  REQUIRE(std::ssize(lines_of(job.out)) == size);
  for (const auto& line : lines_of(job.out)) {
    CHECK(number_at_end(line) > 0);
    CHECK(number_at_end(line) <= most_megabytes * 1000);
  }
}

TEST_CASE("an all-to-all on 64 ranks needs 16 MB of rings a rank at most, and no more than 1,024 descriptors") {
  if (!can_isolate() || !can_measure_use()) return;
  check_rings(run_under(hydra, 64, as_ordinary_user("1024") + all_to_all(16 << 10, 40)), 64, 16);
}

TEST_CASE("a job that is large for its soft limit on descriptors raises it, under any launcher") {
  if (!can_isolate()) return;
  const command narrow = as_ordinary_user("40:1024") + all_to_all(4096, 1);
  check_rings(run_under(hydra, 24, narrow), 24, 16);
}

}  // namespace
}  // namespace comm::test
