// Ordinary CAF messaging between ranks, on every link.
#include <cmath>
#include <numeric>

#include "tests/support/actors.hpp"

namespace sample {

struct point {
  double x = 0;
  std::string label;
  friend bool operator==(const point&, const point&) = default;
};

template <class Inspector>
auto inspect(Inspector& f, point& value) {
  return comm::fields(f, value, value.x, value.label);
}

struct survey {
  std::map<std::string, std::vector<point>> groups;
  std::vector<double> readings;
  std::vector<bool> flags;
  comm::buffer raw;
  caf::actor owner;
};

template <class Inspector>
auto inspect(Inspector& f, survey& value) {
  return comm::fields(f, value, value.groups, value.readings, value.flags, value.raw, value.owner);
}

struct secret {
  int number = 0;
};

template <class Inspector>
auto inspect(Inspector& f, secret& value) {
  return comm::fields(f, value, value.number);
}

}  // namespace sample

CAF_BEGIN_TYPE_ID_BLOCK(sample, first_custom_type_id)
CAF_ADD_TYPE_ID(sample, (sample::point))
CAF_ADD_TYPE_ID(sample, (sample::survey))
CAF_ADD_TYPE_ID(sample, (std::vector<double>))
CAF_END_TYPE_ID_BLOCK(sample)

CAF_BEGIN_TYPE_ID_BLOCK(secrets, first_custom_type_id + 20)
CAF_ADD_TYPE_ID(secrets, (sample::secret))
CAF_END_TYPE_ID_BLOCK(secrets)

namespace {

using namespace comm::test;
using namespace std::chrono_literals;
using self_ptr = caf::event_based_actor*;
using blocking_ptr = caf::blocking_actor*;

/// Answers each request with its own values, until it is told to close.
caf::behavior echo(self_ptr self) {
  return {[](std::vector<double>& numbers) { return std::move(numbers); },
          [](sample::survey& whole) { return std::move(whole); },
          [](comm::buffer& data) { return std::move(data); },
          [](caf::message& inner, int) { return caf::make_message(std::move(inner), 0); },
          [](int number) { return number; },
          [self](caf::close_atom) { self->quit(); }};
}

template <class T, class Value>
T round_trip(const caf::scoped_actor& self, const caf::actor& to, Value value) {
  T answer{};
  comm::mail(self, std::move(value))
      .request(to, 60s)
      .receive([&](T& same) { answer = std::move(same); },
               [](const caf::error& problem) { FAIL_CHECK(comm::to_status(problem).message()); });
  return answer;
}

template <class... Values>
comm::status failure_of(const caf::scoped_actor& self, const caf::actor& to, Values... values) {
  comm::status failure;
  comm::mail(self, std::move(values)...)
      .request(to, 60s)
      .receive([](int) {}, [&](const caf::error& problem) { failure = comm::to_status(problem); });
  return failure;
}

/// Rank 1 echoes, and `client` runs in a scoped actor of rank 0.
template <class Client>
auto with_echo(Client client) {
  return [=](self_ptr self, comm::team team) -> caf::behavior {
    if (team.rank() == 1) return echo(self);
    self->spawn([=, root = caf::actor_cast<caf::actor>(self)](blocking_ptr helper) {
      const caf::scoped_actor scoped{helper->system()};
      client(scoped, team[1]);
      comm::mail(scoped, caf::close_atom_v).send(team[1]);
      comm::mail(scoped, caf::close_atom_v).send(root);
    });
    return {[self](caf::close_atom) { self->quit(); }};
  };
}

TEST_CASE("a message goes round a ring of ranks, and a ring of one") {
  for (const int ranks : {1, 5}) {
    in_roots({ranks}, [](self_ptr self, comm::team team) -> caf::behavior {
      comm::mail(self, std::string{"hello"}, team.rank()).send(team[team.next()]);
      return {[=](const std::string& word, int from) {
        CHECK(word == "hello");
        CHECK(from == team.prev());
        CHECK(self->current_sender() == caf::actor_cast<caf::strong_actor_ptr>(team[from]));
        self->quit();
      }};
    });
    if (is_rank()) break;
  }
}

TEST_CASE("doubles arrive bit for bit") {
  in_roots<caf::id_block::sample>(
      {}, with_echo([](const caf::scoped_actor& self, const caf::actor& other) {
        const std::vector<double> awkward{INFINITY, -INFINITY, std::nan("0x123"), -0.0, 1e-310, 0.1};
        const auto back = round_trip<std::vector<double>>(self, other, awkward);
        CHECK(std::ranges::equal(std::as_bytes(std::span{back}), std::as_bytes(std::span{awkward})));
      }));
}

TEST_CASE("a user's type arrives whole with its handles, buffers and large arrays") {
  in_roots<caf::id_block::sample>(
      {}, with_echo([](const caf::scoped_actor& self, const caf::actor& other) {
        for (const std::size_t scale : {0, 3, 5000, 400000}) {
          sample::survey sent{{{"none", {}}, {"many", std::vector<sample::point>(scale / 8, {-0.5, "p"})}},
                              std::vector<double>(scale),
                              {true, false, true},
                              comm::buffer::adopt(pattern(scale)),
                              caf::actor_cast<caf::actor>(self.ptr())};
          std::iota(sent.readings.begin(), sent.readings.end(), 0.25);
          sent.groups["long"].push_back({1, std::string(scale, 'x')});
          const auto back = round_trip<sample::survey>(self, other, sent);
          CHECK((back.groups == sent.groups && back.readings == sent.readings && back.flags == sent.flags));
          CHECK((back.raw == sent.raw && back.owner == sent.owner));
        }
      }));
}

TEST_CASE("a shared buffer arrives, and is not changed under its other holder") {
  in_roots({}, with_echo([](const caf::scoped_actor& self, const caf::actor& other) {
             for (std::uint64_t round = 0; round < 40; ++round) {
               const auto expected = comm::buffer::adopt(pattern(1000 + 9000 * round, round));
               comm::buffer data{expected.size(), {comm::memory_kind::shared}};
               std::ranges::copy(expected.view(), data.writable().begin());
               auto back = round_trip<comm::buffer>(self, other, data);
               CHECK((back == expected));
               if (uses("shm")) CHECK(back.kind() == comm::memory_kind::shared);
               back.writable()[0] ^= std::byte{1};
               CHECK((data == expected));
             }
           }));
}

TEST_CASE("a type that cannot be sent fails that message, by name, and no other") {
  in_processes({}, [] {
    const auto root = with_echo([](const caf::scoped_actor& self, const caf::actor& other) {
      const auto unknown_there = failure_of(self, other, sample::secret{1});
      CHECK(unknown_there.code() == comm::errc::unknown_type);
      CHECK(contains(unknown_there.message(), "sample::secret"));
      const auto local_only = failure_of(self, other, comm::sent{});
      CHECK(local_only.code() == comm::errc::unknown_type);
      CHECK(contains(local_only.message(), "comm::sent"));
      CHECK(round_trip<int>(self, other, 7) == 7);
    });
    const comm::run_options defaults;
    CHECK((own_rank() == 0 ? comm::run<caf::id_block::secrets>(defaults, root) : comm::run(defaults, root)) == 0);
  });
}

TEST_CASE("a message nested too deeply is refused") {
  in_roots({}, with_echo([](const caf::scoped_actor& self, const caf::actor& other) {
             caf::message nested = caf::make_message(1);
             for (int depth = 0; depth < 300; ++depth) nested = caf::make_message(nested, 0);
             CHECK(contains(failure_of(self, other, nested, 0).message(), "nested"));
           }));
}

TEST_CASE("small and large mail keep their order, and all is handled before the job ends") {
  constexpr int count = 60;
  in_processes({.environment = {{"COMM_MAIL_BUDGET", "256K"}}}, [] {
    int next = 0;
    const auto root = [&next](self_ptr self, comm::team team) -> caf::behavior {
      if (team.rank() == 1) {
        const auto counter = self->spawn([&next](self_ptr) -> caf::behavior {
          return {[&next](int number, const std::string& text) {
            CHECK(number == next++);
            CHECK(text == std::string(number % 2 == 0 ? 8 : 1 << 20, static_cast<char>(number)));
          }};
        });
        comm::mail(self, counter).send(team[0]);
        return {};
      }
      return {[=](const caf::actor& counter) {
        for (int i = 0; i < count; ++i)
          comm::mail(self, i, std::string(i % 2 == 0 ? 8 : 1 << 20, static_cast<char>(i))).send(counter);
        self->quit();
      }};
    };
    CHECK(comm::run(comm::run_options{}, root) == 0);
    CHECK(next == (own_rank() == 1 ? count : 0));
  });
}

TEST_CASE("pool, detached and scoped actors send in order") {
  constexpr int each = 2000;
  in_roots({.environment = {{"COMM_THREADS", "2"}}}, [](self_ptr self, comm::team team) -> caf::behavior {
    const auto flood = [team](auto&& sender, int who) {
      for (int i = 0; i < each; ++i) comm::mail(sender, who, i).send(team[team.next()]);
    };
    const auto loop_thread = std::this_thread::get_id();
    const auto elsewhere = [=](self_ptr sender, int who) {
      CHECK(std::this_thread::get_id() != loop_thread);
      flood(sender, who);
    };
    comm::spawn_on_pool(team, elsewhere, 0);
    comm::spawn_on_pool(team, elsewhere, 1);
    self->spawn<caf::detached>(elsewhere, 2);
    self->spawn([=](blocking_ptr helper) { flood(caf::scoped_actor{helper->system()}, 3); });
    return {[=, next = std::make_shared<std::array<int, 4>>()](int who, int number) {
      CHECK(std::this_thread::get_id() == loop_thread);
      if (number != next->at(who)++) FAIL_CHECK("out of order");
      if (std::accumulate(next->begin(), next->end(), 0) == 4 * each) self->quit();
    }};
  });
}

TEST_CASE("a pool actor stays on the pool when the loop wakes it, and gets its completions") {
  in_roots({}, [](self_ptr self, comm::team team) -> caf::behavior {
    const auto root = caf::actor_cast<caf::actor>(self);
    comm::spawn_on_pool(team, [=, loop_thread = std::this_thread::get_id()](self_ptr pooled) -> caf::behavior {
      team.send(team.next(), 1, comm::buffer::adopt(pattern(100000))).timeout(60s).then(pooled, [](comm::sent&) {});
      team.recv(team.prev(), 1).timeout(60s).post(pooled);
      return {[=](comm::received& message) {
        CHECK(std::this_thread::get_id() != loop_thread);
        CHECK(std::ranges::equal(message.data.view(), pattern(100000)));
        comm::mail(pooled, caf::close_atom_v).send(root);
      }};
    });
    return {[self](caf::close_atom) { self->quit(); }};
  });
}

TEST_CASE("a failed operation reaches its continuation, with the buffer") {
  bool was_told = false;
  in_roots({1}, [&](self_ptr self, comm::team team) {
    team.send(7, 0, comm::buffer{5})
        .id(42)
        .then(
            self, [](comm::sent&) { FAIL_CHECK("there is no such rank"); },
            [&](comm::failed& failure) {
              was_told = true;
              CHECK(contains(comm::to_status(failure.reason).message(), "no rank 7"));
              CHECK((failure.reason == comm::errc::invalid_argument));
              CHECK((failure.id == 42 && failure.data.size() == 5));
            });
  });
  if (is_rank()) CHECK(was_told);
}

TEST_CASE("an actor's exit cancels its unmatched receives") {
  std::string got;
  in_roots({1}, [&](self_ptr self, comm::team team) {
    const auto quitter = self->spawn([team](self_ptr child) { team.recv(0, 5).post(child); });
    comm::monitor(self, quitter, [=, &got](const caf::error&) {
      team.send(0, 5, std::string_view{"kept"}).then(self, [=, &got](comm::sent&) {
        team.recv(0, 5).timeout(60s).then(self, [&got](comm::received& message) { got = message.data.text(); });
      });
    });
  });
  if (is_rank()) CHECK(got == "kept");
}

TEST_CASE("waiting inside a handler is an error") {
  in_roots({1}, [](self_ptr, comm::team team) {
    auto never = team.recv(0, 1).start();
    CHECK_THROWS_WITH_AS(never.wait(), doctest::Contains("cannot be called in a handler"), comm::error);
  });
}

TEST_CASE("a root that fails ends the job with its reason") {
  const auto result = in_processes({.survivors = 1}, [] {
    const auto root = [](self_ptr self, comm::team team) -> caf::behavior {
      // Rank 0 connects first, or it might find nobody there and end with an error of its own.
      if (team.rank() == 0) comm::mail(self, 1).send(team[1]);
      return {[=](int) { self->quit(comm::to_error({comm::errc::aborted, "no more fuel"})); }};
    };
    const int code = comm::run(comm::run_options{}, root);
    CHECK(code == 1);
  });
  if (result) CHECK(contains(result->err, "rank 1: the root actor failed: no more fuel"));
}

}  // namespace
