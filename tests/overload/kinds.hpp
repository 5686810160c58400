// Actors of every kind that send or count numbered mail.
#pragma once

#include <future>
#include <thread>

#include "tests/services/test_actors.hpp"

namespace comm::test {

enum class kind { loop, pool, detached, blocking };

inline constexpr std::array all_kinds{kind::loop, kind::pool, kind::detached, kind::blocking};

inline const std::map<std::string, std::string> small_limits{{"COMM_MAIL_BUDGET", "64K"},
                                                             {"COMM_BACKLOG_LIMIT", "256K"}};

using item_handler = std::function<void(caf::local_actor* self, int number)>;

/// An actor that calls `take` for each item, and answers `tally` with the number that have come in order.
inline caf::actor spawn_counter(const stage& on, kind where, const item_handler& take = {}) {
  const auto handlers = [take](caf::local_actor* self) {
    const auto count = std::make_shared<int>(0);
    return caf::behavior{[=](order::item, int number, const std::string&) {
                           if (number == *count) ++*count;
                           if (take) take(self, number);
                         },
                         [=](order::tally) { return *count; }};
  };
  const auto event_based = [handlers](caf::event_based_actor* self) { return handlers(self); };
  switch (where) {
    case kind::loop: return on.self->spawn(event_based);
    case kind::pool: return spawn_on_pool(on.ranks, event_based);
    case kind::detached: return on.self->spawn<caf::detached>(event_based);
    case kind::blocking: break;
  }
  return on.self->spawn([take](caf::blocking_actor* self) {
    int count = 0;
    for (bool goes_on = true; goes_on;)
      self->receive(
          [&](order::item, int number, const std::string&) {
            if (number == count) ++count;
            if (take) take(self, number);
          },
          [&](order::tally) { return count; }, [&](const caf::exit_msg&) { goes_on = false; });
  });
}

/// An actor that calls `act(self)` in one go, and ends.
template <class Act>
caf::actor spawn_doer(const stage& on, kind where, Act act) {
  const auto event_based = [act](caf::event_based_actor* self) { act(self); };
  switch (where) {
    case kind::loop: return on.self->spawn(event_based);
    case kind::pool: return spawn_on_pool(on.ranks, event_based);
    case kind::detached: return on.self->spawn<caf::detached>(event_based);
    case kind::blocking: break;
  }
  return on.self->spawn([act](caf::blocking_actor* self) { act(self); });
}

template <class Self>
void send_items(Self* self, const caf::actor& to, int count, std::size_t size = 0) {
  for (int number = 0; number < count; ++number) mail(self, order::item_v, number, std::string(size, 'x')).send(to);
}

/// Every rank gives an actor, and gets that of the next.
inline caf::actor swap_with_next(const stage& on, const caf::actor& own) {
  mail(on.self, own).send(on.ranks[on.ranks.prev()]);
  return on.next<caf::actor>();
}

/// A job in which every rank plays the script.
inline std::optional<outcome> on_every_rank(const ranks_options& options, const script& body) {
  return in_processes(options, [&] { CHECK(play(body) == 0); });
}

/// What the consumers of this process have handled.
inline std::atomic<int> taken{0};

}  // namespace comm::test
