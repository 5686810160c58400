// Finds the stats segments of this host's ranks, and decodes them.
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include <comm/live.hpp>

#include "libcomm/os/host.hpp"
#include "libcomm/telemetry/stats_layout.hpp"

namespace comm::live {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using detail::descriptor;
using detail::is_collective;
using detail::stats_head;
using detail::stats_layout;

/// A rank whose loop has not run for this long counts as outside the library.
constexpr duration longest_turn = 100ms;

/// Skips entries that vanish or cannot be read.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> found;
  std::error_code problem;
  for (fs::directory_iterator at{folder, problem}; !problem && at != fs::directory_iterator{}; at.increment(problem))
    found.push_back(at->path());
  return found;
}

std::vector<descriptor> segments_of(const fs::path& process) {
  const std::string name = std::string{"/memfd:"} + detail::stats_label + " (deleted)";
  std::vector<descriptor> segments;
  for (const auto& entry : entries_of(process / "fd")) {
    if (std::error_code gone; fs::read_symlink(entry, gone) != name) continue;
    descriptor segment{::open(entry.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)};
    if (segment) segments.push_back(std::move(segment));
  }
  return segments;
}

/// Reads up to `count` parts. It uses pread, because a mapping would allocate the rank's untouched pages.
template <class Part>
std::vector<Part> read_parts(const descriptor& segment, std::size_t offset, std::size_t count) {
  struct stat facts {};
  ::fstat(segment.get(), &facts);
  std::vector<Part> parts(std::min(count, static_cast<std::size_t>(facts.st_size) / sizeof(Part)));
  const auto size = ::pread(segment.get(), parts.data(), parts.size() * sizeof(Part), static_cast<off_t>(offset));
  parts.resize(std::max<ssize_t>(size, 0) / sizeof(Part));
  return parts;
}

/// Compares the pid in the process's own namespace, which is the last field of NSpid.
bool is_writer(const std::string& pid, const stats_head& head) {
  const std::string pids = detail::process_status(pid, "NSpid");
  return (pids.empty() ? pid : pids.substr(pids.find_last_of(" \t") + 1)) == std::to_string(head.pid);
}

template <class Enum>
std::string name_in(std::initializer_list<const char*> names, Enum value) {
  return static_cast<std::size_t>(value) < names.size() ? names.begin()[static_cast<std::size_t>(value)] : "";
}

duration since(std::int64_t then) {
  return std::max(duration{std::chrono::steady_clock::now().time_since_epoch()} - duration{then}, duration{});
}

std::string activity_of(const std::string& pid, const stats_head& head) {
  if (const std::string state = detail::process_status(pid, "State"); state.starts_with('T') || state.starts_with('t'))
    return "stopped";
  if (head.running != 0) return head.running == stats_head::in_callback ? "callback" : "handler";
  if (head.asleep != 0) return "asleep";
  return since(head.last_turn) > longest_turn ? "away" : "running";
}

peer peer_in(const detail::peer_row& row, int number) {
  const auto left = [](std::uint64_t budget, std::uint64_t used) { return budget - std::min(budget, used); };
  return {number,
          name_in({"", "connecting", "connected", "lost"}, row.state),
          row.link.printable(),
          row.memory.printable(),
          {row.sent.messages, row.sent.bytes},
          {row.received.messages, row.received.bytes},
          {row.tag_backlog.messages + row.mail_backlog.messages + row.link_backlog.messages,
           row.tag_backlog.bytes + row.mail_backlog.bytes + row.link_backlog.bytes},
          {row.unexpected.messages, row.unexpected.bytes},
          left(row.tag_budget, std::ranges::max(row.tag_credit_used)),
          left(row.mail_budget, row.mail_credit_used)};
}

wait wait_in(const detail::wait_slot& slot) {
  using kind = detail::wait_kind;
  if (slot.kind == kind::task) return {slot.title.printable()};
  wait found{is_collective(slot.context) ? "collective" : std::string{name_of(slot.kind)}};
  if (slot.peer >= 0) found.peer = slot.peer;
  if (slot.kind == kind::reply || slot.kind == kind::mail) found.actor = slot.tag;
  if (!is_collective(slot.context) && slot.mask != 0 && (slot.kind <= kind::recv_claimed || slot.kind == kind::send))
    found.tag = slot.tag;
  found.bytes = slot.size;
  return found;
}

rank rank_in(const descriptor& segment, const stats_head& head, const std::string& pid) {
  rank found{head.rank,
             std::stoi(pid),
             head.host.printable(),
             head.program.printable(),
             name_in({"starting", "held", "working", "finished", "ending"}, head.phase),
             activity_of(pid, head),
             since(head.last_turn),
             head.running != stats_head::in_callback ? head.running : 0,
             head.root};
  int number = 0;
  for (const auto& row : read_parts<detail::peer_row>(segment, sizeof(stats_layout), head.rows_used)) {
    const bool is_past_guest = number >= head.size && row.state == detail::peer_state::lost;
    if (row.state != detail::peer_state::unused && !is_past_guest) found.peers.push_back(peer_in(row, number));
    ++number;
  }
  const std::size_t slots = std::min<std::size_t>(head.slots_used, stats_layout::slot_count);
  for (const auto& slot : read_parts<detail::wait_slot>(segment, offsetof(stats_layout, slots), slots))
    if (slot.kind != detail::wait_kind::none) found.waits.push_back(wait_in(slot));
  return found;
}

std::string job_name(std::uint64_t job) {
  std::array<char, 17> digits{};
  std::snprintf(digits.data(), digits.size(), "%016llx", static_cast<unsigned long long>(job));
  return digits.data();
}

}  // namespace

survey look() {
  const auto processes = entries_of("/proc");
  if (processes.empty()) throw error{errc::system, "cannot find running jobs: /proc is not mounted"};
  survey found;
  std::map<std::uint64_t, job> jobs;
  for (const auto& process : processes) {
    const std::string pid = process.filename();
    if (pid.find_first_not_of("0123456789") != std::string::npos) continue;
    for (const auto& segment : segments_of(process)) {
      const auto heads = read_parts<stats_head>(segment, 0, 1);
      if (heads.empty() || heads[0].version == 0 || !is_writer(pid, heads[0])) continue;
      const stats_head& head = heads[0];
      if (head.version != detail::stats_version) {
        found.unreadable.push_back(std::stoi(pid));
        continue;
      }
      job& whole =
          jobs.try_emplace(head.job, job{job_name(head.job), head.size, head.launcher.printable()}).first->second;
      whole.age = std::max(whole.age, since(head.started));
      whole.ranks.push_back(rank_in(segment, head, pid));
    }
  }
  for (auto& [id, whole] : jobs) {
    std::ranges::sort(whole.ranks, {}, &rank::number);
    found.jobs.push_back(std::move(whole));
  }
  std::ranges::sort(found.jobs, std::greater{}, &job::age);
  return found;
}

}  // namespace comm::live
