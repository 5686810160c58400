// Compares a peer's layout of a type with this program's.
#include <algorithm>

#include <comm/detail/type_layout.hpp>

#include "actors/mail/layout_lines.hpp"

namespace comm::detail {
namespace {

constexpr std::size_t longest_quote = 120;

/// Takes the text up to the next `end` off `rest`.
std::string_view take_until(std::string_view& rest, char end) {
  const std::string_view taken = rest.substr(0, rest.find(end));
  rest.remove_prefix(std::min(taken.size() + 1, rest.size()));
  return taken;
}

std::string quote(std::string_view text) {
  std::string shown{text.substr(0, longest_quote)};
  std::ranges::replace_if(
      shown, [](unsigned char letter) { return letter < ' '; }, '?');
  return shown;
}

struct part : layout_line {
  std::size_t depth = 0;

  [[nodiscard]] std::string what() const {
    return quote(kind) + (type_name.empty() ? "" : " (" + quote(type_name) + ')');
  }
};

using part_list = std::vector<part>;

part_list parse(std::string_view text, std::size_t most) {
  part_list parts;
  while (!text.empty() && parts.size() < most) {
    std::string_view line = take_until(text, '\n');
    part& next = parts.emplace_back();
    next.depth = std::min(line.find_first_not_of(' '), line.size());
    line.remove_prefix(next.depth);
    for (const auto column : layout_columns) next.*column = take_until(line, '\t');
  }
  return parts;
}

/// The part that holds the one at `at`; the first holds itself.
std::size_t owner_of(const part_list& parts, std::size_t at) {
  std::size_t owner = at;
  while (owner > 0 && parts[owner].depth >= parts[at].depth) --owner;
  return owner;
}

/// Such as "field 2 > element (point) > field 1".
std::string path_to(const part_list& parts, std::size_t at) {
  std::string path = quote(parts[at].place);
  while ((at = owner_of(parts, at)) != 0) {
    const std::string name = parts[at].type_name.empty() ? "" : " (" + quote(parts[at].type_name) + ')';
    path.insert(0, quote(parts[at].place) + name + " > ");
  }
  return path;
}

std::optional<std::size_t> value_of(std::string_view name, std::string_view enumerators) {
  for (std::size_t value = 0; !enumerators.empty(); ++value)
    if (take_until(enumerators, ',') == name) return value;
  return std::nullopt;
}

class comparison {
public:
  comparison(placed_layout theirs, placed_layout ours)
      : ours_{parse(ours.text, ours.text.size())},
        theirs_{parse(theirs.text, ours_.size() + 1)},
        here_{ours.where},
        there_{theirs.where} {}

  [[nodiscard]] std::string first_difference() const {
    for (std::size_t at = 0; at < std::max(ours_.size(), theirs_.size()); ++at)
      if (std::string found = in_structure(at); !found.empty()) return found;
    for (std::size_t at = 0; at < ours_.size(); ++at)
      if (std::string found = in_names(at); !found.empty()) return found;
    return {};
  }

private:
  [[nodiscard]] std::string tell(const std::string& subject, const std::string& theirs, const std::string& ours) const {
    return subject + " is " + theirs + ' ' + there_ + " and " + ours + ' ' + here_;
  }

  [[nodiscard]] std::string in_structure(std::size_t at) const {
    if (at == ours_.size()) return tell(path_to(theirs_, at), theirs_[at].what(), "missing");
    if (at == theirs_.size()) return tell(path_to(ours_, at), "missing", ours_[at].what());
    const part& mine = ours_[at];
    const part& other = theirs_[at];
    // At one depth, fields come before the further calls of an `inspect`.
    const bool has_more = mine.depth == other.depth ? other.place.starts_with("call") : mine.depth > other.depth;
    if (mine.depth == other.depth && mine.place == other.place)
      return mine.kind == other.kind ? "" : tell(path_to(ours_, at), other.what(), mine.what());
    return has_more ? tell(path_to(ours_, at), "missing", mine.what())
                    : tell(path_to(theirs_, at), other.what(), "missing");
  }

  [[nodiscard]] std::string in_names(std::size_t at) const {
    const part& mine = ours_[at];
    const part& other = theirs_[at];
    if (is_another_type(mine, other)) return tell(path_to(ours_, at), quote(other.type_name), quote(mine.type_name));
    if (is_another_field(at)) return tell(path_to(ours_, at), quote(other.field_name), quote(mine.field_name));
    if (mine.member != other.member && mine.field_name.empty() == other.field_name.empty())
      return path_to(ours_, at) + " is another member " + there_ + " than " + here_ +
             " (the struct or its inspect lists those of that type in another order)";
    std::string_view names = mine.enumerators;
    for (std::size_t value = 0; !names.empty(); ++value) {
      const std::string_view name = take_until(names, ',');
      if (const auto theirs = value_of(name, other.enumerators); !name.empty() && theirs && *theirs != value)
        return tell((at == 0 ? "" : "in " + path_to(ours_, at) + ", ") + quote(mine.type_name) + "::" + quote(name),
                    std::to_string(*theirs), std::to_string(value));
    }
    return {};
  }

  /// Rather than the same under a new name.
  [[nodiscard]] bool is_another_type(const part& mine, const part& other) const {
    if (mine.type_name == other.type_name) return false;
    const auto template_of = [](std::string_view name) { return take_until(name, '<'); };
    return template_of(mine.type_name) == template_of(other.type_name) ||
           std::ranges::count(ours_, other.type_name, &part::type_name) != 0 ||
           std::ranges::count(theirs_, mine.type_name, &part::type_name) != 0;
  }

  [[nodiscard]] bool is_another_field(std::size_t at) const {
    if (ours_[at].field_name == theirs_[at].field_name || ours_[at].field_name.empty()) return false;
    for (std::size_t other = 0; other < theirs_.size(); ++other)
      if (theirs_[other].field_name == ours_[at].field_name && owner_of(ours_, other) == owner_of(ours_, at))
        return true;
    return false;
  }

  part_list ours_;
  part_list theirs_;
  std::string here_;
  std::string there_;
};

}  // namespace

std::string layout_difference(placed_layout theirs, placed_layout ours) {
  return theirs.text == ours.text ? "" : comparison{theirs, ours}.first_difference();
}

}  // namespace comm::detail
