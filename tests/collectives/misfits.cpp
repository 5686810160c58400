// Must not compile.
#include <comm/team.hpp>

void misfits(const comm::team& team) {
  std::vector<std::string_view> words;
  std::vector<int*> pointers;
  team.send(0, 0, words).wait();
  team.recv(0, 0, pointers).wait();
  team.broadcast(words, 0).wait();
}
