// Where libcomm's log goes. `COMM_LOG` says how much of it there is.
#pragma once

#include <functional>
#include <string_view>

#include <comm/settings.hpp>

namespace comm {

/// The views last for the call.
struct log_record {
  /// Never `off`.
  log_level level;
  /// Such as "rank 3".
  std::string_view source;
  /// One sentence, without a newline.
  std::string_view text;
};

/// Sends the log of this whole process to `sink`; an empty one sends it to standard error again. It is called on any
/// thread, by one at a time, and must not wait for libcomm. A line for which it throws goes to standard error. Once
/// this call returns, the sink before it is no longer in use.
void set_log_sink(std::function<void(const log_record&)> sink);

}  // namespace comm
