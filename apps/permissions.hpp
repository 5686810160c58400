// Who may read an output file. It admits nobody whom the file that it replaces, or its input, kept out.
#pragma once

#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <string>

namespace app {

inline constexpr const char* acl_attribute = "system.posix_acl_access";

/// Read before `main`, because reading it changes it for a moment in all threads.
inline const mode_t creation_mask = [] {
  const mode_t mask = ::umask(ACCESSPERMS);
  ::umask(mask);
  return mask;
}();

struct file_facts : stat {
  /// Follows links. Gives nothing, and leaves `errno`, if the file cannot be examined.
  static std::optional<file_facts> of(const std::string& path) {
    file_facts facts{};
    if (::stat(path.c_str(), &facts) != 0) return std::nullopt;
    facts.read_acl([&](void* room, std::size_t size) { return ::getxattr(path.c_str(), acl_attribute, room, size); });
    return facts;
  }

  static std::optional<file_facts> of(int fd) {
    file_facts facts{};
    if (::fstat(fd, &facts) != 0) return std::nullopt;
    facts.read_acl([&](void* room, std::size_t size) { return ::fgetxattr(fd, acl_attribute, room, size); });
    return facts;
  }

  [[nodiscard]] bool is(const std::optional<file_facts>& other) const {
    return other && st_dev == other->st_dev && st_ino == other->st_ino;
  }
  /// False for pipes, sockets and terminals.
  [[nodiscard]] bool stores_data() const { return S_ISREG(st_mode) || S_ISBLK(st_mode); }

  /// The access control list. Empty if the mode says it all.
  std::string acl;

private:
  template <class Read>
  void read_acl(Read read) {
    acl.resize(XATTR_SIZE_MAX);
    acl.resize(std::max<ssize_t>(read(acl.data(), acl.size()), 0));
  }
};

/// The widest mode with which `file` admits nobody but its owner whom `model` keeps out.
inline mode_t widest_mode(const file_facts& file, const file_facts& model) {
  if (file.st_gid == model.st_gid && file.acl == model.acl) return S_IRWXU | model.st_mode;
  if (!model.acl.empty()) return S_IRWXU;
  const mode_t everybody = model.st_mode & model.st_mode >> 3 & S_IRWXO;
  return S_IRWXU | everybody << 3 | everybody;
}

/// Opens up `fd`, which only its owner may use so far. Where a step fails, as on a file system without owners or
/// modes, the file stays more private.
inline void inherit_permissions(int fd, const std::optional<file_facts>& old, const std::optional<file_facts>& input) {
  const gid_t group = (old ? old : input)->st_gid;
  if (!old || ::fchown(fd, old->st_uid, group) != 0) static_cast<void>(!::fchown(fd, static_cast<uid_t>(-1), group));
  const auto owned = file_facts::of(fd);
  // An access control list takes effect at once, so one that the input might narrow is not copied.
  if (old && !old->acl.empty() && !input && owned && owned->st_gid == group)
    ::fsetxattr(fd, acl_attribute, old->acl.data(), old->acl.size(), 0);
  else if (old)
    ::fremovexattr(fd, acl_attribute);
  const auto file = file_facts::of(fd);
  if (!file) return;
  mode_t mode = old ? old->st_mode & widest_mode(*file, *old) : DEFFILEMODE & ~creation_mask;
  if (input) mode &= widest_mode(*file, *input);
  ::fchmod(fd, mode & ACCESSPERMS);
}

}  // namespace app
