#include "tests/launch/mock_yama.hpp"

#include <linux/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

namespace {

unsigned long named = 0;

}  // namespace

void comm::test::mock_yama::admit_any() {
  named = PR_SET_PTRACER_ANY;
}

std::string comm::test::mock_yama::ptracer() {
  if (named == 0) return "nobody";
  return named == PR_SET_PTRACER_ANY ? "anybody" : std::to_string(named);
}

extern "C" int prctl(int option, unsigned long first, unsigned long second, unsigned long third, unsigned long fourth) {
  if (option != PR_SET_PTRACER) return static_cast<int>(::syscall(SYS_prctl, option, first, second, third, fourth));
  named = first;
  return 0;
}

extern "C" ssize_t process_vm_readv(pid_t pid, const void* here, unsigned long here_count, const void* there,
                                    unsigned long there_count, unsigned long flags) {
  if (named == PR_SET_PTRACER_ANY)
    return ::syscall(SYS_process_vm_readv, pid, here, here_count, there, there_count, flags);
  errno = EPERM;
  return -1;
}
