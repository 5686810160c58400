// What a type's `inspect` is called with on CAF 0.17: to save, to load, and to find its layout.
#pragma once

#include <comm/compat.hpp>
#include <comm/detail/codec.hpp>
#include <comm/detail/type_layout.hpp>

namespace comm::detail::compat {

/// For types that only CAF's own serializer classes can describe. They write libcomm's format.
void with_serializer(encoder& out, tagging tags, const std::function<caf::error(caf::serializer&)>& save);
void with_deserializer(decoder& in, tagging tags, std::string_view type,
                       const std::function<caf::error(caf::deserializer&)>& load);
[[noreturn]] void cannot_send(const std::type_info& type, const char* why);
void check(const caf::error& problem);
void save_error(encoder& out, const caf::error& value);
caf::error load_error(decoder& in);

template <bool Saving>
struct inspector_traits {
  using result_type = caf::error;
  using is_saving = std::bool_constant<Saving>;
  using is_loading = std::bool_constant<!Saving>;
  static constexpr bool reads_state = Saving;
  static constexpr bool writes_state = !Saving;
};

template <bool Saving>
struct inspector : inspector_traits<Saving> {
  template <class... Fields>
  caf::error operator()(Fields&&... members) {
    (visit(members), ...);
    return {};
  }
  template <class Field>
  caf::error apply(Field& member) {
    return (*this)(member);
  }

  template <class Field>
  void visit(Field& member) {
    using type = std::remove_const_t<Field>;
    if constexpr (caf::meta::is_save_callback<type>::value || caf::meta::is_load_callback<type>::value) {
      if constexpr (caf::meta::is_save_callback<type>::value == Saving) check(member.fun());
    } else if constexpr (!caf::meta::is_annotation<type>::value) {
      if constexpr (Saving)
        coder.save_field(object, member);
      else
        coder.load(member);
    }
  }

  std::conditional_t<Saving, encoder, decoder>& coder;
  bytes_view object;
};

/// Stands in for a loading inspector; see type_layout.hpp.
template <class Owner>
struct describer : inspector_traits<false> {
  template <class... Fields>
  caf::error operator()(Fields&&... members) {
    std::apply([](auto*... each) { stop(each...); }, std::tuple_cat(unless_annotation(members)...));
    return {};
  }
  template <class Field>
  caf::error apply(Field& member) {
    return (*this)(member);
  }

private:
  template <class Field>
  static auto unless_annotation(const Field& member) {
    if constexpr (caf::meta::is_annotation<Field>::value)
      return std::tuple{};
    else
      return std::tuple{std::addressof(member)};
  }
  template <class... Fields>
  static void stop(const Fields*... members) {
    stop_at_call<Owner, Fields...>({field_place{members}...});
  }
};

template <class T>
concept inspectable = requires(inspector<true> f, T value) {
  inspect(f, value);
};

template <class T>
void save_object(encoder& out, const T& value) {
  auto& same = const_cast<T&>(value);  // `inspect` takes no constant, even to save
  if constexpr (std::is_same_v<T, caf::error>) {
    save_error(out, value);
  } else if constexpr (codec::local<T>) {
    cannot_send(typeid(T), "it is for one process only");
  } else if constexpr (inspectable<T>) {
    inspector<true> f{{}, out, {reinterpret_cast<const std::byte*>(&value), sizeof value}};
    check(inspect(f, same));
  } else if constexpr (!std::is_empty_v<T> && codec::check_member<T>) {
    with_serializer(out, tagging::on, [&](caf::serializer& sink) { return sink(same); });
  }
}

template <class T>
void load_object(decoder& in, T& value) {
  if constexpr (std::is_same_v<T, caf::error>) {
    value = load_error(in);
  } else if constexpr (codec::local<T>) {
    cannot_send(typeid(T), "it is for one process only");
  } else if constexpr (inspectable<T>) {
    inspector<false> f{{}, in, {}};
    check(inspect(f, value));
  } else if constexpr (!std::is_empty_v<T> && codec::check_member<T>) {
    with_deserializer(in, tagging::on, short_name_of<T>(), [&](caf::deserializer& source) { return source(value); });
  }
}

template <class T>
shape shape_of_object() {
  if constexpr (inspectable<T>) {
    constexpr bool may_throw = !noexcept(inspect(std::declval<describer<T>&>(), std::declval<T&>()));
    return shape_of_struct<T, may_throw>([](T& sample) {
      describer<T> f;
      static_cast<void>(inspect(f, sample));
    });
  } else {
    return shape_without_fields<T>();
  }
}

}  // namespace comm::detail::compat
