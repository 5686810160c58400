#include <poll.h>

#include <comm/detail/line_input.hpp>

#include "libcomm/streams/text_file.hpp"

namespace comm::detail {
namespace {

constexpr std::size_t read_size = std::size_t{64} << 10;

}  // namespace

struct line_pipes::parts {
  /// Appends what has come. False at the stream's end.
  bool read_more() {
    buffer.resize(std::max(buffer.size(), filled + read_size));
    for (;;) {
      const ssize_t got = ::read(file.get(), buffer.data() + filled, read_size);
      if (got >= 0) {
        filled += got;
        return got != 0;
      }
      if (errno == EAGAIN)
        wait_until_ready(file, POLLIN);
      else if (errno != EINTR)
        system_failure("read " + name()).check();
    }
  }

  line_block give(std::size_t size) {
    if (offset == 0) check_is_text({buffer.data(), size}, name());
    given = size;
    return {{buffer.data(), size}, current, std::exchange(offset, offset + size)};
  }

  [[nodiscard]] std::string name() const { return input_name(paths[current]); }

  std::vector<std::string> paths;
  std::size_t current = 0;
  descriptor file{};
  bool has_ended = false;
  std::vector<char> buffer{};
  std::size_t filled = 0;
  std::size_t given = 0;
  std::uint64_t offset = 0;
};

line_pipes::line_pipes(std::vector<std::string> paths) : parts_{std::make_unique<parts>(parts{std::move(paths)})} {
  // A missing file should not wait for the end of the pipe before it.
  for (const std::string& path : parts_->paths)
    if (path != "-" && ::access(path.c_str(), R_OK) != 0) system_failure("read " + input_name(path)).check();
}

line_pipes::~line_pipes() = default;

std::optional<line_block> line_pipes::next() {
  parts& own = *parts_;
  own.filled -= own.given;
  if (own.given != 0) std::memmove(own.buffer.data(), own.buffer.data() + std::exchange(own.given, 0), own.filled);
  if (std::exchange(own.has_ended, false)) {
    own.file.reset();
    own.offset = 0;
    ++own.current;
  }
  if (own.current == own.paths.size()) return std::nullopt;
  if (!own.file) own.file = open_input(own.paths[own.current]);
  for (std::size_t searched = own.filled; own.read_more(); searched = own.filled) {
    const std::size_t end = std::string_view{own.buffer.data() + searched, own.filled - searched}.rfind('\n');
    if (end != std::string_view::npos) return own.give(searched + end + 1);
    if (own.filled <= longest_line) continue;
    if (own.offset == 0) check_is_text({own.buffer.data(), own.filled}, own.name());
    refuse_long_line(own.name(), own.offset);
  }
  own.has_ended = true;
  return own.give(own.filled);
}

}  // namespace comm::detail
