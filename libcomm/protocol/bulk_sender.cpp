#include "libcomm/protocol/bulk_sender.hpp"

#include <algorithm>
#include <numeric>

#include "libcomm/memory/buffer_access.hpp"
#include "libcomm/memory/segment.hpp"

namespace comm::detail {
namespace {

/// The peer keeps at most this much mapped for reuse.
constexpr std::size_t most_mapped = std::size_t{256} << 20;

}  // namespace

bool bulk_sender::can_share(const buffer& data) const noexcept {
  return data.kind() == memory_kind::shared && port_.route().passes_descriptors &&
         std::popcount(pinned_slots_) < static_cast<int>(segment_slots);
}

bulk_ref bulk_sender::share(const buffer& data) {
  const segment_part part = lend_shared(data);
  auto slot = static_cast<std::uint32_t>(std::find(slots_.begin(), slots_.end(), part.id) - slots_.begin());
  if (slot == segment_slots) {
    do {
      slot = next_slot_++ % segment_slots;
    } while ((pinned_slots_ >> slot & 1U) != 0);
    slots_[slot] = part.id;
    slot_bytes_[slot] = part.capacity;
    port_.send_descriptor({.kind = frame_kind::segment, .small = slot}, part.fd);
  }
  pinned_slots_ |= 1U << slot;
  return {.size = data.size(), .how = bulk_ref::way::shared, .slot = slot, .key = {part.offset}};
}

void bulk_sender::trim_segments() {
  std::size_t mapped = std::accumulate(slot_bytes_.begin(), slot_bytes_.end(), std::size_t{0});
  for (std::size_t age = 0; mapped > most_mapped; ++age) {
    const auto slot = static_cast<std::uint32_t>((next_slot_ + age) % segment_slots);
    if (std::exchange(slots_[slot], 0) != 0) port_.send({.kind = frame_kind::forget_segment, .small = slot});
    mapped -= std::exchange(slot_bytes_[slot], 0);
  }
  pinned_slots_ = 0;
}

bulk_ref bulk_sender::publish(offered entry) {
  bulk_ref ref{.id = ++last_id_, .size = entry.data.size()};
  if (!entry.data.empty() && entry.data.size() >= port_.config().zero_copy_threshold)
    entry.key = port_.expose(for_reading(entry.data), access::read_only);
  if (entry.key) {
    ref.how = bulk_ref::way::memory;
    ref.key = *entry.key;
  }
  if (entry.request != nullptr) {
    entry.request->waits_in = wait_stage::offered;
    entry.request->key = ref.id;
  }
  offers_.emplace_hint(offers_.end(), ref.id, std::move(entry));
  return ref;
}

bulk_ref bulk_sender::offer(request_state& request) {
  if (!can_share(request.result.data)) return publish({.data = request.memory, .request = &request});
  bulk_ref ref = share(request.result.data);
  ref.id = publish({.request = &request}).id;
  return ref;
}

bulk_ref bulk_sender::offer(const buffer& data) {
  return can_share(data) ? share(data) : offer(data.view(), std::make_shared<buffer>(data));
}

bulk_ref bulk_sender::offer(bytes_view data, std::shared_ptr<const void> keeper) {
  return publish({.data = data, .keeper = std::move(keeper)});
}

status bulk_sender::outcome_of(errc answer) const {
  if (answer == errc::cancelled) return {answer, "cancelled before a receive matched it"};
  if (answer == errc::mismatch) return {answer, port_.peer_name() + " has finished without receiving the message"};
  if (answer == errc::closed) return {answer, port_.peer_name() + " has dropped the team"};
  if (answer == errc::withdrawn) return {answer, port_.peer_name() + " claimed the message, but never received it"};
  return {};
}

void bulk_sender::on_frame(const control_head& head, byte_reader& rest) {
  const auto at = offers_.find(head.id);
  if (at == offers_.end() || at->second.taken) malformed("a request for data that is not on offer");
  auto& entry = at->second;
  if (head.kind == frame_kind::taken) {
    entry.taken = true;
    return close(at, outcome_of(head.code));
  }
  if (head.offset > entry.data.size() || head.size > entry.data.size() - head.offset || head.size == 0)
    malformed("a request for bytes outside an offer");
  if (head.kind == frame_kind::help) return help(head, read_head<remote_key>(rest), entry);
  entry.wanted_from = head.offset;
  entry.wanted_size = head.size;
  stream_wanted(at);
}

void bulk_sender::stream_wanted(offer_map::iterator at) {
  auto& entry = at->second;
  if (entry.outcome) return;
  if (!entry.open) entry.open = std::make_shared<bool>(true);
  port_.send_stream({frame_kind::chunk, at->first, entry.data.subspan(entry.wanted_from, entry.wanted_size),
                     entry.wanted_from, entry.open});
}

void bulk_sender::move_data(offer_map::iterator at) {
  auto& entry = at->second;
  entry.data = entry.request->memory;
  entry.recall = std::move(entry.request->extra->recall);
  // The peer's reads fail from now on, and it asks for frames instead.
  if (entry.key) port_.withdraw(*entry.key);
  if (entry.open) {
    // The stream starts again. The peer skips the chunks that it has had.
    *std::exchange(entry.open, nullptr) = false;
    stream_wanted(at);
  }
  settle(at);
}

void bulk_sender::help(const control_head& head, const remote_key& key, offered& entry) {
  if (entry.outcome || !port_.route().has_memory)
    return port_.send({.kind = frame_kind::helped, .code = errc::refused, .id = head.id});
  ++entry.helping;
  port_.put(key, 0, for_reading(entry.data.subspan(head.offset, head.size)),
            [this, id = head.id](const status& outcome) {
              port_.send({.kind = frame_kind::helped, .code = outcome.code(), .id = id});
              const auto at = offers_.find(id);
              --at->second.helping;
              settle(at);
            });
}

void bulk_sender::close(offer_map::iterator at, const status& outcome) {
  auto& entry = at->second;
  if (!entry.outcome) entry.outcome = outcome;
  if (entry.open) *entry.open = false;
  if (entry.key) port_.withdraw(*entry.key);
  settle(at);
}

void bulk_sender::settle(offer_map::iterator at) {
  auto& entry = at->second;
  if (entry.helping != 0) return;
  entry.recall = nullptr;
  if (!entry.outcome) return;
  if (auto* request = std::exchange(entry.request, nullptr)) finish(*request, *entry.outcome);
  if (!entry.taken) return;
  if (entry.key) port_.release(*entry.key);
  offers_.erase(at);
}

void bulk_sender::interrupt(request_state& request, errc why) {
  const auto at = offers_.find(request.key);
  if (why == memory_recalled) return move_data(at);
  // Only the peer knows whether a receive has matched, so cancelling asks it; a timeout cannot wait for that.
  port_.send({.kind = why == errc::cancelled ? frame_kind::recall : frame_kind::revoked, .id = at->first});
  if (why != errc::cancelled) close(at, interruption(request, why, "waiting for " + port_.peer_name() + " to receive"));
}

void bulk_sender::fail(const status& reason) {
  for (auto at = offers_.begin(); at != offers_.end();) {
    at->second.taken = true;
    close(at++, reason);
  }
}

}  // namespace comm::detail
