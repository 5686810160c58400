#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include <comm/status.hpp>

namespace wordcount {

inline constexpr std::string_view white_space = " \t\n\v\f\r";

/// Reads files, pipes or `-` in blocks that end between words. Throws `comm::error` that names the file.
class block_reader {
public:
  explicit block_reader(std::vector<std::string> names) : names_{std::move(names)} {}

  /// Empty at the end.
  std::string next() {
    std::string block = std::exchange(unfinished_word_, {});
    while (file_ || (block.empty() && open_next())) {
      const std::size_t old_size = block.size();
      read_more(block);
      const std::size_t cut =
          std::string_view{block}.substr(std::min(old_size, block.size())).find_last_of(white_space);
      if (!file_ || cut == std::string_view::npos) continue;
      unfinished_word_ = block.substr(old_size + cut + 1);
      block.resize(old_size + cut + 1);
      break;
    }
    return block;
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

  void read_more(std::string& block) {
    const std::size_t old_size = block.size();
    block.resize(old_size + block_size);
    block.resize(old_size + std::fread(&block[old_size], 1, block_size, file_.get()));
    if (std::ferror(file_.get()) != 0) fail();
    if (std::feof(file_.get()) != 0) file_.reset();
    if (!std::exchange(at_start_, false)) return;
    // A byte-order mark is no part of the first word.
    if (block.starts_with("\xEF\xBB\xBF")) block.erase(0, 3);
    if (block.starts_with("\xFF\xFE") || block.starts_with("\xFE\xFF"))
      std::fprintf(stderr,
                   "comm-wordcount: warning: %s looks like UTF-16, and is counted as bytes (convert it with iconv)\n",
                   names_[opened_ - 1].c_str());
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
  std::string unfinished_word_;
};

}  // namespace wordcount
