#pragma once

#include <algorithm>
#include <cstdio>
#include <memory>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include <comm/buffer.hpp>
#include <comm/status.hpp>

namespace wordcount {

inline constexpr std::string_view white_space = " \t\n\v\f\r";

/// Reads files, pipes or `-` in blocks that end between words. Throws `comm::error` that names the file.
class block_reader {
public:
  explicit block_reader(std::vector<std::string> names) : names_{std::move(names)} {}

  /// Empty at the end.
  comm::buffer next() {
    while (file_ || open_next()) {
      const comm::buffer block = read_more();
      // A file's end also ends a word.
      const std::size_t whole = file_ ? block.text().find_last_of(white_space) + 1 : block.size();
      unfinished_word_ = block.slice(whole, block.size() - whole);
      if (whole != 0) return block.slice(0, whole);
    }
    return {};
  }

private:
  static constexpr std::size_t block_size = std::size_t{512} << 10;

  bool open_next() {
    if (opened_ == names_.size()) return false;
    const std::string& name = names_[opened_++];
    file_.reset(name == "-" ? stdin : std::fopen(name.c_str(), "rbe"));
    if (!file_) fail();
    at_start_ = true;
    return true;
  }

  /// The unfinished word, and what follows it. A buffer is not cleared, and its memory is reused on both ranks.
  comm::buffer read_more() {
    const std::size_t old_size = unfinished_word_.size();
    comm::buffer block{old_size + std::max(block_size, old_size)};
    const auto room = block.writable<char>();
    std::ranges::copy(unfinished_word_.text(), room.begin());
    block = block.slice(0, old_size + std::fread(&room[old_size], 1, room.size() - old_size, file_.get()));
    if (std::ferror(file_.get()) != 0) fail();
    if (std::feof(file_.get()) != 0) file_.reset();
    if (!std::exchange(at_start_, false)) return block;
    if (block.text().starts_with("\xFF\xFE") || block.text().starts_with("\xFE\xFF"))
      std::fprintf(stderr,
                   "comm-wordcount: warning: %s looks like UTF-16, and is counted as bytes (convert it with iconv)\n",
                   names_[opened_ - 1].c_str());
    // A byte-order mark is no part of the first word.
    return block.text().starts_with("\xEF\xBB\xBF") ? block.slice(3, block.size() - 3) : block;
  }

  [[noreturn]] void fail() const {
    throw comm::error{comm::errc::system,
                      "cannot read " + names_[opened_ - 1] + ": " + std::generic_category().message(errno)};
  }

  struct closer {
    void operator()(std::FILE* file) const {
      if (file != stdin) std::fclose(file);
    }
  };

  std::vector<std::string> names_;
  std::size_t opened_ = 0;
  std::unique_ptr<std::FILE, closer> file_;
  bool at_start_ = false;
  comm::buffer unfinished_word_;
};

}  // namespace wordcount
