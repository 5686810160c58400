// comm-info.
#define BOOST_BIND_GLOBAL_PLACEHOLDERS  // or the parser prints a note at every build
#include <boost/property_tree/json_parser.hpp>
#include <sstream>

#include "tests/conformance/pair.hpp"

namespace comm::test {
namespace {

using boost::property_tree::ptree;

const command info{COMM_BIN_DIR "/comm-info"};

command as_job(int ranks) {
  return {COMM_BIN_DIR "/comm-run", "-n", std::to_string(ranks)};
}

ptree json_of(const command& launcher, const variables& environment) {
  const outcome result = run(launcher + info + command{"--json"}, {environment});
  INFO(result);
  REQUIRE(result.status == 0);
  std::istringstream text{result.out};
  ptree all;
  read_json(text, all);
  return all;
}

ptree named(const ptree& list, const std::string& name) {
  for (const auto& [unused, entry] : list)
    if (entry.get<std::string>("name") == name) return entry;
  FAIL("no entry for ", name);
  return {};
}

TEST_CASE("comm-info lists each transport and every setting, with what the environment has changed") {
  const ptree all = json_of({}, {{"COMM_LATENCY", "shm:3us"},
                                 {"COMM_BANDWIDTH", "tcp:2K"},
                                 {"COMM_IDLE", "sleep"},
                                 {"COMM_OFI_DEVICE", "a\"b\\"}});
  const ptree& transports = all.get_child("transports");
  CHECK(transports.size() == 5);
  CHECK(named(transports, "shm").get<int>("latency_ns") == 3000);
  CHECK(named(transports, "shm").get<bool>("in_use"));
  CHECK(named(transports, "cma").get_child("abilities").front().second.data() == "remote memory");
  CHECK(named(transports, "tcp").get<int>("bytes_per_second") == 2048);
  CHECK_FALSE(named(transports, "tcp").get<bool>("in_use"));
  for (const auto& each : settings{}.list())
    CHECK(named(all.get_child("settings"), each.name).get<std::string>("default") == each.value);
  CHECK(named(all.get_child("settings"), "COMM_IDLE").get<std::string>("value") == "sleep");
  CHECK(named(all.get_child("settings"), "COMM_OFI_DEVICE").get<std::string>("value") == "a\"b\\");
  CHECK(all.get<int>("queue_limits.depth") > 0);
  CHECK(all.get_child("routes").empty());
}

TEST_CASE("comm-info as a job shows each pair's route, and why a faster one was refused") {
  const ptree routes = json_of(as_job(3), {}).get_child("routes");
  CHECK(routes.size() == 6);
  for (const auto& [unused, route] : routes) {
    CHECK(route.get<std::string>("link") == "shm");
    CHECK(route.get<std::string>("memory") == "cma");
  }

  const outcome mixed = run(as_job(1) + info + command{":", "-n", "1", "env", "COMM_TRANSPORTS=tcp"} + info,
                            {{{"COMM_TRANSPORTS", "shm,cma,tcp"}, {"COMM_INTERFACES", "lo"}}});
  INFO(mixed);
  CHECK(mixed.status == 0);
  const auto lines = lines_of(mixed.out);
  REQUIRE(lines.size() > 2);
  for (const auto* part : {"0 -> 1", "tcp", "shm: the peer does not use it"}) CHECK(contains(lines.end()[-2], part));
  for (const auto* part : {"1 -> 0", "tcp", "shm: COMM_TRANSPORTS"}) CHECK(contains(lines.back(), part));
}

TEST_CASE("a link whose estimate is raised loses the route") {
  const ptree routes =
      json_of(as_job(2), {{"COMM_TRANSPORTS", "shm,tcp"}, {"COMM_INTERFACES", "lo"}, {"COMM_LATENCY", "shm:5ms"}})
          .get_child("routes");
  CHECK(routes.size() == 2);
  for (const auto& [unused, route] : routes) CHECK(route.get<std::string>("link") == "tcp");
}

TEST_CASE("comm-info refuses a bad flag or setting in one line, and warns of an unknown setting") {
  CHECK(run(info + command{"--jason"}).status == 2);
  const outcome bad = run(info, {{{"COMM_BULK", "fast"}}});
  CHECK(bad.status == 1);
  CHECK(bad.err == "comm-info: COMM_BULK=\"fast\" is not valid: expected one of auto, read, split, copy\n");
  const outcome unknown = run(info, {{{"COMM_BLUK", "read"}}});
  CHECK(unknown.status == 0);
  CHECK(contains(unknown.err, "did you mean COMM_BULK"));
}

}  // namespace
}  // namespace comm::test
