// The figures of docs/store-format.md. Run them with: test-store --no-skip --test-suite=speed
#include <cstdio>
#include <semaphore>

#include "tests/store/client.hpp"

using namespace comm;
using namespace comm::test;

namespace {

void report(const char* what, int count, const std::function<void()>& body) {
  const auto start = std::chrono::steady_clock::now();
  const std::clock_t cpu_start = std::clock();
  body();
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  std::printf("%-32s %8d in %6.2f s (CPU %5.2f s): %8.0f a second\n", what, count, seconds,
              static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC, count / seconds);
}

/// Scatters the keys over the index.
std::string key_of(int number) {
  return "key " + std::to_string(static_cast<std::uint32_t>(number) * 2654435761U);
}

/// Makes `count` calls, of which `window` are in flight. Each says to `done` whether it succeeded.
void stream(int count, int window, const std::function<void(int, std::function<void(bool)> done)>& call) {
  const auto room = std::make_shared<std::counting_semaphore<>>(window);
  const auto successes = std::make_shared<std::atomic<int>>();
  for (int i = 0; i < count + window; ++i) {
    if (!room->try_acquire_for(120s)) FAIL("the store does not answer");
    if (i >= count) continue;
    call(i, [room, successes](bool has_succeeded) {
      *successes += has_succeeded ? 1 : 0;
      room->release();
    });
  }
  REQUIRE(*successes == count);
}

void write(client& store, int count, int window) {
  const std::string state(100, 's');
  stream(count, window, [&](int i, auto done) {
    store.queue.write(change_of(key_of(i), state, i % 256, 1), [done](const status& s) { done(s.ok()); });
  });
}

}  // namespace

TEST_CASE("writes, reads and verification" * doctest::test_suite("speed") * doctest::skip()) {
  constexpr int million = 1'000'000;
  for (const bool spans_hosts : {false, true}) {
    std::puts(spans_hosts ? "rollback journal" : "WAL");
    for (const int window : {1, 64, 1024}) {
      const scratch_directory scratch;
      client store{{.directory = scratch.path(), .spans_hosts = spans_hosts}};
      const int count = std::min(500 * window, 50'000);
      report(("writes, " + std::to_string(window) + " in flight").c_str(), count, [&] { write(store, count, window); });
    }
  }
  const scratch_directory scratch;
  std::optional<client> store{store_options{.directory = scratch.path()}};
  write(*store, million, million / 4);
  store.reset();
  report("verification", million, [&] { store.emplace(store_options{.directory = scratch.path()}).opened.check(); });
  report("reads, 1024 in flight", million / 4, [&] {
    stream(million / 4, 1024, [&](int i, auto done) {
      store->queue.read("kind", key_of(i), [done](const status&, const auto& state) { done(state.has_value()); });
    });
  });
}
