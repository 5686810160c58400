// An output file that is replaced atomically.
#pragma once

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <random>
#include <span>
#include <string>
#include <system_error>
#include <utility>

#include <comm/status.hpp>

namespace app {

/// Writes to an unnamed file in the target's folder, which `commit` moves over the target. A run that fails or is
/// killed leaves nothing behind, and an existing file unchanged. Standard output (`-`), devices and pipes are written
/// directly. Every failure throws `comm::error`.
class output_file {
public:
  explicit output_file(std::string path) : name_{std::move(path)} {
    if (name_ == "-") {
      name_ = "standard output";
      fd_ = checked(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
      return;
    }
    struct stat old {};
    const bool exists = ::stat(name_.c_str(), &old) == 0;
    if (!exists && (errno != ENOENT || name_.empty())) fail();
    if (exists && !S_ISREG(old.st_mode)) {
      fd_ = checked(::open(name_.c_str(), O_WRONLY | O_CLOEXEC));
      return;
    }
    if (exists) checked(::access(name_.c_str(), W_OK));
    target_ = behind_links(name_);
    open_temporary();
    if (exists) ::fchmod(fd_, old.st_mode & ACCESSPERMS);  // some file systems have no modes
  }
  output_file(const output_file&) = delete;
  output_file& operator=(const output_file&) = delete;
  ~output_file() {
    if (fd_ >= 0) ::close(fd_);
    if (!temporary_.empty()) ::unlink(temporary_.c_str());
  }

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
  /// Follows symbolic links. `stat` has already rejected a loop.
  static std::filesystem::path behind_links(const std::string& name) {
    std::error_code no_link;
    std::filesystem::path path = std::filesystem::path{"."} / name;
    for (auto next = read_symlink(path, no_link); !no_link; next = read_symlink(path, no_link))
      path = path.parent_path() / next;
    return path;
  }

  void open_temporary() {
    if (::access("/proc/self/fd", X_OK) == 0) {
      fd_ = ::open(target_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, DEFFILEMODE);
      if (fd_ >= 0) return;
      if (errno != EOPNOTSUPP && errno != EISDIR) fail();
    }
    // Some file systems, such as NFS, do not support O_TMPFILE.
    const std::string name = spare_name();
    fd_ = checked(::open(name.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, DEFFILEMODE));
    temporary_ = name;
  }

  [[nodiscard]] std::string spare_name() const {
    return target_.parent_path() / (".partial-" + std::to_string(std::random_device{}()));
  }

  int checked(int result) const {  // NOLINT(modernize-use-nodiscard): most calls give only success
    if (result < 0) fail();
    return result;
  }

  [[noreturn]] void fail() const {
    const std::string cause = std::generic_category().message(errno);
    throw comm::error{comm::errc::system,
                      "cannot write " + (name_.empty() ? "a file with no name" : name_) + ": " + cause};
  }

  std::string name_;
  /// Empty if the output is written directly.
  std::filesystem::path target_;
  /// The file's temporary name before `commit`. Empty while it is unnamed.
  std::string temporary_;
  int fd_ = -1;
};

}  // namespace app
