// What `comm::lines` passes to its parser. See docs/streams.md.
#pragma once

#include <cstdint>
#include <string_view>

namespace comm {

/// One line of a file, without its end. The text is valid during the call that it is passed to.
struct line {
  /// The line's characters.
  std::string_view text;
  /// The file's place in the list.
  std::size_t file = 0;
  /// The byte of the file at which the line starts.
  std::uint64_t offset = 0;
  /// From 1 if the input is read in turn, as pipes are. Otherwise 0, as a replica skips the others' lines.
  std::uint64_t number = 0;
};

}  // namespace comm
