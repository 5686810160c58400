#include "libcomm/protocol/unexpected_queue.hpp"

#include <algorithm>

namespace comm::detail {
namespace {

/// Looking at this many costs less than an index does.
constexpr int longest_search = 16;
constexpr std::size_t most_indexes = 8;

std::uintptr_t address_of(const void* claimant) noexcept {
  return reinterpret_cast<std::uintptr_t>(claimant);
}

template <class Map>
auto* entry_in(const Map& map, const typename Map::key_type& key) {
  const auto found = map.find(key);
  return found != map.end() ? found->second : nullptr;
}

}  // namespace

unexpected_queue::~unexpected_queue() {
  waiting_.clear_and_dispose(std::default_delete<message>{});
  for (const auto& [number, claimed] : claims_) delete claimed;
}

unexpected_message& unexpected_queue::add(message arrival, share& of) {
  auto& added = *new message{std::move(arrival)};
  added.number = ++last_number_;
  waiting_.push_back(added);
  of.waiting.push_back(added);
  for (auto& each : indexes_) each.messages.emplace(each.key_of(added), &added);
  if (added.ref.id != 0) offers_.emplace(std::pair{added.peer, added.ref.id}, &added);
  return added;
}

void unexpected_queue::stop_waiting(message& waiting, share& of) {
  of.waiting.erase(message_list::s_iterator_to(waiting));
  waiting_.erase(waiting_.iterator_to(waiting));
  if (waiting_.empty()) indexes_.clear();
  for (auto& each : indexes_) each.messages.erase(each.key_of(waiting));
}

void unexpected_queue::claim(message& waiting, share& of, const void* claimant) {
  stop_waiting(waiting, of);
  waiting.is_claimed = true;
  waiting.claimant = claimant;
  of.claimed.push_back(waiting);
  claims_.emplace(waiting.number, &waiting);
  claims_by_context_.emplace(std::pair{waiting.context, waiting.number}, &waiting);
  if (claimant != nullptr) claims_by_claimant_.emplace(std::pair{address_of(claimant), waiting.number}, &waiting);
}

std::unique_ptr<unexpected_message> unexpected_queue::take(message& known, share& of) {
  if (known.is_claimed) {
    of.claimed.erase(message_list::s_iterator_to(known));
    claims_.erase(known.number);
    claims_by_context_.erase({known.context, known.number});
    claims_by_claimant_.erase({address_of(known.claimant), known.number});
  } else {
    stop_waiting(known, of);
  }
  // A faulty peer may have used one id twice.
  if (known.ref.id != 0 && find_offer(known.peer, known.ref.id) == &known) offers_.erase({known.peer, known.ref.id});
  return std::unique_ptr<message>{&known};
}

unexpected_queue::index& unexpected_queue::index_for(std::uint64_t mask, bool ignores_source) {
  const auto found = std::ranges::find_if(
      indexes_, [&](const index& each) { return each.mask == mask && each.ignores_source == ignores_source; });
  if (found != indexes_.end()) {
    indexes_.splice(indexes_.begin(), indexes_, found);
    return *found;
  }
  if (indexes_.size() == most_indexes) indexes_.pop_back();
  index& fresh = indexes_.emplace_front(index{mask, ignores_source});
  for (auto& each : waiting_) fresh.messages.emplace_hint(fresh.messages.end(), fresh.key_of(each), &each);
  return fresh;
}

unexpected_message* unexpected_queue::find(const request_state& request, share* of) {
  const auto search = [&](auto& list) -> message* {
    int passed = 0;
    for (auto& each : list) {
      if (matches(request, each.context, each.tag)) return &each;
      if (++passed == longest_search) break;
    }
    if (passed < longest_search) return nullptr;
    const auto& messages = index_for(request.mask, of == nullptr).messages;
    const auto first = messages.lower_bound({request.context, request.peer, request.result.tag & request.mask, 0});
    if (first == messages.end() || std::get<1>(first->first) != request.peer) return nullptr;
    return matches(request, first->second->context, first->second->tag) ? first->second : nullptr;
  };
  return of != nullptr ? search(of->waiting) : search(waiting_);
}

unexpected_message* unexpected_queue::find_claimed(std::uint64_t number) const {
  return entry_in(claims_, number);
}

unexpected_message* unexpected_queue::find_offer(int peer, std::uint64_t id) const {
  return entry_in(offers_, {peer, id});
}

std::vector<unexpected_message*> unexpected_queue::of_context(std::uint32_t context) {
  std::vector<message*> found;
  if (!waiting_.empty()) {
    const auto& messages = index_for(0, true).messages;
    for (auto at = messages.lower_bound({context, any_source, 0, 0});
         at != messages.end() && at->second->context == context; ++at)
      found.push_back(at->second);
  }
  for (auto at = claims_by_context_.lower_bound({context, 0});
       at != claims_by_context_.end() && at->first.first == context; ++at)
    found.push_back(at->second);
  return found;
}

std::vector<unexpected_message*> unexpected_queue::all() {
  std::vector<message*> found;
  for (auto& each : waiting_) found.push_back(&each);
  for (const auto& [number, claimed] : claims_) found.push_back(claimed);
  return found;
}

std::vector<std::uint64_t> unexpected_queue::disown_claims(const void* claimant) {
  std::vector<std::uint64_t> numbers;
  auto at = claims_by_claimant_.lower_bound({address_of(claimant), 0});
  for (; at != claims_by_claimant_.end() && at->second->claimant == claimant; at = claims_by_claimant_.erase(at)) {
    at->second->claimant = nullptr;
    numbers.push_back(at->second->number);
  }
  return numbers;
}

}  // namespace comm::detail
