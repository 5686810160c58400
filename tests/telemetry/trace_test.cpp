// COMM_TRACE and COMM_LOG.
#include <csignal>

#include "tests/telemetry/watched.hpp"

namespace comm::test {
namespace {

std::vector<ptree> events_in(const std::string& file) {
  const ptree all = parse_json(read_file(file));
  std::vector<ptree> events;
  for (const auto& each : all.get_child("traceEvents")) events.push_back(each.second);
  return events;
}

std::ptrdiff_t count(const std::vector<ptree>& events, const std::string& phase, const std::string& name) {
  return std::ranges::count_if(events, [&](const ptree& each) {
    return each.get<std::string>("ph") == phase && each.get<std::string>("name") == name;
  });
}

/// The mark of a send or a receive, which stands just before its end of the arrow.
struct arrow {
  std::vector<ptree> from;
  std::vector<ptree> to;
};

void check_arrow(const arrow& each) {
  REQUIRE(each.from.size() == 1);
  REQUIRE(each.to.size() == 1);
  const ptree& send = each.from[0];
  const ptree& receive = each.to[0];
  CHECK(send.get<int>("args.peer") == receive.get<int>("pid") - 1);
  CHECK(receive.get<int>("args.peer") == send.get<int>("pid") - 1);
  CHECK(send.get<double>("ts") <= receive.get<double>("ts"));
  CHECK(send.get<int>("args.bytes") == receive.get<int>("args.bytes"));
  const bool names_its_target = send.get_child_optional("args.tag") || send.get_child_optional("args.actor");
  CHECK(names_its_target != send.get<std::string>("name").ends_with("for a collective"));
  for (const char* fact : {"args.tag", "args.actor"}) CHECK(send.get(fact, "") == receive.get(fact, ""));
}

TEST_CASE("a trace has an arrow from each send to its own receive, and replaces an older one") {
  const scratch_directory scratch;
  const std::string file = scratch / "a trace.json";
  for (variables environment : {variables{}, {{"COMM_DIRECT", "off"}}, {{"COMM_TRANSPORTS", "tcp"}}}) {
    environment.insert({{"COMM_TRACE", file}, {"COMM_INTERFACES", "lo"}});
    const outcome result = run(job_of(3, {RANK_PROGRAM, "exchange"}), {environment});
    INFO(result);
    REQUIRE(result.status == 0);
    const auto events = events_in(file);
    CHECK(count(events, "M", "process_name") == 3);
    CHECK(count(events, "X", "send") == 12);
    CHECK(count(events, "X", "deliver mail") == 9);
    CHECK(count(events, "b", "allreduce") == 3);
    CHECK(count(events, "e", "allreduce") == 3);
    std::map<std::string, arrow> arrows;
    for (std::size_t i = 1; i < events.size(); ++i)
      if (const auto id = events[i].get_optional<std::string>("id"))
        (events[i].get<std::string>("ph") == "s" ? arrows[*id].from : arrows[*id].to).push_back(events[i - 1]);
    CHECK(arrows.size() > 21);
    for (const auto& [id, each] : arrows) check_arrow(each);
  }
}

TEST_CASE("the trace of a stuck job that is killed opens, and shows what was pending") {
  const scratch_directory scratch;
  const std::string file = scratch / "trace.json";
  stuck_job job{2, "circle", {{"COMM_TRACE", file}}};
  REQUIRE(eventually([&] {
    const auto lines = lines_of(read_file(file));
    return std::ranges::count_if(lines, [](auto& line) { return contains(line, "pending recv"); }) == 2 &&
           lines.back() == "]}";
  }));
  job.launcher.signal(SIGKILL);
  job.launcher.wait();
  const auto events = events_in(file);
  CHECK(count(events, "b", "pending recv") == 2);
  CHECK(count(events, "e", "pending recv") == 0);
}

TEST_CASE("a trace that cannot be opened stops the start, and one that outgrows its limit only ends itself") {
  const scratch_directory scratch;
  const command hello{COMM_BIN_DIR "/comm-hello"};
  for (const auto& [file, cause] :
       {std::pair{scratch / "no/trace", "No such file"}, {"/dev/null", "no regular file"}}) {
    const outcome result = run(hello, {{{"COMM_TRACE", file}}});
    CHECK(result.status == 1);
    CHECK_MESSAGE((contains(result.err, file) && contains(result.err, cause)), result);
  }
  const std::string file = scratch / "trace.json";
  process job{command{"prlimit", "--fsize=4000000"} + job_of(2, {RANK_PROGRAM, "rally"}), {{{"COMM_TRACE", file}}}};
  for (int rank = 0; rank < 2; ++rank) CHECK(contains(job.wait_for_error_line("traces no more"), "ulimit -f"));
  CHECK(count(events_in(file), "X", "send mail") > 1000);
  CHECK_FALSE(has_ended(job.pid()));
}

TEST_CASE("COMM_LOG=info names each route") {
  const command job = job_of(2, {COMM_BIN_DIR "/comm-hello"});
  CHECK(contains(run(job, {{{"COMM_LOG", "info"}}}).err, "rank 0: reaches rank 1 over shm, and its memory by cma\n"));
  CHECK(run(job).err.empty());
}

}  // namespace
}  // namespace comm::test
