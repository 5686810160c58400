#include <comm/info.hpp>

#include "actors/job/member.hpp"
#include "actors/node/endpoint_actor.hpp"
#include "actors/node/worker_actor.hpp"
#include "transports/mq/mq.hpp"

namespace comm {

using namespace detail;

namespace {

class route_query final : public task {
public:
  route_query(node& home, int peer, std::shared_ptr<route_info> answer)
      : home_{home}, peer_{peer}, answer_{std::move(answer)} {}

  void start(request_state& self) override {
    const std::function<void(const route_choice&)> take = [&self, answer = answer_](const route_choice& route) {
      const auto name = [](const transport_actor* each) { return each != nullptr ? each->traits().name : ""; };
      *answer = {name(route.link), name(route.memory), route.refusals};
      finish(self);
    };
    tell<&endpoint_actor::describe>(home_.endpoint(peer_), take);
  }

  /// The endpoint answers without waiting for anything.
  void interrupt(errc /*why*/) override {}
  [[nodiscard]] std::string_view title() const override { return "finding a route"; }

private:
  node& home_;
  int peer_;
  /// Shared, because a wait that throws leaves this running.
  std::shared_ptr<route_info> answer_;
};

}  // namespace

std::vector<transport_info> transports_of(const messenger& home) {
  std::vector<transport_info> all;
  for (const auto& each : node_of(home).worker().copy_of_transports()) {
    const driver_traits& traits = each->traits();
    all.push_back({traits.name, traits.max_frame, each->has_memory(), each->passes_descriptors(), traits.latency,
                   traits.bytes_per_second, traits.details});
  }
  return all;
}

route_info route_to(const messenger& home, int peer) {
  node& owner = node_of(home);
  owner.enter();
  owner.refuse_nesting("route_to");
  const communicator& members = messenger_access::communicator_of(home);
  const std::unique_ptr<request_state> checked{make_request(members, op::send, peer)};
  checked->result.outcome.check();

  const auto answer = std::make_shared<route_info>();
  operation<done>{make_task(members, std::make_unique<route_query>(owner, checked->peer, answer))}.start().wait();
  route_info route = std::move(*answer);
  const auto open = transports_of(home);
  for (const std::string name : {"shm", "cma"}) {
    const bool might_help = name == "shm" ? route.link != "self" : route.memory.empty();
    if (might_help && std::ranges::count(open, name, &transport_info::name) == 0)
      route.refusals.push_back(name + ": COMM_TRANSPORTS leaves it out");
  }
  return route;
}

queue_limits queue_limits::of_system() {
  const auto most = mq::limits::read();
  return {most.depth, most.message_size, most.queues, most.bytes_per_user};
}

}  // namespace comm
