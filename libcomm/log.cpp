#include "libcomm/log.hpp"

#include <cstdio>
#include <cstdlib>
#include <mutex>

#include <comm/log.hpp>

namespace comm {
namespace {

struct sink_slot {
  /// Never destroyed, because a job in a global variable may end after it would be.
  static sink_slot& instance() {
    static auto* const only = new sink_slot;
    return *only;
  }

  /// False if the line is still to be written.
  bool pass(const log_record& record) noexcept {
    const std::lock_guard lock{mutex};
    // A copy, because the sink may replace itself.
    const auto current = sink;
    if (!current) return false;
    try {
      (*current)(record);
      return true;
    } catch (...) {
      return false;
    }
  }

  /// The sink may make a call that logs.
  std::recursive_mutex mutex;
  std::shared_ptr<const std::function<void(const log_record&)>> sink;
};

}  // namespace

void set_log_sink(std::function<void(const log_record&)> sink) {
  auto& slot = sink_slot::instance();
  const std::lock_guard lock{slot.mutex};
  slot.sink = sink ? std::make_shared<const decltype(sink)>(std::move(sink)) : nullptr;
}

namespace detail {

void logger::write(log_level level, std::string_view label, std::string_view text) const {
  if (level > level_ || sink_slot::instance().pass({level, who_, text})) return;
  const std::string line = who_ + ": " + std::string{label} + std::string{text} + '\n';
  std::fwrite(line.data(), 1, line.size(), stderr);
}

void broken_invariant(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "libcomm: internal error at %s:%d: %s does not hold\n", file, line, condition);
  std::abort();
}

}  // namespace detail
}  // namespace comm
