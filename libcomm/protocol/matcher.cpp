#include "libcomm/protocol/matcher.hpp"

#include "libcomm/os/exhaustion.hpp"

namespace comm::detail {
namespace {

/// A message that passes more receives than this moves them to the index.
constexpr int longest_search = 16;

bool is_probe(const request_state& request) noexcept {
  return request.kind == op::probe || request.kind == op::matched_probe;
}

/// A wildcard now waits for one sender.
void show_fetching(request_state& request) {
  show(request);
  if (request.shown == nullptr) return;
  request.shown->peer = request.peer;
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

request_state* older(request_state* one, request_state* other) noexcept {
  return one == nullptr || (other != nullptr && other->key < one->key) ? other : one;
}

}  // namespace

matcher::source& matcher::add_source(int peer) {
  return sources_.try_emplace(peer, peer, port_.view().meter_for(peer));
}

// Messages

request_state* matcher::search(request_list& posted, std::uint32_t context, std::uint64_t tag) {
  int passed = 0;
  for (auto& request : posted) {
    if (matches(request, context, tag)) return &request;
    if (++passed == longest_search) break;
  }
  if (passed == longest_search)
    posted.clear_and_dispose([this](request_state* request) {
      show(*request);
      indexed_.add(*request);
    });
  return nullptr;
}

request_state* matcher::search_posted(source& from, std::uint32_t context, std::uint64_t tag) {
  for (;;) {
    request_state* request = older(search(from.posted, context, tag), search(any_posted_, context, tag));
    if (!indexed_.empty())
      request = older(request, older(indexed_.find(from.peer, context, tag), indexed_.find(any_source, context, tag)));
    if (request == nullptr) return nullptr;
    unpost(*request);
    if (!is_unwanted(*request)) return request;
    finish(*request, {errc::cancelled, "its actor has ended"});
  }
}

void matcher::unpost(request_state& request) {
  if (request.waits_in == wait_stage::indexed) return indexed_.remove(request);
  unlink(request.peer == any_source ? any_posted_ : sources_.find(request.peer)->posted, request);
}

bool matcher::accept_other_length(request_state& request, int peer) {
  const std::size_t size = request.result.size;
  const std::size_t room = request.memory.size();
  if (size < room && request.element_size != whole_variable && size % request.element_size == 0) return true;
  const std::string sent = port_.name_of(peer) + " sent " + std::to_string(size) + " bytes with tag " +
                           std::to_string(request.result.tag) + ", but the receive ";
  if (size > room)
    finish(request, {errc::truncated, sent + "has room for " + std::to_string(room)});
  else if (request.element_size == whole_variable)
    finish(request, {errc::mismatch, sent + "is for a variable of " + std::to_string(room)});
  else
    finish(request, {errc::mismatch, sent + "is for elements of " + std::to_string(request.element_size) + " each"});
  return false;
}

void matcher::arrive_eager(source& from, const tag_head& head, bytes_view payload, request_state* first) {
  message arrival{.peer = from.peer,
                  .context = head.context,
                  .tag = head.tag,
                  .size = payload.size(),
                  .cost = tag_cost(payload.size()),
                  .whole = true,
                  .trace_number = from.meter.arrived_tag(payload.size())};
  try {
    arrival.data = buffer::copy_of(payload);
  } catch (const error& problem) {
    arrival.lost = problem.status();
  } catch (const std::bad_alloc& problem) {
    arrival.lost = status_of(problem, errc::exhausted);
  }
  arrive(from, std::move(arrival), first);
}

bool matcher::on_offer(int peer, const tag_head& head, const bulk_ref& ref, buffer shared) {
  source& from = source_of(peer);
  if (!charge(from, head.context, tag_cost(0))) return false;
  const bool whole = shared.size() == ref.size;
  message arrival{.peer = peer,
                  .context = head.context,
                  .tag = head.tag,
                  .size = ref.size,
                  .cost = tag_cost(0),
                  .data = std::move(shared),
                  .ref = ref,
                  .whole = whole,
                  .trace_number = from.meter.arrived_tag(ref.size)};
  arrive(from, std::move(arrival), take_posted(from, head.context, head.tag));
  return true;
}

void matcher::arrive(source& from, message arrival, request_state* first) {
  for (; first != nullptr && first->kind == op::probe; first = take_posted(from, arrival.context, arrival.tag)) {
    describe(*first, arrival.peer, arrival.tag, arrival.size);
    finish(*first);
  }
  if (first != nullptr && !is_probe(*first)) return deliver(*first, from, arrival);
  if (first == nullptr && !contexts_.admits(arrival.context)) return refuse(from, arrival, errc::closed);
  if (first == nullptr && !is_receiving_ && pool_of(arrival.context) == 0) return refuse(from, arrival, errc::mismatch);
  message& waiting = unexpected_.add(std::move(arrival), from.unexpected);
  from.meter.row().unexpected.add(waiting.size);
  if (first != nullptr) satisfy(*first, waiting);
}

void matcher::deliver(request_state& request, source& from, message& arrival) {
  from.meter.matched_tag(arrival.trace_number, arrival.context, arrival.tag, arrival.size);
  refund(from, arrival.context, arrival.cost);
  if (accept(request, arrival.peer, arrival.tag, arrival.size)) {
    if (!arrival.lost.ok()) return finish(request, arrival.lost);
    if (arrival.whole) {
      if (request.allocates)
        request.result.data = std::move(arrival.data);
      else
        copy_bytes(request.memory.data(), arrival.data.data(), arrival.size);
      finish(request);
    } else if (!request.allocates || allocate(request)) {
      request.peer = arrival.peer;
      request.waits_in = wait_stage::in_transit;
      show_fetching(request);
      return port_.fetch(arrival.peer, arrival.ref, request);
    }
  }
  if (arrival.ref.id != 0 && arrival.lost.ok())
    port_.send(arrival.peer, {.kind = frame_kind::taken, .id = arrival.ref.id});
}

std::unique_ptr<unexpected_message> matcher::take(message& known, source& from) {
  if (!known.is_claimed) from.meter.row().unexpected.remove(known.size);
  if (from.departure != 0) departed_cost_ -= known.cost;
  return unexpected_.take(known, from.unexpected);
}

void matcher::on_recall(int peer, std::uint64_t id, bool insists) {
  message* offer = unexpected_.find_offer(peer, id);
  if (offer != nullptr && !offer->is_claimed) return discard(*offer, errc::cancelled);
  if (!insists) return;
  if (offer == nullptr) return port_.revoke(peer, id);
  offer->lost = {errc::withdrawn, port_.name_of(peer) + " gave up sending the message"};
  port_.send(peer, {.kind = frame_kind::taken, .id = id});
}

// Receives

void matcher::show_posted(request_state& request, std::size_t& burst) {
  // A trace needs the true start of every wait.
  if (burst++ < shown_at_once || port_.view().trace() != nullptr) return show(request);
  shows_later_ = true;
  // Nobody can look, so the flag stays set for good.
  if (!port_.view().is_published()) return;
  port_.run_after(std::chrono::milliseconds{10}, [this, oldest = request.key] {
    shows_later_ = false;
    const auto show_newest = [&](request_list& posted) {
      for (auto at = posted.rbegin(); at != posted.rend() && at->key >= oldest; ++at) show(*at);
    };
    show_newest(any_posted_);
    for (auto& [peer, each] : sources_) show_newest(each.posted);
  });
}

void matcher::satisfy(request_state& request, message& waiting) {
  source& from = *sources_.find(waiting.peer);
  if (!is_probe(request)) {
    deliver(request, from, *take(waiting, from));
    return forget_if_done(from);
  }
  describe(request, waiting.peer, waiting.tag, waiting.size);
  if (request.kind == op::matched_probe) {
    from.meter.row().unexpected.remove(waiting.size);
    unexpected_.claim(waiting, from.unexpected, request.owner);
    request.result.message = claim{waiting.number};
  }
  finish(request);
}

void matcher::post_slowly(request_state& request) {
  if (request.kind == op::recv_claimed) {
    if (auto* claimed = unexpected_.find_claimed(static_cast<std::uint64_t>(request.result.message)))
      return satisfy(request, *claimed);
    return finish(request, {errc::invalid_argument, "no matched probe has set this message aside"});
  }
  if (is_unwanted(request)) return finish(request, {errc::cancelled, "its actor has ended"});
  source* from = nullptr;
  if (request.peer != any_source && (from = sources_.find(request.peer)) == nullptr) {
    if (status loss = port_.watch(request.peer); !loss.ok()) return finish(request, std::move(loss));
    from = &add_source(request.peer);
  }
  if (auto* waiting = unexpected_.find(request, from != nullptr ? &from->unexpected : nullptr))
    return satisfy(request, *waiting);
  if (status reason = why_hopeless(request, from); !reason.ok()) return finish(request, std::move(reason));
  if (from != nullptr)
    append(request, from->posted, from->burst);
  else
    append(request, any_posted_, any_burst_);
  if (!starved_.empty()) time_overdrafts_for(request);
}

void matcher::fail(request_state& request, const status& reason) {
  unpost(request);
  finish(request, reason);
}

void matcher::interrupt(request_state& request, errc why) {
  const std::string from = request.peer == any_source ? "any source" : port_.name_of(request.peer);
  fail(request, interruption(request, why, "waiting for tag " + std::to_string(request.result.tag) + " from " + from));
}

}  // namespace comm::detail
