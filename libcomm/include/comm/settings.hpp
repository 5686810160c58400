// The settings of a rank or a worker. See docs/settings.md.
#pragma once

#include <chrono>
#include <cstddef>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <comm/duration.hpp>
#include <comm/status.hpp>

namespace comm {

/// What a loop does when it finds no work.
enum class idle_policy {
  adaptive,  ///< spin while that has paid lately, then yield, then sleep
  spin,
  yield,
  sleep,
};

/// Each level includes those before it.
enum class log_level { off, error, warning, info, debug };

/// How large data crosses within a host, where `cma` works.
enum class bulk_method {
  automatic,  ///< whichever the endpoint measures to be fastest
  read,       ///< the receiver reads the sender's memory
  split,      ///< the receiver reads one half while the sender writes the other
  copy,       ///< frames through the link
};

/// Each field is also the variable `COMM_<FIELD>`; `comm-info` lists them with their meanings. It is a plain value:
/// a job or worker copies it at its start.
struct settings {
  /// As a threshold: never.
  static constexpr std::size_t never = std::numeric_limits<std::size_t>::max();

  /// The drivers that may be used; empty leaves the choice to the library.
  std::vector<std::string> transports{};
  /// Entries such as "tcp:5us" and "cma:8G" that replace a driver's own estimates.
  std::vector<std::string> latency{};
  /// See `latency`.
  std::vector<std::string> bandwidth{};
  /// False sends every call between libcomm's actors as mail.
  bool direct = true;
  /// What a loop does when it has no work.
  idle_policy idle = idle_policy::adaptive;
  /// How often a busy loop checks descriptors.
  any_duration descriptor_interval = std::chrono::microseconds{50};
  /// Threads of the pool; 0 means one for each CPU that the process may use.
  std::size_t threads = 0;

  /// Tagged messages from this size wait at the sender for their receive.
  std::size_t rendezvous_threshold = std::size_t{32} << 10;
  /// Data from this size may move by remote memory.
  std::size_t zero_copy_threshold = std::size_t{32} << 10;
  /// How large data crosses within a host.
  bulk_method bulk = bulk_method::automatic;
  /// The most for one shared-memory ring.
  std::size_t ring_size = std::size_t{512} << 10;

  /// The unmatched tagged bytes that one peer may leave here.
  std::size_t tag_budget = std::size_t{4} << 20;
  /// The unhandled mail that one peer may leave at one actor.
  std::size_t mail_budget = std::size_t{4} << 20;
  /// What may wait at this rank to be sent.
  std::size_t backlog_limit = std::size_t{128} << 20;
  /// The waiting mail beyond which the rank fails.
  std::size_t mail_memory = std::size_t{1} << 30;
  /// The largest message between actors.
  std::size_t max_mail = std::size_t{16} << 30;

  /// How long ranks wait for each other at a start.
  any_duration start_timeout = std::chrono::seconds{60};
  /// After so long without a sign of life, a peer's host counts as dead.
  any_duration silence_timeout = std::chrono::seconds{10};
  /// How long a receive may be stuck behind unmatched messages.
  any_duration stall_timeout = std::chrono::seconds{30};
  /// How long the end of a job waits without progress.
  any_duration shutdown_timeout = std::chrono::seconds{10};

  /// Whether `tcp` and `ofi` encrypt their data. Peers must agree on it.
  bool encryption = true;
  /// Names of network interfaces, or subnets such as "10.1.0.0/16"; empty allows all.
  std::vector<std::string> interfaces{};
  /// libfabric's provider; empty leaves the choice to the library.
  std::string ofi_provider{};
  /// Its device; likewise.
  std::string ofi_device{};

  /// What is written to standard error, or to the log's sink.
  log_level log = log_level::warning;
  /// The file for a timeline of the job; empty for none.
  std::string trace{};
  /// The rank that waits for a debugger.
  std::optional<int> hold{};

  /// The defaults, overridden by `COMM_*` variables. Throws `comm::error` on a bad value, and warns on standard
  /// error of an unknown name.
  static settings from_environment();

  /// Sets one field from text, as the variable `name` would. Gives `errc::not_found` for an unknown name, and
  /// `errc::invalid_argument` for a bad value, which changes nothing.
  [[nodiscard]] status set(std::string_view name, std::string_view value);

  /// Refuses fields that code has set to what no variable could.
  [[nodiscard]] status validate() const;

  /// One setting, in words.
  struct entry {
    /// Its variable.
    std::string name;
    /// As the variable would have it.
    std::string value;
    /// The values that it takes.
    std::string allowed;
    /// What it does.
    std::string meaning;
  };

  /// Every setting with its present value.
  [[nodiscard]] std::vector<entry> list() const;
};

}  // namespace comm
