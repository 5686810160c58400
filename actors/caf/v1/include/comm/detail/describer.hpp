// What a type's `inspect` is called with on CAF 1 to find its layout; see type_layout.hpp.
#pragma once

#include <comm/detail/inspectors.hpp>
#include <comm/detail/type_layout.hpp>

namespace comm::detail::compat {

/// Code that sees only CAF's virtual interface shows no types, and loads nothing here.
class idle_loader : public inspector<idle_loader, caf::deserializer> {
public:
  template <class T>
  static bool code(T& /*x*/) {
    return false;
  }

  bool fetch_next_object_type(caf::type_id_t& /*type*/) final { return false; }
  bool begin_object(caf::type_id_t /*type*/, std::string_view /*name*/) final { return true; }
  bool end_object() final { return true; }
  bool begin_sequence(std::size_t& /*size*/) final { return false; }
  bool end_sequence() final { return true; }
  using inspector::value;
  bool value(caf::span<std::byte> /*data*/) final { return false; }
};

/// Of the fields without a fallback, some have a function of that name.
template <class Field>
concept has_fallback = requires(Field field) {
  &field.fallback;
};
template <class Field>
concept has_reset = requires(Field field) {
  field.reset;
};

/// What one of CAF's `field`s holds. One with a fallback is encoded as an optional is.
template <class Field>
struct field_content;
template <template <class...> class Field, class T, class... Others>
struct field_content<Field<T, Others...>> {
  using whole = Field<T, Others...>;
  static constexpr bool is_optional = has_fallback<whole> || has_reset<whole>;
  using type = std::conditional_t<is_optional, std::optional<T>, T>;
};

template <class Owner>
struct described_object {
  template <class... Fields>
  bool fields(Fields&&... each) {
    stop_at_call<Owner, typename field_content<std::remove_cvref_t<Fields>>::type...>(
        {field_place{nullptr, std::string{each.field_name}}...});
  }
  described_object pretty_name(std::string_view /*name*/) { return {}; }
  template <class F>
  described_object on_load(F&& /*callback*/) {
    return {};
  }
  template <class F>
  described_object on_save(F&& /*callback*/) {
    return {};
  }
};

// A template must hide the virtual `value`s, because only its instantiations are listed.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Woverloaded-virtual"

template <class Owner>
class describer final : public idle_loader {
public:
  template <class T>
  static described_object<Owner> object(T& /*value*/) {
    return {};
  }
  static described_object<Owner> virtual_object(std::string_view /*name*/) { return {}; }

  template <class... Fields>
  static bool code_fields(Fields&... members) {
    stop_at_call<Owner, std::remove_const_t<Fields>...>({field_place{std::addressof(members)}...});
  }
  template <class T>
  static bool apply(T& x) {
    return code_fields(x);
  }
  template <class Get, class Set>
  static bool apply(Get&& /*get*/, Set&& /*set*/) {
    stop_at_call<Owner, std::decay_t<std::invoke_result_t<Get&>>>({field_place{}});
  }
  template <class T>
  static bool value(T&& x) {
    return code_fields(x);
  }
  template <class T>
  static bool list(T& /*items*/) {
    stop_at_call<Owner, typename T::value_type>({field_place{}});
  }
  template <class T>
  static bool map(T& items) {
    return list(items);
  }
};

#pragma GCC diagnostic pop

template <class T>
shape shape_of_object() {
  using access = access_to<caf::deserializer, T>;
  using kinds = caf::inspector_access_type;
  if constexpr (needs_virtual_inspectors<T> || !(describes_itself<T>() || std::is_same_v<access, kinds::tuple>)) {
    return shape_without_fields<T>();
  } else {
    constexpr bool may_throw = !requires(describer<T> f, T value) {
      requires noexcept(inspect(f, value));
    };
    return shape_of_struct<T, may_throw>([](T& sample) {
      describer<T> f;
      if constexpr (describes_itself<T>())
        static_cast<void>(caf::detail::load(f, sample, access{}));
      else
        [&]<std::size_t... Index>(std::index_sequence<Index...>) {
          using std::get;
          f.code_fields(get<Index>(sample)...);
        }
      (std::make_index_sequence<std::tuple_size_v<T>>{});
    });
  }
}

}  // namespace comm::detail::compat
