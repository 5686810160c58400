#include "actors/endpoint/route_finder.hpp"

#include "libcomm/driver_registry.hpp"

namespace comm::detail {

void route_finder::note_refusal(const transport_handle& candidate, const std::string& why) {
  // The link to ourselves refuses every other peer, which is no news.
  const driver_entry* entry = find_driver(candidate.traits.name);
  if (entry == nullptr || !entry->always) route_.refusals.push_back(candidate.traits.name + ": " + why);
}

bool route_finder::peer_has(const transport_handle& candidate) {
  if (address_->find(candidate.traits.name) != nullptr) return true;
  note_refusal(candidate, "the peer does not use it");
  return false;
}

// The link

bool route_finder::start(address_ptr address, const transport_actor* inbound, recipient<link_events> answers) {
  address_ = std::move(address);
  answers_ = std::move(answers);
  for (const auto& each : *transports_)
    if (inbound != nullptr ? &*each.actor == inbound : each.is_link()) candidates_.push_back(&each);
  if (inbound != nullptr) {
    tell(*candidates_.at(0)->actor, msg::open_link{peer_, address_, answers_, true});
    return false;
  }
  std::ranges::stable_sort(candidates_, {}, [this](const transport_handle* each) {
    const auto* theirs = address_->find(each->traits.name);
    return each->traits.latency + (theirs != nullptr ? theirs->latency : each->traits.latency);
  });
  std::ranges::reverse(candidates_);
  return ask_next_link();
}

bool route_finder::ask_next_link() {
  while (!candidates_.empty() && !peer_has(*candidates_.back())) candidates_.pop_back();
  if (candidates_.empty()) return true;
  tell(*candidates_.back()->actor, msg::open_link{peer_, address_, answers_});
  return false;
}

bool route_finder::on_link_answer(const status& reach) {
  if (!reach.ok()) {
    note_refusal(*candidates_.back(), reach.message());
    candidates_.pop_back();
    return ask_next_link();
  }
  route_.link = candidates_.back();
  if (route_.link->has_memory) {
    tell(*route_.link->actor, msg::attach_memory{peer_, address_, answers_, true});
    return false;
  }
  candidates_.clear();
  for (const auto& each : *transports_)
    if (!each.is_link()) candidates_.insert(candidates_.begin(), &each);
  return ask_next_memory();
}

// The memory

bool route_finder::ask_next_memory() {
  while (!candidates_.empty() && !peer_has(*candidates_.back())) candidates_.pop_back();
  if (candidates_.empty()) return true;
  tell(*candidates_.back()->actor, msg::attach_memory{peer_, address_, answers_});
  return false;
}

bool route_finder::on_memory_answer(const status& reach) {
  const transport_handle& asked = *candidates_.back();
  if (!reach.ok()) {
    note_refusal(asked, reach.message());
    candidates_.pop_back();
    return ask_next_memory();
  }
  // The two sides' estimates may differ, so a slow driver is not passed over for the next.
  if (asked.traits.bytes_per_second < route_.link->traits.bytes_per_second)
    note_refusal(asked, "its bandwidth estimate is below that of " + route_.link->traits.name);
  else
    route_.memory = &asked;
  return true;
}

}  // namespace comm::detail
