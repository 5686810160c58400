// The file of a pipeline's `write`. Every call may throw `comm::error`, with the file's name.
#pragma once

#include <memory>
#include <optional>

#include <comm/detail/bytes.hpp>

namespace comm::detail {

/// Lines wait here until `write` is called for them. A checkpoint holds the waiting lines and where they go, so writing
/// them again after a recovery changes nothing. An old file is replaced only by the first `write`.
///
/// A rank that was stopped and evicted from its job may wake and write on. So with checkpoints, the file is changed
/// only if it is as this writer expects.
class result_file {
public:
  struct options {
    /// With checkpoints: what `survey` gave before this attempt began.
    std::optional<std::string> as_surveyed{};
    /// Each `write` outlasts a power cut.
    bool is_durable = false;
  };

  static std::string survey(const std::string& path);

  /// "-" is standard output.
  result_file(std::string path, options chosen);
  result_file(const result_file&) = delete;
  result_file& operator=(const result_file&) = delete;
  ~result_file();

  void add_line(std::string_view text) {
    pending_ += text;
    pending_ += '\n';
  }
  [[nodiscard]] std::size_t pending() const noexcept { return pending_.size(); }
  /// The first so many of the bytes that wait.
  void write(std::size_t size);
  void close();

  /// Leaves the start of the waiting lines to the caller, in at most so many pieces, if they are too long for one part.
  std::vector<std::string_view> save(byte_writer& out, std::size_t most_pieces) const;
  /// For each of those pieces, before `restore`.
  void restore_piece(bytes_view text);
  /// Writes the lines that waited in the checkpoint.
  void restore(byte_reader& in);

private:
  struct parts;

  std::string pending_;
  std::unique_ptr<parts> parts_;
};

}  // namespace comm::detail
