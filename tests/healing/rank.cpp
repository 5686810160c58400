// A rank that regroups over and over, and says whom it works with. Files in the directory that it is given tell it to
// stop or to leave.
#include <unistd.h>

#include <filesystem>

#include <comm/actors.hpp>

namespace {

using namespace std::chrono_literals;
namespace fs = std::filesystem;

void say(const std::string& line) {
  std::cout << line + '\n' << std::flush;
}

/// Such as "0.0 1.2": each rank with its restarts.
comm::task<std::string> describe(comm::regrouped now) {
  std::vector<int> restarts(now.team.size());
  restarts[now.team.rank()] = comm::this_member(now.team).restarts;
  restarts = co_await now.team.allreduce(std::move(restarts), comm::sum);
  std::string text;
  for (int rank = 0; rank < now.team.size(); ++rank)
    text += ' ' + std::to_string(now.job_rank_of[rank]) + '.' + std::to_string(restarts[rank]);
  co_return text;
}

comm::task<> work(caf::event_based_actor* /*self*/, comm::team world, std::string directory, comm::duration deadline) {
  const comm::member own = comm::this_member(world);
  const std::string name = std::to_string(own.rank) + '.' + std::to_string(own.restarts);
  say(name + " is process " + std::to_string(::getpid()));
  std::string last;
  for (bool is_over = false; !is_over; co_await comm::sleep(2ms)) {
    if (fs::exists(directory + "/leave-" + name)) co_return comm::leave(world);
    const comm::regroup_options options{deadline};
    const comm::regrouped now = co_await comm::regroup(world, options);
    const auto partners = co_await comm::as_expected(describe(now));
    if (partners && std::exchange(last, *partners) != *partners) say(name + " works with" + last + '.');
    const bool is_told = fs::exists(directory + "/stop");
    const comm::agreement end = co_await comm::agree(now.team, is_told, deadline);
    is_over = end.flag;
  }
}

/// Passes a number round, with an ear for deaths.
comm::task<> ring(caf::event_based_actor* self, comm::team world) {
  comm::subscribe<comm::rank_down>(world, self);
  const std::string name = "rank " + std::to_string(world.rank());
  co_await comm::publish(world, name, caf::actor_cast<caf::actor>(self));
  int total = 0;
  if (world.rank() != 0) co_await world.recv(world.prev(), 1, total);
  co_await world.send(world.next(), 1, total + world.rank());
  if (world.rank() != 0) co_return;
  co_await world.recv(world.prev(), 1, total);
  say("the ring has " + std::to_string(total));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return comm::run(argc, argv, ring);
  return comm::run(argc, argv, work, std::string{argv[1]}, comm::duration{std::chrono::seconds{std::stoi(argv[2])}});
}
