#include <sys/resource.h>

#include "tests/simulation/scenario.hpp"

int main(int argc, char** argv) {
  // Each rank's loop has three descriptors.
  rlimit descriptors{};
  ::getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &descriptors);
  return comm::test::soak_main(argc, argv, "sim", "Checks seeded random programs on simulated ranks against a model.",
                               comm::test::simulate);
}
