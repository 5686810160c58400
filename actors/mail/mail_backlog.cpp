// A packed message is three variable-length numbers, then its id if it has one of its own, or its count if it is a run,
// then its body. The numbers are the step from the message before, its signature with three flags, and its body's size.
#include "actors/mail/mail_backlog.hpp"

namespace comm::detail {
namespace {

constexpr std::uint64_t has_id = 1;
constexpr std::uint64_t has_rare_part = 2;
constexpr std::uint64_t has_count = 4;
constexpr int flag_bits = 3;

constexpr std::size_t longest_head = 3 * 10 + sizeof(std::uint64_t);
constexpr std::size_t longest_chunk = std::size_t{64} << 10;
/// Such a message gets a chunk of just its size, since it could leave much of a shared one empty.
constexpr std::size_t own_chunk_from = longest_chunk / 16;
/// Estimates of what the nodes of the maps and lists take, and the message that holds an attachment.
constexpr std::size_t lane_memory = 256;
constexpr std::size_t chunk_memory = 64;
constexpr std::size_t rare_part_memory = 256;

void put_number(bytes& out, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) out.push_back(static_cast<std::byte>(value | 0x80));
  out.push_back(static_cast<std::byte>(value));
}

std::uint64_t get_number(byte_reader& in) {
  std::uint64_t value = 0;
  for (int shift = 0;; shift += 7) {
    const std::uint64_t part = in.get<std::uint8_t>();
    value |= (part & 0x7f) << shift;
    if (part < 0x80) return value;
  }
}

}  // namespace

std::size_t mail_backlog::memory_of(const rare_part& part) noexcept {
  std::size_t size = rare_part_memory + part.extras.handles.size() * sizeof(void*);
  for (const auto& each : part.extras.attachments) size += each.data.size();
  return size;
}

bytes& mail_backlog::chunk_with_room(lane& to, std::size_t size) {
  const std::size_t last = to.chunks.empty() ? 0 : to.chunks.back().capacity();
  if (last != 0 && last - to.chunks.back().size() >= size) return to.chunks.back();
  bytes& fresh = to.chunks.emplace_back();
  fresh.reserve(size >= own_chunk_from ? size : std::clamp(2 * last, size, longest_chunk));
  memory_ += chunk_memory + fresh.capacity();
  return fresh;
}

bool mail_backlog::push(const outgoing_cover& cover, std::uint64_t number, bytes_view body,
                        const caf::strong_actor_ptr& sender, mail_extras extras) {
  const auto [at, is_new] = lanes_.try_emplace(cover.sender());
  lane& to = at->second;
  if (is_new) {
    to.sender = sender;
    to.last_pushed = to.last_popped = number;
    by_age_.emplace_hint(by_age_.end(), number, cover.sender());
    memory_ += lane_memory;
  }
  bytes& out = chunk_with_room(to, longest_head + body.size());
  put_number(out, number - std::exchange(to.last_pushed, number));
  put_number(out, std::uint64_t{cover.head.signature} << flag_bits | (cover.has_own_id() ? has_id : 0) |
                      (extras.empty() ? 0 : has_rare_part) | (cover.count == 1 ? 0 : has_count));
  put_number(out, body.size());
  if (cover.count != 1) put_number(out, cover.count);
  if (cover.has_own_id()) std::ranges::copy(bytes_of(cover.id.integer_value()), std::back_inserter(out));
  out.insert(out.end(), body.begin(), body.end());
  if (!extras.empty())
    memory_ += memory_of(to.rare_parts.emplace_back(rare_part{std::move(extras), cover.head.flags, cover.cost}));
  to.cost += cover.cost;
  return is_new;
}

mail_backlog::entry mail_backlog::front(sender_key sender) const {
  static const mail_extras none;
  const lane& from = lanes_.at(sender);
  const bytes_view packed = bytes_view{from.chunks.front()}.subspan(from.read);
  byte_reader in{packed};
  const std::uint64_t number = from.last_popped + get_number(in);
  const std::uint64_t kind = get_number(in);
  const std::size_t size = get_number(in);
  const auto count = static_cast<std::uint32_t>((kind & has_count) != 0 ? get_number(in) : 1);
  const rare_part* rare = (kind & has_rare_part) != 0 ? &from.rare_parts.front() : nullptr;
  const outgoing_cover cover{{.flags = rare != nullptr ? rare->flags : std::uint8_t{},
                              .signature = static_cast<std::uint32_t>(kind >> flag_bits),
                              .to = receiver_,
                              .from = sender.second},
                             (kind & has_id) != 0 ? caf::message_id{in.get<std::uint64_t>()} : caf::make_message_id(),
                             sender.first,
                             rare != nullptr ? rare->cost : mail_cost(size, count),
                             count};
  const bytes_view body = in.get_raw(size);
  return {cover, number, body, from.sender, rare != nullptr ? rare->extras : none, packed.size() - in.rest().size()};
}

bool mail_backlog::pop(const entry& first) {
  const auto at = lanes_.find(first.cover.sender());
  lane& from = at->second;
  // Dropping a handle can end an actor, so that waits until all is in order.
  std::list<rare_part> dropped;
  if (!first.extras.empty()) {
    dropped.splice(dropped.end(), from.rare_parts, from.rare_parts.begin());
    memory_ -= memory_of(dropped.front());
  }
  from.cost -= first.cover.cost;
  from.last_popped = first.number;
  if ((from.read += first.packed_size) == from.chunks.front().size()) {
    memory_ -= chunk_memory + from.chunks.front().capacity();
    from.chunks.pop_front();
    from.read = 0;
  }
  auto age = by_age_.extract(first.number);
  if (from.chunks.empty()) {
    memory_ -= lane_memory;
    const auto gone = lanes_.extract(at);
    return true;
  }
  byte_reader next{bytes_view{from.chunks.front()}.subspan(from.read)};
  age.key() += get_number(next);
  by_age_.insert(std::move(age));
  return false;
}

std::size_t mail_backlog::cost_of(sender_key sender) const {
  const auto found = lanes_.find(sender);
  return found != lanes_.end() ? found->second.cost : 0;
}

}  // namespace comm::detail
