#include "libcomm/launch/supervisor.hpp"

#include <sys/wait.h>

#include <algorithm>

#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/launch/child_environment.hpp"
#include "libcomm/launch/failure_log.hpp"
#include "libcomm/launch/job_streams.hpp"
#include "libcomm/launch/launch_server.hpp"
#include "libcomm/launch/rank_starter.hpp"
#include "libcomm/launch/rank_stopper.hpp"
#include "libcomm/launch/signals.hpp"
#include "libcomm/units.hpp"

namespace comm::detail::launcher {
namespace {

using namespace std::chrono_literals;

/// How long a wrapper has to exit after its program has died.
constexpr auto wrapper_timeout = 2s;

class supervisor final : descriptor_listener {
public:
  supervisor(const launch_plan& plan, int size)
      : plan_{plan}, failures_{size}, ranks_(size), server_{loop_, plan, size, server_callbacks()} {
    loop_.descriptors.watch(signals_.fd(), EPOLLIN, *this);
  }

  int run() {
    if (const status settings = check_settings(); !settings.ok()) {
      failures_.add({.text = settings.message()});
      finish_output();
      return failures_.exit_code();
    }
    if (plan_.timeout && parse_number<int>(folded(variable("COMM_HOLD").value_or(""))))
      print_line("the timeout is suspended, because COMM_HOLD is set");
    else if (plan_.timeout)
      loop_.after(*plan_.timeout, [this] { on_timeout(); });
    start_ranks();
    while (running_ != 0) loop_.run_once();
    finish_output();
    if (failures_.exit_code() == 0)
      for (const auto& rank : ranks_) rank.processes->release();
    return failures_.exit_code();
  }

private:
  launch_server::callbacks server_callbacks() {
    return {.admit = [this](int rank, int pid) { return admit(rank, pid); },
            .exiting = [this](int rank) { failures_.announced_exit(rank); },
            .left =
                [this](int rank) {
                  if (!interrupted_) failures_.departed(rank);
                },
            .aborted = [this](int rank, const abort_notice& notice) { on_abort(rank, notice); },
            .start_failed = [this](const auto& ranks, const status& why) { on_failed_start(ranks, why); },
            .may_restart = [this] { return may_restart(); },
            .put_out = [this](int rank) { on_put_out(rank); }};
  }

  void print_line(const std::string& text) { streams_.print_line("comm-run: " + text); }

  void start_ranks() {
    for (int rank = 0; rank < std::ssize(ranks_); ++rank)
      if (auto problem = start_rank(rank)) {
        failures_.add(std::move(*problem));
        return stopper_.kill_ranks();
      }
    all_started_ = true;
  }

  std::optional<failure> start_rank(int rank) {
    auto& processes = *ranks_[rank].processes;
    auto problem = starter_.start(rank, server_.uri_for(rank), processes);
    if (plan_.restarts == 0) streams_.release_input();
    if (problem) return problem;
    rank_of_child_[processes.child()] = rank;
    ++running_;
    return std::nullopt;
  }

  [[nodiscard]] bool may_restart() const {
    return restarts_ < plan_.restarts && !stopper_.is_ending() && !aborted_ && !interrupted_ && !output_broken_;
  }
  /// A rank whose start was refused would only be refused again.
  [[nodiscard]] bool may_restart(int rank) const { return may_restart() && !server_.was_refused(rank); }

  void restart(const failure& cause) {
    const int rank = cause.rank;
    print_line(cause.text + "; starting it again (restart " + std::to_string(++restarts_) + " of " +
               std::to_string(plan_.restarts) + ")");
    loop_.descriptors.unwatch(ranks_[rank].processes->wrapped_exit());
    // The end of the old lifeline kills what is left of the process group.
    ranks_[rank] = {};
    server_.rank_restarts(rank);
    failures_.returned(rank);
    if (auto problem = start_rank(rank)) {
      ranks_[rank].finished = true;
      blame(std::move(*problem));
      retire(rank, "could not be started again");
    }
  }

  /// Calls `action` after `delay`, unless this run of the rank has ended or been dismissed by then.
  void if_still_running(int rank, duration delay, std::function<void()> action) {
    loop_.after(delay, [this, rank, run = server_.restarts_of(rank), action = std::move(action)] {
      if (run == server_.restarts_of(rank) && !ranks_[rank].finished && !ranks_[rank].dismissed) action();
    });
  }

  void kill_rank(int rank, std::string reason) {
    ranks_[rank].kill_reason = std::move(reason);
    ranks_[rank].processes->signal(SIGKILL);
  }

  void on_put_out(int rank) {
    // A rank whose channel has closed is probably ending by itself, and its own status says more.
    if_still_running(rank, server_.is_connected(rank) ? 0ms : grace_period, [this, rank] {
      if (!ranks_[rank].is_aborting) kill_rank(rank, name_ranks({rank}) + " was killed, because the job put it out");
    });
  }

  bool admit(int rank, int pid) {
    auto& processes = *ranks_[rank].processes;
    if (ranks_[rank].finished) return false;
    loop_.descriptors.unwatch(processes.wrapped_exit());
    const bool admitted = processes.admit(pid);
    if (processes.wrapped_exit() >= 0) loop_.descriptors.watch(processes.wrapped_exit(), EPOLLIN, *this);
    if (admitted && !server_.owes_goodbye(rank)) failures_.returned(rank);
    return admitted;
  }

  void on_ready(int fd, std::uint32_t /*events*/) override {
    if (fd == signals_.fd()) {
      while (const auto info = signals_.next()) on_signal(*info);
      return;
    }
    for (int rank = 0; rank < std::ssize(ranks_); ++rank)
      if (ranks_[rank].processes->wrapped_exit() == fd) return on_wrapped_exit(rank);
  }

  void on_signal(const signalfd_siginfo& info) {
    switch (const int number = static_cast<int>(info.ssi_signo)) {
      case SIGCHLD:
        // SIGCHLDs coalesce, and the one delivered names the child that exited first.
        reap(static_cast<int>(info.ssi_pid));
        while (reap(-1)) {
        }
        break;
      case SIGINT:
      case SIGTERM:
      case SIGQUIT:
      case SIGHUP: on_interrupt(number); break;
      case SIGUSR1:
      case SIGUSR2: stopper_.signal_ranks(number); break;
      case SIGWINCH: on_resize(); break;
      case SIGTSTP:
        stopper_.signal_ranks(SIGSTOP);
        ::raise(SIGSTOP);
        stopper_.signal_ranks(SIGCONT);
        break;
      default: break;
    }
  }

  void on_resize() {
    streams_.resize();
    stopper_.signal_ranks(SIGWINCH);
  }

  bool reap(int wanted) {
    int wait_status = 0;
    const int pid = ::waitpid(wanted, &wait_status, WNOHANG | WUNTRACED);
    if (pid > 0 && WIFSTOPPED(wait_status)) {
      on_stopped(pid, WSTOPSIG(wait_status));
      return true;
    }
    if (const auto child = rank_of_child_.extract(pid)) {
      ranks_[child.mapped()].processes->reaped(wait_status);
      // Kill the program of a failed wrapper, unless we sent a signal that the program may still be handling.
      if (wait_status != 0 && !stopper_.has_sent_any()) ranks_[child.mapped()].processes->signal(SIGKILL);
      finish_if_ended(child.mapped());
    }
    return pid > 0;
  }

  /// Only SIGTTIN and SIGTTOU are errors. Other stops come from the user, who resumes the rank.
  void on_stopped(int pid, int number) {
    const auto child = rank_of_child_.find(pid);
    if (child == rank_of_child_.end() || (number != SIGTTIN && number != SIGTTOU)) return;
    const int rank = child->second;
    fail_job(
        {rank, name_ranks({rank}) + " tried to use the terminal, which ranks reach only by their standard streams"},
        0s);
  }

  void on_wrapped_exit(int rank) {
    const auto& processes = *ranks_[rank].processes;
    if (processes.wrapped_running()) return;
    loop_.descriptors.unwatch(processes.wrapped_exit());
    server_.drain(rank);
    if (!processes.running()) return finish_if_ended(rank);
    if (!server_.owes_goodbye(rank)) return;
    if (!interrupted_) failures_.departed(rank);
    server_.rank_left(rank, "ended");
    if_still_running(rank, wrapper_timeout, [this, rank] {
      auto text = name_ranks({rank}) + " ended without leaving the job, though its wrapper still runs";
      if (may_restart(rank)) return kill_rank(rank, std::move(text));
      blame({rank, std::move(text)});
    });
  }

  void finish_if_ended(int rank) {
    auto& state = ranks_[rank];
    if (state.finished || state.processes->running()) return;
    server_.drain(rank);
    state.finished = true;
    --running_;
    const int wait_status = state.processes->wait_status().value_or(0);
    if (auto what = failure_of(rank, wait_status)) {
      // A program that has seen its job through, and then chooses its status, would only do all that again.
      const bool is_verdict = server_.has_finished(rank) && !server_.owes_goodbye(rank) && WIFEXITED(wait_status) &&
                              state.processes->wrapped_exit() < 0;
      if (may_restart(rank) && !is_verdict) return restart(*what);
      judge(std::move(*what), wait_status);
    }
    retire(rank, describe_end(wait_status));
  }

  /// The rank has ended for good.
  void retire(int rank, const std::string& how) {
    failures_.departed(rank);
    server_.rank_ended(rank, how);
    if (rank == 0) streams_.release_input();
  }

  [[nodiscard]] std::optional<failure> failure_of(int rank, int wait_status) const {
    if (wait_status == 0 && !server_.owes_goodbye(rank)) return std::nullopt;
    auto what = wait_status != 0 ? failure_from(rank, wait_status)
                                 : failure{rank, name_ranks({rank}) + " exited with status 0 without leaving the job"};
    what.joined = server_.has_joined(rank);
    if (!ranks_[rank].kill_reason.empty() && what.exit_code == 128 + SIGKILL) {
      what.text = ranks_[rank].kill_reason;
      what.wait_status = 0;
    }
    return what;
  }

  /// Blames the rank, unless the launcher caused its end.
  void judge(failure what, int wait_status) {
    const int rank = what.rank;
    // A wrapper turns its program's death by a signal into this exit code.
    const int signal = what.exit_code - 128;
    if (interrupted_ == signal) return blame_interruption();
    what.announced =
        failures_.has_announced_exit(rank) && WIFEXITED(wait_status) && wait_status != 0 && !stopper_.has_sent(signal);
    if (what.announced) return blame(std::move(what));
    if (ranks_[rank].dismissed && (stopper_.has_sent(signal) || !what.spontaneous)) return;
    if (stopper_.has_sent(signal)) {
      if (server_.owes_goodbye(rank)) blame({rank, name_ranks({rank}) + " dropped out of the job but did not exit"});
      return;
    }
    if (signal == SIGPIPE && output_broken_) return stopper_.end_job(0s);
    blame(std::move(what));
  }

  void blame(failure what) {
    const bool joined = what.joined;
    failures_.add(std::move(what));
    if (!plan_.keep_going) return stopper_.end_job(grace_period);
    // What stops one rank from joining, such as a bad flag, often stops all. They then share one line.
    if (!joined) return loop_.after(grace_period, [this] { report(); });
    // Delay the report if a rank has dropped out but not exited yet, because it may be the first cause.
    for (int rank = 0; rank < std::ssize(ranks_); ++rank)
      if (!ranks_[rank].finished && failures_.has_departed(rank) && server_.owes_goodbye(rank))
        return loop_.after(grace_period, [this] { report(); });
    report();
  }

  /// Records the failure and ends the job, even with --keep-going.
  void fail_job(failure what, duration delay) {
    failures_.add(std::move(what));
    stopper_.end_job(delay);
  }

  void report() {
    for (const auto& line : failures_.take_unreported()) print_line(line);
  }

  void on_abort(int rank, const abort_notice& notice) {
    aborted_ = true;
    if (ranks_[rank].dismissed || std::exchange(ranks_[rank].is_aborting, true)) return;
    if (notice.is_origin != 0) fail_job({rank, name_ranks({rank}) + " aborted the job with status 1"}, grace_period);
    loop_.after(std::max<duration>(notice.limit, grace_period), [this, rank] { stopper_.kill_aborting_rank(rank); });
  }

  void on_failed_start(const std::vector<int>& culprits, const status& why) {
    if (stopper_.has_sent_any()) return;
    if (why.code() == errc::timed_out) return fail_job({.text = why.message()}, grace_period);
    // A rank that is still running is checked when it exits.
    if (const int rank = culprits.front(); ranks_[rank].finished) blame({rank, why.message()});
  }

  void on_timeout() {
    std::vector<int> unfinished;
    for (int rank = 0; rank < std::ssize(ranks_); ++rank)
      if (!ranks_[rank].finished && ranks_[rank].processes->child() > 0) unfinished.push_back(rank);
    const auto culprit = unfinished.empty() ? "the output" : name_ranks(unfinished);
    fail_job(
        {.text = culprit + " had not ended at the timeout of " + format_duration(*plan_.timeout), .exit_code = 124},
        0s);
    // It ends the time that an abort has left the ranks too.
    for (int rank = 0; rank < std::ssize(ranks_); ++rank)
      if (ranks_[rank].is_aborting) stopper_.kill_aborting_rank(rank);
    streams_.hurry();
  }

  void on_broken(const std::string& stream, int number) {
    output_broken_ = true;
    // EPIPE prints no message, as in a shell pipeline. The ranks get SIGPIPE on their next write.
    if (number == EPIPE)
      failures_.add({.exit_code = 128 + SIGPIPE});
    else
      fail_job({.text = system_failure("write to standard " + stream, number).message()}, 0s);
  }

  void on_interrupt(int number) {
    if (!interrupted_ && !stopper_.is_ending() && running_ != 0) {
      interrupted_ = number;
      return stopper_.ask_ranks_to_end(number);
    }
    if (!interrupted_) interrupted_ = number;
    blame_interruption();
    stopper_.kill_ranks();
    streams_.hurry();
  }

  void blame_interruption() {
    if (std::exchange(interruption_blamed_, true)) return;
    failures_.add(
        {.text = "the job was interrupted by " + describe_signal(*interrupted_), .exit_code = 128 + *interrupted_});
    streams_.hurry();
  }

  void finish_output() {
    streams_.drain();
    report();
    if (const auto lost = failures_.failed_ranks(); plan_.keep_going && all_started_ && !lost.empty())
      print_line("lost " + name_ranks(lost) + " of " + std::to_string(ranks_.size()));
    streams_.flush();
  }

  const launch_plan& plan_;
  signal_inbox signals_;
  event_loop loop_;
  failure_log failures_;
  std::vector<rank_state> ranks_;
  rank_stopper stopper_{loop_, ranks_, failures_};
  launch_server server_;
  job_streams streams_{loop_, [this](const std::string& stream, int number) { on_broken(stream, number); }};
  rank_starter starter_{plan_, streams_, server_.shared_socket()};
  std::unordered_map<int, int> rank_of_child_;
  int running_ = 0;
  int restarts_ = 0;
  std::optional<int> interrupted_;
  bool interruption_blamed_ = false;
  bool all_started_ = false;
  bool aborted_ = false;
  bool output_broken_ = false;
};

}  // namespace

int supervise(const launch_plan& plan, int size) {
  return supervisor{plan, size}.run();
}

}  // namespace comm::detail::launcher
