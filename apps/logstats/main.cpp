// comm-logstats: all ranks read a share of the logs and sum it, and rank 0 writes each window once it is complete.
#include "logstats/arguments.hpp"
#include "logstats/entries.hpp"

using namespace logstats;
using namespace std::chrono_literals;

int main(int argc, char** argv) {
  const arguments given = arguments::read(argc, argv);
  const auto status_of = [](const entry& line) { return line.status; };
  const auto row_of = [&](const entry& line) { return std::pair{window_of(line.time, given.window), line.status}; };
  const auto window_row = [](const auto& sum) { return format_row(floor<seconds>(sum.start), sum.key, sum.value); };
  const auto late_row = [](const auto& sum) { return format_row(sum.first.first, sum.first.second, sum.second); };
  const comm::rank_choice first = comm::on_ranks({0});

  const auto [requests, others] = comm::lines<entry>("read", given.logs, read_entry, {.ranks = comm::every_rank})
                                      .split("check", [](const entry& line) { return line.is_readable(); });
  const auto timed = requests.timed("time", [](const entry& line) { return line.time; },
                                    {.lateness = given.lateness, .lead = 1 << 22});
  const auto rows = timed.window("sum", comm::tumbling(given.window), status_of, traffic_of, std::plus{}, {first})
                        .map("row", window_row);
  const auto late = timed.late()
                        .reduce("late", row_of, traffic_of, std::plus{}, {.ranks = first, .tick = 1s})
                        .map("late row", late_row);
  const auto plan =
      rows.merge(late).write("write", given.output) +
      others.reduce("unreadable", status_of, unreadable_lines::of, std::plus{}, {first}).collect("report");

  // A pipe cannot be read again, so it gets no checkpoints. With --state, that is an error.
  const auto every = plan.replayable().ok() ? given.checkpoint_every : 0s;
  const auto end =
      comm::evaluate(plan.with({.table = given.table, .checkpoint_every = every, .directory = given.state}));
  if (end.status != 0 || end.value->empty() || !end.is_first) return end.status;
  std::cerr << "comm-logstats: " << end.value->front().second.describe(given.logs) << '\n';
  return 1;
}
