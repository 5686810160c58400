// A layout's text has a line for the type and for each of its parts, depth first. A line starts with a space for each
// level, and has tabs between its columns.
#pragma once

#include <array>
#include <string_view>

namespace comm::detail {

struct layout_line {
  /// Such as "field 2".
  std::string_view place;
  std::string_view kind;
  /// Of a struct or an enumeration.
  std::string_view type_name;
  std::string_view field_name;
  /// Which of the struct's members of this type the field is, unless `inspect` lists them in their order.
  std::string_view member;
  /// By their values from 0, each followed by a comma.
  std::string_view enumerators;
};

inline constexpr std::array layout_columns{&layout_line::place,      &layout_line::kind,   &layout_line::type_name,
                                           &layout_line::field_name, &layout_line::member, &layout_line::enumerators};

}  // namespace comm::detail
