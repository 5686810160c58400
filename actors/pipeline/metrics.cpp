#include "actors/pipeline/metrics.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <iomanip>
#include <sstream>

#include "libcomm/units.hpp"

namespace comm {
namespace {

double seconds(duration time) {
  return std::chrono::duration<double>{time}.count();
}

/// A source has only output, and a sink only input.
std::uint64_t items_of(const stage_figures& stage) {
  return stage.items_in != 0 ? stage.items_in : stage.items_out;
}

std::uint64_t rate_of(const stage_figures& stage, duration elapsed) {
  return elapsed > duration{} ? static_cast<std::uint64_t>(static_cast<double>(items_of(stage)) / seconds(elapsed)) : 0;
}

double share_of(const stage_figures& stage, duration part) {
  const duration whole = stage.busy + stage.starved + stage.blocked;
  return whole > duration{} ? 100 * seconds(part) / seconds(whole) : 0;
}

}  // namespace

std::string pipeline_report::table() const {
  std::size_t longest = 5;
  for (const auto& each : stages) longest = std::max(longest, each.name.size());
  const auto busiest = std::ranges::max_element(stages, {}, [](auto& each) { return each.busy / each.replicas; });
  const auto name_column = std::setw(static_cast<int>(longest));
  std::ostringstream out;
  out << std::left << name_column << "stage" << std::right
      << "  replicas          in         out     items/s     busy  starved  blocked\n"
      << std::fixed << std::setprecision(1);
  for (const auto& each : stages) {
    out << std::left << name_column << each.name << std::right << std::setw(10) << each.replicas;
    for (const auto count : {each.items_in, each.items_out, rate_of(each, elapsed)}) out << std::setw(12) << count;
    for (const duration time : {each.busy, each.starved, each.blocked})
      out << std::setw(8) << share_of(each, time) << '%';
    if (each.dropped != 0) out << "  " << each.dropped << " dropped";
    out << (&each == &*busiest ? "  <- bottleneck\n" : "\n");
  }
  out << std::setprecision(3) << seconds(elapsed) << " s in all";
  if (checkpoints != 0) out << "; checkpoints: " << checkpoints << "; recoveries: " << recoveries;
  out << '\n';
  return out.str();
}

namespace detail {

std::uint64_t tally::total(figure which) const {
  std::uint64_t sum = 0;
  for (auto i = static_cast<std::size_t>(which); i < values.size(); i += per_stage) sum += values[i];
  return sum;
}

std::string tally::losses(const plan_layout& plan) {
  std::vector<std::string> parts;
  // A batch that was under way counts whole.
  if (const std::uint64_t held = total(figure::held); held != 0)
    parts.push_back(held == 1 ? "1 item was discarded" : "up to " + std::to_string(held) + " items were discarded");
  for (std::size_t i = 0; i < plan.users_stages; ++i)
    if (at(i, figure::unflushed) != 0 && at(i, figure::items_in) != 0)
      parts.push_back(plan.stages[i].label() + " was not flushed after " + std::to_string(at(i, figure::items_in)) +
                      " items");
  return joined(parts, ", ");
}

std::vector<stage_figures> tally::of_users_stages(const plan_layout& plan) {
  std::vector<stage_figures> stages;
  for (std::size_t i = 0; i < plan.users_stages; ++i)
    stages.push_back({plan.stages[i].spec->name, static_cast<int>(plan.stages[i].places.size()),
                      at(i, figure::items_in), at(i, figure::items_out), duration{at(i, figure::busy)},
                      duration{at(i, figure::starved)}, duration{at(i, figure::blocked)}, at(i, figure::dropped)});
  return stages;
}

progress_line::progress_line() {
  if (::isatty(STDERR_FILENO) == 0) return;
  // Opened anew, so that a terminal that takes nothing loses a line rather than stalling the rank.
  descriptor opened{::open("/proc/self/fd/2", O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)};
  // With TOSTOP, writing would stop a rank, which is not in the foreground.
  termios modes{};
  if (opened && ::tcgetattr(opened.get(), &modes) == 0 && (modes.c_lflag & TOSTOP) == 0) terminal_ = std::move(opened);
}

progress_line::~progress_line() {
  if (drawn_) draw("");
}

void progress_line::show(const std::vector<stage_figures>& stages, duration elapsed) {
  std::ostringstream out;
  out << std::fixed << std::setprecision(1) << seconds(elapsed) << " s";
  for (const auto& each : stages) out << " | " << each.name << ' ' << items_of(each);
  out << " | " << rate_of(stages.back(), elapsed) << "/s";
  draw(out.str());
}

void progress_line::draw(std::string text) {
  winsize size{};
  if (::ioctl(terminal_.get(), TIOCGWINSZ, &size) == 0 && size.ws_col != 0)
    text.resize(std::min<std::size_t>(text.size(), size.ws_col - 1));
  text = '\r' + text + "\x1b[K\r";
  drawn_ |= ::write(terminal_.get(), text.data(), text.size()) > 0;
}

}  // namespace detail
}  // namespace comm
