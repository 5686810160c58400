// An output file that is replaced atomically.
#pragma once

#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <random>
#include <span>
#include <string>
#include <system_error>
#include <utility>

#include <comm/status.hpp>

#include "permissions.hpp"

namespace app {

struct output_options {
  /// An existing file is replaced only if its name ends in this, such as ".gz".
  std::string extension;
  /// Replaces any file, even the input.
  bool force = false;
  /// What the output is made from. If that is a file, the output is no more readable than it.
  std::optional<file_facts> input{};
};

/// Writes to an unnamed file in the target's folder, which `commit` moves over the target. A run that fails or is
/// killed leaves nothing behind, and an existing file unchanged. Devices, pipes and open descriptors (`-`, /dev/stdout,
/// /dev/fd/N) are written directly. Every failure throws `comm::error`.
class output_file {
public:
  output_file(std::string path, output_options options) : name_{std::move(path)}, options_{std::move(options)} {
    if (options_.input && !options_.input->stores_data()) options_.input.reset();
    if (name_ == "-") {
      name_ = "standard output";
      use_descriptor(STDOUT_FILENO);
      return;
    }
    const auto old = file_facts::of(name_);
    if (!old && (errno != ENOENT || name_.empty())) fail();
    const auto target = behind_links(name_);
    if (const auto number = own_descriptor(target)) {
      use_descriptor(*number);
    } else if (old && (!S_ISREG(old->st_mode) || is_in_proc(target))) {
      refuse_own_input(old);
      if (S_ISBLK(old->st_mode) && !options_.force) refuse("it is a block device");
      fd_ = checked(::open(name_.c_str(), O_WRONLY | O_NOCTTY | O_CLOEXEC | (S_ISREG(old->st_mode) ? O_APPEND : 0)));
    } else {
      target_ = target;
      check_replacement(old);
      open_temporary(old);
    }
  }
  output_file(const output_file&) = delete;
  output_file& operator=(const output_file&) = delete;
  ~output_file() {
    if (fd_ >= 0) ::close(fd_);
    if (!temporary_.empty()) ::unlink(temporary_.c_str());
  }

  /// If so, the program must print nothing else there.
  [[nodiscard]] bool is_standard_output() const { return is_standard_output_; }

  /// Not buffered.
  void write(std::span<const std::byte> data) {
    while (!data.empty()) {
      const ssize_t written = ::write(fd_, data.data(), data.size());
      if (written >= 0) {
        data = data.subspan(static_cast<std::size_t>(written));
      } else if (errno == EAGAIN) {
        pollfd room{fd_, POLLOUT, 0};
        ::poll(&room, 1, -1);
      } else if (errno != EINTR) {
        fail();
      }
    }
  }

  /// Call once, after the last `write`.
  void commit() {
    // A file may have appeared during the run.
    if (!target_.empty()) check_replacement(file_facts::of(name_));
    if (!target_.empty() && temporary_.empty()) {
      // Link the file under a temporary name and rename it, because a link cannot replace an existing file.
      const std::string link = spare_name();
      checked(::linkat(AT_FDCWD, ("/proc/self/fd/" + std::to_string(fd_)).c_str(), AT_FDCWD, link.c_str(),
                       AT_SYMLINK_FOLLOW));
      temporary_ = link;
    }
    checked(::close(std::exchange(fd_, -1)));
    if (!target_.empty()) checked(::rename(temporary_.c_str(), target_.c_str()));
    temporary_.clear();
  }

private:
  static bool is_in_proc(const std::filesystem::path& path) {
    struct statfs system {};
    return ::statfs(path.parent_path().c_str(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
  }

  /// Follows symbolic links, but not those in /proc, which stand for descriptors. `stat` has already rejected a loop.
  static std::filesystem::path behind_links(const std::string& name) {
    std::error_code no_link;
    std::filesystem::path path = std::filesystem::path{"."} / name;
    for (auto next = read_symlink(path, no_link); !no_link && !is_in_proc(path); next = read_symlink(path, no_link))
      path = path.parent_path() / next;
    return path;
  }

  static std::optional<int> own_descriptor(const std::filesystem::path& path) {
    std::error_code missing;
    const std::string name = path.filename();
    int number = 0;
    const auto [end, problem] = std::from_chars(name.data(), name.data() + name.size(), number);
    if (problem != std::errc{} || *end != '\0' || !equivalent(path.parent_path(), "/proc/self/fd", missing))
      return std::nullopt;
    return number;
  }

  /// Shares the descriptor's position, so that the output follows what the file holds.
  void use_descriptor(int number) {
    // An inherited descriptor is never close-on-exec, and the library's own always are.
    if (::fcntl(number, F_GETFD) != 0) fail(EBADF);
    const auto file = file_facts::of(number);
    refuse_own_input(file);
    is_standard_output_ = file && file->is(file_facts::of(STDOUT_FILENO));
    // comm-run copies a rank's standard output to its own.
    if (is_standard_output_ && S_ISFIFO(file->st_mode) && std::getenv("COMM_LAUNCHER") != nullptr)
      refuse_own_input(file_facts::of("/proc/" + std::to_string(::getppid()) + "/fd/1"));
    fd_ = checked(::fcntl(number, F_DUPFD_CLOEXEC, 0));
  }

  /// Not even `force` allows this, because the program would read what it has written.
  void refuse_own_input(const std::optional<file_facts>& file) const {
    if (file && file->is(options_.input))
      throw comm::error{comm::errc::invalid_argument, "cannot write " + name_ + ": it is the input"};
  }

  void check_replacement(const std::optional<file_facts>& old) const {
    if (!old) return;
    if (!options_.force && old->is(options_.input)) refuse("it is the input");
    if (!options_.force && !target_.native().ends_with(options_.extension))
      refuse((is_symlink(std::filesystem::path{name_}) ? "it links to a file that does not end in "
                                                       : "it does not end in ") +
             options_.extension);
    checked(::access(name_.c_str(), W_OK));
  }

  [[noreturn]] void refuse(const std::string& why) const {
    throw comm::error{comm::errc::already_exists, "will not replace " + name_ + ": " + why + " (use --force)"};
  }

  void open_temporary(const std::optional<file_facts>& old) {
    const bool inherits = old || options_.input;
    const mode_t mode = inherits ? S_IRUSR | S_IWUSR : DEFFILEMODE;
    if (::access("/proc/self/fd", X_OK) == 0) {
      fd_ = ::open(target_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
      if (fd_ < 0 && errno != EOPNOTSUPP && errno != EISDIR) fail();
    }
    // Some file systems, such as NFS, do not support O_TMPFILE.
    if (fd_ < 0) {
      const std::string name = spare_name();
      fd_ = checked(::open(name.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode));
      temporary_ = name;
    }
    if (inherits) inherit_permissions(fd_, old, options_.input);
  }

  [[nodiscard]] std::string spare_name() const {
    return target_.parent_path() / (".partial-" + std::to_string(std::random_device{}()));
  }

  int checked(int result) const {  // NOLINT(modernize-use-nodiscard): most calls give only success
    if (result < 0) fail();
    return result;
  }

  [[noreturn]] void fail(int number = errno) const {
    const std::string cause = std::generic_category().message(number);
    throw comm::error{comm::errc::system,
                      "cannot write " + (name_.empty() ? "a file with no name" : name_) + ": " + cause};
  }

  std::string name_;
  output_options options_;
  /// Empty if the output is written directly.
  std::filesystem::path target_;
  /// The file's temporary name before `commit`. Empty while it is unnamed.
  std::string temporary_;
  int fd_ = -1;
  bool is_standard_output_ = false;
};

}  // namespace app
