#include <fcntl.h>
#include <poll.h>

#include <array>
#include <filesystem>

#include <comm/detail/result_file.hpp>

#include "libcomm/streams/text_file.hpp"

namespace comm::detail {
namespace {

/// A checkpoint knows the file again by so many of the last bytes that were written.
constexpr std::size_t tail_size = 256;
constexpr std::size_t least_piece = std::size_t{4} << 20;

}  // namespace

struct result_file::parts {
  [[nodiscard]] bool is_standard_output() const { return path == "-" || path == "/dev/stdout"; }
  [[nodiscard]] std::string name() const {
    return is_standard_output() ? "standard output" : path.empty() ? "a file with no name" : path;
  }
  [[nodiscard]] std::string folder() const { return (std::filesystem::path{"."} / path).parent_path(); }

  void check(bool has_worked, int number = errno) const {
    if (!has_worked) system_failure("write " + name(), number).check();
  }

  /// So that a wrong path fails before the work and not after it.
  void check_writable() const {
    if (is_standard_output()) return;
    check(!path.empty(), ENOENT);
    std::error_code ignored;
    check(!std::filesystem::is_directory(path, ignored), EISDIR);
    const bool is_writable =
        ::access(path.c_str(), W_OK) == 0 || (errno == ENOENT && ::access(folder().c_str(), W_OK | X_OK) == 0);
    check(is_writable);
  }

  void open(int flags) {
    const int opened = is_standard_output() ? ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                                            : ::open(path.c_str(), flags | O_CREAT | O_NOCTTY | O_CLOEXEC, 0666);
    file = checked_descriptor(opened, "write " + name());
    if (!chosen.is_durable) return;
    // Some file systems cannot sync a directory.
    if (const descriptor entries{::open(folder().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)}) ::fsync(entries.get());
  }

  [[nodiscard]] std::uint64_t size() const { return facts_of(file, path).st_size; }

  [[noreturn]] void refuse_change() const {
    throw error{errc::mismatch, name() + " is not as the pipeline left it" +
                                    (chosen.is_durable ? " (to start anew, remove the checkpoints' directory)" : "")};
  }

  void append(std::string_view text) {
    written += text.size();
    tail += text.substr(text.size() - std::min(text.size(), tail_size));
    tail.erase(0, tail.size() - std::min(tail.size(), tail_size));
    while (!text.empty()) {
      const ssize_t taken = ::write(file.get(), text.data(), text.size());
      if (taken >= 0)
        text.remove_prefix(taken);
      else if (errno == EAGAIN)
        wait_until_ready(file, POLLOUT);
      else
        check(errno == EINTR);
    }
  }

  void sync() const {
    const bool is_synced = !chosen.is_durable || ::fdatasync(file.get()) == 0;
    check(is_synced);
  }

  std::string path;
  options chosen;
  descriptor file{};
  std::uint64_t written = 0;
  std::string tail{};
};

std::string result_file::survey(const std::string& path) {
  struct stat facts {};
  if (::stat(path.c_str(), &facts) != 0 || facts.st_size == 0) return {};
  return text_of(bytes_of(std::array<std::int64_t, 3>{facts.st_size, facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec}));
}

result_file::result_file(std::string path, options chosen)
    : parts_{std::make_unique<parts>(parts{std::move(path), std::move(chosen)})} {
  parts_->check_writable();
}

result_file::~result_file() = default;

void result_file::write(std::size_t size) {
  if (parts_->file && size == 0) return;
  if (const auto& before = parts_->chosen.as_surveyed) {
    if (parts_->file ? parts_->size() != parts_->written : survey(parts_->path) != *before) parts_->refuse_change();
  }
  if (!parts_->file) parts_->open(O_WRONLY | O_TRUNC);
  parts_->append(std::string_view{pending_}.substr(0, size));
  pending_.erase(0, size);
  parts_->sync();
}

void result_file::close() {
  const bool is_closed = ::close(parts_->file.release()) == 0;
  parts_->check(is_closed);
}

std::vector<std::string_view> result_file::save(byte_writer& out, std::size_t most_pieces) const {
  const std::size_t piece = std::max(least_piece, pending_.size() / most_pieces + 1);
  std::vector<std::string_view> pieces;
  std::string_view rest = pending_;
  for (; rest.size() > piece; rest.remove_prefix(piece)) pieces.push_back(rest.substr(0, piece));
  out.put(parts_->written);
  out.put_text(parts_->tail);
  out.put_raw(bytes_of_text(rest));
  return pieces;
}

void result_file::restore_piece(bytes_view text) {
  pending_ += text_of(text);
}

void result_file::restore(byte_reader& in) {
  parts& own = *parts_;
  own.written = in.get<std::uint64_t>();
  own.tail = in.get_text();
  restore_piece(in.get_raw(in.rest().size()));
  const std::string waiting = std::exchange(pending_, {});
  if (own.written != 0 && !std::filesystem::exists(own.path)) own.refuse_change();
  own.open(O_RDWR);
  std::string found(own.tail.size(), '\0');
  if (own.tail.size() > own.written || own.size() > own.written + waiting.size() ||
      read_at(own.file, found, own.written - own.tail.size(), own.path) != found.size() || found != own.tail)
    own.refuse_change();
  const bool is_placed = ::lseek(own.file.get(), static_cast<off_t>(own.written), SEEK_SET) >= 0;
  own.check(is_placed);
  own.append(waiting);
  own.sync();
}

}  // namespace comm::detail
