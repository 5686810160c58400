// With LIBCOMM_TEST_SKEW set, the wall clock is 3 s ahead of that of the rank which began the file in COMM_TRACE.
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <ctime>

extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {  // NOLINT(readability-inconsistent-*)
  const auto outcome = static_cast<int>(::syscall(SYS_clock_gettime, clock, time));
  if (clock != CLOCK_REALTIME || std::getenv("LIBCOMM_TEST_SKEW") == nullptr) return outcome;
  const char* trace = std::getenv("COMM_TRACE");
  if (struct stat facts{}; trace != nullptr && ::stat(trace, &facts) == 0 && facts.st_size != 0) time->tv_sec += 3;
  return outcome;
}
