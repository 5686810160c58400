#pragma once

#include <string>
#include <string_view>

#include <comm/settings.hpp>

namespace comm::detail {

/// Writes whole lines such as "rank 3: warning: ..." to standard error, or to the application's sink. Any thread may
/// use it.
class logger {
public:
  logger() = default;
  logger(log_level level, std::string who) : level_{level}, who_{std::move(who)} {}

  void error(std::string_view text) const { write(log_level::error, "", text); }
  void warning(std::string_view text) const { write(log_level::warning, "warning: ", text); }
  void info(std::string_view text) const { write(log_level::info, "", text); }
  void debug(std::string_view text) const { write(log_level::debug, "", text); }

private:
  void write(log_level level, std::string_view label, std::string_view text) const;

  log_level level_ = log_level::warning;
  std::string who_ = "libcomm";
};

[[noreturn]] void broken_invariant(const char* condition, const char* file, int line);

}  // namespace comm::detail

/// Checks an invariant of libcomm's own, in every build. Never for what a user or a peer supplies.
#define COMM_ASSERT(condition) \
  (__builtin_expect(!(condition), 0) ? ::comm::detail::broken_invariant(#condition, __FILE__, __LINE__) : void())
