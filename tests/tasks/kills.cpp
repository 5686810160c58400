// An actor is killed at each await of its task in turn, while another rank goes on using the task's memory.
#include <cstring>

#include "tests/tasks/tasks.hpp"

namespace comm::test {
namespace {

constexpr std::size_t large = 2 << 20;

const std::vector<std::byte>& content() {
  static const std::vector<std::byte> made = pattern(large);
  return made;
}

bool is_intact(std::span<const std::byte> data) {
  return data.size() == large && std::memcmp(data.data(), content().data(), large) == 0;
}

bool is_zero(std::span<const std::byte> data) {
  return data[0] == std::byte{} && std::memcmp(data.data(), &data[1], data.size() - 1) == 0;
}

/// What has been freed stays here, because a sanitizer does not see the writes of another process.
struct graveyard {
  std::vector<std::vector<std::byte>> graves;
  std::atomic<int> living{0};
};

class watched_memory {
public:
  explicit watched_memory(graveyard& yard) : yard_{yard} { ++yard_.living; }
  watched_memory(const watched_memory&) = delete;
  watched_memory& operator=(const watched_memory&) = delete;
  ~watched_memory() {
    std::memset(bytes.data(), 0, bytes.size());
    yard_.graves.push_back(std::move(bytes));
    --yard_.living;
  }

  std::vector<std::byte> bytes = content();

private:
  graveyard& yard_;
};

struct fuse {
  /// Before each await.
  void burn() {
    if (left-- == 0) self->send_exit(caf::actor_cast<caf::actor>(self), caf::exit_reason::kill);
  }

  actor_self self;
  int left;
};

task<> exchange(fuse& until, team pair, graveyard& yard) {
  watched_memory in{yard};
  watched_memory out{yard};
  std::vector<long> freed_for_real(large / sizeof(long));
  until.burn();
  co_await pair.recv(1, 1, in.bytes);
  until.burn();
  co_await pair.send(1, 2, out.bytes);
  until.burn();
  co_await all(pair.recv(1, 3, freed_for_real), pair.send(1, 4, out.bytes), sleep(1ms));
  until.burn();
  co_await any(pair.recv(1, 5, in.bytes), pair.recv(1, 99, out.bytes));
}

task<> victim(actor_self self, team pair, int awaits, graveyard* yard) {
  fuse until{self, awaits};
  watched_memory window{*yard};
  const region exposed = pair.expose(window.bytes, permission::writable);
  until.burn();
  co_await pair.send(1, 0, exposed);
  co_await exchange(until, pair, *yard);
  watched_memory sums{*yard};
  const std::span<long> numbers{reinterpret_cast<long*>(sums.bytes.data()), large / sizeof(long)};
  until.burn();
  co_await pair.allreduce(numbers, bit_or);
  until.burn();
  co_await pair.allreduce(std::vector<long>(1000), sum);
  until.burn();
  co_await pair.dup();
  until.burn();
  co_await as_expected(lookup(pair, "nobody"));
  until.burn();
  co_await mail(self, 1).request(pair[1], 1min);
  until.burn();
  co_await holding_mail(sleep(1ms));
  until.burn();
  co_await sleep(1ms);
  until.burn();
  co_await pair.withdraw(exposed);
}

task<> write_for_ever(team pair, region window) {
  const std::vector<std::byte>& data = content();
  for (;;) co_await pair.put(window, 0, data);
}

task<> answer_victim(team pair) {
  const std::vector<std::byte>& data = content();
  co_await pair.send(0, 1, data);
  const received first = co_await pair.recv(0, 2);
  CHECK(is_intact(first.data.view()));
  co_await pair.send(0, 3, data);
  const received second = co_await pair.recv(0, 4);
  CHECK(is_intact(second.data.view()));
  co_await pair.send(0, 5, data);
  co_await pair.allreduce(std::vector<long>(large / sizeof(long), 1), bit_or);
  co_await pair.allreduce(std::vector<long>(1000), sum);
  co_await pair.dup();
}

/// It ends only by being cancelled.
task<> partner(team pair) {
  region window;
  co_await pair.recv(0, 0, window);
  co_await all(as_expected(write_for_ever(pair, window)), as_expected(answer_victim(pair)), sleep(1h));
}

enum class place { loop, pool, detached };

task<> kill_at_each_await(actor_self self, team world, place where) {
  self->become([](int number) { return number; });
  int kills = 0;
  for (bool was_killed = true; was_killed; kills += was_killed) {
    const team pair = co_await world.dup();
    graveyard yard;
    if (world.rank() == 0) {
      caf::actor doomed;
      if (where == place::loop) doomed = self->spawn(victim, pair, kills, &yard);
      if (where == place::pool) doomed = spawn_on_pool(world, victim, pair, kills, &yard);
      if (where == place::detached) doomed = self->spawn<caf::detached>(victim, pair, kills, &yard);
      const caf::error reason = co_await end_of(self, doomed);
      CHECK_MESSAGE((!reason || reason == caf::exit_reason::kill), to_status(reason));
      CHECK(yard.living == 0);
      was_killed = reason == caf::exit_reason::kill;
      co_await world.send(1, 0, was_killed);
    } else {
      co_await any(partner(pair), world.recv(0, 0, was_killed));
    }
    co_await world.barrier();
    for (const auto& grave : yard.graves) CHECK(is_zero(grave));
  }
  CHECK(kills == 13);
}

TEST_CASE("nothing touches the frames of an actor that is killed at any await") {
  in_roots({}, [](actor_self self, team world) -> task<> {
    for (const place where : {place::loop, place::pool, place::detached})
      co_await kill_at_each_await(self, world, where);
  });
}

}  // namespace
}  // namespace comm::test
