#include <algorithm>
#include <array>
#include <numeric>

#include <comm/detail/line_input.hpp>

#include "libcomm/store/store_format.hpp"
#include "libcomm/streams/text_file.hpp"

namespace comm::detail {
namespace {

/// Fits a core's cache with the items that come of it.
constexpr std::uint64_t largest_chunk = std::uint64_t{128} << 10;
constexpr std::uint64_t smallest_chunk = 64;
/// Read beyond a chunk at first, for the line that crosses its end.
constexpr std::size_t overhang = 1024;
constexpr std::size_t sample_size = 4096;
constexpr std::size_t most_open_files = 8;

struct alignas(4096) page {
  std::array<char, 4096> text;
};

/// As it is in a checkpoint.
struct file_survey {
  std::uint64_t size = 0;
  std::int64_t modified = 0;
  std::uint64_t sample = 0;
};

std::vector<file_survey> files_in(std::string_view survey) {
  std::vector<file_survey> files;
  for (byte_reader in{bytes_of_text(survey)}; !in.rest().empty();) files.push_back(in.get<file_survey>());
  return files;
}

std::string piece_of(const descriptor& file, std::uint64_t offset, std::uint64_t size, const std::string& path) {
  std::string piece(std::min<std::uint64_t>(size, sample_size), '\0');
  piece.resize(read_at(file, piece, offset, path));
  return piece;
}

/// A checksum of the start, the middle and the end of the file's first `size` bytes.
std::uint64_t sample_of(const descriptor& file, std::uint64_t size, const std::string& path) {
  const std::uint64_t last = size - std::min<std::uint64_t>(size, sample_size);
  return store_format::checksum({bytes_of_text(piece_of(file, 0, size, path)),
                                 bytes_of_text(piece_of(file, last / 2, size, path)),
                                 bytes_of_text(piece_of(file, last, size, path))});
}

[[noreturn]] void refuse_change(const std::string& path, const std::string& how) {
  throw error{errc::mismatch, path + " has changed since the pipeline began to read it: " + how};
}

void check_unchanged(const descriptor& file, const file_survey& then, const std::string& path) {
  if (sample_of(file, then.size, path) != then.sample) refuse_change(path, "it is shorter, or has other content");
}

std::vector<std::uint64_t> sizes_of(const std::vector<file_survey>& files) {
  std::vector<std::uint64_t> sizes;
  for (const file_survey& each : files) sizes.push_back(each.size);
  return sizes;
}

/// Small enough for each replica to have some.
std::uint64_t chunk_for(const std::vector<std::uint64_t>& sizes, int replicas) {
  return std::clamp(std::reduce(sizes.begin(), sizes.end()) / replicas / 16, smallest_chunk, largest_chunk);
}

}  // namespace

std::string survey_files(const std::vector<std::string>& paths) {
  byte_writer out;
  for (const std::string& path : paths) {
    const descriptor file = open_input(path);
    const struct stat facts = facts_of(file, path);
    const auto size = static_cast<std::uint64_t>(facts.st_size);
    check_is_text(piece_of(file, 0, size, path), path);
    out.put(
        file_survey{size, facts.st_mtim.tv_sec * 1'000'000'000 + facts.st_mtim.tv_nsec, sample_of(file, size, path)});
  }
  return text_of(out.view());
}

void compare_surveys(const std::vector<std::string>& paths, std::string_view then, std::string_view now,
                     growth policy) {
  const std::vector<file_survey> before = files_in(then);
  const std::vector<file_survey> after = files_in(now);
  if (before.size() != paths.size() || after.size() != paths.size())
    throw error{errc::mismatch, "the number of files was " + std::to_string(before.size()) + ", and now is " +
                                    std::to_string(after.size())};
  for (std::size_t i = 0; i < paths.size(); ++i) {
    // Its readers check the sample of the old part.
    if (after[i].size > before[i].size && policy == growth::ignored) continue;
    if (after[i].size != before[i].size)
      refuse_change(paths[i],
                    "it had " + std::to_string(before[i].size) + " bytes, and has " + std::to_string(after[i].size));
    if (after[i].sample != before[i].sample) refuse_change(paths[i], "it has other content");
    if (after[i].modified != before[i].modified) refuse_change(paths[i], "it has another modification time");
  }
}

struct line_files::parts {
  const descriptor& open(std::size_t which) {
    const auto found = std::ranges::find(opened, which, &std::pair<std::size_t, descriptor>::first);
    if (found != opened.end()) return found->second;
    if (opened.size() == most_open_files) opened.erase(opened.begin());
    descriptor file = open_input(paths[which]);
    check_unchanged(file, files[which], paths[which]);
    return opened.emplace_back(which, std::move(file)).second;
  }

  /// Has `buffer` hold the file's bytes from `from` up to `until`, of which it has `filled`.
  std::string_view fill(std::uint64_t from, std::size_t filled, std::uint64_t until) {
    const std::size_t size = std::min(until, files[span.partition].size) - from;
    // Some CPUs copy at half the speed if the target lies a few bytes further into its page than the source.
    const std::size_t lead = from % sizeof(page);
    buffer.resize(std::max(buffer.size(), (lead + size) / sizeof(page) + 1));
    const std::span<char> text{reinterpret_cast<char*>(buffer.data()) + lead, size};
    const std::span<char> rest = text.subspan(filled);
    if (read_at(open(span.partition), rest, from + filled, paths[span.partition]) != rest.size())
      refuse_change(paths[span.partition], "it is shorter");
    return {text.data(), size};
  }

  /// The byte before the span shows whether a line starts with it.
  line_block load() {
    const std::uint64_t from = span.begin == 0 ? 0 : span.begin - 1;
    const std::size_t last = span.end - 1 - from;
    std::string_view text = fill(from, 0, span.end + overhang);
    const std::size_t before = span.begin == 0 ? 0 : text.substr(0, last).find('\n');
    if (before == text.npos) return {{}, span.partition, span.end};
    std::size_t end = text.find('\n', last);
    while (end == text.npos && from + text.size() < files[span.partition].size && text.size() <= last + longest_line) {
      const std::size_t searched = text.size();
      text = fill(from, searched, from + std::min(2 * searched, last + longest_line + 1));
      end = text.find('\n', searched);
    }
    text = text.substr(0, end == text.npos ? end : end + 1);
    if (const std::size_t start = text.substr(0, last).rfind('\n') + 1; text.size() - start > longest_line)
      refuse_long_line(paths[span.partition], from + start);
    const std::size_t first = span.begin == 0 ? 0 : before + 1;
    return {text.substr(first), span.partition, from + first};
  }

  std::vector<std::string> paths;
  std::vector<file_survey> files;
  input_share share;
  std::vector<std::pair<std::size_t, descriptor>> opened{};
  std::vector<page> buffer{};
  input_span span{};
  /// What is left of the span's lines.
  line_block block{};
};

line_files::line_files(std::vector<std::string> paths, std::string_view survey, replica_place which,
                       std::shared_ptr<partition_clock> clock) {
  std::vector<file_survey> files = files_in(survey);
  if (files.size() != paths.size()) throw error{errc::mismatch, "the ranks were given different numbers of files"};
  const std::vector<std::uint64_t> sizes = sizes_of(files);
  parts_ = std::make_unique<parts>(
      parts{std::move(paths), std::move(files), {sizes, chunk_for(sizes, which.count), which, std::move(clock)}});
}

line_files::~line_files() = default;

std::optional<line_block> line_files::next() {
  if (!parts_->block.text.empty()) return parts_->block;
  const std::optional<input_span> span = parts_->share.next();
  if (!span) return std::nullopt;
  parts_->span = *span;
  if (span->begin == span->end) return parts_->block = {{}, span->partition, span->begin};
  return parts_->block = parts_->load();
}

void line_files::consume(std::size_t size) {
  line_block& block = parts_->block;
  block.text.remove_prefix(size);
  block.offset += size;
  parts_->share.reach(block.text.empty() ? parts_->span.end : block.offset);
}

input_share& line_files::share() noexcept {
  return parts_->share;
}

}  // namespace comm::detail
