// comm-bench's tests on MPI: peer-mpi TEST BYTES
#include <mpi.h>

#include <array>
#include <functional>
#include <map>
#include <thread>

#include "bench/plan.hpp"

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

void measure(const bench::options& chosen, int rank, int ranks) {
  const std::map<std::string, void (exercises::*)()> steps{
      {"latency", &exercises::ring},     {"ring", &exercises::ring},           {"rate", &exercises::stream},
      {"bandwidth", &exercises::stream}, {"allreduce", &exercises::allreduce}, {"idle", &exercises::idle}};
  const auto step = steps.at(chosen.test);
  exercises test{rank, ranks, chosen.sizes.front()};
  bench::plan conduct{chosen, ranks};
  for (;;) {
    bench::batch next = conduct.next();
    MPI_Bcast(&next, sizeof next, MPI_BYTE, 0, MPI_COMM_WORLD);
    if (next.steps == 0) return;
    MPI_Barrier(MPI_COMM_WORLD);
    conduct.start();
    for (std::uint64_t i = 0; i < next.steps; ++i) (test.*step)();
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
