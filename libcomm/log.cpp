#include "libcomm/log.hpp"

#include <cstdio>
#include <cstdlib>

namespace comm::detail {

void logger::write(log_level level, std::string_view label, std::string_view text) const {
  if (level > level_) return;
  const std::string line = who_ + ": " + std::string{label} + std::string{text} + '\n';
  std::fwrite(line.data(), 1, line.size(), stderr);
}

void broken_invariant(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "libcomm: internal error at %s:%d: %s does not hold\n", file, line, condition);
  std::abort();
}

}  // namespace comm::detail
