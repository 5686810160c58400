// Blocks of whole lines, from files and from pipes. Every call may throw `comm::error`, with the file's name.
#pragma once

#include <comm/detail/input_share.hpp>

namespace comm::detail {

inline constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
inline constexpr std::size_t longest_line = std::size_t{64} << 20;

/// Valid until its reader's next call. Only a file's last line may lack its end.
struct line_block {
  std::string_view text;
  std::size_t file = 0;
  std::uint64_t offset = 0;
};

/// Standard input, a pipe or a device: it can be read or written only once, and only in order.
bool is_stream(const std::string& path);

/// For a rank other than 0, to which launchers give an empty standard input. Reading that would hide the mistake.
void check_has_standard_input(const std::vector<std::string>& paths);

/// Notes the size of each file, its time and a sample of it.
std::string survey_files(const std::vector<std::string>& paths);

enum class growth { refused, ignored };
/// Throws `errc::mismatch` if a file has changed between two surveys.
void compare_surveys(const std::vector<std::string>& paths, std::string_view then, std::string_view now, growth policy);

/// One replica's share of files. A line belongs to the chunk in which it starts.
class line_files {
public:
  line_files(std::vector<std::string> paths, std::string_view survey, replica_place which,
             std::shared_ptr<partition_clock> clock);
  line_files(const line_files&) = delete;
  line_files& operator=(const line_files&) = delete;
  ~line_files();

  /// It may have no line. Nothing at the end.
  std::optional<line_block> next();
  /// So many bytes of the last block, in whole lines, have been used.
  void consume(std::size_t size);
  input_share& share() noexcept;

private:
  struct parts;

  std::unique_ptr<parts> parts_;
};

/// Reads one stream after the other, and gives each line as soon as it is whole.
class line_pipes {
public:
  explicit line_pipes(std::vector<std::string> paths);
  line_pipes(const line_pipes&) = delete;
  line_pipes& operator=(const line_pipes&) = delete;
  ~line_pipes();

  /// Waits for input. Nothing at the end.
  std::optional<line_block> next();

private:
  struct parts;

  std::unique_ptr<parts> parts_;
};

}  // namespace comm::detail
