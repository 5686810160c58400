// Jobs to be watched: telemetry-rank SCENE. In those that get stuck, each rank first says "stuck PID".
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include <comm/actors.hpp>

namespace {

using namespace std::chrono_literals;
using actor = caf::event_based_actor;

void say_stuck() {
  std::cout << "stuck " << ::getpid() << std::endl;
}

[[noreturn]] void stay_busy() {
  say_stuck();
  for (;;) ::pause();
}

/// Rank 1 posts a receive and never leaves that handler. Rank 0 waits for it in every way.
caf::behavior busy(actor* self, comm::team team) {
  if (team.rank() == 1) {
    comm::mail(self, 0).send(team[0]);
    return {[=](int) {
      team.recv(0, 99).post(self);
      stay_busy();
    }};
  }
  return {[=](int) {
    team.send(1, 5, comm::buffer::adopt(std::string(100, 'x'))).then(self, [](comm::sent&) {});
    team.recv(1, 7).post(self);
    team.barrier().post(self);
    comm::mail(self, 0).request(team[1], caf::infinite).then([] {});
    for (int count = 0; count < 100; ++count) comm::mail(self, std::string(1000, 'x')).send(team[1]);
    say_stuck();
  }};
}

caf::behavior endless_rally(actor* self, comm::team team) {
  comm::mail(self, std::string(1000, 'x')).send(team[team.next()]);
  say_stuck();
  return {[=](std::string& ball) { comm::mail(self, std::move(ball)).send(team[team.next()]); }};
}

/// Three mails, three small tagged messages that come before their receives, a large one, and an allreduce.
caf::behavior exchange(actor* self, comm::team team) {
  for (int count = 1; count <= 3; ++count) {
    team.send(team.next(), count).then(self, [](comm::sent&) {});
    comm::mail(self, count).send(team[team.next()]);
  }
  team.send(team.next(), 4, comm::buffer::adopt(std::string(100'000, 'x'))).then(self, [](comm::sent&) {});
  const auto sum = std::make_shared<std::array<int, 1>>();
  return {[=](int count) {
            if (count == 3) team.recv(team.prev(), 4).post(self);
          },
          [=](comm::received& message) {
            if (message.tag > 1)
              team.recv(team.prev(), message.tag - 1).post(self);
            else
              team.allreduce(*sum, comm::sum).then(self, [=](comm::done&) { self->quit(); });
          }};
}

void wait_for_previous_rank() {
  const comm::job job;
  const comm::team team = job.team();
  team.barrier().start().wait();
  auto never = team.recv(team.prev(), 1).start();
  say_stuck();
  never.wait();
}

/// Rank 0 sends past its credit, and then leaves the library for good. Rank 1 receives nothing of that.
void flood() {
  const comm::job job;
  const comm::team team = job.team();
  team.barrier().start().wait();
  if (team.rank() == 1) {
    std::array<comm::request, 20> never;
    for (auto& each : never) each = team.recv(0, 2).start();
    say_stuck();
    comm::wait_all(never);
  }
  for (int count = 0; count < 100; ++count) team.send(1, 1, comm::buffer::adopt(std::string(768, 'x'))).start();
  stay_busy();
}

void fork_a_child() {
  const comm::job job;
  if (::fork() == 0) ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  stay_busy();
}

}  // namespace

int main(int argc, char** argv) {
  const std::string scene = argc == 2 ? argv[1] : "";
  if (scene == "busy") return comm::run(argc, argv, busy);
  if (scene == "rally") return comm::run(argc, argv, endless_rally);
  if (scene == "exchange") return comm::run(argc, argv, exchange);
  if (scene == "circle") wait_for_previous_rank();
  if (scene == "flood") flood();
  if (scene == "fork") fork_a_child();
  return 2;
}
