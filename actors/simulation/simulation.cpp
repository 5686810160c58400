// The users' fixture, which keeps a simulated job's finer controls to itself.
#include <comm/simulation.hpp>

#include "actors/simulation/simulated_job.hpp"

namespace comm {
namespace {

using namespace std::chrono_literals;

constexpr int most_ranks = 4096;
constexpr int most_hosts = 128;

void check_count(const char* what, int count, int most) {
  if (count < 1 || count > most)
    throw error{errc::invalid_argument, "this simulation can have 1 to " + std::to_string(most) + " " + what +
                                            ", not " + std::to_string(count)};
}

detail::simulated_job_options draw_job(const simulation_options& options) {
  check_count("ranks", options.ranks, most_ranks);
  check_count("hosts", options.hosts, std::min(options.ranks, most_hosts));
  detail::rng random{options.seed};
  detail::simulated_job_options job{
      .seed = random.next(), .config = [config = options.config](int) { return config; }, .caf = options.caf};
  for (int rank = 0; rank < options.ranks; ++rank) job.hosts += static_cast<char>(rank * options.hosts / options.ranks);
  job.network.longest_delay = 1us + random.up_to(200us);
  job.network.capacity = std::size_t{16384} << random.below(6);
  job.network.holds_frames = random.one_in(2);
  job.network.memory = random.one_in(2) ? detail::sim_memory::by_cpu : detail::sim_memory::none;
  job.longest_stall = random.up_to(500us);
  return job;
}

}  // namespace

struct simulation::parts {
  [[nodiscard]] int checked(int rank) const {
    if (rank >= 0 && rank < job->size()) return rank;
    throw error{errc::invalid_argument, "there is no rank " + std::to_string(rank) +
                                            ": the simulation has ranks 0 to " + std::to_string(job->size() - 1)};
  }

  std::map<int, status> failed_plans;
  std::optional<detail::simulated_job> job;
};

simulation detail::start_simulation(const simulation_options& options, rank_program program, const plan* stages) {
  auto made = std::make_unique<simulation::parts>();
  if (stages != nullptr)
    program =
        with_plan(std::move(program), *stages, [&failed = made->failed_plans](int rank, const pipeline_report& report) {
          if (!report.outcome.ok()) failed[rank] = report.outcome;
        });
  auto job = draw_job(options);
  job.program = std::make_shared<const rank_program>(std::move(program));
  made->job.emplace(job);
  return simulation{std::move(made)};
}

simulation::simulation(std::unique_ptr<parts> made) noexcept : parts_{std::move(made)} {}
simulation::simulation(simulation&& other) noexcept = default;
simulation& simulation::operator=(simulation&& other) noexcept = default;
simulation::~simulation() = default;

bool simulation::run(any_duration limit) {
  return parts_->job->run(std::max<duration>(limit, {}));
}

bool simulation::run_until(const std::function<bool()>& done, any_duration limit) {
  return parts_->job->run_until(done, std::max<duration>(limit, {}));
}

duration simulation::elapsed() const {
  return parts_->job->elapsed();
}

void simulation::kill(int rank) {
  if (!parts_->job->outcome(parts_->checked(rank))) parts_->job->kill(rank);
}

void simulation::kill_after(int rank, std::uint64_t steps) {
  parts_->job->kill_after(parts_->checked(rank), steps);
}

std::uint64_t simulation::steps(int rank) const {
  return parts_->job->steps(parts_->checked(rank));
}

void simulation::pause(int rank) {
  parts_->job->pause(parts_->checked(rank));
}

void simulation::resume(int rank) {
  parts_->job->resume(parts_->checked(rank));
}

void simulation::restart(int rank) {
  parts_->job->restart(parts_->checked(rank));
  parts_->failed_plans.erase(rank);
}

int simulation::add_rank() {
  const int rank = parts_->job->size();
  check_count("ranks", rank + 1, most_ranks);
  parts_->job->restart(rank);
  return rank;
}

void simulation::cut(int a, int b) {
  parts_->job->cut(parts_->checked(a), parts_->checked(b));
}

void simulation::heal(int a, int b) {
  parts_->job->heal(parts_->checked(a), parts_->checked(b));
}

status simulation::outcome(int rank) const {
  const auto ended = parts_->job->outcome(parts_->checked(rank));
  const std::string name = "rank " + std::to_string(rank);
  if (!ended)
    return parts_->job->was_killed(rank) ? status{errc::peer_lost, name + " was killed"}
                                         : status{errc::timed_out, name + " still runs"};
  const auto failed = parts_->failed_plans.find(rank);
  return failed != parts_->failed_plans.end() ? failed->second : *ended;
}

team simulation::team(int rank) const {
  return parts_->job->world(parts_->checked(rank));
}

}  // namespace comm
