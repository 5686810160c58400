#include "tests/streams/sample_log.hpp"

#include <array>
#include <ctime>
#include <fstream>
#include <random>
#include <sstream>

namespace comm::test {
namespace {

std::string formatted(std::time_t time, const char* format) {
  std::tm parts{};
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), format, ::gmtime_r(&time, &parts))};
}

}  // namespace

void write_log(const std::string& path, const log_shape& shape, log_sums& sums) {
  constexpr std::array<std::pair<const char*, int>, 4> zones{
      {{"+0000", 0}, {"-0700", -420}, {"+0545", 345}, {"+1400", 840}}};
  constexpr std::array hosts{"203.0.113.7 - -", "2001:db8::1 - alice", "[2001:db8::2] - \"a [b]\""};
  constexpr std::array requests{"GET /index.html HTTP/1.1", R"(GET /q?x=\" 500 1 \"y HTTP/1.1)", "-", R"(\x16\x03\\)"};
  constexpr std::array tails{"", R"( "-" "Mozilla/5.0 [FBAN] \"x\" 404 9")", "\r",
                             R"( "http://a/" "curl/8.1" "10.0.0.1")"};
  constexpr std::array statuses{200, 200, 200, 200, 304, 404, 500};
  constexpr std::time_t start = 1769860000;
  std::mt19937_64 random{shape.seed};
  std::map<std::pair<std::time_t, int>, log_sums::mapped_type> found;
  std::ofstream out{path};
  for (std::uint64_t line = 0; line < shape.lines; ++line) {
    const bool is_late = shape.late_odds != 0 && random() % shape.late_odds == 0;
    const std::time_t time = start + static_cast<std::time_t>(line / 100 - random() % (is_late ? 600 : 20));
    const auto& [zone, minutes] = zones[random() % zones.size()];
    const int status = statuses[random() % statuses.size()];
    const std::uint64_t size = status == 304 ? 0 : random() % 100000;
    out << hosts[random() % hosts.size()] << " [" << formatted(time + minutes * 60L, "%d/%b/%Y:%H:%M:%S ") << zone
        << "] \"" << requests[random() % requests.size()] << "\" " << status << ' '
        << (size == 0 ? "-" : std::to_string(size)) << tails[random() % tails.size()] << '\n';
    auto& sum = found[{time - time % 60, status}];
    sum = {sum.first + 1, sum.second + size};
  }
  for (const auto& [label, more] : found) {
    auto& sum = sums[formatted(label.first, "%Y-%m-%dT%H:%M:%SZ ") + std::to_string(label.second)];
    sum = {sum.first + more.first, sum.second + more.second};
  }
}

log_sums sums_in(std::string_view output) {
  log_sums sums;
  for (const std::string& row : lines_of(output)) {
    std::string window;
    std::string status;
    log_sums::mapped_type more;
    std::istringstream{row} >> window >> status >> more.first >> more.second;
    auto& sum = sums[window.append(1, ' ').append(status)];
    sum = {sum.first + more.first, sum.second + more.second};
  }
  return sums;
}

command logstats_on(const command& launch_options, const command& arguments) {
  const command announced{"sh", "-c", "echo rank $COMM_RANK is $$; exec \"$@\"", "sh"};
  return command{COMM_RUN} + launch_options + announced + command{LOGSTATS} + arguments;
}

}  // namespace comm::test
