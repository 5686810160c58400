// Producers that ask for room put a bounded amount into their consumers' mailboxes.
#include "tests/overload/kinds.hpp"

using namespace comm;
using namespace comm::test;

namespace {

constexpr std::size_t budget = 64 << 10;
constexpr std::size_t item_size = 4096;

std::atomic<bool> is_open{false};

void take_when_open(caf::local_actor* /*self*/, int /*number*/) {
  is_open.wait(false);
  ++taken;
}

void open_gate() {
  is_open = true;
  is_open.notify_all();
}

/// Whether the room has come by the time that rank 1 has answered many requests.
bool gets_room(const stage& on, const caf::actor& witness) {
  bool has_room = false;
  for (int round = 0; round < 100 && !has_room; ++round) {
    on.self->receive([&](const room&) { has_room = true; }, caf::after(0s) >> [] {});
    if (!has_room) value_of(on.ask<int>(witness, order::tally_v));
  }
  return has_room;
}

/// Rank 0 gives the consumers of rank 1 one item for each room until none comes, and gives the bytes that it has sent.
/// Then the consumers go on.
std::size_t feed_until_held(const stage& on, const std::vector<caf::actor>& consumers, std::size_t most,
                            const std::function<void(const caf::actor&)>& send) {
  const auto witness = on.hire(1);
  int sent = 0;
  for (; sent * item_size < most; ++sent) {
    const caf::actor& next = consumers[sent % consumers.size()];
    ask_for_room(on.self, next);
    if (!gets_room(on, witness)) break;
    send(next);
  }
  mail(on.self, sent).send(on.ranks[1]);
  CHECK(on.next<room>().bytes != 0);
  return sent * item_size;
}

void serve_consumers(const stage& on, const std::vector<caf::actor>& consumers) {
  for (const auto& each : consumers) mail(on.self, each).send(on.ranks[0]);
  const int sent = on.next<int>();
  open_gate();
  CHECK(eventually([&] { return taken == sent; }));
}

std::vector<caf::actor> receive_consumers(const stage& on, std::size_t count) {
  std::vector<caf::actor> consumers;
  while (consumers.size() < count) consumers.push_back(on.next<caf::actor>());
  return consumers;
}

}  // namespace

TEST_CASE("room is withheld for a blocking consumer that takes no mail") {
  on_every_rank({.environment = small_limits}, [](const stage& on) {
    if (on.ranks.rank() == 1) return serve_consumers(on, {spawn_counter(on, kind::blocking, take_when_open)});
    const auto send = [&](const caf::actor& to) { send_items(on.self, to, 1, item_size); };
    CHECK(feed_until_held(on, receive_consumers(on, 1), 20 * budget, send) <= budget + item_size);
  });
}

TEST_CASE("room is withheld once many stuck consumers together have used the total budget") {
  on_every_rank({.environment = small_limits}, [](const stage& on) {
    constexpr std::size_t count = 2000;
    if (on.ranks.rank() == 1) {
      std::vector<caf::actor> consumers;
      while (consumers.size() < count) consumers.push_back(spawn_counter(on, kind::pool, take_when_open));
      return serve_consumers(on, consumers);
    }
    const auto send = [&](const caf::actor& to) { send_items(on.self, to, 1, item_size); };
    CHECK(feed_until_held(on, receive_consumers(on, count), 100 * budget, send) <= 32 * budget);
  });
}

TEST_CASE("producers that send and quit leave their mail in the backlog, and their down behind it") {
  on_every_rank({.environment = {{"COMM_MAIL_BUDGET", "64K"}}}, [](const stage& on) {
    constexpr int count = 200;
    if (on.ranks.rank() == 1) {
      const auto script = caf::actor_cast<caf::actor>(on.self);
      const auto watch_sender = [script](caf::local_actor* base, int number) {
        auto* self = static_cast<caf::event_based_actor*>(base);
        take_when_open(self, number);
        if (number != 0) return;
        monitor(self, self->current_sender(), [=](const caf::error&) { mail(self, taken.load()).send(script); });
      };
      const caf::actor consumer = spawn_counter(on, kind::pool, watch_sender);
      mail(on.self, consumer).send(on.ranks[0]);
      on.next<std::string>();
      open_gate();
      CHECK(on.next<int>() == count);
      return;
    }
    const auto consumer = on.next<caf::actor>();
    on.self->wait_for(spawn_doer(on, kind::loop, [=](auto* self) { send_items(self, consumer, count, item_size); }));
    const auto witness = on.hire(1);
    // The peer's hold on the producer, which asks for its down, takes a moment to come.
    for (int round = 0; round < 100; ++round) value_of(on.ask<int>(witness, order::tally_v));
    ask_for_room(on.self, consumer);
    CHECK(!gets_room(on, witness));
    mail(on.self, std::string{"go on"}).send(on.ranks[1]);
    CHECK(on.next<room>().bytes != 0);
  });
}

TEST_CASE("stuck consumers that have used the total budget do not cut off an idle one") {
  on_every_rank({.environment = {{"COMM_MAIL_BUDGET", "64K"}}}, [](const stage& on) {
    constexpr std::size_t count = 60;
    if (on.ranks.rank() == 1) {
      std::vector<caf::actor> consumers;
      while (consumers.size() < count) consumers.push_back(spawn_counter(on, kind::detached, take_when_open));
      return serve_consumers(on, consumers);
    }
    const auto consumers = receive_consumers(on, count);
    const auto idle = on.hire(1);
    for (const auto& each : consumers) send_items(on.self, each, 1, budget);
    CHECK(value_of(on.ask<int>(idle, order::add_v, 1, 2)) == 3);
    mail(on.self, int{count}).send(on.ranks[1]);
  });
}
