// An MPI program that uses libcomm for a while: each rank prints what the one before it has sent.
#include <mpi.h>

#include <iostream>

#include <comm/job.hpp>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  comm::startup means;
  MPI_Comm_rank(MPI_COMM_WORLD, &means.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &means.size);
  means.allgather = [](std::span<const std::byte> mine, std::span<std::byte> all) {
    const auto size = static_cast<int>(mine.size());
    MPI_Allgather(mine.data(), size, MPI_BYTE, all.data(), size, MPI_BYTE, MPI_COMM_WORLD);
  };
  {
    const comm::job job{{.start = means}};
    const comm::team team = job.team();
    const std::string greeting = "hello from " + std::to_string(means.rank);
    auto sending = team.send(team.next(), 0, greeting).start();
    const auto message = team.recv(team.prev(), 0).start().wait();
    sending.wait();
    MPI_Barrier(MPI_COMM_WORLD);
    std::cout << std::to_string(team.rank()) + " got " + std::string{message.data.text()} + '\n';
  }
  return MPI_Finalize();
}
