#include "libcomm/launch/spawn.hpp"

#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

namespace comm::detail::launcher {
namespace {

std::vector<char*> null_terminated(const std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (const auto& text : texts) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

struct child_work {
  const spawn_request& request;
  const lifeline& line;
  std::vector<char*> arguments;
  std::vector<char*> environment;
  int failure_pipe;
};

/// Runs after `vfork`, in the launcher's memory, so it only makes system calls.
[[noreturn]] void become_rank(const child_work& work) {
  ::setpgid(0, 0);
  work.line.tie(-::getpid());
  for (int fd = 0; fd < 3; ++fd) ::dup2(work.request.streams[fd], fd);
  ::fcntl(work.request.inherited, F_SETFD, 0);
  if (work.request.cpus != nullptr) ::sched_setaffinity(0, sizeof(cpu_set_t), work.request.cpus);
  // Restore the default actions. Shells start background jobs with some of these signals ignored, and ranks must
  // receive the ones that the launcher forwards.
  const struct sigaction by_default {};
  for (const int number : {SIGINT, SIGQUIT, SIGTERM, SIGPIPE}) ::sigaction(number, &by_default, nullptr);
  const sigset_t none{};
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  ::execvpe(work.arguments[0], work.arguments.data(), work.environment.data());
  const int failure = errno;
  [[maybe_unused]] const auto ignored = ::write(work.failure_pipe, &failure, sizeof failure);
  ::_exit(127);
}

[[gnu::noinline]] int start_child(const child_work& work) {
  // posix_spawn could not tie the lifeline before the program runs, and fork copies the page tables for nothing.
  const int pid = ::vfork();        // NOLINT(*-vfork)
  if (pid == 0) become_rank(work);  // NOLINT(*.Vfork)
  return pid;
}

}  // namespace

pipe_ends make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) system_failure("make a pipe").check();
  return {descriptor{ends[0]}, descriptor{ends[1]}};
}

lifeline::lifeline() : pipe_{make_pipe()} {
  for (const int end : {pipe_.reader.get(), pipe_.writer.get()})
    if (::fcntl(end, F_SETSIG, SIGKILL) != 0 || ::fcntl(end, F_SETFL, O_ASYNC) != 0)
      system_failure("make a lifeline").check();
}

void lifeline::tie(int victim) const noexcept {
  ::fcntl(pipe_.reader.get(), F_SETOWN, victim);
  ::fcntl(pipe_.writer.get(), F_SETOWN, victim);
}

spawn_result spawn(const spawn_request& request, const lifeline& line) {
  auto failures = make_pipe();
  spawn_result result{start_child(
      {request, line, null_terminated(request.command), null_terminated(request.environment), failures.writer.get()})};
  if (result.pid < 0 && errno == EAGAIN)
    throw error{errc::exhausted, "cannot start a rank: the limit on processes is used up (raise it with ulimit -u)"};
  if (result.pid < 0) system_failure("start a rank").check();
  failures.writer.reset();
  if (::read(failures.reader.get(), &result.failure, sizeof result.failure) > 0) ::waitpid(result.pid, nullptr, 0);
  return result;
}

}  // namespace comm::detail::launcher
