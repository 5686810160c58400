#include <comm/info.hpp>

#include "actors/worker/worker_frontend.hpp"
#include "libcomm/driver_registry.hpp"
#include "transports/mq/mq.hpp"

namespace comm {

using namespace detail;

namespace {

class route_query final : public compound_work {
public:
  route_query(worker_actor& worker, msg::describe_route order) : worker_{worker}, order_{std::move(order)} {}

  void start(request_state& self) override {
    order_.request = &self;
    tell(worker_, order_);
  }

  /// The endpoint answers without waiting for anything.
  void interrupt(errc /*why*/) override {}
  [[nodiscard]] std::string_view title() const override { return "finding a route"; }

private:
  worker_actor& worker_;
  /// Its answer is shared, because a wait that throws leaves this running.
  msg::describe_route order_;
};

}  // namespace

std::vector<transport_info> transports_of(const messenger& home) {
  std::vector<transport_info> all;
  const transport_list open = worker_frontend::of(home).worker().actor->transports();
  for (const auto& each : *open) {
    const driver_traits& traits = each.traits;
    all.push_back({traits.name, traits.max_frame, each.has_memory, each.passes_descriptors, traits.latency,
                   traits.bytes_per_second, traits.details});
  }
  return all;
}

route_info route_to(const messenger& home, int peer) {
  worker_frontend& owner = worker_frontend::of(home);
  owner.enter();
  owner.refuse_nesting("route_to");
  const std::unique_ptr<request_state> checked{make_request(home, op::send, peer)};
  checked->result.outcome.check();

  const auto answer = std::make_shared<route_info>();
  auto query = std::make_unique<route_query>(*owner.worker().actor, msg::describe_route{checked->peer, answer});
  operation<done>{make_task(home, std::move(query))}.start().wait();
  route_info route = std::move(*answer);
  const auto open = transports_of(home);
  const driver_entry* link = find_driver(route.link);
  for (const auto& driver : registered_drivers()) {
    if (driver.always || driver.crosses_hosts) continue;
    const bool might_help = driver.is_link ? link == nullptr || !link->always : route.memory.empty();
    if (might_help && std::ranges::count(open, driver.name, &transport_info::name) == 0)
      route.refusals.push_back(std::string{driver.name} + ": COMM_TRANSPORTS leaves it out");
  }
  return route;
}

std::vector<std::string> transport_names() {
  std::vector<std::string> names;
  for (const auto& driver : registered_drivers()) names.emplace_back(driver.name);
  return names;
}

queue_limits queue_limits::of_system() {
  const auto most = mq::limits::read();
  return {most.depth, most.message_size, most.queues, most.bytes_per_user};
}

}  // namespace comm
