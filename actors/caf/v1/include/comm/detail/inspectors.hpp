// CAF 1's inspectors over libcomm's format: numbers bit for bit, and lengths and nesting checked.
//
// An `inspect` that is a template sees these classes themselves, which hand each field whole to the codec. All other
// code sees CAF's virtual interface, and goes number by number: see serializers.cpp.
#pragma once

#include <caf/deserializer.hpp>
#include <caf/serializer.hpp>

#include <comm/compat.hpp>
#include <comm/detail/codec.hpp>
#include <comm/detail/type_layout.hpp>

namespace comm::detail::compat {

/// What the two directions have in common. `Derived::code` takes a value of any type that the codec knows.
template <class Derived, class Base>
class inspector : public Base {
public:
  template <class T>
  using passed = std::conditional_t<Base::is_loading, T&, T>;
  template <class T>
  using referred = std::conditional_t<Base::is_loading, T&, const T&>;
  using alternatives = caf::span<const caf::type_id_t>;

  using Base::Base;

  template <class T>
  auto object(T& /*value*/) noexcept {
    return virtual_object({});
  }
  auto virtual_object(std::string_view name) noexcept {
    return typename Base::template object_t<Derived>{caf::invalid_type_id, name, &self()};
  }
  template <class T>
  bool builtin_inspect(T& x) {
    return self().code(x);
  }
  /// Typed handles, and some of CAF's own types, call this themselves.
  friend bool inspect(Derived& f, caf::strong_actor_ptr& handle) { return f.code(handle); }

  bool begin_field(std::string_view /*name*/) final { return true; }
  bool begin_field(std::string_view /*name*/, passed<bool> is_present) final { return value(is_present); }
  bool begin_field(std::string_view /*name*/, alternatives /*types*/, passed<std::size_t> index) final {
    return value(index);
  }
  bool begin_field(std::string_view /*name*/, passed<bool> is_present, alternatives /*types*/,
                   passed<std::size_t> index) final {
    return value(is_present) && value(index);
  }
  bool end_field() final { return true; }
  bool begin_tuple(std::size_t /*size*/) final { return true; }
  bool end_tuple() final { return true; }

  using Base::value;
  bool value(passed<std::byte> x) final { return self().code(x); }
  bool value(passed<bool> x) final { return self().code(x); }
  bool value(passed<std::int8_t> x) final { return self().code(x); }
  bool value(passed<std::uint8_t> x) final { return self().code(x); }
  bool value(passed<std::int16_t> x) final { return self().code(x); }
  bool value(passed<std::uint16_t> x) final { return self().code(x); }
  bool value(passed<std::int32_t> x) final { return self().code(x); }
  bool value(passed<std::uint32_t> x) final { return self().code(x); }
  bool value(passed<std::int64_t> x) final { return self().code(x); }
  bool value(passed<std::uint64_t> x) final { return self().code(x); }
  bool value(passed<float> x) final { return self().code(x); }
  bool value(passed<double> x) final { return self().code(x); }
  bool value(passed<long double> x) final { return self().code(x); }
  bool value(referred<std::string> x) { return self().code(x); }  // NOLINT(*-use-override): only in one direction
  bool value(referred<std::u16string> x) final { return self().code(x); }
  bool value(referred<std::u32string> x) final { return self().code(x); }

private:
  Derived& self() noexcept { return static_cast<Derived&>(*this); }
};

class saver final : public inspector<saver, caf::serializer> {
public:
  /// `object` is the memory of the value that is being saved.
  saver(encoder& out, bytes_view object);

  template <class T>
  bool code(const T& x) {
    out_.save_field(object_, x);
    return true;
  }
  template <class... Fields>
  bool code_fields(const Fields&... members) {
    return (code(members) && ...);
  }
  template <class T>
  bool apply(const T& x) {
    return code(x);
  }
  template <class Get, class Set>
  bool apply(Get&& get, Set&& /*set*/) {
    return code(get());
  }

  bool begin_object(caf::type_id_t type, std::string_view name) override;
  bool end_object() override;
  bool begin_sequence(std::size_t size) override { return code(size); }
  bool end_sequence() override { return true; }
  using inspector::value;
  bool value(std::string_view text) override;
  bool value(caf::span<const std::byte> data) override;

private:
  encoder& out_;
  bytes_view object_;
  std::size_t object_start_ = 0;
};

class loader final : public inspector<loader, caf::deserializer> {
public:
  explicit loader(decoder& in);

  template <class T>
  bool code(T& x) {
    in_.load(x);
    return in_.in.ok();
  }
  template <class... Fields>
  bool code_fields(Fields&... members) {
    return (code(members) && ...);
  }
  template <class T>
  bool apply(T& x) {
    return code(x);
  }
  template <class Get, class Set>
  bool apply(Get&& get, Set&& set) {
    std::decay_t<decltype(get())> read{};
    return code(read) && caf::detail::bind_setter(*this, set, read)();
  }

  /// The format does not describe itself.
  bool fetch_next_object_type(caf::type_id_t& /*type*/) override { return false; }
  bool begin_object(caf::type_id_t type, std::string_view name) override;
  bool end_object() override;
  bool begin_sequence(std::size_t& size) override;
  bool end_sequence() override;
  using inspector::value;
  bool value(caf::span<std::byte> data) override;

private:
  void descend();

  decoder& in_;
  std::size_t rest_at_object_ = 0;
  int depth_ = 0;
};

[[noreturn]] void cannot_send(const std::type_info& type, const char* why);
void check(const caf::error& problem);
/// Throws the reason why an inspector gave up.
[[noreturn]] void refused(const caf::error& reason);
void save_error(encoder& out, const caf::error& value);
caf::error load_error(decoder& in);

/// For code that takes only CAF's virtual inspectors. `type` names the value in errors.
void with_serializer(encoder& out, tagging tags, std::string_view type,
                     const std::function<bool(caf::serializer&)>& save);
void with_deserializer(decoder& in, tagging tags, std::string_view type,
                       const std::function<bool(caf::deserializer&)>& load);

namespace probe {

/// For a `loader`, this is a better match than an `inspect` that takes a `caf::deserializer`, but worse than a
/// template.
struct best_match {};
template <class T>
best_match inspect(inspector<loader, caf::deserializer>& f, T& value);

template <class T>
concept has_no_template = requires(loader f, T value) {
  { inspect(f, value) } -> std::same_as<best_match>;
};

}  // namespace probe

template <class T>
concept needs_virtual_inspectors =
    std::is_same_v<access_to<caf::deserializer, T>, caf::inspector_access_type::inspect> && probe::has_no_template<T>;

template <class T>
void save_object(encoder& out, const T& value) {
  if constexpr (std::is_same_v<T, caf::error>) {
    save_error(out, value);
  } else if constexpr (codec::local<T>) {
    cannot_send(typeid(T), "it is for one process only");
  } else if constexpr (needs_virtual_inspectors<T>) {
    with_serializer(out, tagging::on, short_name_of<T>(), [&](caf::serializer& sink) { return sink.apply(value); });
  } else if constexpr (!is_known_to_caf<T>()) {
    static_cast<void>(codec::check_member<T>);
  } else if constexpr (!std::is_empty_v<T>) {
    saver f{out, {reinterpret_cast<const std::byte*>(&value), sizeof value}};
    auto& same = const_cast<T&>(value);  // `inspect` takes no constant, even to save
    if (!caf::detail::save(f, same, access_to<caf::serializer, T>{})) refused(f.get_error());
  }
}

template <class T>
void load_object(decoder& in, T& value) {
  if constexpr (std::is_same_v<T, caf::error>) {
    value = load_error(in);
  } else if constexpr (codec::local<T>) {
    cannot_send(typeid(T), "it is for one process only");
  } else if constexpr (needs_virtual_inspectors<T>) {
    with_deserializer(in, tagging::on, short_name_of<T>(),
                      [&](caf::deserializer& source) { return source.apply(value); });
  } else if constexpr (!std::is_empty_v<T> && codec::check_member<T>) {
    loader f{in};
    if (!caf::detail::load(f, value, access_to<caf::deserializer, T>{})) refused(f.get_error());
  }
}

}  // namespace comm::detail::compat
