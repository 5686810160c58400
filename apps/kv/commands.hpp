// comm-kv's input: lines, and the command in each.
#pragma once

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <system_error>

#include <comm/status.hpp>

namespace kv {

inline bool ends_line(char c) {
  return c == '\n' || c == '\r';
}

struct command {
  explicit command(std::string_view line) {
    if (line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
    // A C program may send a string with its terminator.
    while (line.ends_with('\0')) line.remove_suffix(1);
    text = value = line;
    skip_blanks();
    verb = take_word();
    key = take_word();
  }

  std::string_view text;
  std::string_view verb;
  std::string_view key;
  /// The rest of the line.
  std::string_view value;

private:
  static constexpr std::string_view blanks = " \t\v\f";

  void skip_blanks() { value.remove_prefix(std::min(value.find_first_not_of(blanks), value.size())); }

  std::string_view take_word() {
    const std::string_view word = value.substr(0, value.find_first_of(blanks));
    value.remove_prefix(word.size());
    skip_blanks();
    return word;
  }
};

/// Reads whole lines from standard input as they arrive. Unlike std::cin, it distinguishes an error from the end.
class line_reader {
public:
  /// One or more lines; nothing at the end. Throws `comm::error`.
  std::optional<std::string> next() {
    std::string lines = std::move(unfinished_);
    for (std::string_view more; !ended_ && !(more = read_some()).empty();) {
      const auto whole = static_cast<std::size_t>(more.rend() - std::find_if(more.rbegin(), more.rend(), ends_line));
      lines += more.substr(0, whole != 0 ? whole : more.size());
      if (whole == 0) continue;
      unfinished_ = more.substr(whole);
      return lines;
    }
    ended_ = true;
    unfinished_ = {};
    return lines.empty() ? std::nullopt : std::optional{std::move(lines)};
  }

private:
  std::string_view read_some() {
    for (;;) {
      const ssize_t size = ::read(STDIN_FILENO, block_.data(), block_.size());
      if (size >= 0) return {block_.data(), static_cast<std::size_t>(size)};
      if (errno != EAGAIN && errno != EINTR)
        throw comm::error{comm::errc::system, "cannot read standard input: " + std::generic_category().message(errno)};
      pollfd input{STDIN_FILENO, POLLIN, 0};
      ::poll(&input, 1, -1);
    }
  }

  std::array<char, 65536> block_{};
  std::string unfinished_;
  bool ended_ = false;
};

}  // namespace kv
