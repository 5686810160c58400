// A rank for a plain `main`. See docs/embedding.md.
#pragma once

#include <functional>
#include <optional>

#include <comm/startup.hpp>
#include <comm/team.hpp>
#include <comm/worker.hpp>

namespace caf {
class actor_system;
}

namespace comm {

namespace detail {
class process_rank;
class type_table;
}  // namespace detail

/// Users' types for libcomm's own codec; `comm::types<Blocks...>()` makes one.
using type_list = std::function<void(detail::type_table&)>;

/// For the constructor of `comm::job`.
struct job_options {
  /// The default is `settings::from_environment()`.
  std::optional<settings> config{};
  /// The default is to ask the launcher that the environment shows.
  std::optional<startup> start{};
  /// Gives the loop a thread, so that data moves while the application computes and any thread may use the team.
  /// Otherwise the application turns it, inside `test` and `wait`, from one thread at a time.
  bool own_thread = false;
  /// The application's actor system, whose actors can then talk to other ranks. It implies `own_thread`, and must
  /// outlive the job.
  caf::actor_system* system = nullptr;
  /// The types that the system's actors send between ranks.
  type_list types{};
};

/// Makes this process a rank, with no root actor. Without a launcher it is a job of one rank. One thread makes,
/// finishes and destroys it; `job_options::own_thread` says which may use it meanwhile.
///
/// Two things end the process with status 1, and run no destructor: actors that have not exited `COMM_SHUTDOWN_TIMEOUT`
/// after they were told to, and an uncaught lack of memory or threads. For the second a job installs a terminate
/// handler, which passes all else to the one before it.
class job {
public:
  /// Waits for all ranks to start. Throws `comm::error`.
  explicit job(const job_options& options = {});
  /// The arguments stay the application's.
  job(int /*argc*/, char** /*argv*/, const job_options& options = {}) : job{options} {}
  job(const job&) = delete;
  job& operator=(const job&) = delete;
  /// Calls `finish` if that has not been done, unless an exception is passing: the others then see this rank die. If
  /// that call fails, a process that would have exited with 0 exits with 1.
  ~job();

  /// All ranks.
  [[nodiscard]] comm::team team() const noexcept;
  /// The rank's worker, whose peers 0 to `size() - 1` are the ranks. A job with its own thread cannot be turned.
  [[nodiscard]] comm::worker& worker() const noexcept;

  /// Serves the other ranks until all have finished or died. Fails if the job was aborted, or its end ran out of
  /// time. Operations that are still pending fail with `errc::closed`. Calling it again gives the same outcome.
  /// Throws `errc::would_deadlock` in a callback.
  status finish();

private:
  std::unique_ptr<detail::process_rank> rank_;
  int exceptions_at_start_;
};

}  // namespace comm
