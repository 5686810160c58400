// comm-bench's tests on MPI: peer-mpi TEST BYTES
#include <mpi.h>

#include <array>
#include <functional>
#include <map>
#include <thread>

#include "bench/programs.hpp"

namespace {

class exercises {
public:
  exercises(int rank, int ranks, std::size_t bytes)
      : rank_{rank}, ranks_{ranks}, count_{static_cast<int>(bytes)}, out_{bench::payload(bytes)}, in_{bytes} {}

  /// Passes a token around the ranks. On two ranks it is a ping-pong.
  void ring() {
    if (rank_ != 0) receive();
    MPI_Send(out_.data(), count_, MPI_BYTE, (rank_ + 1) % ranks_, 0, MPI_COMM_WORLD);
    if (rank_ == 0) receive();
  }

  void stream() {
    std::array<MPI_Request, bench::window> pending{};
    for (auto& each : pending)
      rank_ == 0 ? MPI_Isend(out_.data(), count_, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &each)
                 : MPI_Irecv(target_, count_, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &each);
    MPI_Waitall(bench::window, pending.data(), MPI_STATUSES_IGNORE);
    rank_ == 0 ? MPI_Recv(nullptr, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
               : MPI_Send(nullptr, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
  }

  void barrier() { MPI_Barrier(MPI_COMM_WORLD); }  // NOLINT(*-convert-member-functions-to-static)
  void allreduce() { MPI_Allreduce(out_.data(), target_, count_ / 8, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); }

  void idle() {
    if (rank_ == 0) return receive();
    std::this_thread::sleep_for(std::chrono::seconds{1});
    MPI_Send(out_.data(), count_, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
  }

private:
  void receive() {
    MPI_Recv(target_, count_, MPI_BYTE, (rank_ + ranks_ - 1) % ranks_, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }

  int rank_;
  int ranks_;
  int count_;
  comm::buffer out_;
  comm::buffer in_;
  std::byte* target_ = in_.writable().data();
};

class mpi_world final : public bench::communicator {
public:
  using communicator::communicator;

  void exchange(int peer, std::span<const double> out, std::span<double> in) override {
    MPI_Sendrecv(out.data(), count_of(out), MPI_DOUBLE, peer, 0, in.data(), count_of(in), MPI_DOUBLE, peer, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  double sum(double own) override { return combined(own, MPI_SUM); }
  double max(double own) override { return combined(own, MPI_MAX); }
  void allgather(std::span<const std::uint32_t> own, std::span<std::uint32_t> all) override {
    MPI_Allgather(own.data(), count_of(own), MPI_UINT32_T, all.data(), count_of(own), MPI_UINT32_T, MPI_COMM_WORLD);
  }
  std::vector<std::uint32_t> all_to_all(std::span<const std::uint32_t> out, const comm::counts& shares) override {
    std::ranges::transform(shares, sent_.begin(), [](std::size_t count) { return static_cast<int>(count); });
    MPI_Alltoall(sent_.data(), 1, MPI_INT, received_.data(), 1, MPI_INT, MPI_COMM_WORLD);
    std::exclusive_scan(sent_.begin(), sent_.end(), sent_at_.begin(), 0);
    std::exclusive_scan(received_.begin(), received_.end(), received_at_.begin(), 0);
    std::vector<std::uint32_t> in(received_at_.back() + received_.back());
    MPI_Alltoallv(out.data(), sent_.data(), sent_at_.data(), MPI_UINT32_T, in.data(), received_.data(),
                  received_at_.data(), MPI_UINT32_T, MPI_COMM_WORLD);
    return in;
  }

private:
  template <class T>
  static int count_of(std::span<T> items) {
    return static_cast<int>(items.size());
  }
  static double combined(double own, MPI_Op operation) {
    MPI_Allreduce(MPI_IN_PLACE, &own, 1, MPI_DOUBLE, operation, MPI_COMM_WORLD);
    return own;
  }

  std::vector<int> sent_ = std::vector<int>(size);
  std::vector<int> sent_at_ = sent_;
  std::vector<int> received_ = sent_;
  std::vector<int> received_at_ = sent_;
};

void measure(const bench::options& chosen, int rank, int ranks) {
  const std::map<std::string, void (exercises::*)()> steps{
      {"latency", &exercises::ring},     {"ring", &exercises::ring},           {"rate", &exercises::stream},
      {"bandwidth", &exercises::stream}, {"allreduce", &exercises::allreduce}, {"idle", &exercises::idle},
      {"barrier", &exercises::barrier}};
  exercises test{rank, ranks, chosen.sizes.front()};
  mpi_world world{rank, ranks};
  const std::function<void()> step = bench::is_program(chosen.test)
                                         ? bench::make_program(chosen.test, world, chosen.sizes.front())
                                         : std::bind_front(steps.at(chosen.test), &test);
  bench::plan conduct{chosen, ranks};
  for (;;) {
    bench::batch next = conduct.next();
    MPI_Bcast(&next, sizeof next, MPI_BYTE, 0, MPI_COMM_WORLD);
    if (next.steps == 0) return;
    MPI_Barrier(MPI_COMM_WORLD);
    conduct.start();
    for (std::uint64_t i = 0; i < next.steps; ++i) step();
    if (rank == 0) conduct.stop();
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const bench::options chosen{argv[1], "mpi", {std::stoull(argv[2])}, true};
  if (chosen.test != "start") measure(chosen, rank, ranks);
  return MPI_Finalize();
}
