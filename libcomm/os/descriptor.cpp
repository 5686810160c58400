#include "libcomm/os/descriptor.hpp"

#include <sys/resource.h>

#include <system_error>

namespace comm::detail {

status system_failure(std::string_view action, int number) {
  const std::string start = "cannot " + std::string{action} + ": ";
  const std::string reason = std::generic_category().message(number);
  switch (number) {
    case EMFILE:
    case ETOOMANYREFS: {
      rlimit limit{};
      ::getrlimit(RLIMIT_NOFILE, &limit);
      return {errc::exhausted, start + "the limit of " + std::to_string(limit.rlim_cur) +
                                   " open descriptors is used up (raise it with ulimit -n)"};
    }
    case ENFILE: return {errc::exhausted, start + "the system is out of descriptors (see fs.file-max)"};
    case ENOMEM:
    case ENOBUFS: return {errc::exhausted, start + "out of memory"};
    case ENOSPC:
    case EDQUOT: return {errc::exhausted, start + reason};
    case EPERM:
    case EACCES: return {errc::refused, start + reason};
    case ENOENT: return {errc::not_found, start + reason};
    case EEXIST: return {errc::already_exists, start + reason};
    default: return {errc::system, start + reason};
  }
}

descriptor checked_descriptor(int fd, std::string_view action) {
  if (fd < 0) system_failure(action).check();
  return descriptor{fd};
}

}  // namespace comm::detail
