// comm-hello: each rank greets the next.
#include <comm/actors.hpp>

#include "command_line.hpp"

namespace {

caf::behavior greeter(caf::event_based_actor* self, comm::team team) {
  comm::mail(self, std::string{"hello"}, team.rank()).send(team[team.next()]);
  return {[=](const std::string& word, int from) {
    std::cout << team.rank() << " got " << word << " from " << from << '\n';
    self->quit();
  }};
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App program{"Each rank greets the next, and prints the greeting that it gets.", "comm-hello"};
  app::parse(program, argc, argv);
  return comm::run(argc, argv, greeter);
}
