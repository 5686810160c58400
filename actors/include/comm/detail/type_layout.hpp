// A type's layout is a text that says how the codec encodes the type. Ranks compare layouts before they read values.
//
// An `inspect` may branch on values, so no one run shows all of it. But each of its calls of the inspector is
// instantiated, and enters itself in the type's list before `main`. The `inspect` also runs once, as if to load a
// default value, and is stopped at its first call. That shows which call is the first and which members it passes, and
// runs only code that every load runs.
#pragma once

#include <array>
#include <bit>
#include <span>
#include <string>
#include <typeinfo>
#include <utility>
#include <vector>

#include <comm/detail/value_kinds.hpp>

namespace comm::detail {

struct shape;

template <class T>
shape shape_of();

struct part_type {
  const std::type_info* id;
  shape (*describe)();
};

template <class... Ts>
inline constexpr std::array<part_type, sizeof...(Ts)> part_types{
    part_type{&typeid(std::remove_cvref_t<Ts>), shape_of<std::remove_cvref_t<Ts>>}...};

/// One call of the inspector in an `inspect`, as an entry in a list.
struct inspect_call {
  inspect_call(std::span<const part_type> passed, const inspect_call*& head) noexcept
      : fields{passed}, next{std::exchange(head, this)} {}

  std::span<const part_type> fields;
  const inspect_call* next;
};

template <class Owner>
inline const inspect_call* calls_of = nullptr;
template <class Owner, class... Fields>
inline const inspect_call call_with{part_types<Fields...>, calls_of<Owner>};

struct field_place {
  /// Null if the field is behind a setter.
  const void* address = nullptr;
  /// Only CAF 1 has these.
  std::string name{};
};

/// Thrown to stop an `inspect`.
struct first_call {
  std::span<const part_type> fields;
  std::vector<field_place> places;
};

/// What a describing inspector does when the `inspect` of `Owner` calls it.
template <class Owner, class... Fields>
[[noreturn]] void stop_at_call(std::vector<field_place> places) {
  static_cast<void>(&call_with<Owner, Fields...>);
  throw first_call{part_types<Fields...>, std::move(places)};
}

/// One level of a layout.
struct shape {
  std::string kind;
  /// What to call one of the `parts`. If it ends in a space, the part's number follows.
  const char* part_name = "";
  std::span<const part_type> parts{};
  /// A struct or an enumeration.
  bool has_name = false;
  /// As `spell_values` gives them.
  std::string_view enumerators{};
  const inspect_call* calls = nullptr;
  /// For each field of the first call. An address is null unless the field is a member.
  std::vector<field_place> places{};
};

namespace compat {

/// For a type that the codec leaves to `save_object`.
template <class T>
shape shape_of_object();

}  // namespace compat

/// `run(value)` calls the type's `inspect` with a describing inspector. It must be instantiated even if it cannot run.
template <class T, bool MayThrow, class Run>
shape shape_of_struct(Run run) {
  shape found{.kind = "a struct", .part_name = "field ", .has_name = true, .calls = calls_of<T>};
  std::unique_ptr<T> sample;
  try {
    if constexpr (std::is_default_constructible_v<T> && MayThrow) sample = std::make_unique<T>();
    if (sample) run(*sample);
  } catch (first_call& call) {
    found.parts = call.fields;
    found.places = std::move(call.places);
    for (field_place& each : found.places)
      if (std::less<const void*>{}(each.address, sample.get()) ||
          !std::less<const void*>{}(each.address, sample.get() + 1))
        each.address = nullptr;
  }
  return found;
}

template <class T>
constexpr const char* number_name() {
  constexpr std::array signed_names{"int8", "int16", "int32", "int64", "int128"};
  constexpr std::array unsigned_names{"uint8", "uint16", "uint32", "uint64", "uint128"};
  if constexpr (std::is_same_v<T, bool>)
    return "bool";
  else if constexpr (std::is_same_v<T, char>)
    return "char";  // its sign depends on the processor
  else if constexpr (std::is_same_v<T, std::byte>)
    return "byte";
  else if constexpr (std::is_floating_point_v<T>)
    return std::is_same_v<T, float> ? "float" : std::is_same_v<T, double> ? "double" : "long double";
  else
    return (std::is_signed_v<T> ? signed_names : unsigned_names)[std::countr_zero(sizeof(T))];
}

/// An enumeration's names are compared for the values from 0 up to this.
inline constexpr std::size_t named_values = 128;

/// The compiler's own text for this function, which spells each value as its enumerator if it has one.
template <class Enum, Enum... Values>
consteval const char* spell_values() {
  return __PRETTY_FUNCTION__;
}

template <class Enum, std::size_t... Values>
consteval const char* spell_enumerators(std::index_sequence<Values...> /*values*/) {
  using underlying = std::underlying_type_t<Enum>;
  // Unlike a plain cast, this is a constant also beyond the enumeration's range.
  return spell_values<Enum, std::bit_cast<Enum>(static_cast<underlying>(Values))...>();
}

/// Without its namespaces.
std::string short_name(const std::type_info& type);

template <class T>
const std::string& short_name_of() {
  static const std::string name = short_name(typeid(T));
  return name;
}

/// For a type with no `inspect` that is a template. Its values have tags instead.
template <class T>
shape shape_without_fields() {
  return {.kind = std::is_empty_v<T> ? "a struct" : "a struct for CAF's serializer", .has_name = true};
}

template <template <class...> class Template, class... Parts>
std::span<const part_type> arguments_of(std::type_identity<Template<Parts...>> /*whole*/) {
  return part_types<Parts...>;
}

/// A set drops the duplicates that a list may hold.
template <class T>
concept drops_duplicates = requires(T items) {
  items.insert(*items.begin()).second;
};

template <class T>
shape shape_of() {
  if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::byte>) {
    return {number_name<T>()};
  } else if constexpr (std::is_enum_v<T>) {
    constexpr std::size_t count = std::is_same_v<std::underlying_type_t<T>, bool> ? 2 : named_values;
    return {.kind = std::string{"an enum of "} + number_name<std::underlying_type_t<T>>(),
            .has_name = true,
            .enumerators = spell_enumerators<T>(std::make_index_sequence<count>{})};
  } else if constexpr (codec::is_a<T, std::chrono::duration>) {
    return {"a duration in " + std::to_string(T::period::num) + '/' + std::to_string(T::period::den) + " s", "count",
            part_types<typename T::rep>};
  } else if constexpr (codec::is_a<T, std::chrono::time_point>) {
    return {"a time of " + short_name(typeid(typename T::clock)), "duration", part_types<typename T::duration>};
  } else if constexpr (codec::number_array<T>) {
    return {"a vector or string", "element", part_types<typename T::value_type>};
  } else if constexpr (std::is_same_v<T, buffer>) {
    return shape_of<std::vector<std::byte>>();
  } else if constexpr (codec::handle<T> || codec::is_a<T, caf::typed_actor>) {
    return {"an actor handle"};
  } else if constexpr (std::is_same_v<T, caf::message> || std::is_same_v<T, caf::error>) {
    return {"a caf::" + short_name(typeid(T))};
  } else if constexpr (codec::tuple_like<T>) {
    return {"a tuple", "element ", arguments_of(std::type_identity<T>{})};
  } else if constexpr (codec::is_a<T, std::optional>) {
    return {"an optional", "value", part_types<typename T::value_type>};
  } else if constexpr (codec::is_a<T, std::variant>) {
    return {"a variant", "alternative ", arguments_of(std::type_identity<T>{})};
  } else if constexpr (codec::fixed_range<T>) {
    std::size_t size = std::extent_v<T>;
    if constexpr (!std::is_array_v<T>) size = std::tuple_size<T>::value;
    return {"an array of " + std::to_string(size), "element", part_types<std::ranges::range_value_t<T>>};
  } else if constexpr (codec::sequence<T>) {
    return {drops_duplicates<T> ? "a set or map" : "a list", "element", part_types<typename T::value_type>};
  } else if constexpr (codec::local<T>) {
    return {"a local type"};
  } else {
    return compat::shape_of_object<T>();
  }
}

std::string write_layout(const part_type& root);

/// Any thread.
template <class T>
const std::string& layout_of() {
  static const std::string text = write_layout(part_types<T>[0]);
  return text;
}

using layout_source = const std::string& (*)();

struct placed_layout {
  std::string_view text;
  /// Such as "at the sender".
  std::string_view where;
};

/// The first difference that would make a value arrive changed, in words; empty if there is none. A name may differ
/// unless it shows that things have changed places. `theirs` may be any text.
std::string layout_difference(placed_layout theirs, placed_layout ours);

/// A type as ranks tell it to each other: its name, and its layout if it has one.
struct type_label {
  std::string_view name;
  std::string_view layout;

  [[nodiscard]] std::string joined() const;
  static type_label split(std::string_view text);
};

}  // namespace comm::detail
