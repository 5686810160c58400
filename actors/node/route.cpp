#include "actors/node/route.hpp"

#include "actors/node/node.hpp"
#include "libcomm/units.hpp"
#include "transports/cma/cma.hpp"
#include "transports/ofi/ofi.hpp"
#include "transports/self/self.hpp"
#include "transports/shm/shm.hpp"
#include "transports/tcp/tcp.hpp"

namespace comm::detail {
namespace {

status usable(const transport_actor& transport, const worker_address& peer) {
  if (peer.find(transport.traits().name) == nullptr) return {errc::unreachable, "the peer does not use it"};
  return transport.reach(peer);
}

void choose_link(route_choice& route, const transport_list& transports, const worker_address& peer) {
  std::vector<std::pair<duration, transport_actor*>> links;
  for (const auto& each : transports) {
    if (!each->is_link()) continue;
    const auto* theirs = peer.find(each->traits().name);
    links.emplace_back(each->traits().latency + (theirs != nullptr ? theirs->latency : each->traits().latency), &*each);
  }
  std::ranges::stable_sort(links, {}, [](const auto& entry) { return entry.first; });
  for (const auto& [cost, candidate] : links) {
    const status verdict = usable(*candidate, peer);
    if (verdict.ok()) {
      route.link = candidate;
      return;
    }
    if (candidate->traits().name != "self")
      route.refusals.push_back(candidate->traits().name + ": " + verdict.message());
  }
}

/// A key means something only to the driver that made it, so the choice follows from the link on both sides.
void choose_memory(route_choice& route, const transport_list& transports, const worker_address& peer) {
  if (route.link->has_memory()) {
    route.memory = route.link;
    return;
  }
  for (const auto& each : transports) {
    if (each->is_link()) continue;
    status verdict = usable(*each, peer);
    if (verdict.ok() && each->traits().bytes_per_second < route.link->traits().bytes_per_second)
      verdict = {errc::unreachable, "its bandwidth estimate is below that of " + route.link->traits().name};
    if (verdict.ok())
      route.memory = &*each;
    else
      route.refusals.push_back(each->traits().name + ": " + verdict.message());
  }
}

}  // namespace

route_choice choose_route(const transport_list& transports, const worker_address& peer, transport_actor* inbound) {
  route_choice route{inbound};
  if (route.link == nullptr) choose_link(route, transports, peer);
  if (route.link != nullptr) choose_memory(route, transports, peer);
  return route;
}

actor_ref<transport_actor> open_transport(node& owner, const driver_factory& make) {
  auto transport = actor_ref<transport_actor>::spawn(owner.home(), &owner);
  transport->open(make);
  return transport;
}

transport_list open_transports(node& owner) {
  const auto& named = owner.config().transports;
  const auto wanted = [&](const char* name, bool by_default) {
    return named.empty() ? by_default : std::ranges::any_of(named, [&](auto& each) { return folded(each) == name; });
  };
  transport_list transports{open_transport(owner, make_self_driver)};
  if (wanted("shm", true)) transports.push_back(open_transport(owner, make_shm_driver));
  if (wanted("cma", true)) transports.push_back(open_transport(owner, make_cma_driver));
  if (wanted("tcp", owner.spans_hosts())) transports.push_back(open_transport(owner, make_tcp_driver));
  if (wanted("ofi", !owner.config().ofi_provider.empty())) {
    transports.push_back(open_transport(owner, make_ofi_driver));
  } else if (named.empty() && owner.spans_hosts() && fabric_hardware_present()) {
    try {
      transports.push_back(open_transport(owner, make_ofi_driver));
    } catch (const error& problem) {
      owner.log().warning(std::string{"the fabric is not used: "} + problem.what());
    }
  }
  return transports;
}

}  // namespace comm::detail
