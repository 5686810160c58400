// Tagged messages, requests and credit.
#include "tests/conformance/pair.hpp"

namespace comm::test {
namespace {

/// Around a ring's slot, a link's frame and the thresholds.
constexpr std::array<std::size_t, 12> lengths{0, 1, 8, 40, 41, 4096, 32767, 32768, 32769, 70001, mib, 3 * mib + 1};
/// One length for each protocol.
constexpr std::array<std::size_t, 2> eager_and_rendezvous{100, 200'000};

enum class memory { borrowed, owned, none };

request start_receive(const messenger& peers, int from, memory kind, data& place) {
  if (kind == memory::borrowed) return peers.recv(from, 1, place).start();
  if (kind == memory::owned) return peers.recv(from, 1, buffer{place.size()}).start();
  return peers.recv(from, 1).start();
}

/// Each side sends to the other, before or after that one has posted its receive.
void trade_messages(const side& s, std::size_t size, memory kind, bool expected) {
  INFO(size, " bytes, memory ", static_cast<int>(kind), ", expected ", expected);
  const data mine = pattern(size, s.leads ? 1 : 2);
  data place(size + 3, std::byte{7});
  request in = expected ? start_receive(s.peers, s.other, kind, place) : request{};
  if (expected) s.exchange();
  request out = s.peers.send(s.other, 1, kind == memory::owned ? source_data{buffer::copy_of(mine)} : mine).start();
  if (!expected) {
    s.peers.probe(s.other, 1).start().wait();
    in = start_receive(s.peers, s.other, kind, place);
  }
  const completion& got = in.wait();
  CHECK(got.peer == s.other);
  REQUIRE(got.size == size);
  const auto arrived = kind == memory::borrowed ? std::span<const std::byte>{place} : got.data.view();
  CHECK(same(arrived.first(size), pattern(size, s.leads ? 2 : 1)));
  CHECK(place[size] == std::byte{7});
  CHECK(same(out.wait().data.view(), kind == memory::owned ? mine : data{}));
}

void trade_all_lengths(const side& s) {
  for (const std::size_t size : lengths)
    for (const bool expected : {true, false}) trade_messages(s, size, memory::borrowed, expected);
}

std::vector<request> send_numbered(const side& s, std::size_t count,
                                   const std::function<std::size_t(std::size_t)>& size) {
  std::vector<request> sends;
  for (std::size_t i = 0; i < count; ++i)
    sends.push_back(s.peers.send(s.other, i, buffer::adopt(pattern(size(i), i))).start());
  return sends;
}

void receive_numbered(const side& s, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    const completion got = s.peers.recv(s.other, 0).mask(0).start().wait();
    REQUIRE(got.tag == i);
    CHECK(same(got.data.view(), pattern(got.size, i)));
  }
}

bool is_there(const side& s, std::uint64_t tag) {
  return outcome_of(s.peers.probe(s.other, tag).timeout(0s)).ok();
}

TEST_CASE("tagged messages arrive whole and match by tag in the order sent") {
  in_pair([](const side& s) {
    s.step("every length, expected or not", [&] { trade_all_lengths(s); });
    s.step("owned memory comes back, and a receive without any gets some", [&] {
      for (const std::size_t size : {0, 100, 200'000})
        for (const auto kind : {memory::owned, memory::none})
          for (const bool expected : {true, false}) trade_messages(s, size, kind, expected);
    });
    s.step("all 64 bits of a tag count, unless masked", [&] {
      constexpr std::uint64_t top = std::uint64_t{1} << 63;
      for (const std::uint64_t tag : {top | 0x15, top | 0x25, std::uint64_t{0x25}, ~std::uint64_t{0}})
        s.peers.send(s.other, tag).start().wait();
      CHECK(s.peers.recv(s.other, ~std::uint64_t{0}).start().wait().tag == ~std::uint64_t{0});
      CHECK(s.peers.recv(s.other, 0x25).start().wait().tag == 0x25);
      CHECK(s.peers.recv(s.other, 0x20).mask(0xf0).start().wait().tag == (top | 0x25));
      CHECK(s.peers.recv(any_source, 0).mask(0).id(9).start().wait().id == 9);
    });
    s.step("a small message does not overtake a large one", [&] {
      auto sends = send_numbered(s, 60, [](std::size_t i) { return eager_and_rendezvous[i % 2]; });
      receive_numbered(s, 60);
      wait_all(sends);
    });
    s.step("the oldest receive matches first, named or not", [&] {
      std::array<request, 3> receives{s.peers.recv(any_source, 2).start(), s.peers.recv(s.other, 2).start(),
                                      s.peers.recv(any_source, 2).start()};
      s.exchange();
      for (std::size_t size = 0; size < 3; ++size) s.peers.send(s.other, 2, buffer{size}).start().wait();
      for (std::size_t size = 0; size < 3; ++size) CHECK(receives[size].wait().size == size);
    });
    s.step("truncation gives both lengths and uses the message up", [&] {
      for (const std::size_t size : eager_and_rendezvous) {
        data small(37);
        request out = s.peers.send(s.other, 3, buffer{size}).start();
        const completion got = s.peers.recv(s.other, 3, small).start().result();
        check_failure(got.outcome, errc::truncated, {std::to_string(size), "37"});
        CHECK(got.size == size);
        out.wait();
      }
      CHECK_FALSE(is_there(s, 3));
    });
    s.step("a variable takes only its own length, and a range only whole elements", [&] {
      for (const bool expected : {true, false}) {
        double one = 1;
        std::vector<double> many(2, 1);
        const auto end_of = [&](source_data message, target_data into) {
          request in = expected ? s.peers.recv(s.other, 3, into).start() : request{};
          s.exchange();
          s.peers.send(s.other, 3, std::move(message)).wait();
          if (expected) return in.result().outcome;
          return outcome_of(s.peers.recv(s.peers.matched_probe(s.other, 3).wait().message, std::move(into)));
        };
        check_failure(end_of(2.5F, one), errc::mismatch, {"sent 4 bytes", "a variable of 8"});
        check_failure(end_of({}, one), errc::mismatch, {"sent 0 bytes"});
        check_failure(end_of(buffer{12}, many), errc::mismatch, {"sent 12 bytes", "elements of 8"});
        CHECK((one == 1 && many == std::vector{1.0, 1.0}));
        CHECK((end_of(2.5, one).ok() && end_of(3.5, many).ok()));
        CHECK((one == 2.5 && many == std::vector{3.5, 1.0}));
      }
    });
    s.step("a wildcard does not cross from a team to its worker", [&] {
      s.own.send(s.other, 4).start().wait();
      s.own.probe(s.other, 4).start().wait();
      check_failure(outcome_of(s.peers.probe(any_source, 0).mask(0).timeout(0s)), errc::timed_out);
      s.own.recv(s.other, 4).start().wait();
    });
    s.step("a rank sends to itself", [&] {
      const int self = s.leads ? 0 : 1;
      for (const std::size_t size : lengths) {
        const data mine = pattern(size, 5);
        request out = s.peers.send(self, 5, mine).start();
        const completion got = s.peers.recv(any_source, 5).start().wait();
        CHECK(got.peer == self);
        CHECK(same(got.data.view(), mine));
        out.wait();
      }
    });
    s.step("lists are cut differently on the two sides", [&] {
      for (const std::size_t size : eager_and_rendezvous) {
        const data whole = pattern(size, 6);
        const std::span all{whole};
        data head(60), tail(size - 60);
        request out = s.peers.send(s.other, 6, gather_list{all.first(1), {}, all.subspan(1)}).start();
        CHECK(s.peers.recv(s.other, 6, scatter_list{head, {}, tail}).start().wait().size == size);
        CHECK(same(head, all.first(60)));
        CHECK(same(tail, all.subspan(60)));
        out.wait();
      }
    });
    s.step("a rank that does not exist is named", [&] {
      check_failure(outcome_of(s.peers.send(2, 0)), errc::invalid_argument, {"rank 2"});
      check_failure(outcome_of(s.peers.send(any_source, 0)), errc::invalid_argument);
      check_failure(outcome_of(s.peers.recv(-7, 0)), errc::invalid_argument, {"rank -7"});
    });
  });
}

TEST_CASE("the thresholds and each bulk method change the protocol but not the data") {
  in_pair([](const side& job_side) {
    const auto completes_unreceived = [](const side& s, std::size_t size) {
      request out = s.peers.send(s.other, 1, buffer{size}).start();
      s.exchange();
      const bool completed = out.ready();
      s.exchange();
      s.peers.recv(s.other, 1).start().wait();
      out.wait();
      return completed;
    };
    job_side.with_workers({{"COMM_RENDEZVOUS_THRESHOLD", "1000"}, {"COMM_ZERO_COPY_THRESHOLD", "off"}},
                          [&](const side& s) {
                            CHECK(completes_unreceived(s, 999));
                            CHECK_FALSE(completes_unreceived(s, 1000));
                            trade_all_lengths(s);
                          });
    job_side.with_workers({{"COMM_RENDEZVOUS_THRESHOLD", "0"}, {"COMM_ZERO_COPY_THRESHOLD", "0"}}, trade_all_lengths);
    job_side.with_workers({{"COMM_RENDEZVOUS_THRESHOLD", "off"}, {"COMM_RING_SIZE", "16K"}}, [&](const side& s) {
      CHECK(completes_unreceived(s, 2 * mib));
      CHECK_FALSE(completes_unreceived(s, 5 * mib));
      trade_all_lengths(s);
    });
    for (const std::string method : bulk_methods) {
      job_side.with_workers({{"COMM_BULK", method}}, [&](const side& s) {
        INFO("COMM_BULK=", method);
        auto sends = send_numbered(s, 24, [](std::size_t i) { return 40'000 + i * i * 3001; });
        receive_numbered(s, 24);
        wait_all(sends);
      });
    }
  });
}

TEST_CASE("requests can be probed for, cancelled, timed out and called back") {
  in_pair([](const side& s) {
    for (const std::size_t size : eager_and_rendezvous) {
      const data message = pattern(size, 1);
      s.step("a probe leaves the message, and a matched probe sets it aside", [&] {
        CHECK_FALSE(is_there(s, 1));
        request early = s.peers.probe(any_source, 1).start();
        s.exchange();
        std::array<request, 2> sends{s.peers.send(s.other, 1, message).start(), s.peers.send(s.other, 1).start()};
        CHECK(early.wait().size == size);
        CHECK(early.wait().peer == s.other);
        CHECK(is_there(s, 1));
        const completion aside = s.peers.matched_probe(s.other, 1).start().wait();
        CHECK(aside.size == size);
        CHECK(s.peers.recv(s.other, 1).start().wait().size == 0);
        data place(size);
        s.peers.recv(aside.message, place).start().wait();
        CHECK(same(place, message));
        check_failure(outcome_of(s.peers.recv(aside.message)), errc::invalid_argument);
        wait_all(sends);
      });
      s.step("a synchronous send ends only once it is matched", [&] {
        request out = s.peers.send(s.other, 2, message).synchronous().start();
        s.exchange();
        s.exchange();
        CHECK_FALSE(out.test());
        s.meet();
        CHECK(same(s.peers.recv(s.other, 2).start().wait().data.view(), message));
        out.wait();
      });
      s.step("a send that is cancelled or times out on offer is never received", [&] {
        request out = s.peers.send(s.other, 3, message).synchronous().start();
        out.cancel();
        check_failure(out.result().outcome, errc::cancelled);
        check_failure(outcome_of(s.peers.send(s.other, 3, message).synchronous().timeout(5ms)), errc::timed_out,
                      {"5ms", "rank"});
        s.exchange();
        CHECK_FALSE(is_there(s, 3));
      });
    }
    s.step("a receive that is cancelled, dropped or timed out takes no message", [&] {
      request cancelled = s.peers.recv(s.other, 4, buffer{10}).start();
      cancelled.cancel();
      check_failure(cancelled.result().outcome, errc::cancelled);
      CHECK(cancelled.result().data.size() == 10);
      s.peers.recv(s.other, 4).start();
      const auto start = std::chrono::steady_clock::now();
      check_failure(outcome_of(s.peers.recv(s.other, 4).timeout(20ms)), errc::timed_out, {"20ms", "tag 4"});
      CHECK(std::chrono::steady_clock::now() - start >= 20ms);
      s.exchange();
      s.peers.send(s.other, 4).start().wait();
      request in = s.peers.recv(s.other, 4).timeout(1h).start();
      while (!in.test()) continue;
      in.cancel();
      CHECK(in.result().outcome.ok());
    });
    s.step("wait_all waits for all, then throws the first failure", [&] {
      std::array<request, 2> both{s.peers.recv(s.other, 5).timeout(0s).start(), s.peers.recv(s.other, 6).start()};
      s.peers.send(s.other, 6).start().wait();
      check_failure(thrown_by([&] { wait_all(both); }), errc::timed_out);
      CHECK(both[1].ready());
    });
    s.step("a callback runs once, later, and may start more but not wait", [&] {
      std::vector<errc> ends;
      const auto note = [&](completion& end) { ends.push_back(end.outcome.code()); };
      const ticket never = s.peers.recv(s.other, 8).start(note);
      s.peers.send(s.other, 7).start([&](completion& end) {
        note(end);
        check_failure(thrown_by([&] { s.peers.recv(s.other, 9).start().wait(); }), errc::would_deadlock);
        check_failure(thrown_by([&] { s.own.progress(); }), errc::would_deadlock);
        s.peers.recv(s.other, 7).start(note);
      });
      CHECK(ends.empty());
      sleep_until(s.own, [&] { return ends.size() == 2; });
      never.cancel();
      never.cancel();
      s.exchange();
      sleep_until(s.own, [&] { return ends.size() >= 3; });
      CHECK(ends == std::vector{errc::ok, errc::ok, errc::cancelled});
    });
  });
}

TEST_CASE("credit bounds what waits for a receive, and what is stuck behind it fails") {
  in_pair([](const side& job_side) {
    const variables tight{{"COMM_TAG_BUDGET", "16K"}, {"COMM_STALL_TIMEOUT", "100ms"}, {"COMM_BACKLOG_LIMIT", "256K"}};
    job_side.with_workers(tight, [](const side& s) {
      constexpr std::size_t count = 150;
      const auto kilobyte = [](std::size_t) { return 1024; };
      s.step(
          "a sender that sleeps for credit wakes when it returns",
          [&] {
            auto sends = send_numbered(s, count, kilobyte);
            sends[4].wait();
            while (s.own.wait(30ms)) s.own.progress();
            CHECK(std::ranges::count_if(sends, &request::ready) < 16);
            s.nudge();
            sleep_until(s.own, [&] { return sends.back().ready(); });
            wait_all(sends);
          },
          [&] {
            s.await();
            receive_numbered(s, count);
          });
      s.step(
          "a send that waits for credit can be cancelled, and too many are refused",
          [&] {
            auto sends = send_numbered(s, count, kilobyte);
            request withdrawn = s.peers.send(s.other, count).start();
            withdrawn.cancel();
            check_failure(withdrawn.result().outcome, errc::cancelled, {"credit"});
            check_failure(outcome_of(s.peers.send(s.other, count).timeout(1ms)), errc::timed_out, {"credit"});
            check_failure(outcome_of(s.peers.send(s.other, count, buffer{mib})), errc::overloaded,
                          {"COMM_BACKLOG_LIMIT"});
            s.nudge();
            wait_all(sends);
            s.exchange();
          },
          [&] {
            s.await();
            receive_numbered(s, count);
            s.exchange();
            CHECK_FALSE(is_there(s, count));
          });
    });
    job_side.with_workers({{"COMM_TAG_BUDGET", "16K"}, {"COMM_STALL_TIMEOUT", "100ms"}}, [](const side& s) {
      constexpr std::size_t beyond_overdraft = 900;
      const auto kilobyte = [](std::size_t) { return 1024; };
      s.step(
          "a receive behind more than the overdraft holds fails, and nothing is lost",
          [&] {
            auto sends = send_numbered(s, beyond_overdraft, kilobyte);
            wait_all(sends);
          },
          [&] {
            check_failure(outcome_of(s.peers.recv(s.other, beyond_overdraft - 1)), errc::overloaded,
                          {"COMM_TAG_BUDGET"});
            receive_numbered(s, beyond_overdraft);
          });
    });
  });
}

TEST_CASE("a receive takes only from the source that it names") {
  in_job({.ranks = 3}, [](team world) {
    if (world.rank() != 0) return static_cast<void>(world.send(0, 1, buffer{std::size_t(world.rank())}).start().wait());
    world.probe(1, 1).start().wait();
    CHECK(world.recv(2, 1).start().wait().size == 2);
    CHECK(world.recv(any_source, 1).start().wait().peer == 1);
  });
}

}  // namespace
}  // namespace comm::test
