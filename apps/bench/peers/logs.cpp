// comm-logstats' job without libcomm, with the same parser: `make LINES LOG`, `loop LOG OUTPUT` or `tbb LOG OUTPUT`.
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_pipeline.h>

#include <cstring>
#include <ctime>
#include <fstream>
#include <iostream>
#include <map>
#include <random>
#include <vector>

#include "logstats/access_log.hpp"

namespace {

using namespace logstats;

constexpr std::size_t block_size = std::size_t{128} << 10;
constexpr int threads = 2;

/// A busy site: 200 lines a second, each up to 10 s behind the newest.
void make_log(std::uint64_t lines, std::ostream& out) {
  constexpr std::array statuses{200, 200, 200, 200, 200, 200, 304, 304, 301, 404, 500};
  constexpr std::array agents{"Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0", "curl/8.5.0",
                              "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15"};
  std::mt19937_64 random;
  for (std::uint64_t line = 0; line < lines; ++line) {
    const auto time = static_cast<std::time_t>(1769860000 + line / 200 - random() % 10);
    std::tm parts{};
    std::array<char, 32> stamp{};
    std::strftime(stamp.data(), stamp.size(), "%d/%b/%Y:%H:%M:%S", ::gmtime_r(&time, &parts));
    out << "198.51.100." << random() % 256 << " - - [" << stamp.data() << " +0100] \"GET /items/" << random() % 100000
        << " HTTP/1.1\" " << statuses[random() % statuses.size()] << ' ' << random() % 50000 << " \"-\" \""
        << agents[random() % agents.size()] << "\"\n";
  }
}

struct block {
  std::vector<char> text = std::vector<char>(2 * block_size);
  std::size_t size = 0;
};

class block_reader {
public:
  explicit block_reader(const char* path) : in_{path, std::ios::binary} { in_.exceptions(std::ios::badbit); }

  /// Whole lines, none of which may be longer than a block. False at the end.
  bool read(block& next) {
    std::ranges::copy(rest_, next.text.begin());
    in_.read(next.text.data() + rest_.size(), block_size);
    const std::string_view text{next.text.data(), rest_.size() + in_.gcount()};
    next.size = in_ ? text.rfind('\n') + 1 : text.size();
    rest_ = text.substr(next.size);
    return next.size != 0;
  }

private:
  std::ifstream in_;
  std::string rest_;
};

/// Most lines find their row in a small cache.
class sums {
public:
  void add_lines(const block& lines) {
    for (std::string_view text{lines.text.data(), lines.size}; !text.empty();) {
      const std::size_t end = std::min(text.find('\n'), text.size() - 1);
      if (const auto found = parse_request(text.substr(0, end))) add(*found);
      text.remove_prefix(end + 1);
    }
  }
  void take(sums& other) {
    for (const auto& [row, more] : std::exchange(other.rows_, {})) rows_[row] = rows_[row] + more;
    other.cache_ = {};
  }
  void write(std::ostream& out) const {
    for (const auto& [row, sum] : rows_)
      out << format_row(sys_seconds{seconds{row / 1000 * 60}}, int(row % 1000), sum) << '\n';
  }

private:
  void add(const request& next) {
    const std::uint64_t row =
        static_cast<std::uint64_t>(next.time.time_since_epoch().count()) / 60 * 1000 + next.status;
    auto& [cached, sum] = cache_[row % cache_.size()];
    if (sum == nullptr || cached != row) sum = &rows_[cached = row];
    *sum = *sum + traffic{1, next.bytes};
  }

  std::map<std::uint64_t, traffic> rows_;
  std::array<std::pair<std::uint64_t, traffic*>, 256> cache_{};
};

void sum_in_a_loop(block_reader& in, sums& all) {
  for (block next; in.read(next);) all.add_lines(next);
}

/// One thread at a time reads, any sums a block, and one at a time merges those sums.
void sum_with_tbb(block_reader& in, sums& all) {
  using namespace oneapi::tbb;
  using token = std::pair<block, sums>;
  const global_control limit{global_control::max_allowed_parallelism, threads};
  std::vector<token> tokens(2 * std::size_t{threads});
  std::size_t used = 0;
  const auto read = [&](flow_control& flow) {
    token& next = tokens[used++ % tokens.size()];
    if (!in.read(next.first)) flow.stop();
    return &next;
  };
  const auto sum = [](token* next) { return next->second.add_lines(next->first), next; };
  parallel_pipeline(tokens.size(), make_filter<void, token*>(filter_mode::serial_in_order, read) &
                                       make_filter<token*, token*>(filter_mode::parallel, sum) &
                                       make_filter<token*, void>(filter_mode::serial_in_order,
                                                                 [&](token* done) { all.take(done->second); }));
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view mode = argc == 4 ? argv[1] : "";
  if (mode != "make" && mode != "loop" && mode != "tbb") {
    std::cerr << "usage: peer-logs make LINES LOG | loop LOG OUTPUT | tbb LOG OUTPUT\n";
    return 2;
  }
  std::ofstream out{argv[3]};
  if (mode == "make") {
    make_log(std::stoull(argv[2]), out);
  } else {
    block_reader in{argv[2]};
    sums all;
    mode == "loop" ? sum_in_a_loop(in, all) : sum_with_tbb(in, all);
    all.write(out);
  }
  return out.flush() ? 0 : 1;
}
