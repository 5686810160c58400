#include "libcomm/streams/text_file.hpp"

#include <fcntl.h>
#include <poll.h>

#include <algorithm>

#include <comm/detail/line_input.hpp>

#include "libcomm/units.hpp"

namespace comm::detail {

using namespace std::string_view_literals;

namespace {

/// UTF-16 without a byte order mark: the high byte of each of the first letters is zero.
bool has_wide_letters(std::string_view head) {
  constexpr std::size_t letters = 4;
  if (head.size() < 2 * letters) return false;
  const std::size_t high = head[0] == '\0' ? 0 : 1;
  for (std::size_t at = 0; at < 2 * letters; ++at)
    if ((head[at] == '\0') != (at % 2 == high)) return false;
  return true;
}

}  // namespace

bool is_stream(const std::string& path) {
  // These name something else in each process, and the files of /proc have no size.
  for (const std::string_view start : {"/dev/std", "/dev/fd/", "/proc/", "/sys/"})
    if (path.starts_with(start)) return true;
  struct stat facts {};
  return path == "-" || (::stat(path.c_str(), &facts) == 0 && !S_ISREG(facts.st_mode) && !S_ISDIR(facts.st_mode));
}

void check_has_standard_input(const std::vector<std::string>& paths) {
  const auto is_standard = [](const std::string& path) { return path == "-" || path == "/dev/stdin"; };
  struct stat input {};
  struct stat nothing {};
  if (std::ranges::any_of(paths, is_standard) && ::fstat(STDIN_FILENO, &input) == 0 && S_ISCHR(input.st_mode) &&
      ::stat("/dev/null", &nothing) == 0 && input.st_rdev == nothing.st_rdev)
    throw error{errc::invalid_argument,
                "standard input does not reach this rank: give the stage rank 0 of the job as its first"};
}

std::string input_name(const std::string& path) {
  return path == "-" ? "standard input" : path.empty() ? "a file with no name" : path;
}

descriptor open_input(const std::string& path) {
  const int file =
      path == "-" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : ::open(path.c_str(), O_RDONLY | O_NOCTTY | O_CLOEXEC);
  descriptor opened = checked_descriptor(file, "read " + input_name(path));
  if (S_ISDIR(facts_of(opened, path).st_mode)) system_failure("read " + path, EISDIR).check();
  return opened;
}

struct stat facts_of(const descriptor& file, const std::string& name) {
  struct stat facts {};
  if (::fstat(file.get(), &facts) != 0) system_failure("examine " + name).check();
  return facts;
}

std::size_t read_at(const descriptor& file, std::span<char> into, std::uint64_t offset, const std::string& name) {
  std::size_t filled = 0;
  while (filled < into.size()) {
    const ssize_t got =
        ::pread(file.get(), into.data() + filled, into.size() - filled, static_cast<off_t>(offset + filled));
    if (got == 0) break;
    if (got < 0 && errno != EINTR) system_failure("read " + name).check();
    filled += std::max<ssize_t>(got, 0);
  }
  return filled;
}

void check_is_text(std::string_view head, const std::string& name) {
  const auto refuse = [&](const std::string& why) {
    throw error{errc::invalid_argument, "cannot read the lines of " + name + ": " + why};
  };
  for (const auto& [mark, tool] : {std::pair{"\x1f\x8b"sv, "zcat"},
                                   {"\x28\xb5\x2f\xfd"sv, "zstdcat"},
                                   {"\xfd\x37zXZ\0"sv, "xzcat"},
                                   {"PK\x03\x04"sv, "unzip -p"}})
    if (head.starts_with(mark)) refuse(std::string{"it is compressed; pipe it through "} + tool);
  if (head.starts_with("BZh") && head.find("1AY&SY") == 4) refuse("it is compressed; pipe it through bzcat");
  if (head.starts_with("\xff\xfe") || head.starts_with("\xfe\xff") || has_wide_letters(head))
    refuse("it is in UTF-16 or UTF-32; convert it to UTF-8 with iconv");
  if (head.find('\n') == head.npos && head.substr(0, head.size() - 1).find('\r') != head.npos)
    refuse("they end in CR alone; convert them with tr '\\r' '\\n'");
}

void refuse_long_line(const std::string& name, std::uint64_t offset) {
  throw error{errc::invalid_argument, "cannot read the lines of " + name + ": the one at byte " +
                                          std::to_string(offset) + " is longer than " + format_size(longest_line)};
}

void wait_until_ready(const descriptor& file, short events) noexcept {
  pollfd ready{file.get(), events, 0};
  ::poll(&ready, 1, -1);
}

}  // namespace comm::detail
