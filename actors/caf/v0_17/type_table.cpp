#include <boost/container/small_vector.hpp>
#include <caf/detail/dynamic_message_data.hpp>
#include <caf/uniform_type_info_map.hpp>

#include "actors/caf/compat.hpp"
#include "actors/caf/v0_17/mail_run.hpp"
#include "actors/caf/v0_17/unchecked_types.hpp"
#include "libcomm/recycled.hpp"

namespace comm::detail {
namespace {

/// Starts the names of types that go through CAF's serializer classes.
constexpr std::string_view caf_prefix = "caf:";

/// Mail from a peer. CAF's own element for values of run-time types costs four allocations more.
class received_element final : public caf::mailbox_element,
                               public caf::type_erased_tuple,
                               public recycled<received_element> {
public:
  explicit received_element(const signature& types) {
    for (const auto* type : types) token_ = caf::add_to_type_token(token_, type->key.first);
  }

  void append(caf::type_erased_value_ptr value) { values_.push_back(std::move(value)); }

  type_erased_tuple& content() override { return *this; }
  [[nodiscard]] const type_erased_tuple& content() const override { return *this; }
  caf::message move_content_to_message() override {
    auto data = caf::make_counted<caf::detail::dynamic_message_data>();
    for (auto& value : values_) data->append(std::move(value));
    // CAF may look at the element again, as it may at one of its own that has been moved from.
    values_.clear();
    token_ = caf::make_type_token<>();
    return caf::message{caf::detail::message_data::cow_ptr{std::move(data)}};
  }
  [[nodiscard]] caf::message copy_content_to_message() const override { return caf::message::copy(*this); }

  using type_erased_tuple::load;
  using type_erased_tuple::save;
  using type_erased_tuple::stringify;
  [[nodiscard]] std::size_t size() const noexcept override { return values_.size(); }
  [[nodiscard]] std::uint32_t type_token() const noexcept override { return token_; }
  [[nodiscard]] caf::rtti_pair type(std::size_t i) const noexcept override { return values_[i]->type(); }
  [[nodiscard]] const void* get(std::size_t i) const noexcept override { return values_[i]->get(); }
  void* get_mutable(std::size_t i) override { return values_[i]->get_mutable(); }
  [[nodiscard]] std::string stringify(std::size_t i) const override { return values_[i]->stringify(); }
  [[nodiscard]] caf::type_erased_value_ptr copy(std::size_t i) const override { return values_[i]->copy(); }
  caf::error save(std::size_t i, caf::serializer& sink) const override { return values_[i]->save(sink); }
  caf::error load(std::size_t i, caf::deserializer& source) override { return values_[i]->load(source); }

private:
  std::uint32_t token_ = caf::make_type_token<>();
  boost::container::small_vector<caf::type_erased_value_ptr, 4> values_;
};

compat::tagging tagging_of(const type_entry& type) {
  return type.key.first == 0 ? compat::tagging::on : compat::tagging::off;
}

/// Numbers with no padding between them.
bool is_its_own_encoding(const compat::record_type& type) noexcept {
  std::size_t size = 0;
  for (std::size_t i = 0; i < type.count; ++i) size += type.fields[i]->is_raw ? type.fields[i]->size : 0;
  return size == type.size;
}

using small_boxes = recycled<std::array<std::byte, compat::small_box_size>>;

}  // namespace

void* compat::take_small_box() {
  return small_boxes::operator new(small_box_size);
}

void compat::give_back_small_box(void* memory) noexcept {
  small_boxes::operator delete(memory);
}

void compat::save_error(encoder& out, const caf::error& value) {
  out.save(value ? value.code() : std::uint8_t{0});
  if (!value) return;
  out.save(value.category());
  out.save(value.context());
}

caf::error compat::load_error(decoder& in) {
  const auto code = in.in.get<std::uint8_t>();
  if (code == 0) return {};
  const auto category = in.in.get<caf::atom_value>();
  caf::message context;
  in.load(context);
  return {code, category, std::move(context)};
}

const type_entry* type_table::insert(type_entry entry) {
  const type_entry* stored = &entries_.emplace_back(std::move(entry));
  by_name_.emplace(stored->name, stored);
  // The first entry for a type is the one that it is sent as.
  if (const auto [number, type] = stored->key; number == 0)
    by_type_.emplace(*type, stored);
  else if (by_number_[number] == nullptr)
    by_number_[number] = stored;
  return stored;
}

const type_entry* type_table::find(const std::string& name) {
  if (const auto found = by_name_.find(name); found != by_name_.end()) return found->second;
  if (!name.starts_with(caf_prefix)) return nullptr;
  const std::string own_name = name.substr(caf_prefix.size());
  if (compat::is_machinery(own_name))
    throw error{errc::unknown_type, "CAF's groups, streams and timeouts do not cross between ranks"};
  const auto sample = system_.types().make_value(own_name);
  return sample ? insert({name, sample->type()}) : nullptr;
}

const type_entry* type_table::entry_for(caf::rtti_pair key) {
  if (key.first != 0 && by_number_[key.first] != nullptr) return by_number_[key.first];
  if (key.first == 0)
    if (const auto found = by_type_.find(*key.second); found != by_type_.end()) return found->second;
  const std::string& name = system_.types().portable_name(key);
  if (name == system_.types().default_type_name())
    compat::cannot_send(*key.second, "it is in no type id block that libcomm was given");
  return insert({std::string{caf_prefix} + name, key});
}

signature type_table::signature_of(const compat::content& values) {
  signature types;
  for (std::size_t i = 0; i < values.size(); ++i) types.push_back(entry_for(values.type(i)));
  return types;
}

bool type_table::has_signature(const compat::content& values, const signature& types) noexcept {
  if (values.size() != types.size()) return false;
  for (std::size_t i = 0; i < types.size(); ++i) {
    const auto [number, type] = values.type(i);
    if (number != types[i]->key.first || (number == 0 && *type != *types[i]->key.second)) return false;
  }
  return true;
}

void type_table::save(encoder& out, const compat::content& values, const signature& types) {
  for (std::size_t i = 0; i < types.size(); ++i) {
    if (types[i]->save != nullptr)
      types[i]->save(out, values.get(i));
    else
      compat::with_serializer(out, tagging_of(*types[i]), [&](caf::serializer& sink) { return values.save(i, sink); });
  }
}

bool type_table::save_run(encoder& out, caf::mailbox_element& run, const signature& types) {
  if (std::ranges::any_of(types, [](const type_entry* type) { return type->save == nullptr; })) return false;
  const compat::mail_run& records = *compat::mail_run::of(run);
  const compat::record_type& type = records.record();
  const bytes_view all{records.first(), records.count() * type.size};
  if (is_its_own_encoding(type))
    out.out.put_raw(all);
  else
    for (std::size_t at = 0; at != all.size(); at += type.size)
      for (std::size_t i = 0; i < type.count; ++i) types[i]->save(out, &all[at + type.offsets[i]]);
  return true;
}

[[gnu::flatten]] caf::mailbox_element_ptr type_table::load_run(decoder& in, const signature& types, std::size_t count) {
  if (types.empty() || types.size() > compat::record_type::most_fields) return nullptr;
  compat::record_type type;
  for (const type_entry* each : types) {
    if (each->field == nullptr) return nullptr;
    type.add(*each->field);
  }
  auto* run = new compat::mail_run{nullptr, type, count};
  caf::mailbox_element_ptr owner{run};
  std::byte* record = run->extend(count);
  if (is_its_own_encoding(type)) {
    const bytes_view all = in.in.get_raw(count * type.size);
    copy_bytes(record, all.data(), all.size());
    return owner;
  }
  for (; count != 0; --count, record += type.size)
    for (std::size_t i = 0; i < type.count; ++i) types[i]->load_at(in, record + type.offsets[i]);
  return owner;
}

[[gnu::noinline]] caf::type_erased_value_ptr type_table::load_by_caf(decoder& in, const type_entry& type) {
  const std::string name = type.name.substr(caf_prefix.size());
  auto value = system_.types().make_value(name);
  compat::with_deserializer(in, tagging_of(type), name, [&](caf::deserializer& source) { return value->load(source); });
  if (type.key.first == caf::type_nr<caf::duration>::value &&
      static_cast<const caf::duration*>(value->get())->unit > caf::time_unit::nanoseconds)
    codec::damaged("has a duration of no known unit");
  return value;
}

caf::message type_table::load_message(decoder& in, const signature& types) {
  return types.empty() ? caf::message{} : load_element(in, types)->move_content_to_message();
}

[[gnu::flatten]] caf::mailbox_element_ptr type_table::load_element(decoder& in, const signature& types) {
  if (auto plain = load_run(in, types, 1)) return plain;
  auto* element = new received_element{types};
  caf::mailbox_element_ptr owner{element};
  for (const auto* type : types) element->append(type->load != nullptr ? type->load(in) : load_by_caf(in, *type));
  return owner;
}

}  // namespace comm::detail
