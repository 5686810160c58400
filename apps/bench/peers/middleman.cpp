// comm-bench's actor tests on CAF's own middleman, over loopback: peer-middleman TEST BYTES
#include <sys/wait.h>
#include <unistd.h>

#include <caf/all.hpp>
#include <caf/io/middleman.hpp>

#include "bench/plan.hpp"

namespace {

/// The fastest settings that leave users' actors as they are.
struct tuned_config : caf::actor_system_config {
  tuned_config() {
    load<caf::io::middleman>();
    set("scheduler.max-threads", 1);
    set("scheduler.policy", caf::atom("sharing"));
    set("middleman.workers", 0);
    set("middleman.attach-utility-actors", true);
  }
};

/// Answers every `burst` messages with one: the message itself if `burst` is 1.
caf::behavior server(caf::event_based_actor* self, int burst) {
  const auto count = std::make_shared<int>();
  const auto answer = [=](auto&& value) {
    const auto client = caf::actor_cast<caf::actor>(self->current_sender());
    if (burst == 1)
      self->send(client, std::forward<decltype(value)>(value));
    else if (++*count % burst == 0)
      self->send(client, std::int64_t{});
  };
  return {[=](std::int64_t number) { answer(number); }, [=](std::string& text) { answer(std::move(text)); },
          [=](caf::close_atom) { self->quit(); }};
}

caf::behavior client(caf::event_based_actor* self, const caf::actor& other, const bench::options& chosen, int burst) {
  struct state {
    bench::plan conduct;
    std::uint64_t steps_left = 0;
  };
  const auto my = std::make_shared<state>(state{{chosen, 2}});
  const auto bytes = chosen.sizes.front();
  const auto message = bytes == 8 ? caf::make_message(std::int64_t{1}) : caf::make_message(std::string(bytes, 'x'));
  const auto step = [=] {
    if (my->steps_left == 0) {
      my->steps_left = my->conduct.next().steps;
      my->conduct.start();
    }
    if (my->steps_left == 0) {
      self->monitor(other);
      return self->send(other, caf::close_atom_v);
    }
    for (int i = 0; i < burst; ++i) self->send(other, message);
  };
  const auto on_answer = [=] {
    if (--my->steps_left == 0) my->conduct.stop();
    step();
  };
  self->set_down_handler([=](caf::down_msg&) { self->quit(); });
  step();
  return {[=](std::int64_t) { on_answer(); }, [=](const std::string&) { on_answer(); }};
}

}  // namespace

int main(int argc, char** argv) {
  std::array<int, 2> port_pipe{};
  if (argc != 3 || ::pipe(port_pipe.data()) != 0) return 2;
  const bench::options chosen{argv[1], "middleman", {std::stoull(argv[2])}, true};
  const int burst = chosen.test == "latency" ? 1 : bench::window;
  const pid_t child = ::fork();
  tuned_config config;
  caf::actor_system system{config};
  std::uint16_t port = 0;
  if (child == 0) {
    port = *system.middleman().publish(system.spawn(server, burst), 0, "127.0.0.1");
    return ::write(port_pipe[1], &port, sizeof port) == sizeof port ? 0 : 1;
  }
  ::close(port_pipe[1]);
  if (::read(port_pipe[0], &port, sizeof port) != sizeof port) return 1;
  system.spawn(client, *system.middleman().remote_actor("127.0.0.1", port), chosen, burst);
  return ::waitpid(child, nullptr, 0) == child ? 0 : 1;
}
