#include <boost/core/demangle.hpp>

#include <comm/detail/type_table.hpp>

#include "actors/mail/key_handle.hpp"
#include "actors/mail/mail_frames.hpp"

namespace comm::detail {
namespace {

constexpr std::size_t longest_type_name = 4096;
/// The address of a key follows this.
constexpr actor_name name_of_key{0, key_handle::id_bit};

template <std::size_t Index = 1>
attachment_holder empty_holder(std::size_t index) {
  if constexpr (Index == std::variant_size_v<attachment_holder>)
    malformed("an attachment of no known type");
  else
    return index == Index ? attachment_holder{std::in_place_index<Index>} : empty_holder<Index + 1>(index);
}

const type_entry& entry_for(type_label sent, type_table& known) {
  if (sent.name.size() > longest_type_name) codec::damaged("has a type whose name is over 4 KiB long");
  const std::string name{sent.name};
  const type_entry* type = known.find(name);
  if (type == nullptr)
    throw error{errc::unknown_type, "the type " + name + " is unknown there (pass its type id block to comm::run)"};
  if (type->layout == nullptr) return *type;
  const std::string difference = layout_difference({sent.layout, "at the sender"}, {type->layout(), "at the receiver"});
  if (!difference.empty()) codec::other_layout(name, difference);
  return *type;
}

}  // namespace

void codec::damaged(const char* how) {
  throw error{errc::unknown_type, std::string{"the message "} + how};
}

void codec::other_layout(std::string_view type, const std::string& difference) {
  throw error{errc::mismatch, "the type " + std::string{type} + " differs between the two programs: " + difference +
                                  " (build both from the same source)"};
}

void compat::cannot_send(const std::type_info& type, const char* why) {
  throw error{errc::unknown_type, "the type " + boost::core::demangle(type.name()) + " cannot be sent: " + why};
}

void compat::check(const caf::error& problem) {
  if (problem) throw error{errc::unknown_type, "a value refused its encoding: " + to_status(problem).message()};
}

void encoder::save_array(bytes_view data, const buffer* owner, std::uint8_t holder) {
  const bool is_shared = owner != nullptr && owner->kind() == memory_kind::shared;
  // One place is kept for the body.
  if (!data.empty() && (data.size() >= attach_from_ || is_shared) && attach_from_ != no_attachments &&
      attachments.size() + 1 < most_attachments) {
    buffer keeper;
    if (owner != nullptr || !lasting_) keeper = owner != nullptr ? *owner : buffer::copy_of(data);
    attachments.push_back({keeper.empty() ? data : keeper.view(), keeper, holder});
    return out.put(codec::attached);
  }
  if (data.size() >= codec::attached) codec::damaged("has too many large arrays");
  out.put_block(data);
}

void encoder::save_handle(const caf::weak_actor_ptr& handle) {
  auto alive = handle.lock();
  if (const key_handle* key = key_handle::behind(alive)) {
    out.put(name_of_key);
    return out.put_text(key->address());
  }
  out.put(context.name_of(handle));
  if (alive) handles.push_back(std::move(alive));
}

caf::strong_actor_ptr decoder::load_handle() {
  const auto name = in.get<actor_name>();
  const bool is_key = name.worker == name_of_key.worker && name.id == name_of_key.id;
  return is_key ? context.handle_at(in.get_text()) : context.handle_of(name);
}

caf::strong_actor_ptr codec_context::handle_at(std::string_view /*address*/) {
  throw error{errc::unknown_type, "only a rank of a job can have the handle of a key"};
}

void encoder::save_message(const caf::message& value) {
  const codec::nesting level{depth};
  auto& types = context.types();
  const signature of = types.signature_of(value);
  put_signature(out, of);
  types.save(*this, value, of);
}

caf::message decoder::load_message() {
  const codec::nesting level{depth};
  return context.types().load_message(*this, get_signature(in, context.types()));
}

attachment_holder& decoder::next_attachment() {
  if (attachments_.empty()) codec::damaged("names an attachment that it does not have");
  attachment_holder& next = attachments_.front();
  attachments_ = attachments_.subspan(1);
  return next;
}

bytes_view decoder::bytes_in(const attachment_holder& holder) {
  return std::visit([](const auto& items) { return std::as_bytes(std::span{items.data(), items.size()}); }, holder);
}

void check_holder(std::size_t index, std::size_t size) {
  if (index != 0 && size % std::visit([](const auto& items) { return sizeof *items.data(); }, empty_holder(index)) != 0)
    malformed("an attachment with a broken element");
}

attachment_holder make_holder(std::size_t index, std::size_t size) {
  if (index == 0) return buffer{size};
  try {
    attachment_holder holder = empty_holder(index);
    std::visit(
        [size]<class T>(T& items) {
          if constexpr (!std::is_same_v<T, buffer>) items.resize(size / sizeof(items[0]));
        },
        holder);
    return holder;
  } catch (const std::bad_alloc&) {
    throw error{errc::exhausted, "cannot allocate " + std::to_string(size) + " bytes: out of memory"};
  }
}

std::span<std::byte> memory_of(attachment_holder& holder) {
  return std::visit(
      []<class T>(T& items) -> std::span<std::byte> {
        if constexpr (std::is_same_v<T, buffer>)
          return items.writable();
        else
          return std::as_writable_bytes(std::span{items});
      },
      holder);
}

void put_signature(byte_writer& out, const signature& types) {
  if (types.size() > most_values) codec::damaged("has more than 65534 values");
  out.put(static_cast<std::uint32_t>(types.size()));
  for (const auto* type : types) {
    if (type->layout == nullptr)
      out.put_text(type->name);
    else
      out.put_text(type_label{type->name, type->layout()}.joined());
  }
}

signature get_signature(byte_reader& in, type_table& known) {
  signature types;
  const auto count = in.get<std::uint32_t>();
  if (count > most_values) codec::damaged("has more than 65534 values");
  while (types.size() < count) {
    const bytes_view text = in.get_block();
    if (!in.ok()) codec::damaged("is cut short");
    types.push_back(&entry_for(type_label::split({reinterpret_cast<const char*>(text.data()), text.size()}), known));
  }
  return types;
}

}  // namespace comm::detail
