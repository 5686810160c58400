// The service as a real job. With the argument `kill`, rank 2 exits at its first job: use --keep-going -n 4.
#include "service.hpp"

int main(int argc, char** argv) {
  const int doomed_rank = argc > 1 && std::string_view{argv[1]} == "kill" ? 2 : no_rank;
  caf::actor_system_config config;
  config.add_actor_type("worker", make_worker);

  tally result;
  const int code = comm::run<caf::id_block::squares>({.caf = &config}, root, doomed_rank, &result);
  if (code != 0 || result.answered == 0) return code;  // Only the client's rank has a result.
  std::cout << "service: " << result.answered << " jobs answered, " << result.refused << " refused, sum " << result.sum
            << '\n';
  return result.is_right() ? 0 : 1;
}
