#include "tests/support/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <fstream>
#include <sstream>
#include <thread>

#include "libcomm/os/host.hpp"
#include "libcomm/units.hpp"

namespace comm::test {
namespace {

using detail::descriptor;
using detail::system_failure;
using std::chrono::steady_clock;

/// Makes a pipe, and gives the child's end. The test's end does not block.
descriptor connect_pipe(descriptor& ours, int our_end) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) system_failure("make a pipe").check();
  ours.reset(ends.at(our_end));
  ::fcntl(ours.get(), F_SETFL, O_NONBLOCK);
  return descriptor{ends.at(1 - our_end)};
}

std::vector<std::string> environment_with(const std::map<std::string, std::string>& changes) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text{*entry};
    if (!changes.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : changes) entries.emplace_back(name).append("=").append(value);
  return entries;
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  std::ranges::transform(texts, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

int spawn(command words, std::vector<std::string> environment, const std::array<descriptor, 3>& streams) {
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (int fd = 0; fd < 3; ++fd) ::posix_spawn_file_actions_adddup2(&actions, streams.at(fd).get(), fd);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t signals;
  ::sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  ::sigfillset(&signals);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  int pid = -1;
  const int failure = ::posix_spawnp(&pid, words.at(0).c_str(), &actions, &attributes, pointers_to(words).data(),
                                     pointers_to(environment).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) system_failure("start " + words[0], failure).check();
  return pid;
}

/// A write that reports a closed pipe only by its result.
ssize_t write_quietly(int fd, std::string_view text) {
  sigset_t broken_pipe;
  sigset_t before;
  ::sigemptyset(&broken_pipe);
  ::sigaddset(&broken_pipe, SIGPIPE);
  ::pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
  const auto written = ::write(fd, text.data(), text.size());
  const int failure = errno;
  const timespec at_once{};
  ::sigtimedwait(&broken_pipe, nullptr, &at_once);
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  errno = failure;
  return written;
}

std::string_view tail_of(std::string_view text) {
  return text.substr(text.size() - std::min<std::size_t>(text.size(), 16000));
}

}  // namespace

command operator+(command a, const command& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

std::ostream& operator<<(std::ostream& stream, const outcome& result) {
  return stream << "status " << result.status << "\nstdout:\n"
                << tail_of(result.out) << "\nstderr:\n"
                << tail_of(result.err);
}

bool process::stream::read_some() {
  if (!pipe) return false;
  std::array<char, 65536> block;
  const auto size = ::read(pipe.get(), block.data(), block.size());
  if (size == 0) pipe.reset();
  if (size > 0) text.append(block.data(), size);
  return size > 0;
}

std::optional<std::string> process::stream::claim_line(std::string_view wanted) {
  for (std::size_t end = 0; (end = text.find('\n', scanned)) != std::string::npos; scanned = end + 1)
    unclaimed.push_back(text.substr(scanned, end - scanned));
  const auto found = std::ranges::find_if(unclaimed, [&](const auto& line) { return contains(line, wanted); });
  if (found == unclaimed.end()) return std::nullopt;
  auto line = std::move(*found);
  unclaimed.erase(found);
  return line;
}

process::process(const command& words, const process_options& options)
    : name_{detail::joined(words, " ")}, deadline_{steady_clock::now() + options.deadline}, unsent_{options.input} {
  pid_ = spawn(words, environment_with(options.environment),
               {connect_pipe(input_, 1), connect_pipe(out_.pipe, 0), connect_pipe(err_.pipe, 0)});
  exit_notice_ = detail::checked_descriptor(detail::open_pidfd(pid_).release(), "watch a process");
  feed();
}

// The process is reaped only here, so that its number names nobody else until then.
process::~process() {
  ::kill(-pid_, SIGKILL);
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

void process::signal(int number) const {
  if (::kill(pid_, number) != 0) system_failure("signal " + name_).check();
}

void process::write(std::string_view text) {
  unsent_ += text;
  pump_until("it to take its input", [&] { return !input_ || unsent_.empty(); });
}

void process::close_input() {
  write({});
  input_.reset();
}

std::string process::wait_for_line(std::string_view text) {
  return wait_for_line_of(out_, text);
}

std::string process::wait_for_error_line(std::string_view text) {
  return wait_for_line_of(err_, text);
}

outcome process::wait() {
  close_input();
  pump_until("its exit", [&] { return status_.has_value(); });
  // Its children may keep the pipes open, so their end is not awaited.
  while ((out_.read_some() || err_.read_some()) && steady_clock::now() < deadline_) {
  }
  return {*status_, out_.text, err_.text};
}

std::string process::wait_for_line_of(stream& source, std::string_view text) {
  const auto goal = "a line with \"" + std::string{text} + '"';
  std::optional<std::string> line;
  pump_until(goal, [&] {
    line = source.claim_line(text);
    return line || !source.pipe;
  });
  if (!line) give_up("its output ended without " + goal);
  return *line;
}

void process::pump_until(const std::string& goal, const std::function<bool()>& reached) {
  while (!reached()) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline_ - steady_clock::now()).count();
    if (left <= 0) give_up("the deadline passed while waiting for " + goal);
    std::array<pollfd, 4> watched{{{status_ ? -1 : exit_notice_.get(), POLLIN},
                                   {unsent_.empty() ? -1 : input_.get(), POLLOUT},
                                   {out_.pipe.get(), POLLIN},
                                   {err_.pipe.get(), POLLIN}}};
    ::poll(watched.data(), watched.size(), static_cast<int>(left));
    feed();
    out_.read_some();
    err_.read_some();
    siginfo_t end{};
    if (watched[0].revents != 0 && ::waitid(P_PID, pid_, &end, WEXITED | WNOWAIT) == 0)
      status_ = end.si_code == CLD_EXITED ? end.si_status : 128 + end.si_status;
  }
}

void process::feed() {
  if (!input_ || unsent_.empty()) return;
  const auto written = write_quietly(input_.get(), std::string_view{unsent_}.substr(sent_));
  if (written < 0 && errno != EAGAIN) input_.reset();
  if (written > 0) sent_ += written;
  if (sent_ < unsent_.size()) return;
  unsent_.clear();
  sent_ = 0;
}

void process::give_up(const std::string& why) const {
  ::kill(-pid_, SIGKILL);
  std::ostringstream text;
  text << name_ << ": " << why << '\n' << outcome{status_.value_or(-1), out_.text, err_.text};
  throw std::runtime_error{text.str()};
}

outcome run(const command& words, const process_options& options) {
  return process{words, options}.wait();
}

scratch_directory::scratch_directory() {
  std::string name = std::filesystem::temp_directory_path() / "comm-test-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) system_failure("make " + name).check();
  path_ = name;
}

scratch_directory::~scratch_directory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string scratch_directory::write(std::string_view name, std::string_view content) const {
  auto file = *this / name;
  if (!(std::ofstream{file, std::ios::binary} << content << std::flush)) system_failure("write " + file).check();
  return file;
}

std::string read_file(const std::filesystem::path& file) {
  const std::ifstream stream{file, std::ios::binary};
  if (!stream) system_failure("read " + file.string()).check();
  std::ostringstream content;
  content << stream.rdbuf();
  return content.str();
}

std::vector<std::string> lines_of(std::string_view text) {
  std::istringstream stream{std::string{text}};
  std::vector<std::string> lines;
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

std::vector<std::string> sorted_lines_of(std::string_view text) {
  auto lines = lines_of(text);
  std::ranges::sort(lines);
  return lines;
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool eventually(const std::function<bool()>& condition, std::chrono::milliseconds deadline) {
  const auto end = steady_clock::now() + deadline;
  while (!condition()) {
    if (steady_clock::now() > end) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds{2});
  }
  return true;
}

char process_state(int pid) {
  std::string line;
  std::getline(std::ifstream{"/proc/" + std::to_string(pid) + "/stat"}, line);
  const auto name_end = line.rfind(") ");
  return name_end == std::string::npos ? 'X' : line.at(name_end + 2);
}

bool has_ended(int pid) {
  const char state = process_state(pid);
  return state == 'X' || state == 'Z';
}

}  // namespace comm::test
