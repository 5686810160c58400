#include "libcomm/protocol/posted_index.hpp"

namespace comm::detail {

void posted_index::add(request_state& request) {
  request.waits_in = wait_stage::indexed;
  requests_.emplace_hint(requests_.end(), key_of(request), &request);
}

request_state* posted_index::find(int source, std::uint32_t context, std::uint64_t tag) const {
  request_state* oldest = nullptr;
  for (auto at = requests_.lower_bound({source}); at != requests_.end() && at->first.source == source;) {
    const std::uint64_t mask = at->first.mask;
    const auto found = requests_.lower_bound({source, mask, context, tag & mask});
    if (found != requests_.end() && found->first == key{source, mask, context, tag & mask, found->first.order} &&
        (oldest == nullptr || found->first.order < oldest->key))
      oldest = found->second;
    if (mask == ~std::uint64_t{0}) break;
    at = requests_.lower_bound({source, mask + 1});
  }
  return oldest;
}

bool posted_index::has_any_for(int source) const {
  const auto first = requests_.lower_bound({source});
  return first != requests_.end() && first->first.source == source;
}

void posted_index::collect(int source, std::vector<request_state*>& into) const {
  for (auto at = requests_.lower_bound({source}); at != requests_.end() && at->first.source == source; ++at)
    into.push_back(at->second);
}

}  // namespace comm::detail
