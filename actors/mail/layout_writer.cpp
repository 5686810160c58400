// Turns a type's shapes into the text of its layout.
#include <boost/core/demangle.hpp>
#include <map>
#include <typeindex>

#include <comm/detail/type_layout.hpp>

#include "actors/mail/layout_lines.hpp"

namespace comm::detail {
namespace {

bool is_in_identifier(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || (letter & 0x80) != 0;
}

std::string_view last_identifier(std::string_view text) {
  const auto start = std::find_if_not(text.rbegin(), text.rend(), is_in_identifier).base();
  return {start, text.end()};
}

/// Reads "... Values = {color::red, (color)1}]", in which Clang has angle brackets.
std::string enumerators_in(std::string_view spelled) {
  constexpr std::string_view opening = "Values = ";
  const std::size_t found = spelled.rfind(opening);
  if (found == std::string_view::npos) return {};
  std::string names;
  std::size_t named_size = 0;
  int depth = 0;
  for (std::size_t at = found + opening.size(); at < spelled.size(); ++at) {
    const char letter = spelled[at];
    const bool closes = letter == ')' || letter == '>' || letter == '}';
    if (depth == 1 && (letter == ',' || letter == '>' || letter == '}')) {
      const std::string_view name = last_identifier(spelled.substr(0, at));
      if (!name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0)
        named_size = names.append(name).size() + 1;
      names += ',';
    }
    depth += (letter == '(' || letter == '<' || letter == '{' ? 1 : 0) - (closes ? 1 : 0);
  }
  return names.substr(0, named_size);
}

/// Fields of one type can change places unseen, except by where they lie in the struct.
std::string member_of(const shape& owner, std::size_t field) {
  const auto& places = owner.places;
  if (field >= places.size() || places[field].address == nullptr || !places[field].name.empty()) return {};
  std::size_t listed_before = 0;
  std::size_t lying_before = 0;
  for (std::size_t other = 0; other < places.size(); ++other) {
    if (places[other].address == nullptr || *owner.parts[other].id != *owner.parts[field].id) continue;
    listed_before += other < field ? 1 : 0;
    lying_before += std::less{}(places[other].address, places[field].address) ? 1 : 0;
  }
  return listed_before == lying_before ? "" : std::to_string(lying_before + 1);
}

/// In an order that does not depend on the compiler's, and without the first call.
std::vector<std::span<const part_type>> other_calls(const shape& owner) {
  std::map<std::string, std::span<const part_type>> by_types;
  for (const inspect_call* call = owner.calls; call != nullptr; call = call->next) {
    const auto is_same = [](const part_type& a, const part_type& b) { return *a.id == *b.id; };
    if (call->fields.empty() || std::ranges::equal(call->fields, owner.parts, is_same)) continue;
    std::string types;
    for (const part_type& each : call->fields) types += short_name(*each.id) + ',';
    by_types.emplace(types, call->fields);
  }
  std::vector<std::span<const part_type>> sorted;
  for (const auto& [types, fields] : by_types) sorted.push_back(fields);
  return sorted;
}

class layout_writer {
public:
  void write(const part_type& type, layout_line line, std::size_t depth) {
    shape found = type.describe();
    const std::string name = found.has_name ? short_name(*type.id) : "";
    line.type_name = name;
    // A struct is written once. Any type can be a part of itself.
    if (const auto known = numbers_.find(*type.id); known != numbers_.end()) {
      const std::string kind = "a repeat of part " + std::to_string(known->second);
      line.kind = kind;
      return write_line(line, depth);
    }
    const std::string enumerators = enumerators_in(found.enumerators);
    line.kind = found.kind;
    line.enumerators = enumerators;
    write_line(line, depth);
    numbers_.emplace(*type.id, lines_);
    auto calls = other_calls(found);
    if (found.parts.empty() && calls.size() == 1) found.parts = std::exchange(calls, {}).front();
    write_parts(found, depth + 1);
    for (std::size_t i = 0; i < calls.size(); ++i) {
      write_line({.place = "call " + std::to_string(i + 2) + " of inspect", .kind = "a list of fields"}, depth + 1);
      write_parts({.part_name = found.part_name, .parts = calls[i]}, depth + 2);
    }
    if (found.calls == nullptr) numbers_.erase(*type.id);
  }

  std::string text;

private:
  void write_parts(const shape& whole, std::size_t depth) {
    const bool is_numbered = std::string_view{whole.part_name}.ends_with(' ');
    for (std::size_t i = 0; i < whole.parts.size(); ++i) {
      const std::string place = whole.part_name + (is_numbered ? std::to_string(i + 1) : "");
      const std::string member = member_of(whole, i);
      const std::string_view name = i < whole.places.size() ? whole.places[i].name : std::string_view{};
      write(whole.parts[i], {.place = place, .field_name = name, .member = member}, depth);
    }
  }

  void write_line(const layout_line& line, std::size_t depth) {
    text.append(depth, ' ');
    for (const auto column : layout_columns) text.append(line.*column) += '\t';
    text.resize(text.find_last_not_of('\t') + 1);
    text += '\n';
    ++lines_;
  }

  std::map<std::type_index, std::size_t> numbers_;
  std::size_t lines_ = 0;
};

}  // namespace

std::string short_name(const std::type_info& type) {
  constexpr std::string_view unnamed = "(anonymous namespace)";
  std::string name;
  for (const char letter : boost::core::demangle(type.name())) {
    name += letter;
    if (!name.ends_with("::")) continue;
    const std::string_view before = std::string_view{name}.substr(0, name.size() - 2);
    const std::size_t scope = before.ends_with(unnamed) ? unnamed.size() : last_identifier(before).size();
    if (scope != 0) name.resize(before.size() - scope);
  }
  return name;
}

std::string write_layout(const part_type& root) {
  layout_writer writer;
  writer.write(root, {.place = "it"}, 0);
  return std::move(writer.text);
}

std::string type_label::joined() const {
  std::string text{name};
  if (!layout.empty()) (text += '\n') += layout;
  return text;
}

type_label type_label::split(std::string_view text) {
  const std::size_t end = text.find('\n');
  if (end == std::string_view::npos) return {text, {}};
  return {text.substr(0, end), text.substr(end + 1)};
}

}  // namespace comm::detail
