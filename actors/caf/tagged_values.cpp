#include "actors/caf/tagged_values.hpp"

#include <caf/actor_registry.hpp>

namespace comm::detail::compat {
namespace {

template <class T>
constexpr const char* value_name() {
  if constexpr (codec::number_array<T>)
    return std::is_same_v<T, std::string> ? "a string" : "a wide string";
  else
    return number_name<T>();
}

template <class... Ts>
constexpr std::array<const char*, sizeof...(Ts)> names_in(std::type_identity<std::variant<Ts...>> /*types*/) {
  return {value_name<Ts>()...};
}

const char* name_of_tag(std::size_t tag) {
  constexpr auto names = names_in(std::type_identity<tagged_types>{});
  return tag < names.size() ? names[tag] : "of no known type";
}

bool is_local(actor_name actor, codec_context& context) {
  return actor.worker == worker_of(context.types().system().node());
}

}  // namespace

std::optional<actor_name> handle_spotter::see_byte(std::uint8_t value) {
  if (filled_ == host_.size()) return std::nullopt;
  host_[filled_++] = value;
  if (filled_ != host_.size()) return std::nullopt;
  const worker_id worker = worker_of(caf::make_node_id(process_, host_));
  return worker != 0 ? std::optional{actor_name{worker, words_[0]}} : std::nullopt;
}

void tagged_writer::hold(actor_name actor) {
  // CAF's registry holds a local actor. One that is passed on must live until the receiver holds it.
  if (is_local(actor, out_.context)) return;
  if (auto handle = out_.context.handle_of(actor)) out_.handles.push_back(std::move(handle));
}

void tagged_reader::make_known(actor_name actor) const {
  // CAF is about to look a local actor up in its registry, which lacks those that left through the codec.
  if (!is_local(actor, in_.context)) return;
  if (const auto handle = in_.context.handle_of(actor); handle && !is_proxy(*handle->get()))
    in_.context.types().system().registry().put(actor.id, handle);
}

void tagged_reader::refuse(std::uint8_t sent, std::uint8_t expected) const {
  codec::other_layout(type_, "its value " + std::to_string(count_ + 1) + " is " +
                                 (in_.in.ok() ? name_of_tag(sent) : "missing") + " at the sender and " +
                                 name_of_tag(expected) + " at the receiver");
}

}  // namespace comm::detail::compat
