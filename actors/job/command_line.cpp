#include "actors/job/command_line.hpp"

#include <fcntl.h>

#include <iostream>

#include "actors/caf/compat.hpp"
#include "libcomm/bootstrap/report.hpp"
#include "libcomm/os/descriptor.hpp"

namespace comm::detail {
namespace {

bool asks_for_text(std::string_view argument) {
  return argument == "-h" || argument == "-?" || argument.starts_with("--help") ||
         argument.starts_with("--long-help") || argument.starts_with("--dump-config");
}

/// Discards standard output, to which CAF prints by itself.
class muted_output {
public:
  muted_output() { point_to(checked_descriptor(::open("/dev/null", O_WRONLY | O_CLOEXEC), "open /dev/null")); }
  muted_output(const muted_output&) = delete;
  muted_output& operator=(const muted_output&) = delete;
  ~muted_output() { point_to(saved_); }

private:
  static void point_to(const descriptor& target) {
    std::cout.flush();
    std::fflush(stdout);
    ::dup2(target.get(), STDOUT_FILENO);
  }

  descriptor saved_ = checked_descriptor(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "copy standard output");
};

}  // namespace

bool parse_command_line(caf::actor_system_config& config, std::span<char*> arguments) {
  std::optional<muted_output> muted;
  if (std::ranges::any_of(arguments, asks_for_text) && !is_first_to_report("the help")) muted.emplace();
  if (const caf::error problem = config.parse(static_cast<int>(arguments.size()), arguments.data()))
    throw error{errc::invalid_argument,
                "bad command line or configuration file: " + to_string(problem) + " (see --help)"};
  return !compat::has_printed_help(config);
}

}  // namespace comm::detail
