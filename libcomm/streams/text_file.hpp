// What the readers and the writer of text files share. Every call may throw `comm::error`.
#pragma once

#include <sys/stat.h>

#include <span>
#include <string>

#include "libcomm/os/descriptor.hpp"

namespace comm::detail {

/// "-" is standard input.
std::string input_name(const std::string& path);
descriptor open_input(const std::string& path);
struct stat facts_of(const descriptor& file, const std::string& name);
/// Fills `into` unless the file ends first, and gives the number of bytes.
std::size_t read_at(const descriptor& file, std::span<char> into, std::uint64_t offset, const std::string& name);

/// Refuses a file whose lines would be misread, by its first bytes.
void check_is_text(std::string_view head, const std::string& name);
[[noreturn]] void refuse_long_line(const std::string& name, std::uint64_t offset);

/// Waits until a descriptor that does not block is ready for `POLLIN` or `POLLOUT`.
void wait_until_ready(const descriptor& file, short events) noexcept;

}  // namespace comm::detail
