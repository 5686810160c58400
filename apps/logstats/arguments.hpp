#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace logstats {

struct arguments {
  /// Exits after --help or a usage error.
  static arguments read(int argc, char** argv);

  std::vector<std::string> logs;
  std::string output;
  std::string state;
  std::chrono::seconds window{60};
  std::chrono::seconds lateness{30};
  /// Zero for none.
  std::chrono::milliseconds checkpoint_every{1000};
  bool table = false;
};

/// Gives why the file must not be replaced, as after `--output *.log`; empty if it may.
std::string check_is_no_log(const std::string& path);

}  // namespace logstats
