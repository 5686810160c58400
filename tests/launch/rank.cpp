// A rank without CAF. Each argument is a step, done in order; "2/STEP" is for rank 2 alone.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/wait.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

#include <csignal>
#include <functional>
#include <iostream>
#include <map>

#include <comm/report.hpp>

#include "libcomm/bootstrap/bootstrap.hpp"
#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/os/descriptor.hpp"
#include "libcomm/os/ptracer.hpp"
#include "tests/launch/mock_yama.hpp"

namespace {

using namespace comm;
using namespace comm::detail;

/// Records differ in length and content, and rank 0's is empty unless `scale` is large.
bytes record_of(int rank, std::size_t scale) {
  bytes record(scale * rank + scale / 100);
  for (std::size_t i = 0; i < record.size(); ++i) record[i] = static_cast<std::byte>(i * 7 + rank);
  return record;
}

#ifdef WITH_MPI
startup mpi_means() {
  startup means;
  MPI_Comm_rank(MPI_COMM_WORLD, &means.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &means.size);
  means.allgather = [](std::span<const std::byte> mine, std::span<std::byte> all) {
    const int count = static_cast<int>(mine.size());
    MPI_Allgather(mine.data(), count, MPI_BYTE, all.data(), count, MPI_BYTE, MPI_COMM_WORLD);
  };
  return means;
}
#endif

class performer {
public:
  [[nodiscard]] std::string rank() const {
    for (const char* name : {"COMM_RANK", "PMIX_RANK", "PMI_RANK"})
      if (const auto value = variable(name); value && !job_) return *value;
    return std::to_string(job_ ? job_->where().rank : 0);
  }

  void perform(const std::string& step, const std::string& value) {
    const int number = parse_number<int>(value).value_or(0);
    const std::map<std::string, std::function<void()>> steps{
        {"join", [&] { job_ = make_bootstrap(settings::from_environment()); }},
#ifdef WITH_MPI
        {"mpi-init", [&] { MPI_Init(nullptr, nullptr); }},
        {"mpi-join", [&] { job_ = make_bootstrap(mpi_means()); }},
        {"mpi-finalize", [&] { MPI_Finalize(); }},
#endif
        {"exchange", [&] { exchange(number == 0 ? 3 : number); }},
        {"show", [&] { show(); }},
        {"admit-any", [&] { test::mock_yama::admit_any(); }},
        {"name-ptracer", [&] { name_ptracer(); }},
        {"ptracer", [&] { say("names " + test::mock_yama::ptracer()); }},
        {"announce-exit", [&] { job_->announce_exit(); }},
        {"goodbye", [&] { job_->goodbye(); }},
        {"drop", [&] { job_.reset(); }},
        {"abort", [&] { job_->abort(abort_role::origin); }},
        {"hear-abort", [&] { job_->abort(abort_role::follower); }},
        {"exit", [&] { ::_exit(number); }},
        {"raise", [&] { ::raise(number); }},
        {"pid", [&] { say("pid " + std::to_string(::getpid())); }},
        {"block", [&] { ::sigprocmask(SIG_BLOCK, &only(number), nullptr); }},
        {"await", [&] { say("got signal " + std::to_string(::sigwaitinfo(&only(number), nullptr))); }},
        {"line", [&] { std::cin.ignore(4096, '\n'); }},
        {"puts", [&] { std::puts(value.c_str()); }},
        {"ask", [&] { ask(value); }},
        {"report", [&] { report_once(value); }},
        {"spin", [&] { spin(); }},
        {"pause", [&] { ::pause(); }},
        {"system", [&] { say("child gave " + std::to_string(std::system(value.c_str()))); }},
        {"lock", [&] { lock(value); }},
        {"forked-goodbye", [&] { forked_goodbye(); }},
    };
    steps.at(step)();
  }

private:
  void say(const std::string& text) const {
    std::cout << "rank " + rank() + " " + text + "\n" << std::flush;
  }

  const sigset_t& only(int number) {
    ::sigemptyset(&signals_);
    ::sigaddset(&signals_, number);
    return signals_;
  }

  void exchange(std::size_t scale) {
    const auto& where = job_->where();
    std::vector<bytes> expected(where.size);
    for (int other = 0; other < where.size; ++other) expected[other] = record_of(other, scale);
    if (job_->exchange(expected[where.rank]) != expected) throw error{errc::mismatch, "the records are wrong"};
  }

  void show() const {
    const auto& where = job_->where();
    say("of " + std::to_string(where.size) + " local " + std::to_string(where.local_rank) + " of " +
        std::to_string(where.local_size) + " by " + where.launcher + " cpus " + std::to_string(where.local_cpus) +
        " key " + to_hex(where.job_key));
  }

  /// Leaves all flushing to the C library.
  static void ask(const std::string& prompt) {
    std::fputs(prompt.c_str(), stdout);
    std::array<char, 80> answer{};
    if (std::fgets(answer.data(), answer.size(), stdin) != nullptr) std::printf("got %s", answer.data());
  }

  /// Busy, and deaf to every signal that can be blocked.
  void spin() {
    ::sigfillset(&signals_);
    ::sigprocmask(SIG_BLOCK, &signals_, nullptr);
    say("spins as " + std::to_string(::getpid()));
    for (const auto start = std::time(nullptr); std::time(nullptr) < start + 120;) ::sched_yield();
  }

  /// Holds the lock until the process ends, so another rank's `lock` waits for this rank's death.
  static void lock(const std::string& path) {
    if (::flock(::open(path.c_str(), O_RDONLY | O_CREAT, 0600), LOCK_EX) != 0) system_failure("lock " + path).check();
  }

  void forked_goodbye() {
    if (::fork() == 0) {
      job_->goodbye();
      ::_exit(0);
    }
    ::wait(nullptr);
  }

  std::unique_ptr<bootstrap> job_;
  sigset_t signals_{};
};

}  // namespace

int main(int argc, char** argv) {
  performer self;
  try {
    for (std::string step : std::span{argv + 1, argv + argc}) {
      if (const auto slash = step.find('/'); parse_number<int>(step.substr(0, slash))) {
        if (step.substr(0, slash) != self.rank()) continue;
        step.erase(0, slash + 1);
      }
      const auto equals = step.find('=');
      self.perform(step.substr(0, equals), equals == std::string::npos ? "" : step.substr(equals + 1));
    }
  } catch (const std::exception& failure) {
    std::cerr << "start failed: " + std::string{failure.what()} + "\n";
    return 9;
  }
}
