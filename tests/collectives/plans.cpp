// What the chosen algorithms cost, read from their schedules.
#include <doctest/doctest.h>

#include <algorithm>
#include <bitset>
#include <deque>
#include <map>

#include "libcomm/collective/plan.hpp"

namespace comm::detail {
namespace {

constexpr std::size_t most_ranks = 64;

/// Plays all ranks' schedules without their data.
struct rehearsal {
  struct knowledge {
    std::bitset<most_ranks> heard_of;
    int hops = 0;
  };
  struct player {
    schedule steps;
    std::size_t next = 0;
    std::deque<step> receiving;
    knowledge knows;
    std::size_t bytes_sent = 0;
  };

  rehearsal(collective kind, std::string_view hosts, std::size_t size, bool crowded = false) : ranks(hosts.size()) {
    using enum collective;
    const std::size_t share = size / hosts.size();
    const buffer memory{2 * size};
    collective_call call{.kind = kind};
    call.input = memory.view().first(kind == gather || kind == allgather ? share : size);
    call.output = {const_cast<std::byte*>(memory.data()) + size,
                   kind == scatter || kind == reduce_scatter ? share : size};
    if (kind == broadcast || kind == reduce || kind == gather || kind == scatter)
      call.root = static_cast<int>(hosts.size()) / 2;
    const std::vector<std::uint64_t> names{hosts.begin(), hosts.end()};
    for (int rank = 0; rank < std::ssize(hosts); ++rank) {
      plan_collective(ranks[rank].steps, call, {rank, names, crowded});
      ranks[rank].knows.heard_of[rank] = true;
    }
    for (bool moved = true; std::exchange(moved, false);)
      for (int rank = 0; rank < std::ssize(hosts); ++rank)
        while (take_step(rank, hosts)) moved = true;
  }

  bool take_step(int rank, std::string_view hosts) {
    player& own = ranks[rank];
    const auto all = own.steps.steps();
    const step now = own.next < all.size() ? all[own.next] : step{step::action::await_all};
    if (now.what == step::action::send) {
      on_the_way[{rank, now.rank}].push_back({own.knows.heard_of, own.knows.hops + 1});
      own.bytes_sent += now.size;
      ++messages;
      if (hosts[rank] != hosts[now.rank]) bytes_between_hosts += now.size;
    } else if (now.what == step::action::receive) {
      own.receiving.push_back(now);
    } else if (now.what == step::action::await_receives || now.what == step::action::await_all) {
      for (; !own.receiving.empty(); own.receiving.pop_front()) {
        auto& queue = on_the_way[{own.receiving.front().rank, rank}];
        if (queue.empty()) return false;
        own.knows = {own.knows.heard_of | queue.front().heard_of, std::max(own.knows.hops, queue.front().hops)};
        queue.pop_front();
      }
    }
    return own.next++ < all.size();
  }

  [[nodiscard]] int hops() const {
    return std::ranges::max_element(ranks, {}, [](auto& each) { return each.knows.hops; })->knows.hops;
  }
  [[nodiscard]] std::size_t most_sent() const {
    return std::ranges::max_element(ranks, {}, &player::bytes_sent)->bytes_sent;
  }

  std::deque<player> ranks;
  std::map<std::pair<int, int>, std::deque<knowledge>> on_the_way;
  std::size_t messages = 0;
  std::size_t bytes_between_hosts = 0;
};

constexpr std::array kinds{collective::broadcast,     collective::reduce,         collective::allreduce,
                           collective::gather,        collective::allgather,      collective::scatter,
                           collective::all_to_all,    collective::reduce_scatter, collective::scan,
                           collective::exclusive_scan};
constexpr std::size_t large_share = std::size_t{64} << 10;

}  // namespace

TEST_CASE("no rank ends a collective before it has heard of all, and no message is left over") {
  const std::vector<std::string> layouts{"aa",       "ab",      "aaa",         "aab",
                                         "aaaaaaaa", "abbbbcc", "abcabcabcab", std::string(35, 'a')};
  for (const auto& hosts : layouts)
    for (const collective kind : kinds)
      for (const std::size_t share : {std::size_t{0}, std::size_t{8}, std::size_t{10000}, large_share})
        for (const bool crowded : {false, true}) {
          INFO("kind ", kind, ", hosts ", hosts, ", share ", share, ", crowded ", crowded);
          const rehearsal played{kind, hosts, share * hosts.size(), crowded};
          CHECK(std::ranges::all_of(played.ranks, [&](auto& each) {
            return each.knows.heard_of.count() == hosts.size() && each.next > each.steps.steps().size();
          }));
          CHECK(std::ranges::all_of(played.on_the_way, [](auto& pair) { return pair.second.empty(); }));
        }
}

TEST_CASE("small data takes logarithmic rounds and messages") {
  for (const collective kind : kinds) {
    INFO("kind ", kind);
    const rehearsal played{kind, std::string(64, 'a'), 8 * 64};
    CHECK(played.hops() <= 2 * 6);
    CHECK(played.messages <= 64 * 6);
  }
}

TEST_CASE("of large data no rank sends more than twice its size") {
  for (const std::size_t ranks : {12, 16})
    for (const collective kind : kinds) {
      INFO("kind ", kind, ", ranks ", ranks);
      CHECK(rehearsal{kind, std::string(ranks, 'a'), ranks * large_share}.most_sent() <= 2 * ranks * large_share);
    }
}

TEST_CASE("data crosses between two hosts once each way") {
  for (const char* hosts : {"aaaabbbb", "abababab"})
    for (const std::size_t size : {std::size_t{64}, 8 * large_share}) {
      CHECK(rehearsal{collective::broadcast, hosts, size}.bytes_between_hosts == size);
      CHECK(rehearsal{collective::reduce, hosts, size}.bytes_between_hosts == size);
      CHECK(rehearsal{collective::allreduce, hosts, size}.bytes_between_hosts == 2 * size);
    }
}

TEST_CASE("where ranks outnumber CPUs a small allreduce goes to one rank and back") {
  const rehearsal played{collective::allreduce, std::string(16, 'a'), 8, true};
  CHECK(played.hops() == 2);
  CHECK(played.messages == 2 * 15);
}

}  // namespace comm::detail
