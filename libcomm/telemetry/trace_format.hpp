// The JSON text of a trace, in the Trace Event Format.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

namespace comm::detail {

/// The first line of a trace. It identifies the job, and gives time 0 on both clocks of the host that wrote it.
struct trace_header {
  std::uint64_t job = 0;
  std::uint64_t host = 0;
  std::chrono::nanoseconds steady_time{};
  std::chrono::nanoseconds unix_time{};

  /// The header line and a first event, so that every later event can start with a comma.
  [[nodiscard]] std::string encode() const;
  /// Empty if `line` is not a header.
  static std::optional<trace_header> decode(std::string_view line);
};

/// Closes the event list and the document.
inline constexpr std::string_view trace_trailer = "\n]}\n";
/// Precedes each event, and never occurs inside one.
inline constexpr std::string_view trace_separator = ",\n";

struct trace_event {
  /// Names a process or a thread.
  struct metadata {
    std::string_view name;
  };
  struct slice {
    std::chrono::nanoseconds length;
  };
  /// A send or a receive, drawn as a slice of `width`. It has at most one of `tag` and `actor`.
  struct message {
    static constexpr std::chrono::nanoseconds width{1};

    int peer;
    std::size_t size;
    std::optional<std::uint64_t> tag;
    std::optional<std::uint64_t> actor;
  };
  /// One end of the arrow from a send to its receive.
  struct flow {
    std::uint64_t id;
  };
  /// The start or the end of a pending operation.
  struct async {
    std::uint64_t id;
    std::optional<int> peer;
  };
  using details_type = std::variant<metadata, slice, message, flow, async>;

  char phase;
  std::string_view name;
  int process;
  std::chrono::nanoseconds time;
  details_type details;
};

class trace_encoder {
public:
  trace_encoder();
  ~trace_encoder();

  /// Appends the separator and `event` to `out`. Invalid UTF-8 becomes U+FFFD.
  void append(const trace_event& event, std::string& out);

private:
  struct object_cache;

  std::unique_ptr<object_cache> cache_;
};

}  // namespace comm::detail
