// The real programs, under the clusters' own launchers and on several hosts.
#include "tests/launch/jobs.hpp"

namespace comm::test {
namespace {

const std::string bin = COMM_BIN_DIR "/";
const command three_greetings{"0 got hello from 2", "1 got hello from 0", "2 got hello from 1"};

struct cluster {
  std::string launcher;
  std::string network;
  process_options options;

  [[nodiscard]] std::string output_of(const command& program) const {
    const outcome result = run(isolated(command{TWO_HOSTS, launcher} + program), options);
    INFO(launcher, " over ", network, ": ", result.err);
    CHECK(result.status == 0);
    return result.out;
  }
};

std::vector<cluster> clusters() {
  if (!can_isolate()) return {};
  std::vector<cluster> all{{"rendezvous", "tcp"}};
  if (HAVE_OFI)
    all.push_back({"rendezvous", "ofi", {{{"COMM_TRANSPORTS", "shm,cma,ofi"}, {"COMM_OFI_PROVIDER", "tcp"}}}});
  else
    MESSAGE("skipped: built without libfabric");
  if (HAVE_PMIX)
    all.push_back({"mpirun", "tcp", {foreign_code}});
  else
    MESSAGE("skipped: built without PMIx");
  return all;
}

TEST_CASE("comm-wordcount on two hosts gives what one rank gives") {
  const scratch_directory scratch;
  const command count{bin + "comm-wordcount", scratch / "text"};
  REQUIRE(run(shell("cat /usr/include/linux/*.h >\"$1\"", {count[1]})).status == 0);
  const std::string expected = run(count).out;
  REQUIRE(expected.size() > 100000);
  for (const auto& each : clusters()) CHECK((each.output_of(count) == expected));
}

TEST_CASE("comm-info on two hosts shows shared memory within each and the network between them") {
  for (const auto& each : clusters()) {
    std::string report = each.output_of({bin + "comm-info", "--json"});
    std::erase_if(report, [](char letter) { return letter == ' ' || letter == '\n'; });
    INFO(report);
    for (int from = 0; from < 4; ++from)
      for (int to = 0; to < 4; ++to) {
        const std::string link = from / 2 == to / 2 ? "shm" : each.network;
        const std::string route =
            R"("from":)" + std::to_string(from) + R"(,"to":)" + std::to_string(to) + R"(,"link":")" + link;
        CHECK_MESSAGE(contains(report, route) == (from != to), route);
      }
  }
}

TEST_CASE("a job of actors runs under MPICH's mpiexec") {
  if (!can_isolate()) return;
  const outcome result =
      run(isolated({"mpiexec.hydra", "-launcher", "fork", "-hosts", "127.0.0.1", "-n", "3", bin + "comm-hello"}));
  INFO(result);
  CHECK(result.status == 0);
  CHECK(sorted_lines_of(result.out) == three_greetings);
}

TEST_CASE("a job lives between MPI_Init and MPI_Finalize") {
#ifdef INSIDE_MPI
  if (!can_isolate()) return;
  const outcome result =
      run(isolated({"mpirun.openmpi", "--allow-run-as-root", "--host", "localhost:3", "--bind-to", "none", "--mca",
                    "pml", "ob1", "--mca", "btl", "self,vader", "-n", "3", INSIDE_MPI}),
          {foreign_code});
  INFO(result);
  CHECK(result.status == 0);
  CHECK(sorted_lines_of(result.out) == three_greetings);
#else
  MESSAGE("skipped: built without Open MPI");
#endif
}

}  // namespace
}  // namespace comm::test
