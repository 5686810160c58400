#include "libcomm/os/exhaustion.hpp"

#include <sys/eventfd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <system_error>

namespace comm::detail {
namespace {

constexpr const char* no_memory = "out of memory";

/// Describes the exhausted resource, or gives null for any other exception. It does not allocate.
const char* lack_in(const std::exception& problem) noexcept {
  if (dynamic_cast<const std::bad_alloc*>(&problem) != nullptr) return no_memory;
  if (const auto* own = dynamic_cast<const error*>(&problem))
    return own->code() == errc::exhausted ? own->what() : nullptr;
  // std::thread reports a failed start only as a bare EAGAIN.
  if (dynamic_cast<const std::system_error*>(&problem) != nullptr &&
      std::strcmp(problem.what(), std::strerror(EAGAIN)) == 0)
    return "cannot start a thread: out of memory or processes (see ulimit -v and ulimit -u)";
  return nullptr;
}

[[noreturn]] void exit_for(const char* lack) noexcept {
  const char* rank = std::getenv("COMM_RANK");
  std::fprintf(stderr, "%s%s: %s\n", rank != nullptr ? "rank " : "", rank != nullptr ? rank : "libcomm", lack);
  std::fflush(stdout);
  std::_Exit(1);
}

void exit_if_terminating_for_lack() noexcept {
  if (std::current_exception() == nullptr) {
    // Before version 14, GCC may not say which exception has hit a noexcept function.
    if (std::uncaught_exceptions() != 0 && errno == ENOMEM) exit_for(no_memory);
    return;
  }
  try {
    throw;
  } catch (const std::exception& problem) {
    exit_if_exhausted(problem);
  } catch (...) {
    return;
  }
}

}  // namespace

status status_of(const std::exception& problem, errc otherwise) {
  const char* lack = lack_in(problem);
  return lack != nullptr ? status{errc::exhausted, lack} : status{otherwise, problem.what()};
}

void exit_if_exhausted(const std::exception& problem) noexcept {
  if (const char* lack = lack_in(problem)) exit_for(lack);
}

void exit_on_uncaught_exhaustion() {
  static const std::terminate_handler previous = std::set_terminate([] {
    exit_if_terminating_for_lack();
    previous();
  });
}

descriptor reserve_descriptor() noexcept {
  return descriptor{::eventfd(0, EFD_CLOEXEC)};
}

}  // namespace comm::detail
