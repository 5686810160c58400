// Matching and cancelling at sizes that a search of all that waits could not finish.
#include <numeric>
#include <random>

#include "tests/conformance/pair.hpp"

namespace comm::test {
namespace {

constexpr int many = 100'000;

void send_all(const side& pair, const std::vector<int>& tags) {
  std::vector<request> sends;
  sends.reserve(tags.size());
  for (const int tag : tags) sends.push_back(pair.peers.send(pair.other, tag, tag).start());
  wait_all(sends);
}

std::vector<int> counting(int count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

TEST_CASE("100,000 posted receives are matched last first") {
  in_pair([](const side& pair) {
    std::vector<int> cells(many, -1);
    std::vector<request> receives;
    if (pair.leads)
      for (int tag = 0; tag < many; ++tag)
        receives.push_back(pair.peers.recv(tag % 2 == 0 ? pair.other : any_source, tag, cells[tag]).start());
    pair.meet();
    pair.step(
        "fill",
        [&] {
          wait_all(receives);
          CHECK((cells == counting(many)));
        },
        [&] {
          auto tags = counting(many);
          std::ranges::reverse(tags);
          send_all(pair, tags);
        });
  });
}

TEST_CASE("more unexpected messages than the budget holds are received last first") {
  in_pair([](const side& pair) {
    pair.step(
        "receive",
        [&] {
          std::vector<int> cells(many, -1);
          for (int tag = many - 1; tag >= 0; --tag)
            pair.peers.recv(tag % 2 == 0 ? pair.other : any_source, tag, cells[tag]).wait();
          CHECK((cells == counting(many)));
        },
        [&] { send_all(pair, counting(many)); });
  });
}

TEST_CASE("100,000 receives, and as many sends that wait for credit, are cancelled last first") {
  in_pair(
      [](const side& pair) {
        pair.step("cancel", [&] {
          int cancelled = 0;
          std::vector<ticket> tickets;
          const auto count = [&](completion& end) { cancelled += end.outcome.code() == errc::cancelled ? 1 : 0; };
          for (int tag = 0; tag < many; ++tag)
            tickets.push_back(pair.leads ? pair.peers.recv(pair.other, many + tag).start(count)
                                         : pair.peers.send(pair.other, tag).synchronous().start(count));
          std::for_each(tickets.rbegin(), tickets.rend(), [](const ticket& each) { each.cancel(); });
          sleep_until(pair.own, [&] { return cancelled == many; });
        });
      },
      {{"COMM_TAG_BUDGET", "64K"}});
}

TEST_CASE("a dropped receive takes no message, even before the worker has heard of the drop") {
  in_job({.ranks = 1, .environment = {{"COMM_DIRECT", "off"}}}, [](const team& world) {
    world.send(0, 1, 7).wait();
    world.probe(0, 1).wait();
    int untouched = 0;
    world.recv(0, 1, untouched).start();
    int value = 0;
    world.recv(0, 1, value).timeout(10s).wait();
    CHECK(value == 7);
    CHECK(untouched == 0);
  });
}

struct wish {
  bool any;
  std::uint64_t tag;
  std::uint64_t mask;
};

/// The message that each receive gets, by the plain rule: the oldest that it matches and that no older receive has.
std::vector<int> by_the_rule(const std::vector<wish>& wishes, const std::vector<std::uint64_t>& tags) {
  std::vector<bool> taken(tags.size());
  std::vector<int> given;
  for (const auto& each : wishes) {
    std::size_t at = 0;
    while (at < tags.size() && (taken[at] || ((tags[at] ^ each.tag) & each.mask) != 0)) ++at;
    if (at < tags.size()) taken[at] = true;
    given.push_back(at < tags.size() ? static_cast<int>(at) : -1);
  }
  return given;
}

TEST_CASE("long queues match in the same order as short ones, with any mix of masks and wildcards") {
  in_pair([](const side& pair) {
    for (const bool receives_first : {true, false}) {
      std::mt19937_64 random{receives_first ? 1U : 2U};  // NOLINT(cert-msc*): both sides must draw the same
      const std::uint64_t base = receives_first ? 0 : 1U << 20;
      std::vector<std::uint64_t> tags(2000);
      for (auto& tag : tags) tag = base + random() % 512;
      std::vector<wish> wishes(2000);
      for (auto& each : wishes)
        each = {random() % 3 == 0, base + random() % 512, random() % 2 == 0 ? ~0UL : ~(random() % 16)};

      std::vector<int> given(wishes.size(), -1);
      std::vector<request> receives;
      const auto post = [&] {
        for (std::size_t i = 0; i < wishes.size() && pair.leads; ++i)
          receives.push_back(pair.peers.recv(wishes[i].any ? any_source : pair.other, wishes[i].tag, given[i])
                                 .mask(wishes[i].mask)
                                 .start());
      };
      if (receives_first) post();
      pair.exchange();
      for (int i = 0; i < std::ssize(tags) && !pair.leads; ++i) pair.peers.send(pair.other, tags[i], i).wait();
      pair.exchange();
      if (!receives_first) post();
      for (auto& each : receives) each.cancel();
      for (auto& each : receives) each.result();
      if (pair.leads) CHECK((given == by_the_rule(wishes, tags)));
    }
  });
}

}  // namespace
}  // namespace comm::test
