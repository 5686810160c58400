// The trace of a job on several hosts.
#include <nlohmann/json.hpp>

#include "tests/cluster/scenes.hpp"

namespace comm::test {
namespace {

TEST_CASE("no arrow of a trace ends before it starts, though the hosts' clocks differ") {
  if (!can_isolate()) return;
  const scratch_directory scratch;
  const variables environment{{"COMM_TRACE", scratch / "trace.json"}, {"LIBCOMM_TEST_SKEW", "1"}};
  for (const auto& [scene, status] : {std::pair{all_to_all(4096, 20), 0}, {{CLUSTER_RANK, "abort"}, 1}}) {
    // The script would end with the first rank that fails.
    const command whole_rank = shell(R"("$@"; [[ $? == )" + std::to_string(status) + " ]]");
    const outcome job = run(isolated(command{TWO_HOSTS, "rendezvous"} + whole_rank + scene), {environment});
    INFO(job);
    REQUIRE(job.status == 0);
    const auto trace = nlohmann::json::parse(read_file(scratch / "trace.json"));
    std::map<std::string, double> starts;
    for (const auto& event : trace["traceEvents"])
      if (event["ph"] == "s") starts[event["id"]] = event["ts"];
    CHECK(starts.size() >= 3);
    std::size_t forward = 0;
    for (const auto& event : trace["traceEvents"])
      if (event["ph"] == "f" && event["ts"] > starts.at(event["id"])) ++forward;
    CHECK(forward == starts.size());
  }
}

}  // namespace
}  // namespace comm::test
