// The mark is the name of an unused mapping, which shows in /proc. Changing the variables instead would race with
// the program's other threads.
#include "libcomm/bootstrap/rank_marker.hpp"

#include <sys/mman.h>

#include <fstream>

#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/key.hpp"
#include "libcomm/os/descriptor.hpp"
#include "libcomm/os/host.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

std::string mark_name() {
  std::string values;
  for (const char* name : {"COMM_RENDEZVOUS", "COMM_RANK", "PMIX_NAMESPACE", "PMIX_RANK", "PMI_FD", "PMI_RANK"})
    values += variable(name).value_or("") + '\n';
  return "comm-rank-" + to_hex(key_from_text(values)).substr(0, 16);
}

/// The first line of /proc/PROCESS/FILE that contains `text`, or nothing.
std::string line_with(const std::string& process, const char* file, std::string_view text) {
  std::ifstream stream{"/proc/" + process + "/" + file};
  for (std::string line; std::getline(stream, line);)
    if (line.find(text) != std::string::npos) return line;
  return {};
}

/// "0" if it has none.
std::string parent_of(const std::string& process) {
  const auto parent = process_status(process, "PPid");
  return parent.empty() ? "0" : parent;
}

}  // namespace

void mark_as_rank() {
  const auto name = mark_name();
  if (!line_with("self", "maps", name).empty()) return;
  if (const descriptor file{::memfd_create(name.c_str(), MFD_CLOEXEC)})
    static_cast<void>(::mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE, file.get(), 0));
}

bool descends_from_rank() {
  const auto name = mark_name();
  for (auto process = parent_of("self"); process != "0"; process = parent_of(process))
    if (!line_with(process, "maps", name).empty()) return true;
  return false;
}

}  // namespace comm::detail
