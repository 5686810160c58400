// comm-top, on real jobs. Other tests' jobs may be running too.
#include <sys/wait.h>

#include <csignal>
#include <set>

#include <comm/live.hpp>

#include "tests/telemetry/watched.hpp"
#include "tests/worker/privileges.hpp"

namespace comm::test {
namespace {

const command top{COMM_BIN_DIR "/comm-top", "--once"};

std::optional<live::job> job_with(int pid) {
  for (const auto& job : live::look().jobs)
    if (std::ranges::count(job.ranks, pid, &live::rank::pid) != 0) return job;
  return std::nullopt;
}

ptree json_job_with(int pid) {
  const outcome result = run(top + command{"--json"});
  REQUIRE(result.status == 0);
  const ptree all = parse_json(result.out);
  for (const auto& job : all.get_child("jobs"))
    for (const auto& rank : job.second.get_child("ranks"))
      if (rank.second.get<int>("pid") == pid) return job.second;
  FAIL("no job has the process: ", result);
  return {};
}

/// The text on the job, once it has all of `parts`.
std::string text_with(int pid, const std::vector<std::string>& parts) {
  const std::string heading = "job " + job_with(pid).value().id.substr(0, 8);
  std::string text;
  const bool found = eventually([&] {
    text = run(top).out;
    text = text.substr(text.find(heading));
    text = text.substr(0, text.find("\njob "));
    return std::ranges::all_of(parts, [&](const auto& part) { return contains(text, part); });
  });
  CHECK_MESSAGE(found, text);
  return text;
}

TEST_CASE("comm-top tells what a stuck job waits for, also on a rank that is busy in a handler") {
  const stuck_job job{2, "busy", {{"COMM_MAIL_BUDGET", "64K"}}};
  text_with(job.pids[0],
            {"telemetry-rank, 2 ranks", "! rank 1 is in a handler of the root for ", "is awaited by rank 0",
             "recv of tag 7 from rank 1", "barrier", "a collective's step with rank 1",
             "a reply from rank 1 to the root", "credit for mail to actor #", "recv of tag 99 from rank 0", "shm+cma"});
  const live::job seen = job_with(job.pids[0]).value();
  REQUIRE(seen.ranks.size() == 2);
  CHECK(std::set{seen.ranks[0].pid, seen.ranks[1].pid} == std::set(job.pids.begin(), job.pids.end()));
  CHECK(seen.ranks[0].activity == "asleep");
  CHECK(seen.ranks[1].activity == "handler");
  const live::peer& slow = seen.ranks[0].peers.back();
  CHECK(slow.number == 1);
  CHECK(slow.mail_credit < 1300);
  // A tagged message, the barrier's, the request, and a hundred strings.
  CHECK(slow.sent.messages + slow.backlog.messages == 103);
  CHECK(slow.backlog.bytes >= 1000 * slow.backlog.messages);
  CHECK(slow.backlog.messages > 40);
}

TEST_CASE("comm-top shows credit, backlog and unexpected messages, on each link") {
  for (const std::string link : {"shm", "tcp"}) {
    CAPTURE(link);
    const stuck_job job{2, "flood", {{"COMM_TAG_BUDGET", "64K"}, {"COMM_TRANSPORTS", link}, {"COMM_INTERFACES", "lo"}}};
    text_with(job.pids[0], {"! rank 0 is outside libcomm for ", "send of tag 1 to rank 1 ("});
    const ptree ranks = json_job_with(job.pids[0]).get_child("ranks");
    const ptree& sender = ranks.front().second.get_child("peers").back().second;
    const ptree& receiver = ranks.back().second.get_child("peers").front().second;
    CHECK(sender.get<std::string>("link") == link);
    CHECK(sender.get<int>("tag_credit") == 0);
    CHECK(sender.get<int>("backlog.messages") == 36);
    CHECK(sender.get<int>("backlog.bytes") == 36 * 768);
    // TCP gathers all but the first until the sender's next turn.
    const int unexpected = receiver.get<int>("unexpected.messages");
    CHECK((link == "shm" ? unexpected == 64 : unexpected >= 1 && unexpected <= 64));
    CHECK(receiver.get<int>("unexpected.bytes") == unexpected * 768);
    const ptree& pending = ranks.back().second.get_child("pending");
    REQUIRE(pending.size() == 20);
    CHECK(pending.front().second.get<int>("tag") == 2);
  }
}

TEST_CASE("comm-top names ranks that wait in a circle, and one that is stopped") {
  const stuck_job job{3, "circle"};
  text_with(job.pids[0], {"! ranks 0, 1, 2 wait for each other"});
  ::kill(job_with(job.pids[0]).value().ranks.at(1).pid, SIGSTOP);
  CHECK_FALSE(contains(text_with(job.pids[0], {"! rank 1 is stopped, and is awaited by rank 2"}), "each other"));
}

TEST_CASE("comm-top gives rates, and keeps jobs apart") {
  const stuck_job job{2, "rally"};
  const stuck_job other{2, "circle"};
  ptree peer;
  CHECK(eventually([&] {
    peer = json_job_with(job.pids[0]).get_child("ranks").front().second.get_child("peers").back().second;
    return peer.get<double>("sent.messages_per_second") > 20 && peer.get<double>("received.messages_per_second") > 20;
  }));
  CHECK(peer.get<double>("sent.bytes_per_second") / peer.get<double>("sent.messages_per_second") ==
        doctest::Approx(1000).epsilon(0.1));
  CHECK(json_job_with(job.pids[0]).get_child("holdups").empty());
  CHECK(job_with(job.pids[0]).value().id != job_with(other.pids[0]).value().id);
}

TEST_CASE("a rank's forked child is no rank, and a killed job is gone") {
  stuck_job job{1, "fork"};
  const int pid = job.pids[0];
  const int other = std::stoi(job.launcher.wait_for_line("stuck").substr(6));
  const auto seen = job_with(pid) ? job_with(pid) : job_with(other);
  CHECK(seen.value().ranks.size() == 1);
  job.launcher.signal(SIGKILL);
  CHECK(eventually([&] { return !job_with(pid) && !job_with(other); }));
}

TEST_CASE("another user sees nothing of a job") {
  if (::geteuid() != 0) {
    MESSAGE("skipped: only root can become another user");
    return;
  }
  const stuck_job job{2, "circle"};
  REQUIRE(job_with(job.pids[0]));
  const int stranger = ::fork();
  if (stranger == 0) {
    drop_privileges(65534);
    ::_exit(job_with(job.pids[0]) || job_with(job.pids[1]) ? 1 : 0);
  }
  int wait_status = -1;
  ::waitpid(stranger, &wait_status, 0);
  CHECK(wait_status == 0);
}

TEST_CASE("comm-top goes on without --once, and refuses a bad flag") {
  process watcher{{top[0], "--json"}};
  for (int picture = 0; picture < 2; ++picture) CHECK(parse_json(watcher.wait_for_line()).count("jobs") == 1);
  CHECK(run({top[0], "--twice"}).status == 2);
}

}  // namespace
}  // namespace comm::test
