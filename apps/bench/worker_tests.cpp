// The tests on a worker that the program drives itself.
#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <thread>

#include <comm/job.hpp>
#include <comm/report.hpp>

#include "bench/collective_test.hpp"
#include "bench/programs.hpp"

namespace bench {
namespace {

enum tag : std::uint64_t { data_tag, reply_tag, control_tag };

class exercise {
public:
  exercise(comm::team team, const std::string& test, std::size_t bytes)
      : team_{team},
        first_{team.rank() == 0},
        other_{first_ ? 1 : 0},
        out_{payload(bytes, test == "handoff" ? comm::memory_kind::shared : comm::memory_kind::heap)},
        in_{bytes},
        target_{in_.writable()} {
    if (test == "put" || test == "get") share_region(test == "put");
  }
  exercise(const exercise&) = delete;
  exercise& operator=(const exercise&) = delete;
  ~exercise() {
    if (exposed_) team_.withdraw(region_).start().result();
  }

  void clear() { std::ranges::fill(target_, std::byte{}); }
  void check() const {
    if (receives_) check_payload(in_.view(), out_.size());
  }

  void latency() {
    receives_ = true;
    if (!first_) team_.recv(other_, data_tag, target_).start().wait();
    team_.send(other_, data_tag, out_.view()).start().wait();
    if (first_) team_.recv(other_, data_tag, target_).start().wait();
  }

  void handoff() {
    if (!first_) touch_ends(team_.recv(other_, data_tag).start().wait().data);
    auto sending = team_.send(other_, data_tag, out_).start();
    if (first_) touch_ends(team_.recv(other_, data_tag).start().wait().data);
    sending.wait();
  }

  void stream() {
    receives_ = !first_;
    for (auto& each : pending_)
      each = first_ ? team_.send(other_, data_tag, out_.view()).start() : team_.recv(other_, data_tag, target_).start();
    comm::wait_all(pending_);
    (first_ ? team_.recv(other_, reply_tag).start() : team_.send(other_, reply_tag).start()).wait();
  }

  void put() {
    receives_ = !first_;
    if (!first_) return;
    for (auto& each : pending_) each = team_.put(region_, 0, out_.view()).start();
    flush();
  }

  void get() {
    receives_ = first_;
    if (!first_) return;
    for (auto& each : pending_) each = team_.get(region_, 0, target_).start();
    flush();
  }

  void ring() {
    receives_ = true;
    if (!first_) team_.recv(team_.prev(), data_tag, target_).start().wait();
    auto sending = team_.send(team_.next(), data_tag, out_.view()).start();
    if (first_) team_.recv(team_.prev(), data_tag, target_).start().wait();
    sending.wait();
  }

  void exchange() {
    receives_ = true;
    std::array both{team_.recv(team_.prev(), data_tag, target_).start(),
                    team_.send(team_.next(), data_tag, out_.view()).start()};
    comm::wait_all(both);
  }

  void idle() {
    receives_ = first_;
    if (!first_) std::this_thread::sleep_for(std::chrono::seconds{1});
    (first_ ? team_.recv(other_, data_tag, target_).start() : team_.send(other_, data_tag, out_.view()).start()).wait();
  }

private:
  void share_region(bool writable) {
    exposed_ = !first_;
    if (exposed_) region_ = writable ? team_.expose(target_, comm::permission::writable) : team_.expose(out_.view());
    const std::span handle{&region_, 1};
    (first_ ? team_.recv(other_, control_tag, handle).start() : team_.send(other_, control_tag, handle).start()).wait();
  }

  void flush() {
    team_.flush(other_).start().wait();
    comm::wait_all(pending_);
  }

  comm::team team_;
  bool first_;
  int other_;
  comm::buffer out_;
  comm::buffer in_;
  std::span<std::byte> target_;
  std::array<comm::request, window> pending_;
  comm::region region_;
  bool exposed_ = false;
  bool receives_ = false;
};

class program final : communicator {
public:
  program(comm::team team, const std::string& test, std::size_t bytes)
      : communicator{team.rank(), team.size()}, team_{std::move(team)}, run_{make_program(test, *this, bytes)} {}

  void run() { run_(); }
  /// Each run checks itself.
  void clear() {}
  void check() const {}

private:
  void exchange(int peer, std::span<const double> out, std::span<double> in) override {
    std::array both{team_.recv(peer, data_tag, in).start(), team_.send(peer, data_tag, out).start()};
    comm::wait_all(both);
  }
  double sum(double own) override {
    team_.allreduce(own, comm::sum).wait();
    return own;
  }
  double max(double own) override {
    team_.allreduce(own, comm::max).wait();
    return own;
  }
  void allgather(std::span<const std::uint32_t> own, std::span<std::uint32_t> all) override {
    team_.allgather(own, all).wait();
  }
  std::vector<std::uint32_t> all_to_all(std::span<const std::uint32_t> out, const comm::counts& shares) override {
    comm::counts theirs(size);
    team_.all_to_all(shares, theirs).wait();
    std::vector<std::uint32_t> in(std::reduce(theirs.begin(), theirs.end()));
    team_.all_to_all(out, shares, in, std::move(theirs)).wait();
    return in;
  }

  comm::team team_;
  std::function<void()> run_;
};

/// Waits for all ranks, and gives rank 0's value to each.
batch meet(const comm::team& team, batch value) {
  const std::span bytes{&value, 1};
  if (team.rank() != 0) {
    team.send(0, control_tag).start().wait();
    team.recv(0, control_tag, bytes).start().wait();
    return value;
  }
  for (int rank = 1; rank < team.size(); ++rank) team.recv(rank, control_tag).start().wait();
  for (int rank = 1; rank < team.size(); ++rank) team.send(rank, control_tag, bytes).start().wait();
  return value;
}

template <class Test, class Step>
void run_batches(const comm::team& team, const options& chosen, Step step) {
  plan conduct{chosen, team.size()};
  std::optional<Test> test;
  std::optional<std::uint64_t> bytes;
  for (batch next = meet(team, conduct.next()); next.steps != 0; next = meet(team, conduct.next())) {
    if (std::exchange(bytes, next.bytes) != next.bytes) test.emplace(team, chosen.test, next.bytes);
    test->clear();
    meet(team, next);
    conduct.start();
    for (std::uint64_t i = 0; i < next.steps; ++i) std::invoke(step, *test);
    if (team.rank() == 0) conduct.stop();
    meet(team, next);
    test->check();
  }
}

void run_test(const comm::team& team, const options& chosen) {
  if (collective_test::is_named(chosen.test))
    return run_batches<collective_test>(team, chosen, [](collective_test& test) {
      for (int i = 0; i < test.calls_per_step(); ++i) test.next_call().start().wait();
    });
  if (is_program(chosen.test)) return run_batches<program>(team, chosen, &program::run);
  const std::map<std::string, void (exercise::*)()> steps{
      {"latency", &exercise::latency},  {"handoff", &exercise::handoff}, {"rate", &exercise::stream},
      {"bandwidth", &exercise::stream}, {"put", &exercise::put},         {"get", &exercise::get},
      {"ring", &exercise::ring},        {"idle", &exercise::idle},       {"exchange", &exercise::exchange}};
  run_batches<exercise>(team, chosen, steps.at(chosen.test));
}

}  // namespace

int run_on_worker(const options& chosen) {
  try {
    comm::job job;
    if (is_survey(chosen.test))
      run_survey(job.team(), chosen);
    else if (chosen.test != "start")
      run_test(job.team(), chosen);
    return job.finish().ok() ? 0 : 1;
  } catch (const comm::error& problem) {
    comm::report_once(std::string{"comm-bench: "} + problem.what());
    return 1;
  }
}

}  // namespace bench
