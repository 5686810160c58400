// An actor quits at every step of the operations that borrow its state.
#include <doctest/doctest.h>

#include <comm/actors.hpp>

#include "actors/runtime/loop_dispatcher.hpp"
#include "tests/simulation/sim_fixture.hpp"

namespace comm::test {
namespace {

using namespace std::chrono_literals;
using detail::sim_memory;
using detail::simulated_job;

constexpr std::size_t length = 60'000;

/// Stands for an actor's memory. It is spoilt where it would be freed, so that a late read or write shows.
struct cells {
  cells() : data(length) { std::ranges::copy(content(1, length).view(), data.begin()); }

  bytes data;
  bool is_freed = false;
};

struct cells_owner {
  cells_owner() = default;
  cells_owner(const cells_owner&) = delete;
  cells_owner& operator=(const cells_owner&) = delete;
  ~cells_owner() {
    spoil(owned->data);
    owned->is_freed = true;
  }

  cells* owned = nullptr;
};

using lender = caf::stateful_actor<cells_owner>;

/// Two ranks, with an actor on rank 0 that is told to exit at a time that the seed picks.
class loan_run {
public:
  explicit loan_run(std::uint64_t seed) : random_{seed}, job_{draw_options(seed)} {}

  [[nodiscard]] team other() const { return job_.world(1); }
  /// A time within the run.
  void at_some_time(std::function<void()> on_rank_1) {
    job_.after(1, 10us + random_.up_to(150us), std::move(on_rank_1));
  }

  void lend(const std::function<void(lender*, const team&, bytes&)>& use) {
    const team world = job_.world(0);
    const duration lifetime = random_.up_to(250us);
    job_.after(0, {}, [=, this] {
      const auto actor = detail::loop_dispatcher::of(world).env().system().spawn([=, this](lender* self) {
        state_of(self).owned = &memory_;
        use(self, world, memory_.data);
        return caf::behavior{[](sent&) {}, [](received&) {}, [](done&) {}, [](failed&) {}};
      });
      job_.after(0, lifetime, [actor] { caf::anon_send_exit(actor, caf::exit_reason::user_shutdown); });
    });
  }

  /// Runs until all is quiet, and checks that the actor has ended and its memory was left alone since.
  void finish() {
    job_.run_until([] { return false; }, 5s);
    CHECK(memory_.is_freed);
    CHECK(is_spoilt(memory_.data));
  }

private:
  detail::simulated_job_options draw_options(std::uint64_t seed) {
    settings config{.direct = !random_.one_in(3)};
    config.bulk = random_.pick({bulk_method::read, bulk_method::split, bulk_method::copy});
    config.rendezvous_threshold = random_.pick<std::size_t>({1000, 1000, settings::never});
    config.zero_copy_threshold = 1000;
    return {.hosts = "aa",
            .seed = seed,
            .config = [config](int) { return config; },
            .network = {.longest_delay = 10us,
                        .max_frame = 4096,
                        .capacity = 10'000,
                        .memory = random_.pick({sim_memory::none, sim_memory::by_cpu, sim_memory::by_nic}),
                        .piece = 5000}};
  }

  rng random_;
  cells memory_;
  simulated_job job_;
};

void for_seeds(const std::function<void(loan_run&)>& body) {
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    INFO("seed ", seed);
    loan_run run{seed};
    body(run);
  }
}

TEST_CASE("a send delivers the actor's bytes whenever that ends") {
  for_seeds([](loan_run& run) {
    request in;
    run.lend([](lender* self, const team& world, bytes& data) { world.send(1, 0, data).post(self); });
    run.at_some_time([&] { in = run.other().recv(0, 0).start(); });
    run.finish();
    REQUIRE(in.ready());
    CHECK(same(in.wait().data.view(), content(1, length).view()));
  });
}

TEST_CASE("a receive writes nothing after its actor's end, and its sender is not left waiting once it has matched") {
  std::set<bool> sends_ended;
  for_seeds([&](loan_run& run) {
    request out;
    run.lend([](lender* self, const team& world, bytes& data) { world.recv(1, 0, data).post(self); });
    run.at_some_time([&] { out = run.other().send(0, 0, content(2, length)).start(); });
    run.finish();
    sends_ended.insert(out.ready());
  });
  CHECK(sends_ended.size() == 2);
}

TEST_CASE("a put lands whole, and a get writes nothing, after their actor's end") {
  for_seeds([](loan_run& run) {
    bytes theirs(length);
    const region target = run.other().expose(theirs, permission::writable);
    run.lend([=](lender* self, const team& world, bytes& data) {
      world.put(target, 0, std::span{data}.first(length / 2)).post(self);
      world.fence(1);
      world.put(target, length / 2, std::span{data}.subspan(length / 2)).post(self);
      world.fence(1);
      world.get(target, 0, data).post(self);
    });
    run.finish();
    CHECK(same(theirs, content(1, length).view()));
  });
}

TEST_CASE("a collective gives the right result or fails, whenever the actor of one rank ends") {
  std::set<errc> outcomes;
  for_seeds([&](loan_run& run) {
    std::vector<std::uint8_t> theirs(length);
    request call;
    run.lend([](lender* self, const team& world, bytes& data) {
      world.allreduce(std::span{reinterpret_cast<std::uint8_t*>(data.data()), length}, max).post(self);
    });
    run.at_some_time([&] { call = run.other().allreduce(theirs, max).start(); });
    run.finish();
    REQUIRE(call.ready());
    outcomes.insert(call.result().outcome.code());
    if (call.result().outcome.ok()) CHECK(same(std::as_bytes(std::span{theirs}), content(1, length).view()));
  });
  CHECK(outcomes == std::set{errc::ok, errc::cancelled});
}

TEST_CASE("a region is withdrawn before its actor's state goes") {
  std::set<errc> outcomes;
  for_seeds([&](loan_run& run) {
    region handle;
    std::array<request, 2> accesses;
    run.lend(
        [&](lender*, const team& world, bytes& data) { handle = world.expose(std::span{data}, permission::writable); });
    run.at_some_time([&] {
      REQUIRE((handle != region{}));
      accesses = {run.other().get(handle, 0, buffer{length}).start(),
                  run.other().put(handle, 0, content(1, length)).start()};
    });
    run.finish();
    REQUIRE((accesses[0].ready() && accesses[1].ready()));
    const completion& got = accesses[0].result();
    outcomes.insert(got.outcome.code());
    if (got.outcome.ok()) CHECK(same(got.data.view(), content(1, length).view()));
  });
  CHECK(outcomes == std::set{errc::ok, errc::withdrawn});
}

}  // namespace
}  // namespace comm::test
