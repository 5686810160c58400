#include "libcomm/launch/output_mux.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>

#include "libcomm/launch/spawn.hpp"

namespace comm::detail::launcher {
namespace {

constexpr std::size_t block_size = std::size_t{64} << 10;
constexpr std::size_t hold_limit = std::size_t{1} << 20;
/// A silent line owner loses its turn after this time. It may be waiting for a rank that is blocked on output.
constexpr std::chrono::seconds owner_timeout{2};

bool can_block(int fd) {
  struct stat facts {};
  return ::fstat(fd, &facts) == 0 && (S_ISFIFO(facts.st_mode) || S_ISSOCK(facts.st_mode) || ::isatty(fd) != 0) &&
         (::fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY;
}

bool has_room(int fd) {
  pollfd room{fd, POLLOUT, 0};
  return ::poll(&room, 1, 0) > 0;
}

}  // namespace

output_mux::output_mux(event_loop& loop, int target, std::function<void(int)> broken)
    : loop_{loop}, target_{target}, target_can_block_{can_block(target)}, broken_{std::move(broken)} {}

descriptor output_mux::add_source() {
  auto ends = make_pipe();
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

void output_mux::stop_listening() {
  for (auto& from : sources_) {
    int left = 0;
    if (from.pipe) ::ioctl(from.pipe.get(), FIONREAD, &left);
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
  if (size == 0) close(from);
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
  const bool all = !from.pipe || continuing || sources_.size() == 1 || from.held.size() - from.whole >= hold_limit;
  const auto size = all ? from.held.size() : from.whole;
  if (line_owner_ != nullptr && line_owner_ != &from) {
    if (size != 0) start_owner_timer();
    return;
  }
  if (size != 0) {
    enqueue(std::string_view{from.held}.substr(0, size));
    from.held.erase(0, size);
    from.whole = 0;
    line_owner_ = mid_line_ ? &from : nullptr;
    owner_progressed_ = true;
  }
  if (!from.pipe) line_owner_ = nullptr;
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
  if (mid_line_) enqueue("\n");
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

void output_mux::enqueue(std::string_view text) {
  queue_ += text;
  mid_line_ = text.back() != '\n';
}

void output_mux::flush() {
  if (needs_rescan_) forward_all();
  while (!flushed()) {
    // The target is shared with other processes, so it must stay blocking. After POLLOUT, a write of PIPE_BUF bytes
    // does not block.
    if (target_can_block_ && !has_room(target_)) return loop_.descriptors.watch(target_, EPOLLOUT, *this);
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
  own_lines_.clear();
  queue_.clear();
  written_ = 0;
  broken_(number);
}

}  // namespace comm::detail::launcher
