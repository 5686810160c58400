// Teaches CAF 0.17's serializers and its `to_string` about `std::optional` and `std::variant`.
//
// The functions take any `T`, so that an application's own overloads for these types are more specialised and win.
#pragma once

#include <caf/deserializer.hpp>
#include <caf/detail/stringification_inspector.hpp>
#include <caf/sec.hpp>
#include <caf/serializer.hpp>

#include <comm/detail/value_kinds.hpp>

namespace comm::detail::compat {

template <class T>
concept std_choice = codec::is_a<T, std::optional> || codec::is_a<T, std::variant>;

template <std::size_t Index, class Variant>
caf::error load_alternative(caf::deserializer& source, Variant& value, std::size_t index) {
  if constexpr (Index == std::variant_size_v<Variant>)
    return caf::sec::unknown_type;
  else
    return index == Index ? source(value.template emplace<Index>()) : load_alternative<Index + 1>(source, value, index);
}

}  // namespace comm::detail::compat

namespace caf {

template <std::derived_from<serializer> Inspector, comm::detail::compat::std_choice T>
error inspect(Inspector& sink, T& value) {
  if constexpr (!comm::detail::codec::check_member<T>)
    return {};
  else if constexpr (comm::detail::codec::is_a<T, std::optional>)
    return value ? sink(true, *value) : sink(false);
  else
    return std::visit([&](auto& held) { return sink(static_cast<std::uint8_t>(value.index()), held); }, value);
}

template <std::derived_from<deserializer> Inspector, comm::detail::compat::std_choice T>
error inspect(Inspector& source, T& value) {
  std::uint8_t index = 0;
  if (auto problem = source(index)) return problem;
  if constexpr (!comm::detail::codec::check_member<T>) {
    return {};
  } else if constexpr (comm::detail::codec::is_a<T, std::optional>) {
    value.reset();
    return index != 0 ? source(value.emplace()) : error{};
  } else {
    return comm::detail::compat::load_alternative<0>(source, value, index);
  }
}

namespace detail {

template <std::same_as<stringification_inspector> Inspector, comm::detail::compat::std_choice T>
void inspect(Inspector& print, T& value) {
  if constexpr (comm::detail::codec::is_a<T, std::optional>)
    value ? print(*value) : print(none);
  else
    std::visit(print, value);
}

}  // namespace detail
}  // namespace caf
