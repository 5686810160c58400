#include <comm/detail/pipeline_message.hpp>

namespace comm::detail {

template <>
void encoder::save<pipeline_message>(const pipeline_message& value) {
  save(std::tie(value.kind, value.edge, value.sender, value.number, value.limit, value.text, value.numbers,
                value.actors, value.parts));
  const std::size_t known = handles.size();
  if (value.items) value.items->save(*this);
  // Behind the items, whose type the receiver does not know yet, and with the count last.
  for (const auto& each : std::span{handles}.subspan(known)) out.put(context.name_of(each.get()));
  out.put(static_cast<std::uint32_t>(handles.size() - known));
}

template <>
void decoder::load<pipeline_message>(pipeline_message& value) {
  auto fields = std::tie(value.kind, value.edge, value.sender, value.number, value.limit, value.text, value.numbers,
                         value.actors, value.parts);
  load(fields);
  bytes_view remainder = in.get_raw(in.rest().size());
  const auto take_last = [&](std::size_t size) {
    if (size > remainder.size()) codec::damaged("is cut short");
    return byte_reader{std::exchange(remainder, remainder.first(remainder.size() - size)).last(size)};
  };
  const std::size_t count = take_last(sizeof(std::uint32_t)).get<std::uint32_t>();
  for (byte_reader names = take_last(count * sizeof(actor_name)); !names.rest().empty();)
    value.named_actors.push_back(context.handle_of(names.get<actor_name>()));
  value.encoded.assign(remainder.begin(), remainder.end());
  for (auto& each : std::exchange(attachments_, {})) value.attachments.push_back(std::move(each));
}

batch_ptr pipeline_message::unpack(const item_type& type, codec_context& context) {
  if (items) return std::move(items);
  batch_ptr loaded = type.make_batch();
  decoder in{context, encoded, attachments};
  loaded->load(in);
  in.finish();
  return loaded;
}

pipeline_message end_cause::as(pipeline_verb kind) const {
  return {.kind = kind,
          .number = static_cast<std::uint64_t>(cause.code()),
          .limit = lost ? *lost + 1 : 0,
          .text = cause.message()};
}

end_cause end_cause::in(const pipeline_message& message) {
  end_cause read;
  if (message.number != 0) {
    const auto code = std::min(message.number, static_cast<std::uint64_t>(detail::last_errc));
    read.cause = {static_cast<errc>(code), message.text};
  }
  if (message.limit != 0) read.lost = message.limit - 1;
  return read;
}

void expect_of_peer(bool condition) {
  if (!condition) throw error{errc::protocol_error, "a message came that does not fit the plan"};
}

actor_name scale::name_of(const caf::weak_actor_ptr& /*handle*/) {
  return {};
}

caf::strong_actor_ptr scale::handle_of(actor_name /*name*/) {
  return nullptr;
}

type_table& scale::types() {
  throw error{errc::unknown_type, "a scale knows no types"};
}

std::size_t scale::take_reading() {
  std::size_t total = trial_.out.view().size();
  for (const auto& each : trial_.attachments) total += each.data.size();
  trial_.clear();
  return total;
}

}  // namespace comm::detail
