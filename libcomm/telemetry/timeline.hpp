#pragma once

#include <functional>
#include <map>
#include <optional>

#include "libcomm/log.hpp"
#include "libcomm/telemetry/stats_layout.hpp"
#include "libcomm/telemetry/trace_file.hpp"

namespace comm::detail {

/// Messages of one kind arrive in order, so sender and receiver number them alike without sending the number.
enum class message_kind : std::uint8_t { tags, mail };

/// A message, as the trace shows it.
struct message_facts {
  message_kind kind;
  std::uint32_t context;
  /// For mail, the receiving actor.
  std::uint64_t tag;
  std::size_t size;
};

/// One rank's part of a trace. It buffers events, and writes them when the buffer is full or on `flush`. After a failed
/// write it warns once and stops recording.
///
/// The clocks of hosts differ by more than a message takes, and Perfetto drops an arrow that ends before it starts. So
/// in a job on several hosts each send's time goes ahead of it, and a receiver that is behind sets its clock forward.
class timeline {
public:
  timeline(const time_source& time, const placement& where, const logger& log)
      : time_{time},
        rank_{where.rank},
        size_{where.size},
        shares_one_clock_{where.local_size == where.size || where.launcher == "simulation"},
        log_{log} {}

  /// Starts recording. Throws `comm::error`.
  void open(const std::string& path, std::uint64_t job, std::uint64_t root);
  /// Writes the buffered events. If another rank holds the file lock, it calls `on_unwritten` to request a retry.
  void flush() noexcept;
  void close() noexcept;
  /// Requests a `flush`. It is not called again until that flush has run.
  std::function<void()> on_unwritten;

  [[nodiscard]] time_point now() const noexcept { return time_.now() + clock_advance_; }
  /// Gives the time that the peer must pass to `catch_up` before the message arrives, if it needs one.
  std::optional<std::uint64_t> sent(int peer, const message_facts& message);
  void catch_up(std::uint64_t send_time) noexcept;
  /// Gives the number by which `received` ties the message to its send.
  std::uint64_t arrived(int peer, message_kind kind) { return ++counts_[{peer, kind}].arrived; }
  void received(int peer, std::uint64_t number, const message_facts& message);
  /// `who` is an actor's id, or `stats_head::in_callback`.
  void ran(std::uint64_t who, time_point since);
  void began(const wait_slot& wait) { mark_wait('b', wait); }
  void ended(const wait_slot& wait) { mark_wait('e', wait); }

private:
  enum class direction { out, in };

  struct count {
    std::uint64_t sent = 0;
    std::uint64_t arrived = 0;
  };

  void write(if_locked policy) noexcept;
  void mark_message(direction way, int peer, std::uint64_t number, const message_facts& message);
  void mark_wait(char phase, const wait_slot& wait);
  void add(char phase, std::string_view name, time_point when, const trace_event::details_type& details);

  const time_source& time_;
  int rank_;
  int size_;
  bool shares_one_clock_;
  duration clock_advance_{};
  std::uint64_t root_ = 0;
  logger log_;
  std::optional<trace_file> file_;
  trace_encoder encoder_;
  std::string unwritten_;
  bool flush_is_due_ = false;
  std::map<std::pair<int, message_kind>, count> counts_;
};

}  // namespace comm::detail
