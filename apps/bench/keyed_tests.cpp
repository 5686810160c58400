// The tests of actors by key. Rank 0 measures, and the other ranks only own keys.
#include <unistd.h>

#include <csignal>
#include <fstream>

#include <comm/keyed.hpp>

#include "bench/json_result.hpp"
#include "bench/programs.hpp"
#include "standard_output.hpp"

namespace bench {
namespace {

using number = std::int64_t;
using clock = std::chrono::steady_clock;

constexpr int batches = 37;
constexpr int many_keys = 1'000'000;
/// So that nearly all of those are put away.
constexpr std::size_t most_living = 1024;

double seconds_since(clock::time_point start) {
  return std::chrono::duration<double>{clock::now() - start}.count();
}

number resident_bytes() {
  number pages = 0;
  std::ifstream{"/proc/self/statm"} >> pages >> pages;
  return pages * ::sysconf(_SC_PAGESIZE);
}

caf::behavior echo() {
  return {[](number value) { return value; }};
}

caf::behavior counter(caf::event_based_actor* /*self*/, comm::stored<number> sum, number rank) {
  return {[](number value) { return value; },
          [=](caf::add_atom, number amount) {
            *sum += amount;
            sum.save();
            return amount;
          },
          [=](caf::get_atom) { return rank; }, [](caf::close_atom) { std::raise(SIGKILL); }};
}

struct way_to_ask {
  std::string api;
  caf::actor target;
  bool saves;
  /// For each batch, the time of one request.
  std::vector<double> alone{};
  std::vector<double> in_window{};
};

double median_of(std::vector<double> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}

class keyed_test {
public:
  keyed_test(caf::event_based_actor* self, comm::team team, options chosen)
      : self_{self},
        team_{std::move(team)},
        chosen_{std::move(chosen)},
        counters_{comm::keyed<number>(team_, {.name = "counter", .most_living = most_living}, counter,
                                      number{team_.rank()})} {}

  comm::task<> run() {
    co_await counters_.ready();
    if (team_.rank() == 1) co_await comm::publish(team_, "echo", self_->spawn(echo));
    if (team_.rank() != 0) co_return;
    if (team_.size() < 2) throw comm::error{comm::errc::invalid_argument, chosen_.test + " needs two ranks or more"};
    if (chosen_.test == "keyed") co_await compare_requests();
    if (chosen_.test == "keys") co_await weigh_keys();
    if (chosen_.test == "failover") co_await fail_over();
  }

private:
  comm::task<int> find_remote_key() {
    for (int key = 0;; ++key) {
      const number owner = co_await comm::mail(self_, caf::get_atom_v).request(counters_[key], caf::infinite);
      if (owner != 0) co_return key;
    }
  }

  comm::task<> ask(caf::actor target, bool saves, int times) {
    for (number count = 0; count < times; ++count) {
      auto open = saves ? comm::mail(self_, caf::add_atom_v, count).request(target, caf::infinite)
                        : comm::mail(self_, count).request(target, caf::infinite);
      const number answer = co_await std::move(open);
      expect(answer == count, "a request had a wrong answer");
    }
  }

  /// The time for one request, with so many open.
  comm::task<double> time_requests(caf::actor target, bool saves, int open) {
    constexpr int requests = 3200;
    std::vector<comm::task<>> askers;
    for (int each = 0; each < open; ++each) askers.push_back(ask(target, saves, requests / open));
    const auto start = clock::now();
    co_await comm::all(std::move(askers));
    co_return seconds_since(start) / requests;
  }

  /// The ways take turns, so that a change in the machine's speed meets all alike.
  comm::task<> compare_requests() {
    const caf::actor plain = co_await comm::wait_for_name(team_, "echo");
    const int key = co_await find_remote_key();
    std::vector<way_to_ask> ways{{"actor", plain, false},
                                 {"keyed", counters_[key], false},
                                 {"keyed-save", counters_[key], true},
                                 {"keyed-once", counters_.once(key), true}};
    for (int batch = 0; batch < batches; ++batch)
      for (way_to_ask& each : ways) {
        const double alone = co_await time_requests(each.target, each.saves, 1);
        const double in_window = co_await time_requests(each.target, each.saves, window);
        each.alone.push_back(alone);
        each.in_window.push_back(in_window);
      }
    for (const way_to_ask& each : ways)
      report(each.api,
             {{"round_trip_us", median_of(each.alone) * 1e6}, {"requests_per_s", 1 / median_of(each.in_window)}});
  }

  comm::task<> save_every(int first, int step, int end) {
    for (int key = first; key < end; key += step)
      co_await comm::mail(self_, caf::add_atom_v, number{1}).request(counters_[key], caf::infinite);
  }

  comm::task<> save_keys(int first, int end) {
    std::vector<comm::task<>> savers;
    for (int each = 0; each < window; ++each) savers.push_back(save_every(first + each, window, end));
    co_await comm::all(std::move(savers));
  }

  /// The keys have seven digits, and each rank holds two in every `size` of them.
  comm::task<> weigh_keys() {
    co_await save_keys(0, many_keys / 50);
    const number before = resident_bytes();
    const auto start = clock::now();
    co_await save_keys(many_keys, 2 * many_keys);
    const double held = 2.0 * many_keys / team_.size();
    const double each = static_cast<double>(resident_bytes() - before) / held;
    report("keyed",
           {{"overhead_per_copy", each - 7 - sizeof(number)}, {"new_keys_per_s", many_keys / seconds_since(start)}});
  }

  comm::task<> fail_over() {
    co_await save_keys(0, many_keys / 10);
    const int key = co_await find_remote_key();
    const auto start = clock::now();
    comm::mail(self_, caf::close_atom_v).send(counters_[key]);
    co_await comm::mail(self_, caf::get_atom_v).request(counters_.once(key), caf::infinite);
    const double first_answer = seconds_since(start);
    co_await ask(counters_[key], true, 1);
    report("keyed", {{"first_answer_ms", first_answer * 1e3}, {"first_save_ms", seconds_since(start) * 1e3}});
  }

  void report(const std::string& api, const metrics& values) const {
    if (chosen_.json) {
      std::puts(to_json({chosen_.test, api, team_.size(), sizeof(number), values}, /*digits=*/4).c_str());
    } else {
      std::printf("%-12s", api.c_str());
      for (const auto& [name, value] : values) std::printf("  %s %.*f", name, value < 100 ? 2 : 0, value);
      std::puts("");
    }
    app::flush_standard_output();
  }

  caf::event_based_actor* self_;
  comm::team team_;
  options chosen_;
  comm::keyed_actors<> counters_;
};

comm::task<> root(caf::event_based_actor* self, comm::team team, options chosen) {
  keyed_test test{self, std::move(team), std::move(chosen)};
  co_await test.run();
}

}  // namespace

int run_keyed(const options& chosen) {
  return comm::run(comm::run_options{}, root, chosen);
}

}  // namespace bench
