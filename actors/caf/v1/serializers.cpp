// CAF's virtual inspectors for code that sees no others: values have tags, and type ids cross as names.
#include "actors/caf/proxy_lender.hpp"
#include "actors/caf/tagged_values.hpp"

namespace comm::detail::compat {
namespace {

/// Tells type ids from other 16-bit numbers. They are a message's first sequence, and an error's category.
class id_spotter {
public:
  void on_object(caf::type_id_t type) {
    if (type == caf::type_id_v<caf::message> || type == caf::type_id_v<caf::error>) is_at_ids_ = true;
  }
  void on_end() { is_at_ids_ = false; }
  [[nodiscard]] bool is_at_ids() const noexcept { return is_at_ids_; }

private:
  bool is_at_ids_ = false;
};

class sink final : public inspector<sink, caf::serializer> {
public:
  sink(encoder& out, tagging tags) : inspector{out.context.types().system()}, out_{out}, values_{out, tags} {}

  template <class T>
  bool code(const T& x) {
    values_.put(x);
    return true;
  }
  bool code(std::uint16_t x) {
    if (!ids_.is_at_ids()) return code<std::uint16_t>(x);
    out_.out.put_text(caf::query_type_name(x));
    return true;
  }

  bool begin_object(caf::type_id_t type, std::string_view name) override {
    ids_.on_object(type);
    return plain_.begin_object(type, name);
  }
  bool end_object() override {
    ids_.on_end();
    return plain_.end_object();
  }
  bool begin_sequence(std::size_t size) override { return plain_.begin_sequence(size); }
  bool end_sequence() override {
    ids_.on_end();
    return true;
  }
  using inspector::value;
  bool value(std::string_view text) override { return code(std::string{text}); }
  bool value(caf::span<const std::byte> data) override { return plain_.value(data); }

private:
  encoder& out_;
  saver plain_{out_, {}};
  tagged_writer values_;
  id_spotter ids_;
};

class source final : public inspector<source, caf::deserializer> {
public:
  source(decoder& in, tagging tags, std::string_view type)
      : inspector{in.context.types().system()}, in_{in}, values_{in, tags, type} {}

  template <class T>
  bool code(T& x) {
    values_.get(x);
    return true;
  }
  bool code(std::uint16_t& x) {
    if (!ids_.is_at_ids()) return code<std::uint16_t>(x);
    const std::string name = in_.in.get_text();
    x = caf::query_type_id(name);
    if (name.empty() || x == caf::invalid_type_id)
      throw error{errc::unknown_type,
                  "the type " + name.substr(0, 256) + " is unknown there (pass its type id block to comm::run)"};
    return true;
  }

  bool fetch_next_object_type(caf::type_id_t& /*type*/) override { return false; }
  bool begin_object(caf::type_id_t type, std::string_view name) override {
    ids_.on_object(type);
    return plain_.begin_object(type, name);
  }
  bool end_object() override {
    ids_.on_end();
    return plain_.end_object();
  }
  bool begin_sequence(std::size_t& size) override { return plain_.begin_sequence(size); }
  bool end_sequence() override {
    ids_.on_end();
    return plain_.end_sequence();
  }
  using inspector::value;
  bool value(caf::span<std::byte> data) override { return plain_.value(data); }

private:
  decoder& in_;
  loader plain_{in_};
  tagged_reader values_;
  id_spotter ids_;
};

/// While it lives, the handles that CAF loads on this thread are libcomm's proxies.
class lent_proxies {
public:
  explicit lent_proxies(codec_context& home) : lender_{home}, registry_{home.types().system(), lender_} {
    caf::proxy_registry::current(&registry_);
  }
  lent_proxies(const lent_proxies&) = delete;
  lent_proxies& operator=(const lent_proxies&) = delete;
  ~lent_proxies() { caf::proxy_registry::current(outer_); }

private:
  caf::proxy_registry* outer_ = caf::proxy_registry::current();
  proxy_lender lender_;
  caf::proxy_registry registry_;
};

}  // namespace

void with_serializer(encoder& out, tagging tags, std::string_view type,
                     const std::function<bool(caf::serializer&)>& save) {
  sink target{out, tags};
  if (save(target)) return;
  if (target.get_error() == caf::sec::unsafe_type)
    throw error{errc::unknown_type, "the type " + std::string{type} + " cannot be sent: it is for one process only"};
  refused(target.get_error());
}

void with_deserializer(decoder& in, tagging tags, std::string_view type,
                       const std::function<bool(caf::deserializer&)>& load) {
  const lent_proxies proxies{in.context};
  source from{in, tags, type};
  if (!load(from)) refused(from.get_error());
}

}  // namespace comm::detail::compat
