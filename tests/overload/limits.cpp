// The default limits at their real size, and the limit at which a rank fails.
#include "tests/field/usage.hpp"
#include "tests/overload/kinds.hpp"

using namespace comm;
using namespace comm::test;

namespace {

void check_peak_memory() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  if (can_measure_use()) CHECK(usage.ru_maxrss / 1024 < 400);
}

}  // namespace

TEST_CASE("millions of numbers from one handler wait packed for a receiver that starts late, and all arrive") {
  on_every_rank({}, [](const stage& on) {
    constexpr int count = is_sanitized ? 600'000 : 3'000'000;
    static std::atomic<bool> has_sent{false};
    const caf::actor other = swap_with_next(on, spawn_on_pool(on.ranks, []() -> caf::behavior {
                                              return {[](int number) {
                                                has_sent.wait(false);
                                                taken += number == taken ? 1 : 0;
                                              }};
                                            }));
    if (on.ranks.rank() == 0) {
      on.self->wait_for(spawn_doer(on, kind::loop, [=](auto* self) {
        for (int number = 0; number < count; ++number) mail(self, number).send(other);
      }));
    }
    on.ranks.barrier().wait();
    has_sent = true;
    has_sent.notify_all();
    if (on.ranks.rank() == 1) CHECK(eventually([] { return taken == count; }));
    on.ranks.barrier().wait();
    check_peak_memory();
  });
}

TEST_CASE("a gigabyte from a thread or from one handler reaches a slow receiver, and both ranks stay small") {
  on_every_rank({}, [](const stage& on) {
    constexpr int count = 1024;
    for (const kind sender : {kind::blocking, kind::loop}) {
      taken = 0;
      const caf::actor other = swap_with_next(on, spawn_counter(on, kind::pool, [](caf::local_actor*, int) {
                                                std::this_thread::sleep_for(2ms);
                                                ++taken;
                                              }));
      if (on.ranks.rank() == 0) spawn_doer(on, sender, [=](auto* self) { send_items(self, other, count, 1 << 20); });
      if (on.ranks.rank() == 1) CHECK(eventually([] { return taken == count; }));
      on.ranks.barrier().wait();
    }
    check_peak_memory();
  });
}

TEST_CASE("past the limit of memory the rank fails, and names the sender and the receiver") {
  const command limits{"COMM_MAIL_BUDGET=256K", "COMM_BACKLOG_LIMIT=128K", "COMM_MAIL_MEMORY=512K",
                       "COMM_SHUTDOWN_TIMEOUT=1s"};
  const auto result = in_failing_job(limits, [](const stage& on) {
    if (on.ranks.rank() != 0) return;
    const auto stuck = value_of(on.ask<caf::actor>(on.hire(1), order::breed_v, duration{1h}));
    std::cout << "for actor #" << stuck.id() << " of rank 1" << std::flush;
    on.self->wait_for(spawn_doer(on, kind::loop, [=](auto* self) { send_items(self, stuck, 10'000, 4096); }));
  });
  CHECK(result->status == 1);
  CHECK_SAYS(result->err, "rank 0: over 512KiB of mail waits, last from ");
  CHECK_SAYS(result->err, result->out);
  CHECK_SAYS(result->err, "COMM_MAIL_MEMORY");
}
