#include "actors/shards/keyed_wire.hpp"

#include "actors/mail/mail_frames.hpp"

namespace comm::detail {
namespace {

constexpr std::size_t most_places = 127;
/// Longer lists share the first place, which bounds what a peer can make a rank keep.
constexpr std::size_t longest_usual_names = std::size_t{32} << 10;
constexpr int verb_bits = 4;

bool has_call(const keyed_head& head) noexcept {
  return head.has(keyed_head::is_once) || head.verb == keyed_verb::relayed;
}

bool has_values(keyed_verb verb) noexcept {
  return verb == keyed_verb::mail || verb == keyed_verb::relayed || verb == keyed_verb::returned ||
         verb == keyed_verb::answer;
}

std::byte* put_number(std::byte* at, std::uint64_t value) noexcept {
  for (; value >= 0x80; value >>= 7) *at++ = static_cast<std::byte>(value | 0x80);
  *at = static_cast<std::byte>(value);
  return at + 1;
}

std::byte* put_raw(std::byte* at, bytes_view data) noexcept {
  copy_bytes(at, data.data(), data.size());
  return at + data.size();
}

/// It reads from `at`, and leaves that beyond the end if the number is not whole.
std::uint64_t get_number(bytes_view data, std::size_t& at) noexcept {
  if (at < data.size() && data[at] < std::byte{0x80}) [[likely]]
    return static_cast<std::uint64_t>(data[at++]);
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64 && at < data.size(); shift += 7) {
    const auto part = static_cast<std::uint64_t>(data[at++]);
    value |= (part & 0x7f) << shift;
    if (part < 0x80) return value;
  }
  at = data.size() + 1;
  return 0;
}

[[noreturn, gnu::noinline]] void refuse_message() {
  malformed("a keyed message that cannot be");
}

/// Gives the place behind it.
std::size_t read_destination(bytes_view data, std::size_t at, keyed_message& into) {
  const std::size_t shard = get_number(data, at);
  into.head.shard = static_cast<shard_id>(shard);
  into.head.epoch = get_number(data, at);
  const std::size_t label_size = get_number(data, at);
  if (has_call(into.head)) into.call = {get_number(data, at), get_number(data, at), get_number(data, at)};
  if (shard >= shard_count || label_size > longest_label || at + label_size > data.size()) refuse_message();
  into.label.append(reinterpret_cast<const char*>(data.data() + at), label_size);
  return at + label_size;
}

}  // namespace

// Writing

[[gnu::flatten]] void wire_message::write(const keyed_message& message, std::size_t place) {
  const keyed_head& head = message.head;
  COMM_ASSERT(message.label.size() <= longest_label);
  std::byte* at = front_.data();
  *at++ = static_cast<std::byte>(head.flags << verb_bits | static_cast<int>(head.verb));
  at = put_number(at, head.from + 1);  // so that `no_member` is short too
  at = put_number(at, head.index);
  at = put_number(at, head.number);
  at = put_number(at, place);
  if (head.verb != keyed_verb::answer) {
    at = put_number(at, head.shard);
    at = put_number(at, head.epoch);
    at = put_number(at, message.label.size());
    if (has_call(head))
      for (const std::uint64_t each : {message.call.caller, message.call.number, message.call.floor})
        at = put_number(at, each);
    at = put_raw(at, bytes_of_text(message.label));
  }
  rest_ = message.body.view();
  if (rest_.size() <= longest_copied_body) at = put_raw(at, std::exchange(rest_, {}));
  size_ = at - front_.data();
}

void wire_message::write(const value_types& types, std::size_t place) {
  front_[0] = static_cast<std::byte>(keyed_verb::types);
  size_ = put_number(&front_[1], place) - front_.data();
  rest_ = types.names;
}

std::size_t type_places::search(const value_types_ptr& types) {
  auto found = std::ranges::find(places_, types);
  // Mail that is passed on has a list of its own.
  if (found == places_.end())
    found = std::ranges::find_if(places_, [&](const auto& each) { return each && each->names == types->names; });
  return last_ = found != places_.end() ? found - places_.begin() + 1 : 0;
}

std::size_t type_places::add(const value_types_ptr& types) {
  last_ = types->names.size() > longest_usual_names ? 1 : 2 + added_++ % (most_places - 1);
  places_.resize(std::max(places_.size(), last_));
  places_[last_ - 1] = types;
  return last_;
}

// Reading

[[gnu::noinline]] void type_places::learn(std::size_t place, bytes_view names) {
  if (place == 0 || place > most_places || names.size() > (place == 1 ? longest_signature : longest_usual_names))
    malformed("a list of types that cannot be");
  places_.resize(std::max(places_.size(), place));
  places_[place - 1] = new value_types{names};
}

[[gnu::flatten]] bool type_places::read(bytes_view data, keyed_message& into) {
  if (data.empty()) refuse_message();
  keyed_head& head = into.head;
  const auto first = static_cast<std::uint8_t>(data[0]);
  const auto verb = static_cast<keyed_verb>(first % (1 << verb_bits));
  std::size_t at = 1;
  if (verb == keyed_verb::types) {
    const std::size_t place = get_number(data, at);
    if (at > data.size()) refuse_message();
    learn(place, data.subspan(at));
    return false;
  }
  head.verb = verb;
  head.flags = first >> verb_bits;
  head.from = static_cast<std::uint32_t>(get_number(data, at) - 1);
  head.index = get_number(data, at);
  head.number = get_number(data, at);
  const std::size_t place = get_number(data, at);
  if (verb != keyed_verb::answer) at = read_destination(data, at, into);
  if (verb > keyed_verb::types || at > data.size()) refuse_message();
  if (has_values(verb)) {
    if (place == 0 || place > places_.size() || !places_[place - 1])
      malformed("keyed mail of types that it never named");
    into.types = places_[place - 1];
  }
  into.body.assign(data.subspan(at));
  return true;
}

}  // namespace comm::detail
