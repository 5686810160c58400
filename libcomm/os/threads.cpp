#include "libcomm/os/threads.hpp"

#include <sys/syscall.h>

#include <filesystem>
#include <fstream>
#include <string>

namespace comm::detail {
namespace {

/// Empty if the thread has ended.
std::string first_word(const std::filesystem::path& file) {
  std::string word;
  std::ifstream{file} >> word;
  return word;
}

}  // namespace

thread_activity activity_of_threads(std::string_view name) {
  thread_activity found;
  std::error_code ignored;
  for (const auto& thread : std::filesystem::directory_iterator{"/proc/self/task", ignored}) {
    if (first_word(thread.path() / "comm") != name) continue;
    // The number of the system call that it is in, or "running".
    const std::string call = first_word(thread.path() / "syscall");
    if (call.empty() || call == std::to_string(SYS_futex)) continue;
    ++found.working;
    found.cpu_time += std::strtoull(first_word(thread.path() / "schedstat").c_str(), nullptr, 10);
  }
  return found;
}

}  // namespace comm::detail
