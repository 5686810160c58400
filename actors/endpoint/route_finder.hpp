#pragma once

#include "actors/transport/transport_actor.hpp"

namespace comm::detail {

/// A worker's transports at one time. It grows when the job is opened to other hosts.
using transport_list = std::shared_ptr<const std::vector<transport_handle>>;

/// The way to one peer.
struct route_choice {
  /// Null if there is none.
  const transport_handle* link = nullptr;
  const transport_handle* memory = nullptr;
  /// For each driver that might have been faster: its name, and why it is not used.
  std::vector<std::string> refusals;
  /// What carries the frames, if the link has fallen back from its own medium.
  std::string fallback;

  [[nodiscard]] std::string link_name() const {
    return link != nullptr && fallback.empty() ? link->traits.name : fallback;
  }
};

/// Asks the transports in turn for a link to one peer, and then for access to its memory. Both sides come to the same
/// link, and to the same driver for memory or to none, since a key means something only to the driver that made it.
class route_finder {
public:
  route_finder(transport_list transports, int peer) : transports_{std::move(transports)}, peer_{peer} {}

  /// These three give true when the route is complete. `inbound`, if given, is a link on which the peer has reached us.
  [[nodiscard]] bool start(address_ptr address, const transport_actor* inbound, recipient<link_events> answers);
  [[nodiscard]] bool on_link_answer(const status& reach);
  [[nodiscard]] bool on_memory_answer(const status& reach);
  /// Lets go of the endpoint.
  void stop() { answers_ = {}; }

  [[nodiscard]] route_choice& route() noexcept { return route_; }
  [[nodiscard]] const route_choice& route() const noexcept { return route_; }
  [[nodiscard]] const address_ptr& address() const noexcept { return address_; }

private:
  bool ask_next_link();
  bool ask_next_memory();
  /// False, with a refusal noted, if the peer has no such driver.
  bool peer_has(const transport_handle& candidate);
  void note_refusal(const transport_handle& candidate, const std::string& why);

  transport_list transports_;
  int peer_;
  address_ptr address_;
  recipient<link_events> answers_;
  /// The one that is being asked comes last.
  std::vector<const transport_handle*> candidates_;
  route_choice route_;
};

}  // namespace comm::detail
