#include "libcomm/telemetry/trace_file.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <filesystem>
#include <mutex>

#include "libcomm/os/host.hpp"

namespace comm::detail {
namespace {

constexpr std::size_t longest_event = 2048;

bool may_replace(const std::string& path, std::string_view start) {
  std::error_code unresolved;
  return start.empty() || trace_header::decode(start.substr(0, start.find('\n'))) ||
         std::filesystem::canonical(path, unresolved).extension() == ".json";
}

}  // namespace

trace_file::trace_file(std::string path, std::uint64_t job, time_point now)
    : path_{std::move(path)},
      job_{job},
      file_{checked_descriptor(::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOCTTY, 0666),
                               "open the trace " + path_ + " (COMM_TRACE)")},
      lock_{file_.get(), path_},
      origin_{now} {
  if (struct stat facts{}; ::fstat(file_.get(), &facts) != 0 || !S_ISREG(facts.st_mode))
    throw error{errc::invalid_argument, "the trace " + path_ + " is no regular file (COMM_TRACE)"};
  const std::lock_guard turn{lock_};
  const duration wall = std::chrono::system_clock::now().time_since_epoch();
  if (const auto header = read_header()) {
    // Ranks on one host share the steady clock. Across hosts only the wall clock is comparable.
    origin_ = header->host == host_id() ? time_point{header->steady_time}
                                        : now - std::max<duration>(wall - header->unix_time, {});
    return;
  }
  if (!may_replace(path_, read_at(0, longest_event)))
    throw error{errc::already_exists,
                "will not replace " + path_ + ": it is no trace, and does not end in .json (COMM_TRACE)"};
  if (::ftruncate(file_.get(), 0) != 0) system_failure("empty the trace " + path_).check();
  write_at(0, trace_header{job_, host_id(), now.time_since_epoch(), wall}.encode().append(trace_trailer)).check();
}

std::string trace_file::read_at(std::size_t offset, std::size_t size) const {
  std::string text(size, '\0');
  text.resize(std::max<ssize_t>(::pread(file_.get(), text.data(), size, static_cast<off_t>(offset)), 0));
  return text;
}

std::size_t trace_file::end_of_events() const {
  const auto size = static_cast<std::size_t>(::lseek(file_.get(), 0, SEEK_END));
  const std::size_t start = size - std::min(size, longest_event);
  const std::string tail = read_at(start, size - start);
  if (tail.ends_with(trace_trailer)) return size - trace_trailer.size();
  // A rank was killed during a write. Drop the last event, which may be incomplete.
  const std::size_t last_comma = tail.rfind(trace_separator);
  if (last_comma == std::string::npos) throw error{errc::mismatch, "something else has changed the trace " + path_};
  return start + last_comma;
}

std::optional<trace_header> trace_file::read_header() const {
  const std::string text = read_at(0, longest_event);
  const auto header = trace_header::decode(std::string_view{text}.substr(0, text.find('\n')));
  return header && header->job == job_ ? header : std::nullopt;
}

status trace_file::write_at(std::size_t offset, std::string_view text) const {
  // A write beyond this limit would raise SIGXFSZ.
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + text.size() > limit.rlim_cur)
    return {errc::exhausted, "cannot write the trace " + path_ + ": a file may have only " +
                                 std::to_string(limit.rlim_cur) + " bytes (raise that with ulimit -f)"};
  for (std::size_t done = 0; done < text.size();) {
    const auto count = ::pwrite(file_.get(), text.data() + done, text.size() - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) return system_failure("write the trace " + path_);
    done += std::max<ssize_t>(count, 0);
  }
  return {};
}

bool trace_file::append(std::string_view events, if_locked policy) {
  const auto turn = policy == if_locked::wait ? std::unique_lock{lock_} : std::unique_lock{lock_, std::try_to_lock};
  if (!turn) return false;
  if (!read_header())
    throw error{errc::mismatch, "another job has taken over the trace " + path_ + " (give each its own COMM_TRACE)"};
  const std::size_t start = end_of_events();
  const status outcome = write_at(start, std::string{events}.append(trace_trailer));
  const std::size_t end = outcome.ok() ? start + events.size() : start;
  if (!outcome.ok()) write_at(end, trace_trailer).check();
  if (::ftruncate(file_.get(), static_cast<off_t>(end + trace_trailer.size())) != 0)
    system_failure("cut the trace " + path_).check();
  outcome.check();
  return true;
}

}  // namespace comm::detail
