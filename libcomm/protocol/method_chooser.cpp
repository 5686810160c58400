#include "libcomm/protocol/method_chooser.hpp"

#include <algorithm>
#include <bit>

namespace comm::detail {
namespace {

constexpr std::size_t trial_bytes = std::size_t{4} << 20;
/// In lengths of a trial. It keeps the cost of trying the losers near 2%.
constexpr std::size_t longest_reign = 128;
/// In lengths of a transfer. An application that takes longer between two does other things.
constexpr int most_blame = 8;

}  // namespace

method_chooser::contest& method_chooser::contest_for(std::size_t size) noexcept {
  return contests_[std::min<std::size_t>(std::bit_width(size >> 16), contests_.size() - 1)];
}

bulk_method method_chooser::pick(std::size_t size) noexcept {
  return contest_for(size).current();
}

void method_chooser::record(bulk_method method, std::size_t size, duration took, time_point end) noexcept {
  auto& c = contest_for(size);
  const duration cycle = std::min(end - std::exchange(c.last_end, end), most_blame * took);
  if (method != c.current()) return;
  // The first transfer overlaps with the method before, and finds the caches as that left them.
  if (c.transfers++ != 0) {
    c.bytes += static_cast<double>(size);
    c.nanoseconds += static_cast<double>(cycle.count());
  }
  const std::size_t length = std::clamp<std::size_t>(trial_bytes / size, 3, 48);
  if (c.transfers >= (c.trial < methods.size() ? length : length * c.reign)) c.advance();
}

void method_chooser::contest::advance() noexcept {
  if (trial < methods.size()) speed[trial] = bytes / std::max(nanoseconds, 1.0);
  trial = (trial + 1) % (methods.size() + 1);
  transfers = 0;
  bytes = nanoseconds = 0;
  if (trial != methods.size()) return;
  const auto best = static_cast<std::size_t>(std::max_element(speed.begin(), speed.end()) - speed.begin());
  // A new winner may owe its win to noise, so it is challenged again soon.
  reign = best == winner ? std::min(4 * reign, longest_reign) : 4;
  winner = best;
}

}  // namespace comm::detail
