#include "libcomm/memory/shared_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>

namespace comm::detail {
namespace {

namespace ipc = boost::interprocess;

struct mappable {
  int fd;
  [[nodiscard]] ipc::mapping_handle_t get_mapping_handle() const { return {fd, false}; }
};

}  // namespace

shared_file::shared_file(descriptor fd) : fd_{std::move(fd)} {
  try {
    region_ = ipc::mapped_region{mappable{fd_.get()}, ipc::read_write};
  } catch (const ipc::interprocess_exception& problem) {
    system_failure("map shared memory", problem.get_native_error()).check();
  }
}

shared_file shared_file::create(const char* label, std::size_t size) {
  // A memfd counts as a file, and one beyond this limit would raise SIGXFSZ.
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)
    throw error{errc::exhausted, "cannot get " + std::to_string(size) +
                                     " bytes of shared memory: a file may have only " + std::to_string(limit.rlim_cur) +
                                     " (raise that with ulimit -f)"};
  auto fd = checked_descriptor(::memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING), "create shared memory");
  if (::ftruncate(fd.get(), static_cast<off_t>(size)) != 0 ||
      ::fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
    system_failure("get " + std::to_string(size) + " bytes of shared memory").check();
  return shared_file{std::move(fd)};
}

shared_file shared_file::open(descriptor fd) {
  const int seals = ::fcntl(fd.get(), F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0) throw error{errc::protocol_error, "its shared memory is not sealed"};
  return shared_file{std::move(fd)};
}

std::optional<shared_file> shared_file::open_at(file_location place, std::string_view label) try {
  // In another PID namespace the numbers may name any file, even a device. So it is looked at before it is opened.
  const std::string theirs = "/proc/" + std::to_string(place.pid) + "/fd/" + std::to_string(place.fd);
  const descriptor path{::open(theirs.c_str(), O_PATH | O_CLOEXEC)};
  if (!path) return std::nullopt;
  const std::string ours = "/proc/self/fd/" + std::to_string(path.get());
  if (std::filesystem::read_symlink(ours) != "/memfd:" + std::string{label} + " (deleted)") return std::nullopt;
  shared_file file = open(checked_descriptor(::open(ours.c_str(), O_RDWR | O_CLOEXEC), "open shared memory"));
  file.close_descriptor();
  return file;
} catch (const std::runtime_error&) {
  return std::nullopt;
}

file_location shared_file::location() const noexcept {
  return {::getpid(), fd()};
}

}  // namespace comm::detail
