#include "libcomm/protocol/matcher.hpp"

#include <algorithm>

#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

bool is_probe(const request_state& request) noexcept {
  return request.kind == op::probe || request.kind == op::matched_probe;
}

/// A wildcard now waits for one sender.
void show_fetching(request_state& request, int sender) {
  show(request);
  if (request.shown == nullptr) return;
  request.shown->peer = sender;
  request.shown->tag = request.result.tag;
  request.shown->mask = ~std::uint64_t{0};
  request.shown->size = request.result.size;
}

/// Gives a receive that has no memory a buffer, or fails it.
bool allocate(request_state& request) {
  try {
    request.result.data = buffer{request.result.size};
    request.memory = request.result.data.writable();
    return true;
  } catch (const error& problem) {
    finish(request, problem.status());
    return false;
  }
}

}  // namespace

matcher::~matcher() {
  unexpected_.clear_and_dispose(std::default_delete<message>{});
}

void matcher::add_sources(int last) {
  for (int peer = static_cast<int>(sources_.size()); peer <= last; ++peer)
    sources_.push_back(std::make_unique<source>(peer, port_.view().meter_for(peer)));
}

// Credit

void matcher::return_credit(int peer, std::size_t index) {
  auto& credit = sources_[peer]->pools[index];
  credit.owed -= credit.returnable;
  credit.starved = false;
  ++credit.returns;
  port_.send(peer, {.kind = frame_kind::tag_credit,
                    .small = static_cast<std::uint32_t>(index),
                    .size = std::exchange(credit.returnable, 0)});
}

void matcher::on_starved(int peer, std::size_t pool_index) {
  auto& credit = source_of(peer).pools[pool_index];
  if (credit.returnable != 0) return return_credit(peer, pool_index);
  credit.starved = credit.owed != 0;
  time_stall(peer, pool_index);
}

void matcher::time_stall(int peer, std::size_t index) {
  auto& credit = sources_[peer]->pools[index];
  if (!credit.starved || std::exchange(credit.timing, true)) return;
  port_.run_after(config_.stall_timeout, [this, peer, index, returns = credit.returns, newest = last_order_] {
    auto& same = sources_[peer]->pools[index];
    same.timing = false;
    if (same.starved && same.returns == returns) {
      const auto stuck = [&](const request_state& request) {
        return request.order <= newest && pool_of(request.context) == index &&
               (request.peer == peer || (request.peer == any_source && request.members->rank_of(peer) >= 0));
      };
      fail_if(stuck, {errc::overloaded, port_.name_of(peer) + " can send no more: " + format_size(config_.tag_budget) +
                                            " of its earlier messages have no receive (receive those first, or "
                                            "raise COMM_TAG_BUDGET)"});
    }
    time_stall(peer, index);
  });
}

// Messages

void matcher::truncate(request_state& request, int peer) {
  finish(request, {errc::truncated, port_.name_of(peer) + " sent " + std::to_string(request.result.size) +
                                        " bytes with tag " + std::to_string(request.result.tag) +
                                        ", but the receive has room for " + std::to_string(request.memory.size())});
}

void matcher::arrive_eager(int peer, const tag_head& head, bytes_view payload, request_state* first) {
  const std::uint64_t number = sources_[peer]->meter.arrived_tag(payload.size());
  arrive({peer,
          head.context,
          head.tag,
          payload.size(),
          tag_cost(payload.size()),
          buffer::copy_of(payload),
          {},
          true,
          number},
         first);
}

void matcher::dismiss_orphan(request_state& request) {
  finish(request, {errc::cancelled, "its actor has ended"});
}

bool matcher::on_offer(int peer, const tag_head& head, const bulk_ref& ref, buffer shared) {
  if (!charge(source_of(peer), head.context, tag_cost(0))) return false;
  const bool whole = shared.size() == ref.size;
  const std::uint64_t number = sources_[peer]->meter.arrived_tag(ref.size);
  arrive({.peer = peer,
          .context = head.context,
          .tag = head.tag,
          .size = ref.size,
          .cost = tag_cost(0),
          .data = std::move(shared),
          .ref = ref,
          .whole = whole,
          .trace_number = number},
         take_posted(*sources_[peer], head.context, head.tag));
  return true;
}

void matcher::arrive(message arrival, request_state* first) {
  for (; first != nullptr && first->kind == op::probe;
       first = take_posted(*sources_[arrival.peer], arrival.context, arrival.tag)) {
    describe(*first, arrival.peer, arrival.tag, arrival.size);
    finish(*first);
  }
  if (first != nullptr && !is_probe(*first)) return deliver(*first, arrival);
  auto* waiting = new message{std::move(arrival)};
  unexpected_.push_back(*waiting);
  sources_[waiting->peer]->unexpected.push_back(*waiting);
  sources_[waiting->peer]->meter.row().unexpected.add(waiting->size);
  if (first != nullptr) satisfy(*first, *waiting);
}

void matcher::deliver(request_state& request, message& arrival) {
  sources_[arrival.peer]->meter.matched_tag(arrival.trace_number, arrival.context, arrival.tag, arrival.size);
  refund(*sources_[arrival.peer], arrival.context, arrival.cost);
  if (accept(request, arrival.peer, arrival.tag, arrival.size)) {
    if (!arrival.lost.ok()) return finish(request, arrival.lost);
    if (arrival.whole) {
      if (request.allocates)
        request.result.data = std::move(arrival.data);
      else
        copy_bytes(request.memory.data(), arrival.data.data(), arrival.size);
      finish(request);
    } else if (!request.allocates || allocate(request)) {
      show_fetching(request, arrival.peer);
      return port_.fetch(arrival.peer, arrival.ref, request);
    }
  }
  if (arrival.ref.id != 0 && arrival.lost.ok())
    port_.send(arrival.peer, {.kind = frame_kind::taken, .id = arrival.ref.id});
}

void matcher::unlink(message& waiting) {
  auto& own = sources_[waiting.peer]->unexpected;
  own.erase(own.iterator_to(waiting));
  sources_[waiting.peer]->meter.row().unexpected.remove(waiting.size);
  unexpected_.erase(unexpected_.iterator_to(waiting));
}

void matcher::discard(message& waiting, errc answer) {
  unlink(waiting);
  const std::unique_ptr<message> owner{&waiting};
  refund(*sources_[waiting.peer], waiting.context, waiting.cost);
  if (waiting.ref.id != 0) port_.send(waiting.peer, {.kind = frame_kind::taken, .code = answer, .id = waiting.ref.id});
}

void matcher::discard_if(const std::function<bool(std::uint32_t, std::uint64_t)>& selects) {
  for (auto at = unexpected_.begin(); at != unexpected_.end();)
    if (auto& waiting = *at++; selects(waiting.context, waiting.tag)) discard(waiting, errc::ok);
}

void matcher::on_recall(int peer, std::uint64_t id, bool insists) {
  for (auto& waiting : source_of(peer).unexpected)
    if (waiting.ref.id == id) return discard(waiting, errc::cancelled);
  if (!insists) return;
  for (auto& [number, waiting] : claimed_) {
    if (waiting->peer != peer || waiting->ref.id != id) continue;
    waiting->lost = {errc::withdrawn, port_.name_of(peer) + " gave up sending the message"};
    return port_.send(peer, {.kind = frame_kind::taken, .id = id});
  }
  port_.revoke(peer, id);
}

// Receives

matcher::message* matcher::find_unexpected(const request_state& request) {
  const auto first_in = [&](auto& list) -> message* {
    for (auto& waiting : list)
      if (matches(request, waiting.context, waiting.tag)) return &waiting;
    return nullptr;
  };
  return request.peer == any_source ? first_in(unexpected_) : first_in(source_of(request.peer).unexpected);
}

void matcher::show_posted(request_state& request, std::size_t& burst) {
  // A trace needs the true start of every wait.
  if (burst++ < shown_at_once || port_.view().trace() != nullptr) return show(request);
  shows_later_ = true;
  // Nobody can look, so the flag stays set for good.
  if (!port_.view().is_published()) return;
  port_.run_after(std::chrono::milliseconds{10}, [this, oldest = request.order] {
    shows_later_ = false;
    const auto show_newest = [&](request_list& posted) {
      for (auto at = posted.rbegin(); at != posted.rend() && at->order >= oldest; ++at) show(*at);
    };
    show_newest(any_posted_);
    for (auto& each : sources_) show_newest(each->posted);
  });
}

void matcher::satisfy(request_state& request, message& waiting) {
  if (is_probe(request)) describe(request, waiting.peer, waiting.tag, waiting.size);
  if (request.kind == op::probe) return finish(request);
  unlink(waiting);
  std::unique_ptr<message> owner{&waiting};
  if (request.kind == op::recv) return deliver(request, waiting);
  request.result.message = claim{++last_order_};
  claimed_.emplace(last_order_, std::move(owner));
  finish(request);
}

void matcher::post_claimed(request_state& request) {
  const auto entry = claimed_.extract(static_cast<std::uint64_t>(request.result.message));
  if (entry.empty()) return finish(request, {errc::invalid_argument, "no matched probe has set this message aside"});
  deliver(request, *entry.mapped());
}

status matcher::why_hopeless(const request_state& request) {
  if (request.peer != any_source) return source_of(request.peer).lost;
  if (!request.survives_deaths && request.members->size != 0)
    for (const int peer : lost_peers_)
      if (request.members->rank_of(peer) >= 0) return sources_[peer]->lost;
  return {};
}

bool matcher::ends_at_once(request_state& request) {
  if (request.kind == op::recv_claimed) {
    post_claimed(request);
  } else if (auto* waiting = find_unexpected(request)) {
    satisfy(request, *waiting);
  } else if (auto reason = why_hopeless(request); !reason.ok()) {
    finish(request, std::move(reason));
  } else {
    return false;
  }
  return true;
}

void matcher::fail_if(const std::function<bool(const request_state&)>& selects, const status& reason) {
  const auto fail = [&](request_state* request) { finish(*request, reason); };
  any_posted_.remove_and_dispose_if(selects, fail);
  for (auto& each : sources_) each->posted.remove_and_dispose_if(selects, fail);
}

bool matcher::interrupt(const ticket& which, errc why) {
  const auto search = [&](request_list& list) {
    const auto at = std::find_if(list.begin(), list.end(), [&](auto& each) { return is_ticket_of(which, each); });
    if (at == list.end()) return false;
    request_state& request = *at;
    list.erase(at);
    const std::string from = request.peer == any_source ? "any source" : port_.name_of(request.peer);
    finish(request,
           interruption(request, why, "waiting for tag " + std::to_string(request.result.tag) + " from " + from));
    return true;
  };
  return search(any_posted_) ||
         std::any_of(sources_.begin(), sources_.end(), [&](auto& s) { return search(s->posted); });
}

void matcher::on_peer_lost(int peer, const status& reason) {
  auto& gone = source_of(peer);
  if (!gone.lost.ok()) return;
  gone.lost = reason;
  lost_peers_.push_back(peer);
  for (auto& credit : gone.pools) credit.starved = false;
  for (auto& waiting : gone.unexpected)
    if (!waiting.whole) waiting.lost = reason;
  fail_if([this](const request_state& request) { return !why_hopeless(request).ok(); }, reason);
}

}  // namespace comm::detail
