// Conjugate gradients for -x'' = 1 on a line, as one task on each rank. The solution is i (81 - i) / 2.
#include <cmath>
#include <numeric>

#include <comm/actors.hpp>

namespace {

constexpr int points = 80;
constexpr int rightwards = 1;
constexpr int leftwards = 2;

/// With a ghost cell at each end.
using field = std::vector<double>;

comm::task<> exchange(comm::team team, field& values) {
  std::vector<comm::operation<comm::done>> halo;
  if (team.rank() > 0) {
    halo.emplace_back(team.recv(team.prev(), rightwards, values.front()));
    halo.emplace_back(team.send(team.prev(), leftwards, values[1]));
  }
  if (team.rank() + 1 < team.size()) {
    halo.emplace_back(team.recv(team.next(), leftwards, values.back()));
    halo.emplace_back(team.send(team.next(), rightwards, values[values.size() - 2]));
  }
  co_await comm::all(halo);
}

comm::operation<double> dot(const comm::team& team, const field& a, const field& b) {
  return team.allreduce(std::inner_product(a.begin() + 1, a.end() - 1, b.begin() + 1, 0.0), comm::sum);
}

comm::task<> solve(comm::team team) {
  const std::size_t own = points / team.size();
  field x(own + 2);
  field residual(own + 2, 1.0);
  field direction(own + 2);
  field product(own + 2);
  std::fill_n(direction.begin() + 1, own, 1.0);
  double error = co_await dot(team, residual, residual);
  for (int step = 0; step < points && error > 1e-18; ++step) {
    co_await exchange(team, direction);
    for (std::size_t i = 1; i <= own; ++i) product[i] = 2 * direction[i] - direction[i - 1] - direction[i + 1];
    const double length = error / co_await dot(team, direction, product);
    for (std::size_t i = 1; i <= own; ++i) {
      x[i] += length * direction[i];
      residual[i] -= length * product[i];
    }
    const double before = std::exchange(error, co_await dot(team, residual, residual));
    for (std::size_t i = 1; i <= own; ++i) direction[i] = residual[i] + error / before * direction[i];
  }
  const double middle = co_await team.allreduce(+std::ranges::max(x), comm::max);
  if (team.rank() == 0)
    std::cout << "solver: " << (error <= 1e-18 ? "converged" : "stuck") << ", middle " << std::lround(middle) << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  return comm::run(argc, argv, solve);
}
