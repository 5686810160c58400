// Every rank trades a large message with every other, checks it, and prints the route that it took.
#include <algorithm>
#include <iostream>

#include <comm/info.hpp>
#include <comm/job.hpp>

int main() {
  comm::job rank;
  const comm::team world = rank.team();
  const std::vector<int> mine(1 << 18, world.rank());
  for (int peer = 0; peer < world.size(); ++peer) {
    if (peer == world.rank()) continue;
    std::vector<int> theirs(mine.size(), -1);
    comm::request out = world.send(peer, 0, mine).start();
    world.recv(peer, 0, theirs).start().wait();
    out.wait();
    if (std::ranges::count(theirs, peer) != std::ssize(theirs)) return 1;
    const comm::route_info route = comm::route_to(world, peer);
    std::cout << std::to_string(world.rank()) + ">" + std::to_string(peer) + " " + route.link + "+" +
                     (route.memory.empty() ? "none" : route.memory) + "\n"
              << std::flush;
  }
  return rank.finish().ok() ? 0 : 1;
}
