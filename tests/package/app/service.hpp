// A service that squares numbers, on supervised workers. A dead worker is replaced, and its open jobs are redone.
#pragma once

#include <array>
#include <cstdlib>
#include <map>

#include <comm/actors.hpp>

struct task {
  int number = 0;
  bool poisoned = false;
};

template <class Inspector>
auto inspect(Inspector& f, task& x) {
  return comm::fields(f, x, x.number, x.poisoned);
}

using squarer = caf::typed_actor<comm::handles<int(task)>>;

CAF_BEGIN_TYPE_ID_BLOCK(squares, caf::first_custom_type_id)
CAF_ADD_TYPE_ID(squares, (task))
CAF_ADD_TYPE_ID(squares, (squarer))
CAF_END_TYPE_ID_BLOCK(squares)

inline constexpr int job_count = 40;
inline constexpr int worker_count = 4;
inline constexpr int no_rank = -1;

inline squarer::behavior_type make_worker(squarer::pointer self, int doomed_rank) {
  return {[=](task job) -> caf::result<int> {
    if (comm::team_of(self->system()).rank() == doomed_rank) std::_Exit(3);
    if (!job.poisoned) return job.number * job.number;
    self->quit(comm::to_error({comm::errc::aborted, "the worker was poisoned"}));
    return comm::to_error({comm::errc::invalid_argument, "a poisoned job"});
  }};
}

struct slot {
  squarer worker;
  std::map<int, std::pair<task, caf::typed_response_promise<int>>> open;
};
using supervisor = squarer::stateful_pointer<std::array<slot, worker_count>>;

inline void assign(supervisor self, slot* place, task job) {
  const auto answer = [=](const auto& value) {
    if (auto entry = place->open.extract(job.number)) entry.mapped().second.deliver(value);
  };
  comm::mail(self, job)
      .request(place->worker, caf::infinite)
      .then([=](int square) { answer(square); },
            [=](caf::error& why) {
              // Any other error is the worker's end, which the monitor deals with.
              if (why == comm::errc::invalid_argument) answer(why);
            });
}

inline void hire(supervisor self, comm::team team, slot* place, int rank, int doomed_rank) {
  const auto replace = [=](const caf::error& why) {
    place->worker = nullptr;
    if (why == comm::errc::aborted) hire(self, team, place, rank, doomed_rank);
    if (why == comm::errc::peer_lost) hire(self, team, place, (rank + 1) % team.size(), doomed_rank);
  };
  const auto hired = [=](squarer worker) {
    place->worker = worker;
    comm::monitor(self, worker, replace);
    for (const auto& [number, entry] : place->open) assign(self, place, entry.first);
  };
  comm::spawn_on<squarer>(team, rank, "worker", doomed_rank).then(self, hired, replace);
}

inline squarer::behavior_type make_supervisor(supervisor self, comm::team team, int doomed_rank) {
  for (int i = 0; i < worker_count; ++i) hire(self, team, &comm::state_of(self)[i], i % team.size(), doomed_rank);
  return {[=](task job) {
    slot* place = &comm::state_of(self)[job.number % worker_count];
    auto promise = self->make_response_promise<int>();
    place->open.emplace(job.number, std::pair{job, promise});
    if (place->worker) assign(self, place, job);
    return promise;
  }};
}

struct tally {
  int answered = 0;
  int refused = 0;
  int sum = 0;

  // The sum of all squares by its formula, less those of the poisoned jobs.
  [[nodiscard]] bool is_right() const {
    constexpr int all = job_count * (job_count + 1) * (2 * job_count + 1) / 6;
    return answered == job_count && refused == 4 && sum == all - (7 * 7 + 17 * 17 + 27 * 27 + 37 * 37);
  }
};

inline void submit_jobs(caf::event_based_actor* self, comm::team team, squarer service, tally* result) {
  const auto count = [=](int square, bool refused) {
    result->sum += square;
    result->refused += refused;
    if (++result->answered == job_count) comm::stop(team);
  };
  for (int n = 1; n <= job_count; ++n)
    comm::mail(self, task{n, n % 10 == 7})
        .request(service, std::chrono::seconds{30})
        .then([=](int square) { count(square, false); },
              [=](caf::error& why) { count(0, why == comm::errc::invalid_argument); });
}

// The client is on the last rank, so that the name and the jobs cross between ranks.
inline caf::behavior root(caf::event_based_actor* self, comm::team team, int doomed_rank, tally* result) {
  if (team.rank() == 0)
    comm::publish(team, "squares", self->spawn(make_supervisor, team, doomed_rank)).then(self, [] {});
  if (team.rank() == team.size() - 1)
    comm::wait_for_name<squarer>(team, "squares").timeout(std::chrono::seconds{30}).then(self, [=](squarer service) {
      submit_jobs(self, team, service, result);
    });
  return {[=](comm::stop_requested) { self->quit(); }};
}
