// A worker with drivers of the test's own.
#include "actors/worker/worker_frontend.hpp"
#include "tests/conformance/pair.hpp"
#include "transports/cma/cma.hpp"
#include "transports/shm/shm.hpp"

namespace comm::test {
namespace {

using namespace detail;

/// Has remote memory under a name of its own, leads to nobody, and asks for a poll in an hour.
class idle_driver final : public driver {
public:
  idle_driver(std::string name, const driver_context& context)
      : name_{std::move(name)}, memory_{make_cma_driver(context)} {
    context.host.poll_at(context.host.now() + 1h);
  }

  static driver_factory named(const std::string& name) {
    return [name](const driver_context& context) { return std::make_unique<idle_driver>(name, context); };
  }

  [[nodiscard]] driver_traits describe() const override { return {.name = name_, .bytes_per_second = 1e12}; }
  [[nodiscard]] bytes address() const override { return {}; }
  [[nodiscard]] status reach(const worker_address& /*peer*/) const override { return {errc::unreachable, "never"}; }
  remote_memory* as_remote_memory() noexcept override { return memory_->as_remote_memory(); }
  std::size_t poll() override {
    ++polls;
    return 0;
  }
  bool arm() override { return true; }

  static inline int polls = 0;

private:
  std::string name_;
  std::unique_ptr<driver> memory_;
};

TEST_CASE("a transport without peers leaves the run queue, and its timer ends with it") {
  worker_frontend own{{.drivers = {idle_driver::named("idle")}}};
  const int polls = idle_driver::polls;
  for (int turn = 0; turn < 100; ++turn) own.turns().progress();
  CHECK(idle_driver::polls == polls);
  CHECK(own.turns().next_timer() != time_point::max());
  own.close();
  CHECK(own.turns().next_timer() == time_point::max());
}

TEST_CASE("a peer gets the key of a third driver from a region's owner, and then needs the owner no more") {
  const auto make = [] {
    worker_options options;
    options.drivers = {idle_driver::named("one"), idle_driver::named("two"), make_shm_driver, make_cma_driver};
    return worker_access::make(std::make_shared<worker_frontend>(options));
  };
  worker owner = make();
  worker reader = make();
  const int peer = reader.connect(owner.address());
  std::array cells{1, 2, 3};
  const region exposed = owner.expose(cells);

  int seen = 0;
  request first = reader.get(exposed, 0, seen).start();
  REQUIRE(eventually([&] { return owner.progress(), reader.progress(), first.ready(); }));
  CHECK(seen == 1);
  CHECK(route_to(reader, peer).memory == "cma");
  CHECK(outcome_of(reader.get(exposed, 2 * sizeof(int), seen).timeout(10s)).ok());
  CHECK(seen == 3);
}

}  // namespace
}  // namespace comm::test
