#include "actors/pipeline/parcel.hpp"

namespace comm::detail {

template <>
void encoder::save<parcel>(const parcel& value) {
  save(std::tie(value.kind, value.edge, value.sender, value.number, value.limit, value.text, value.numbers,
                value.actors));
  if (value.items) value.items->save(*this);
}

template <>
void decoder::load<parcel>(parcel& value) {
  auto fields = std::tie(value.kind, value.edge, value.sender, value.number, value.limit, value.text, value.numbers,
                         value.actors);
  load(fields);
  const bytes_view remainder = in.get_raw(in.rest().size());
  value.encoded.assign(remainder.begin(), remainder.end());
  for (auto& each : std::exchange(attachments_, {})) value.attachments.push_back(std::move(each));
}

batch_ptr parcel::unpack(const item_type& type, codec_context& context) {
  if (items) return std::move(items);
  batch_ptr loaded = type.make_batch();
  decoder in{context, encoded, attachments};
  loaded->load(in);
  in.finish();
  return loaded;
}

parcel verdict::as(parcel_kind kind) const {
  return {.kind = kind,
          .number = static_cast<std::uint64_t>(cause.code()),
          .limit = lost ? *lost + 1 : 0,
          .text = cause.message()};
}

verdict verdict::in(const parcel& message) {
  verdict read;
  if (message.number != 0) {
    const auto code = std::min(message.number, static_cast<std::uint64_t>(errc::system));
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
