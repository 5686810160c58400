#include <caf/detail/type_id_list_builder.hpp>

#include "actors/caf/compat.hpp"

namespace comm::detail {
namespace {

/// Starts the names of types that go through CAF's virtual inspectors.
constexpr std::string_view caf_prefix = "caf:";
constexpr std::size_t most_values = 65534;
constexpr std::size_t most_listed_ids = std::size_t{1} << 20;

compat::tagging tagging_of(const type_entry& type) {
  return type.id >= caf::first_custom_type_id ? compat::tagging::on : compat::tagging::off;
}

}  // namespace

const type_entry* type_table::insert(type_entry entry) {
  const type_entry* stored = &entries_.emplace_back(std::move(entry));
  by_name_.emplace(stored->name, stored);
  // The first entry for a type is the one that it is sent as.
  by_id_.emplace(stored->id, stored);
  return stored;
}

const type_entry* type_table::find(const std::string& name) {
  if (const auto found = by_name_.find(name); found != by_name_.end()) return found->second;
  if (!name.starts_with(caf_prefix)) return nullptr;
  const auto id = caf::query_type_id(std::string_view{name}.substr(caf_prefix.size()));
  return caf::detail::global_meta_object_or_null(id) != nullptr ? insert({name, id}) : nullptr;
}

const type_entry& type_table::entry_for(caf::type_id_t id) {
  if (const auto found = by_id_.find(id); found != by_id_.end()) return *found->second;
  const auto name = caf::query_type_name(id);
  if (name.empty())
    throw error{errc::unknown_type, "the type with the id " + std::to_string(id) +
                                        " cannot be sent: it is in no type id block that libcomm was given"};
  return *insert({std::string{caf_prefix}.append(name), id});
}

signature type_table::signature_of(const compat::content& values) {
  signature types;
  for (const auto id : values.types()) types.push_back(&entry_for(id));
  return types;
}

bool type_table::has_signature(const compat::content& values, const signature& types) noexcept {
  const auto ids = values.types();
  return std::ranges::equal(ids.begin(), ids.end(), types.begin(), types.end(), {}, {}, &type_entry::id);
}

void type_table::save(encoder& out, const compat::content& values, const signature& types) {
  if (types.empty()) return;
  const std::byte* value = values.cdata().storage();
  for (const auto* type : types) {
    const auto& meta = caf::detail::global_meta_object(type->id);
    if (type->save != nullptr)
      type->save(out, value);
    else
      compat::with_serializer(out, tagging_of(*type), meta.type_name,
                              [&](caf::serializer& sink) { return meta.save(sink, value); });
    value += meta.padded_size;
  }
}

caf::type_id_list type_table::ids_of(const signature& types) {
  if (const auto found = id_lists_.find(types); found != id_lists_.end()) return found->second;
  if (types.size() > most_values) codec::damaged("has too many values");
  if (listed_ids_ + types.size() > most_listed_ids)
    throw error{errc::exhausted, "the different lists of types that have come hold over 1048576 types"};
  listed_ids_ += types.size();
  caf::detail::type_id_list_builder ids{types.size()};
  for (const auto* type : types) ids.push_back(type->id);
  return id_lists_.emplace(types, ids.move_to_list()).first->second;
}

caf::message type_table::load_message(decoder& in, const signature& types) {
  if (types.empty()) return {};
  auto data = caf::detail::message_data::make_uninitialized(ids_of(types));
  std::byte* value = data->storage();
  for (const auto* type : types) {
    const auto& meta = caf::detail::global_meta_object(type->id);
    meta.default_construct(value);
    data->inc_constructed_elements();
    if (type->load != nullptr)
      type->load(in, value);
    else
      compat::with_deserializer(in, tagging_of(*type), meta.type_name,
                                [&](caf::deserializer& source) { return meta.load(source, value); });
    value += meta.padded_size;
  }
  return caf::message{caf::message::data_ptr{data.release(), false}};
}

caf::mailbox_element_ptr type_table::load_element(decoder& in, const signature& types) {
  return caf::make_mailbox_element(nullptr, caf::make_message_id(), load_message(in, types));
}

}  // namespace comm::detail
