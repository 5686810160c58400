// What a newcomer's mistakes and short cuts lead to.
#include "tests/support/actors.hpp"

namespace comm::test {
namespace {

using namespace std::chrono_literals;
using self_ptr = caf::event_based_actor*;

struct unlisted {
  int number = 0;
};

}  // namespace
}  // namespace comm::test

COMM_LOCAL_TYPE(comm::test::unlisted)
CAF_BEGIN_TYPE_ID_BLOCK(mistakes, caf::first_custom_type_id)
CAF_ADD_TYPE_ID(mistakes, (comm::test::unlisted))
CAF_END_TYPE_ID_BLOCK(mistakes)

namespace comm::test {
namespace {

template <class Call>
errc code_thrown_by(Call call) try {
  call();
  return errc::ok;
} catch (const error& problem) {
  return problem.code();
}

TEST_CASE("a failure that no handler takes ends the actor, and its cause is printed") {
  const auto result = in_processes({.ranks = 1, .survivors = 1}, [] {
    const auto root = [](self_ptr self, team ranks) -> caf::behavior {
      ranks.send(7, 1).post(self);
      return {[](const sent&) {}};
    };
    CHECK(run(run_options{}, root) == 1);
  });
  if (result) CHECK_MESSAGE(contains(result->out + result->err, "comm::failed(there is no rank 7"), *result);
}

TEST_CASE("a type that cannot be sent is named once, whichever actors send it, and fails the rank") {
  const auto root = [](self_ptr self, team ranks) -> caf::behavior {
    // The receiver waits here for both senders, because mail to an actor that has ended is no loss.
    const auto meet = [=] { ranks.barrier().then(self, [=](done&) { self->quit(); }); };
    if (ranks.rank() == 1) meet();
    for (int count = 0; count < 2 && ranks.rank() == 0; ++count)
      self->spawn([=](self_ptr child) {
        mail(child, unlisted{}).send(ranks[1]);
        mail(child, count).send(ranks[0]);
      });
    return {[=, reports = std::make_shared<int>()](int) {
      if (++*reports == 2) meet();
    }};
  };
  const auto result = in_processes({.keep_going = true, .survivors = 2}, [&] {
    CHECK(comm::run<caf::id_block::mistakes>(run_options{}, root) == (own_rank() == 0 ? 1 : 0));
  });
  if (!result) return;
  CHECK(result->status == 1);
  CHECK_MESSAGE(contains(result->err, "2 messages were discarded"), *result);
  const auto warns = [](const std::string& line) { return contains(line, "warning") && contains(line, "unlisted"); };
  CHECK_MESSAGE(std::ranges::count_if(lines_of(result->err), warns) == 1, *result);
}

TEST_CASE("waiting on the loop throws even if the answer is at hand, and starts nothing") {
  in_roots({.ranks = 1}, [](self_ptr self, team ranks) {
    CHECK(code_thrown_by([&] { static_cast<void>(lookup(ranks, "nobody").result()); }) == errc::would_deadlock);
    CHECK(code_thrown_by([&] { ranks.send(0, 1).wait(); }) == errc::would_deadlock);
    ranks.probe(0, 1).timeout(10ms).then(
        self, [](probed&) { FAIL("the send has started"); },
        [=](const caf::error& why) {
          CHECK(why == errc::timed_out);
          self->quit();
        });
  });
}

TEST_CASE("a null handle counts as an actor that has ended") {
  in_roots({.ranks = 1}, [](self_ptr self, team ranks) -> caf::behavior {
    CHECK(code_thrown_by([&] { ranks.barrier().post(caf::actor{}); }) == errc::invalid_argument);
    monitor(self, caf::actor{}, [=](const caf::error&) { ask_for_room(self, caf::actor{}); });
    return {[=](const room& answer) {
      CHECK(answer.bytes == 0);
      self->quit();
    }};
  });
}

TEST_CASE("a single value travels as a range of one, and is copied when it is sent") {
  in_job({.ranks = 3}, [](team ranks) {
    int value = ranks.rank() + 1;
    request sending = ranks.send(ranks.next(), 1, value).synchronous().start();
    value = -1;
    ranks.barrier().wait();
    CHECK(ranks.recv(ranks.prev(), 1, value).wait().size == sizeof value);
    CHECK(value == ranks.prev() + 1);
    sending.wait();
    std::array<int, 3> all{};
    ranks.allgather(value, all).wait();
    CHECK(all == std::array{3, 1, 2});
    ranks.allreduce(value, sum).wait();
    CHECK(value == 6);
  });
}

TEST_CASE("wait throws and result does not, for an operation and for a question alike") {
  in_job({.ranks = 1}, [](team ranks) {
    CHECK(code_thrown_by([&] { ranks.send(1, 1).wait(); }) == errc::invalid_argument);
    CHECK(ranks.send(1, 1).result().outcome.code() == errc::invalid_argument);
    CHECK(code_thrown_by([&] { lookup(ranks, "nobody").wait(); }) == errc::not_found);
    CHECK(lookup(ranks, "nobody").result().error() == errc::not_found);
    CHECK(code_thrown_by([] { static_cast<void>(team{}.config()); }) == errc::invalid_argument);
    CHECK(to_status(caf::sec::request_timeout).code() == errc::timed_out);
  });
}

TEST_CASE("assigning to a request drops the receive that it held") {
  in_job({.ranks = 1}, [](team ranks) {
    request first = ranks.recv(0, 1).start();
    request second = ranks.recv(0, 1).start();
    first = std::move(second);
    ranks.send(0, 1).wait();
    ranks.barrier().wait();
    CHECK(eventually([&] { return first.test(); }));
  });
}

}  // namespace
}  // namespace comm::test
