#include <comm/detail/type_table.hpp>

namespace comm::detail::compat {
namespace {

/// Reaches the parts of an error, which CAF sets from run-time values only for an inspector.
struct error_setter {
  error_setter& object(caf::error& /*whole*/) { return *this; }
  bool field(std::string_view /*name*/, std::unique_ptr<caf::error::data>& target) {
    target = std::make_unique<caf::error::data>(std::move(parts));
    return true;
  }
  static bool fields(bool done) { return done; }

  caf::error::data parts;
};

}  // namespace

saver::saver(encoder& out, bytes_view object) : inspector{out.context.types().system()}, out_{out}, object_{object} {}

bool saver::begin_object(caf::type_id_t /*type*/, std::string_view /*name*/) {
  object_start_ = out_.out.view().size();
  return true;
}

bool saver::end_object() {
  // Every object takes a byte, so that a count can be checked against the bytes that are there.
  return out_.out.view().size() != object_start_ || code(std::byte{});
}

bool saver::value(std::string_view text) {
  if (text.size() >= codec::attached) codec::damaged("has a text that is too long");
  out_.out.put_block(std::as_bytes(std::span{text}));
  return true;
}

bool saver::value(caf::span<const std::byte> data) {
  out_.out.put_raw({data.data(), data.size()});
  return true;
}

loader::loader(decoder& in) : inspector{in.context.types().system()}, in_{in} {}

void loader::descend() {
  if (++depth_ > codec::deepest_nesting) codec::damaged("is nested too deeply");
}

bool loader::begin_object(caf::type_id_t /*type*/, std::string_view /*name*/) {
  descend();
  rest_at_object_ = in_.in.rest().size();
  return in_.in.ok();
}

bool loader::end_object() {
  --depth_;
  std::byte filler{};
  return in_.in.rest().size() != rest_at_object_ || code(filler);
}

bool loader::begin_sequence(std::size_t& size) {
  descend();
  if (!code(size)) return false;
  if (size > in_.in.rest().size()) codec::damaged("has more elements than bytes");
  return true;
}

bool loader::end_sequence() {
  --depth_;
  return true;
}

bool loader::value(caf::span<std::byte> data) {
  const auto raw = in_.in.get_raw(data.size());
  if (in_.in.ok()) copy_bytes(data.data(), raw.data(), data.size());
  return in_.in.ok();
}

void refused(const caf::error& reason) {
  check(reason);
  codec::damaged("is cut short, or has a value that its type refuses");
}

void save_error(encoder& out, const caf::error& value) {
  out.save(value ? value.code() : std::uint8_t{0});
  if (!value) return;
  out.out.put_text(out.context.types().entry_for(value.category()).name);
  out.save(value.context());
}

caf::error load_error(decoder& in) {
  const auto code = in.in.get<std::uint8_t>();
  if (code == 0) return {};
  const std::string name = in.in.get_text();
  const type_entry* category = in.context.types().find(name);
  // CAF prints a code by taking its one byte for a value of the category.
  if (category == nullptr || caf::detail::global_meta_object(category->id).simple_size != 1)
    throw error{errc::unknown_type,
                "the error category " + name + " is unknown there (pass its type id block to comm::run)"};
  error_setter setter{{code, category->id, {}}};
  in.load(setter.parts.context);
  caf::error value;
  inspect(setter, value);
  return value;
}

}  // namespace comm::detail::compat
