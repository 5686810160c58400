// A program with options of its own in its CAF configuration.
#include <comm/actors.hpp>

// An application may have declared this for itself.
CAF_BEGIN_TYPE_ID_BLOCK(configured, caf::first_custom_type_id)
CAF_ADD_TYPE_ID(configured, (comm::team))
CAF_END_TYPE_ID_BLOCK(configured)
COMM_LOCAL_TYPE(comm::team)

namespace {

struct options : caf::actor_system_config {
  options() { opt_group{custom_options_, "global"}.add(steps, "steps", "the steps to take"); }

  int steps = 1;
};

comm::task<> root(caf::event_based_actor* self, comm::team team) {
  const int total = co_await team.allreduce(int{static_cast<const options&>(self->config()).steps}, comm::sum);
  if (team.rank() == 0) std::cout << total << " steps\n";
}

}  // namespace

int main(int argc, char** argv) {
  if (std::getenv("WITHOUT_CONFIG") != nullptr) return comm::run(argc, argv, [](comm::team) {});
  if (std::getenv("THROWING_SINK") != nullptr)
    comm::set_log_sink([](const comm::log_record&) { throw std::runtime_error{"the disk is full"}; });
  options config;
  return comm::run<caf::id_block::configured>(argc, argv, config, root);
}
