// Simulated stream jobs of random shapes, whose ranks are killed, restarted and added, also during checkpoints and
// recoveries. The output must be the serial model's, and no line that was shown may be taken back.
#include <sstream>

#include <comm/simulation.hpp>

#include "tests/streams/model.hpp"
#include "tests/support/process.hpp"
#include "tests/support/soak.hpp"
#include "transports/sim/sim.hpp"

namespace comm::test {

template <class Inspector>
auto inspect(Inspector& f, event& x) {
  return comm::fields(f, x, x.id, x.time, x.key);
}

namespace {

using namespace std::chrono_literals;
using detail::rng;
using std::chrono::milliseconds;

struct stream_job {
  void fail(const std::string& what) {
    if (result.failure.empty()) result.failure = what;
  }
  void note(const std::string& what) const {
    if (traces) std::printf("%s\n", what.c_str());
  }
  [[nodiscard]] std::string output() const {
    return std::filesystem::exists(folder / "output") ? read_file(folder / "output") : "";
  }

  rng random;
  bool traces;
  scratch_directory folder{};
  query asked{};
  /// The left stream's files, and the right stream.
  std::vector<events> files{};
  events right{};
  std::int64_t size = 0;
  /// Calls of the parser, over all attempts.
  std::int64_t lines_read = 0;
  /// The count of rows, as each rank got it.
  std::multimap<int, std::uint64_t> values{};
  soak_result result{};
};

// The input

events draw_events(stream_job& job, int count) {
  rng& random = job.random;
  const int keys = random.pick({1, 3, 20});
  const int pace = random.pick({2, 10, 50});
  const int disorder = random.pick({1, 10, 100});
  std::int64_t time = random.between(-500, 500);
  events drawn;
  for (; count > 0; --count) {
    time += random.one_in(50) ? random.below(500) : random.below(pace);
    drawn.push_back({++job.size, time - random.below(random.one_in(40) ? 400 : disorder), random.below(keys)});
  }
  return drawn;
}

std::vector<std::string> write_files(stream_job& job) {
  std::vector<std::string> paths;
  for (const events& each : job.files) {
    std::string text;
    for (const event& next : each) text += row("", {next.id, next.time, next.key}) + (next.id % 7 == 0 ? "\r\n" : "\n");
    if (!text.empty() && job.random.one_in(2)) text.pop_back();
    paths.push_back(job.folder.write("input-" + std::to_string(paths.size()), text));
  }
  return paths;
}

// The plan

std::int64_t in_ms(event_time time) {
  return std::chrono::floor<milliseconds>(time).time_since_epoch().count();
}

int key_of(const event& given) {
  return given.key;
}
total total_of(const event& given) {
  return {1, given.id};
}
total add(total a, total b) {
  return {a.first + b.first, a.second + b.second};
}
std::string window_row(const windowed<int, total>& sum) {
  return row("window", {in_ms(sum.start), in_ms(sum.end), sum.key, sum.value.first, sum.value.second});
}

/// Tumbling windows, by hand.
struct timer_windows {
  using sums = key_state<int, std::map<std::int64_t, total>>;

  void operator()(const event& next, sums& key, emitter<windowed<int, total>>& /*emit*/) const {
    const std::int64_t start = round_down(in_ms(key.time), size);
    key.state[start] = add(key.state[start], total_of(next));
    key.set_timer(event_time{milliseconds{start + size - 1}});
  }
  void on_timer(sums& key, emitter<windowed<int, total>>& emit) const {
    const event_time end = key.time + 1ms;
    emit({end - milliseconds{size}, end, key.key, key.state.extract(in_ms(end) - size).mapped()});
    if (key.state.empty()) key.erase();
  }

  std::int64_t size;
};

stage_options draw_ranks(rng& random) {
  return {.ranks = random.pick({rank_choice{}, every_rank, every_rank, rest, on_ranks({1, 2}), on_ranks({3})})};
}

/// Stages that change nothing, but that watermarks and barriers must get through.
stream<event> add_detours(stream<event> items, const std::string& name, rng& random, bool may_retry) {
  for (int left = random.below(3); left > 0; --left) {
    stage_options options = draw_ranks(random);
    options.window = random.pick<std::size_t>({1, 2, 8, 8, 8});
    options.blocking = random.one_in(5);
    const std::string next = name + std::to_string(left);
    const int kind = random.below(6);
    if (kind == 0) options.order = keep_order;
    if (kind == 1) options.feed = in_turn;
    if (kind == 2) items = items.by_key(key_of);
    if (kind == 3 && may_retry) options.retries = 1;
    if (kind == 4) {
      const auto [even, odd] = items.split(
          next, [](const event& each) { return each.id % 2 == 0; }, options);
      items = even.merge(odd);
    } else {
      items = items.map(next, std::identity{}, options);
    }
  }
  return items;
}

stream<std::string> ask(const query& asked, const stream<event>& left, const stream<event>& right, rng& random) {
  const stream<event> all = left.merge(right);
  const milliseconds size{asked.size};
  const milliseconds step{asked.step};
  const stage_options options = draw_ranks(random);
  const auto pair_row = [](const event& a, const event& b) { return row("pair", {a.id, b.id}); };
  switch (asked.what) {
    case question::sliding:
      return all.window("ask", sliding{size, step}, key_of, total_of, add, options).map("row", window_row);
    case question::session:
      return all.window("ask", session{size}, key_of, total_of, add, options).map("row", window_row);
    case question::count:
      return all.window("ask", each_count{static_cast<std::size_t>(asked.size)}, key_of, total_of, add, options)
          .map("row", [](const std::pair<int, total>& sum) {
            return row("count", {sum.first, sum.second.first});
          });
    case question::reduce:
      return all.reduce("ask", key_of, total_of, add, options).map("row", [](const std::pair<int, total>& sum) {
        return row("sum", {sum.first, sum.second.first, sum.second.second});
      });
    case question::timers:
      return all
          .keyed<std::map<std::int64_t, total>, windowed<int, total>>(
              "ask", key_of, timer_windows{asked.size},
              {.ranks = options.ranks, .order = random.one_in(3) ? keep_order : ordering::any})
          .map("row", window_row);
    case question::window_join: return left.join("ask", right, sliding{size, step}, key_of, key_of, pair_row, options);
    case question::interval_join: return left.join("ask", right, within{step, size}, key_of, key_of, pair_row, options);
    case question::two_windows: break;
  }
  const auto parity = [](const windowed<int, total>& sum) { return sum.key % 2; };
  return all.window("ask", tumbling(size), key_of, total_of, add, options)
      .window("ask again", tumbling(step), parity, &windowed<int, total>::value, add, draw_ranks(random))
      .map("row", window_row);
}

plan_for<std::uint64_t> draw_plan(stream_job& job, bool has_checkpoints) {
  rng& random = job.random;
  const auto parse = [&job](const line& next, emitter<event>& emit) {
    ++job.lines_read;
    event found;
    std::istringstream{std::string{next.text}} >> found.id >> found.time >> found.key;
    emit(found);
  };
  const auto time_of = [](const event& each) { return milliseconds{each.time}; };
  const time_options time{.lateness = milliseconds{job.asked.lateness},
                          .lead = random.pick<std::size_t>({1, 20, 10000})};
  const auto left = lines<event>("left", write_files(job), parse, draw_ranks(random)).timed("left time", time_of, time);
  const auto right = from("right", job.right, draw_ranks(random)).timed("right time", time_of, time);
  const stream<event> first = add_detours(left, "left detour ", random, !has_checkpoints);
  const stream<event> second = add_detours(right, "right detour ", random, !has_checkpoints);
  const stream<std::string> rows = ask(job.asked, first, second, random);
  const auto late =
      left.late().merge(right.late()).map("late", [](const event& each) { return row("late", {each.id}); });
  return rows.merge(late).write("write", job.folder / "output", {}, {.ranks = on_ranks({random.below(3)})}) +
         rows.count("count");
}

// The run

task<> root(caf::event_based_actor* self, team members, const plan_for<std::uint64_t>* stages, stream_job* job) {
  const std::uint64_t value = co_await stages->run(self, members);
  job->values.emplace(members.rank(), value);
}

/// Gives the number of deaths. One rank is spared, so that there is a job to join.
int strike(stream_job& job, simulation& sim, int& ranks, int spared) {
  rng& random = job.random;
  const int rank = random.one_in(3) ? 0 : random.below(ranks);
  const int kind = rank == spared ? 4 : random.below(5);
  job.note("at " + std::to_string(sim.elapsed().count()) + " rank " + std::to_string(rank) + " meets trouble " +
           std::to_string(kind));
  if (kind == 4 && random.one_in(2)) ranks = sim.add_rank() + 1;
  if (kind == 4) return 0;
  kind < 2 ? sim.kill_after(rank, sim.steps(rank) + random.scaled(std::size_t{60})) : sim.restart(rank);
  ++job.result.counts["deaths"];
  return 1;
}

/// False if the whole job has been killed before its end.
bool run_once(stream_job& job, const plan_for<std::uint64_t>& stages, int ranks, int troubles, bool is_cut_short,
              bool has_directory) {
  rng& random = job.random;
  simulation_options options{ranks, random.next(), random.between(1, ranks)};
  options.config.log = job.traces ? log_level::warning : log_level::off;
  options.config.direct = !random.one_in(4);
  job.note("a job of " + std::to_string(ranks) + " ranks starts");
  simulation sim = simulate(options, root, &stages, &job);
  const int spared = random.below(ranks);
  const auto wait_a_while = [&] {
    const std::int64_t goal = job.lines_read + random.below(job.size / 2 + 1);
    if (random.one_in(2)) sim.run_until([&] { return job.lines_read >= goal || !job.values.empty(); }, 200ms);
    sim.run_until([] { return false; }, random.scaled(duration{8ms}));
  };
  std::string shown = job.output();
  int deaths = 0;
  // Without a directory, two deaths can take a part and its copy.
  const auto check_shown = [&] {
    const std::string before = std::exchange(shown, job.output());
    if (!shown.starts_with(before) && (has_directory || deaths < 2)) job.fail("output was taken back");
  };
  for (; troubles > 0; --troubles) {
    wait_a_while();
    check_shown();
    const int more = strike(job, sim, ranks, spared);
    deaths += more;
    job.result.counts["of them before the plan's end"] += job.values.empty() ? more : 0;
  }
  if (is_cut_short) {
    wait_a_while();
    for (int rank = 0; rank < ranks; ++rank) sim.kill(rank);
    ++job.result.counts["jobs killed whole"];
  } else if (!sim.run_until([&] { return !job.values.empty(); }, 10s) || !sim.run()) {
    job.fail("the job hangs");
  }
  check_shown();
  // Starting over may find other items late, after ranks that then died have got their value.
  if (!has_directory && deaths >= 2) std::erase_if(job.values, [&](const auto& each) { return each.first != spared; });
  for (int rank = 0; rank < ranks && !is_cut_short; ++rank) {
    const status end = sim.outcome(rank);
    const bool has_found_no_job =
        end.code() == errc::unreachable || end.message().starts_with("the job has ended before");
    if (!end.ok() && !end.message().ends_with("was killed") && (rank == spared || !has_found_no_job))
      job.fail("rank " + std::to_string(rank) + " has failed: " + end.message());
  }
  return !is_cut_short;
}

/// Replicas see only part of a file, so they may let an item pass that one reader would find late.
void check_output(stream_job& job, bool is_serial) {
  std::set<std::int64_t> may_be_late;
  for (const events& each : job.files) find_late(each, job.asked.lateness, may_be_late);
  find_late(job.right, job.asked.lateness, may_be_late);
  std::set<std::int64_t> late;
  std::vector<std::string> rows;
  for (const std::string& each : sorted_lines_of(job.output())) {
    if (!each.starts_with("late"))
      rows.push_back(each);
    else if (const std::int64_t id = std::stoll(each.substr(5)); !late.insert(id).second || !may_be_late.contains(id))
      job.fail("\"" + each + "\" is wrong, or is there twice");
  }
  if (is_serial && late != may_be_late) job.fail("one rank has let a late item pass");
  const auto in_time = [&](const std::vector<events>& partitions) {
    events found;
    for (const events& each : partitions)
      std::ranges::copy_if(each, std::back_inserter(found), [&](const event& next) { return !late.contains(next.id); });
    return found;
  };
  const std::vector<std::string> expected = answer(job.asked, in_time(job.files), in_time({job.right}));
  if (const auto [got, wanted] = std::ranges::mismatch(rows, expected); rows != expected)
    job.fail("the output has \"" + (got != rows.end() ? *got : "nothing") + "\" in place of \"" +
             (wanted != expected.end() ? *wanted : "nothing") + '"');
  if (job.values.empty() ||
      std::ranges::any_of(job.values, [&](const auto& each) { return each.second != rows.size(); }))
    job.fail("a rank has got a wrong count");
  job.result.counts["rows"] += rows.size();
  job.result.counts["late items"] += late.size();
}

soak_result try_seed(const soak_case& which) {
  stream_job job{rng{which.seed}, which.traces};
  rng& random = job.random;
  job.asked.what = static_cast<question>(random.below(8));
  job.asked.size = random.pick({1, 7, 40, 100});
  const bool slides = job.asked.what == question::sliding || job.asked.what == question::window_join;
  job.asked.step = slides ? std::max<std::int64_t>(1, job.asked.size / random.between(1, 4)) : random.between(1, 150);
  job.asked.lateness = random.pick({0, 10, 100, 1000});
  for (int left = random.between(1, 3); left > 0; --left) job.files.push_back(draw_events(job, random.below(120)));
  job.right = draw_events(job, random.below(120));

  const int troubles = random.one_in(8) ? 0 : random.between(1, 5);
  const bool has_directory = troubles != 0 && random.one_in(5);
  const pipeline_options options{.progress = false,
                                 .checkpoint_every = troubles != 0 ? random.scaled(duration{3ms}) + 1ns : 0ns,
                                 .directory = has_directory ? job.folder / "state" : ""};
  const auto stages = draw_plan(job, troubles != 0).with(options);
  job.note("question " + std::to_string(static_cast<int>(job.asked.what)) + " of " + std::to_string(job.size) +
           " events");
  int ranks = 0;
  do {
    job.values.clear();
    ranks = which.ranks != 0 ? which.ranks : random.between(1, 5);
  } while (!run_once(job, stages, ranks, troubles, has_directory && random.one_in(2), has_directory));
  if (job.result.failure.empty()) check_output(job, ranks == 1 && troubles == 0);
  return job.result;
}

}  // namespace
}  // namespace comm::test

int main(int argc, char** argv) {
  return comm::test::soak_main(argc, argv, "streams",
                               "Checks simulated stream jobs against a serial model, through deaths.",
                               comm::test::try_seed);
}
