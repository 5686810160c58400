#include "libcomm/launch/output_mux.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>

#include "libcomm/launch/terminal.hpp"

namespace comm::detail::launcher {
namespace {

constexpr std::size_t block_size = std::size_t{64} << 10;
constexpr std::size_t hold_limit = std::size_t{1} << 20;
/// A silent line owner loses its turn after this time. It may be waiting for a rank that is blocked on output.
constexpr std::chrono::seconds owner_timeout{2};
constexpr std::chrono::milliseconds prompt_tick{50};
/// An unfinished line shows after this many ticks. While lines are flowing it gets longer, because its writer is
/// probably only waiting for a core.
constexpr int ticks_when_quiet = 2;
constexpr int ticks_when_busy = 20;

bool can_block(int fd) {
  struct stat facts {};
  return ::fstat(fd, &facts) == 0 && (S_ISFIFO(facts.st_mode) || S_ISSOCK(facts.st_mode) || ::isatty(fd) != 0) &&
         (::fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY;
}

bool is_ready(int fd, short events) {
  pollfd state{fd, events, 0};
  return ::poll(&state, 1, 0) > 0;
}

/// An upper bound. A pseudo-terminal counts only the first of its buffers.
int unread_bytes(int fd) {
  int count = hold_limit;
  if (::isatty(fd) == 0 && ::ioctl(fd, FIONREAD, &count) != 0) return 0;
  return count;
}

}  // namespace

output_mux::output_mux(event_loop& loop, int target, std::function<void(int)> broken)
    : loop_{loop},
      target_{target},
      target_can_block_{can_block(target)},
      on_terminal_{::isatty(target) != 0},
      broken_{std::move(broken)} {}

descriptor output_mux::add_source() {
  auto terminal = on_terminal_ ? make_output_terminal() : std::nullopt;
  if (terminal) copy_window_size(target_, terminal->reader.get());
  auto ends = terminal ? std::move(*terminal) : make_pipe();
  ::fcntl(ends.reader.get(), F_SETFL, O_NONBLOCK);
  listen_to(sources_.emplace_back(source{std::move(ends.reader)}));
  return std::move(ends.writer);
}

void output_mux::print_line(std::string_view line) {
  if (failed_) return;
  own_lines_.append(line).push_back('\n');
  needs_rescan_ = true;
  flush();
}

void output_mux::resize() const noexcept {
  for (const auto& from : sources_) copy_window_size(target_, from.pipe.get());
}

void output_mux::newline_echoed() noexcept {
  if (on_terminal_ && flushed()) mid_line_ = false;
}

void output_mux::stop_listening() {
  for (auto& from : sources_) {
    int left = unread_bytes(from.pipe.get());
    for (std::size_t size = 1; left > 0 && size != 0; left -= static_cast<int>(size)) size = read_from(from, left);
    close(from);
  }
  flush();
}

void output_mux::listen_to(source& from) {
  from.paused = false;
  loop_.descriptors.watch(from.pipe.get(), EPOLLIN, *this);
}

void output_mux::on_ready(int fd, std::uint32_t /*events*/) {
  if (fd == target_) return flush();
  const auto position = std::ranges::find(sources_, fd, [](const source& each) { return each.pipe.get(); });
  source& from = *position;
  if (queue_.size() >= block_size || from.held.size() >= hold_limit) {
    loop_.descriptors.unwatch(from.pipe.get());
    from.paused = needs_rescan_ = true;
    return;
  }
  // Move the source to the back. Paused sources resume in list order, so a busy rank cannot starve the others.
  sources_.splice(sources_.end(), sources_, position);
  read_from(from, block_size);
  const bool owned_line = line_owner_ == &from;
  forward(from);
  if (owned_line && line_owner_ == nullptr) forward_all();
  flush();
}

std::size_t output_mux::read_from(source& from, std::size_t limit) {
  std::array<char, block_size> block;
  const auto size = ::read(from.pipe.get(), block.data(), std::min(limit, block.size()));
  // A pseudo-terminal reports its end as EIO.
  if (size == 0 || (size < 0 && errno == EIO)) close(from);
  if (size <= 0) return 0;
  const std::string_view text{block.data(), static_cast<std::size_t>(size)};
  if (const auto last = text.rfind('\n'); last != std::string_view::npos) from.whole = from.held.size() + last + 1;
  from.held += text;
  return text.size();
}

void output_mux::close(source& from) {
  loop_.descriptors.unwatch(from.pipe.get());
  from.pipe.reset();
  from.paused = false;
  needs_rescan_ = true;
}

void output_mux::forward(source& from) {
  const bool continuing = line_owner_ == &from && from.whole == 0;
  const bool streams = continuing || sources_.size() == 1 || from.held.size() - from.whole >= hold_limit;
  const bool extends_prompt = last_writer_ == &from && mid_line_ && from.whole == 0;
  const auto size = !from.pipe || streams || extends_prompt ? from.held.size() : from.whole;
  if (on_terminal_ && size != from.held.size()) start_prompt_timer();
  if (line_owner_ != nullptr && line_owner_ != &from) {
    if (size != 0) start_owner_timer();
    return;
  }
  if (size != 0) {
    lines_since_tick_ = lines_since_tick_ || from.whole != 0;
    enqueue_from(from, size);
    line_owner_ = mid_line_ && streams ? &from : nullptr;
    owner_progressed_ = true;
  }
  if (from.pipe) return;
  line_owner_ = nullptr;
  if (last_writer_ == &from) last_writer_ = nullptr;
}

void output_mux::forward_all() {
  needs_rescan_ = false;
  if (line_owner_ != nullptr) forward(*line_owner_);
  for (auto& from : sources_) {
    forward(from);
    if (from.paused && from.held.size() < hold_limit && queue_.size() < block_size) listen_to(from);
    needs_rescan_ = needs_rescan_ || from.paused;
  }
  sources_.remove_if([](const source& from) { return !from.pipe && from.held.empty(); });
  if (own_lines_.empty()) return;
  if (line_owner_ != nullptr) return start_owner_timer();
  end_line();
  enqueue(std::exchange(own_lines_, {}));
}

void output_mux::start_owner_timer() {
  needs_rescan_ = true;
  if (std::exchange(owner_timer_set_, true)) return;
  owner_progressed_ = false;
  loop_.after(owner_timeout, [this] {
    owner_timer_set_ = false;
    if (line_owner_ != nullptr && !owner_progressed_ && !line_owner_->paused && flushed()) line_owner_ = nullptr;
    needs_rescan_ = true;
    flush();
  });
}

void output_mux::start_prompt_timer() {
  if (!std::exchange(prompt_timer_set_, true)) loop_.after(prompt_tick, [this] { show_prompts(); });
}

void output_mux::show_prompts() {
  prompt_timer_set_ = false;
  const int patience = std::exchange(lines_since_tick_, false) || !flushed() ? ticks_when_busy : ticks_when_quiet;
  for (auto& from : sources_) {
    if (from.held.empty()) continue;
    // The rest of the line may be waiting to be read.
    const bool is_behind = from.paused || line_owner_ != nullptr || is_ready(from.pipe.get(), POLLIN);
    if (!is_behind && ++from.ticks_held >= patience)
      enqueue_from(from, from.held.size());
    else
      start_prompt_timer();
    if (line_owner_ != nullptr) start_owner_timer();
  }
  flush();
}

void output_mux::enqueue_from(source& from, std::size_t size) {
  if (on_terminal_ && std::exchange(last_writer_, &from) != &from) end_line();
  enqueue(std::string_view{from.held}.substr(0, size));
  from.held.erase(0, size);
  from.whole = 0;
  from.ticks_held = 0;
}

void output_mux::enqueue(std::string_view text) {
  queue_ += text;
  // A progress line that returns the cursor is meant to be overwritten.
  mid_line_ = text.back() != '\n' && !(on_terminal_ && text.back() == '\r');
}

void output_mux::end_line() {
  if (mid_line_) enqueue("\n");
}

void output_mux::flush() {
  if (needs_rescan_) forward_all();
  while (!flushed()) {
    // The target is shared with other processes, so it must stay blocking. After POLLOUT, a write of PIPE_BUF bytes
    // does not block.
    if (target_can_block_ && !is_ready(target_, POLLOUT)) return loop_.descriptors.watch(target_, EPOLLOUT, *this);
    const auto left = queue_.size() - written_;
    const auto size =
        ::write(target_, &queue_[written_], target_can_block_ ? std::min<std::size_t>(left, PIPE_BUF) : left);
    if (size < 0 && errno != EAGAIN && errno != EINTR) return fail(errno);
    written_ += std::max<ssize_t>(size, 0);
    if (!flushed()) continue;
    queue_.clear();
    written_ = 0;
    if (needs_rescan_) forward_all();
  }
  loop_.descriptors.unwatch(target_);
}

void output_mux::fail(int number) {
  failed_ = true;
  loop_.descriptors.unwatch(target_);
  for (auto& from : sources_) close(from);
  sources_.clear();
  line_owner_ = nullptr;
  last_writer_ = nullptr;
  own_lines_.clear();
  queue_.clear();
  written_ = 0;
  broken_(number);
}

}  // namespace comm::detail::launcher
