// The actors of these tests. A test is a script: a blocking actor that has servants do things in other processes.
#pragma once

#include <comm/actors.hpp>

#include "tests/support/ranks.hpp"

CAF_BEGIN_TYPE_ID_BLOCK(test_actors, caf::first_custom_type_id)
CAF_ADD_ATOM(test_actors, order, add, "add")
CAF_ADD_ATOM(test_actors, order, negate, "negate")
CAF_ADD_ATOM(test_actors, order, refuse, "refuse")
CAF_ADD_ATOM(test_actors, order, hold, "hold")
CAF_ADD_ATOM(test_actors, order, let_go, "let_go")
CAF_ADD_ATOM(test_actors, order, pass_on, "pass_on")
CAF_ADD_ATOM(test_actors, order, use, "use")
CAF_ADD_ATOM(test_actors, order, quit, "quit")
CAF_ADD_ATOM(test_actors, order, link, "link")
CAF_ADD_ATOM(test_actors, order, unlink, "unlink")
CAF_ADD_ATOM(test_actors, order, watch, "watch")
CAF_ADD_ATOM(test_actors, order, pid, "pid")
CAF_ADD_ATOM(test_actors, order, heap, "heap")
CAF_ADD_ATOM(test_actors, order, peak, "peak")
CAF_ADD_ATOM(test_actors, order, breed, "breed")
CAF_ADD_ATOM(test_actors, order, compute, "compute")
CAF_ADD_ATOM(test_actors, order, publish, "publish")
CAF_ADD_ATOM(test_actors, order, stop, "stop")
CAF_ADD_ATOM(test_actors, order, abort, "abort")
CAF_ADD_ATOM(test_actors, order, item, "item")
CAF_ADD_ATOM(test_actors, order, tally, "tally")
CAF_ADD_ATOM(test_actors, order, gate, "gate")
CAF_ADD_ATOM(test_actors, order, flood, "flood")
CAF_ADD_ATOM(test_actors, order, duel, "duel")

namespace comm::test {

using namespace std::chrono_literals;

inline constexpr auto patience = 60s;

using adder = caf::typed_actor<handles<int(order::add, int, int)>>;
using calculator = caf::typed_actor<handles<int(order::add, int, int)>, handles<int(order::negate, int)>>;

}  // namespace comm::test

CAF_ADD_TYPE_ID(test_actors, (comm::test::calculator))
CAF_END_TYPE_ID_BLOCK(test_actors)

namespace comm::test {

calculator::behavior_type calculate(int bias);
/// test_actors.cpp lists its orders.
caf::behavior servant(caf::event_based_actor* self);

/// What a script has to work with.
struct stage {
  caf::blocking_actor* self;
  team ranks;

  template <class Result = void, class Handle, class... Values>
  caf::expected<Result> ask(const Handle& whom, Values... values) const {
    return result_of<Result>(mail(self, std::move(values)...).request(whom, patience));
  }

  template <class Result, class Request>
  static caf::expected<Result> result_of(Request request) {
    caf::expected<Result> result{make_error(errc::cancelled)};
    const auto on_error = [&](caf::error& reason) { result = caf::expected<Result>{reason}; };
    if constexpr (std::is_void_v<Result>)
      std::move(request).receive([&] { result = caf::expected<void>{}; }, on_error);
    else
      std::move(request).receive([&](Result& value) { result = std::move(value); }, on_error);
    return result;
  }

  /// The next message of this type.
  template <class Message>
  Message next() const {
    Message found{};
    self->receive([&](Message& message) { found = std::move(message); },
                  caf::after(patience) >> [] { FAIL_CHECK("a message did not come"); });
    return found;
  }

  [[nodiscard]] caf::actor hire(const peer& where) const;
  [[nodiscard]] caf::actor hire(int rank) const { return hire(peer{ranks, rank}); }
  /// The script gets the description of the end as a string.
  void watch(const caf::actor& actor) const;
  void watch(const peer& other) const;
  /// Has the actor quit, and waits until it has. Watch nothing else meanwhile.
  void dismiss(const caf::actor& actor) const;
  void signal(const caf::actor& resident, int number) const;
};

/// "code: message", or "ok".
std::string describe(const caf::error& reason);

template <class T>
std::string failure_of(const caf::expected<T>& result) {
  return result ? "ok" : describe(result.error());
}

/// Fails the check if there is no value.
template <class T>
T value_of(caf::expected<T> result) {
  CHECK(failure_of(result) == "ok");
  if constexpr (!std::is_void_v<T>) return result ? std::move(*result) : T{};
}

/// Shows the text if it lacks the part.
#define CHECK_SAYS(text, part)                               \
  do {                                                       \
    const std::string said = (text);                         \
    CHECK_MESSAGE(comm::test::contains(said, (part)), said); \
  } while (false)

using script = std::function<void(const stage&)>;

/// Runs this process as a rank whose root is the script, and gives the exit code.
int play(const script& body);
/// A job in which one rank plays the script and the others only serve. All that survive must end well.
std::optional<outcome> on_stage(const ranks_options& options, const script& body, int lead = 0);
/// Three ranks play the script and exit with their own status, under settings such as "COMM_LOG=info".
std::optional<outcome> in_failing_job(const command& settings, const script& body);

}  // namespace comm::test
