// Jobs under a real Slurm, on two nodes. slurm.sh starts that, and then this program.
#include <algorithm>
#include <csignal>

#include "tests/cluster/scenes.hpp"

namespace comm::test {
namespace {

const std::string bin = COMM_BIN_DIR "/";

command srun(const std::string& protocol) {
  const char* configuration = std::getenv("SLURM_CONF");
  REQUIRE_MESSAGE((configuration != nullptr && contains(configuration, "libcomm-slurm")), "run it through slurm.sh");
  return {"srun", "--mpi=" + protocol, "--nodes=2", "--ntasks=4", "--ntasks-per-node=2"};
}

void with_each_protocol(const std::function<void(const starter&)>& check) {
  for (const std::string protocol : {"pmi2", "pmix"}) {
    CAPTURE(protocol);
    if (protocol == "pmix" && !can_use_pmix()) continue;
    check([&](const command& program, variables environment) {
      if (protocol == "pmix") environment.insert(foreign_code.begin(), foreign_code.end());
      return run(srun(protocol) + program, {environment});
    });
  }
}

/// Gives what the terminal of `srun --pty bash` shows after `line` was typed there.
std::string typed_in_shell(const std::string& protocol, const std::string& line) {
  std::string words;
  for (const auto& word : srun(protocol)) words += word + ' ';
  variables environment{{"PROMPT_COMMAND", "echo ready"}, {"HISTFILE", "/dev/null"}, {"SHELL", "/bin/sh"}};
  environment.insert(foreign_code.begin(), foreign_code.end());
  process terminal{{"script", "--quiet", "--return", "--command", words + "--pty bash --norc", "/dev/null"},
                   {environment}};
  terminal.wait_for_line("ready");
  terminal.write(line + '\n');
  terminal.wait_for_line("ready");
  terminal.write("exit\n");
  return terminal.wait().out;
}

TEST_CASE("srun's tasks form one job on two hosts") {
  with_each_protocol([](const starter& start) {
    const outcome job = start(whole_job, {});
    INFO(job);
    CHECK(job.status == 0);
    for (int rank = 0; rank < 4; ++rank)
      check_ranks_say(job, {rank}, 4, "local " + std::to_string(rank % 2) + " of 2 by pmi");
  });
}

TEST_CASE("under srun, a word count gives what one rank gives, and an all-to-all the right data") {
  const scratch_directory scratch;
  const command count{bin + "comm-wordcount", scratch / "text"};
  REQUIRE(run(shell("cat /usr/include/linux/*.h >\"$1\"", {count[1]})).status == 0);
  const std::string expected = run(count).out;
  REQUIRE(expected.size() > 100000);
  with_each_protocol([&](const starter& start) {
    const outcome counted = start(count, {});
    INFO(counted.err);
    CHECK(counted.status == 0);
    CHECK((counted.out == expected));
    const outcome traded = start(all_to_all(1 << 20, 2), {});
    CHECK(traded.status == 0);
    check_ranks_say(traded, {0, 1, 2, 3}, 4, "has the right data");
  });
}

TEST_CASE("under srun, an abort lets every rank's exit handlers finish, and gives the status 1") {
  with_each_protocol(check_orderly_abort);
}

TEST_CASE("under srun, an abort ends a job in which a rank is stuck or does not listen") {
  with_each_protocol(check_forced_abort);
}

TEST_CASE("under srun, the other ranks see a rank's death, and the job fails") {
  with_each_protocol([](const starter& start) {
    const outcome job = start({CLUSTER_RANK, "death"}, {});
    CHECK(job.status == 128 + SIGKILL);
    check_ranks_say(job, {0, 2, 3}, 4, "saw: rank 1");
  });
}

TEST_CASE("srun's tasks are refused if they have no way to find each other") {
  check_failure(run(srun("none") + whole_job), 9, "srun --mpi=pmix");
}

TEST_CASE("a program that is typed into the shell of srun --pty is a job of one rank, unless a launcher starts it") {
  const std::string program = rank_program + " join exchange show goodbye";
  const std::string line = program + "; " + program + "; " + comm_run + " -n 2 " + program +
                           "; mpiexec.hydra -launcher fork -hosts 127.0.0.1 -n 3 " + program +
                           "; srun --overlap --mpi=none " + program +
                           "; srun --overlap --mpi=" + (HAVE_PMIX ? "pmix " : "pmi2 ") + program;
  for (const char* protocol : {"none", "pmi2", "pmix"}) {
    const std::string shown = typed_in_shell(protocol, line);
    INFO(std::string{protocol}, ": ", shown);
    const command lines = lines_of(shown);
    const auto count = [&](const char* text) {
      return std::ranges::count_if(lines, [&](const auto& each) { return contains(each, text); });
    };
    CHECK(count("rank 0 of 1 local 0 of 1 by none") == 2);
    CHECK(count("of 2 by comm-run") == 2);
    CHECK(count("of 3 by pmi-1") == 3);
    CHECK(count("of 2 by pmi") == 4);
    CHECK(count("start failed") == 4);
  }
}

}  // namespace
}  // namespace comm::test
