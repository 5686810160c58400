// The peak of each sensor in each minute, joined to the peak of the minute before. With the argument `kill`, rank 0
// dies amid the readings.
#include <csignal>
#include <numeric>

#include <comm/pipeline.hpp>

using namespace std::chrono_literals;

namespace {

constexpr long sensors = 50;

struct reading {
  std::chrono::seconds time{};
  long sensor = 0;
  long value = 0;
};

using peak = comm::windowed<long, long>;

/// The readings of each ten seconds come in reverse.
reading measure(long number) {
  const long second = number / sensors;
  return {std::chrono::seconds{second / 10 * 10 + 9 - second % 10}, number % sensors, second};
}

comm::task<> root(caf::event_based_actor* self, comm::team team, bool kills) {
  const bool is_doomed = kills && team.rank() == 0 && comm::this_member(team).restarts == 0;
  const auto read = [is_doomed](long number) {
    if (is_doomed && number > 3000 * sensors) std::raise(SIGKILL);
    return measure(number);
  };
  std::vector<long> numbers(6000 * sensors);
  std::iota(numbers.begin(), numbers.end(), 0);
  const auto readings = comm::from("numbers", std::move(numbers), {.ranks = comm::every_rank})
                            .map("read", read)
                            .timed("time", &reading::time, {.lateness = 10s});
  const auto peaks = readings.window("peak", comm::tumbling(1min), &reading::sensor, &reading::value, std::ranges::max);
  const auto rise = [](const peak& earlier, const peak& later) { return later.value - earlier.value; };
  const auto alarms = peaks.join("compare", peaks, comm::within{-1min, 1min}, &peak::key, &peak::key, rise)
                          .filter("alarm", [](long by) { return by == 60; })
                          .count("alarms");
  const auto windows = peaks.count("windows");
  const auto late = readings.late().map("sensor", &reading::sensor).count("late");
  const comm::plan all = (alarms + windows + late).with({.checkpoint_every = 2ms});

  const comm::pipeline_report report = co_await all.run(self, team);
  if (report.is_first)
    std::cout << "windows: " << windows.value_in(report) << " windows, " << alarms.value_in(report) << " alarms, "
              << late.value_in(report) << " late\n";
}

}  // namespace

int main(int argc, char** argv) {
  return comm::run(argc, argv, root, argc > 1);
}
