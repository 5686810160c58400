// One-sided memory and shared buffers.
#include <cstring>
#include <fstream>
#include <sstream>

#include "tests/conformance/pair.hpp"

namespace comm::test {
namespace {

/// The inode of the file that is mapped at `place`; 0 for private memory.
std::uint64_t file_behind(const void* place) {
  const auto wanted = reinterpret_cast<std::uintptr_t>(place);
  std::ifstream maps{"/proc/self/maps"};
  for (std::string line; std::getline(maps, line);) {
    std::istringstream fields{line};
    std::uintptr_t from = 0, to = 0;
    std::uint64_t inode = 0;
    char dash = 0;
    std::string skipped;
    fields >> std::hex >> from >> dash >> to >> skipped >> skipped >> skipped >> std::dec >> inode;
    if (from <= wanted && wanted < to) return inode;
  }
  return 0;
}

buffer shared_pattern(std::size_t size, std::uint64_t seed) {
  buffer made{size, {memory_kind::shared}};
  std::memcpy(made.writable().data(), pattern(size, seed).data(), size);
  return made;
}

TEST_CASE("peers put and get within a region until it is withdrawn") {
  in_pair([](const side& s) {
    data memory(3 * mib);
    const region own = s.peers.expose(memory, permission::writable);
    const region theirs = trade(s, own);
    CHECK(theirs.size() == memory.size());

    for (const std::size_t size : {std::size_t{0}, std::size_t{1}, std::size_t{5000}, 2 * mib + 1}) {
      s.step("a put lands, and a get brings it back", [&] {
        const data message = pattern(size, size);
        s.peers.put(theirs, 77, message).start().wait();
        s.meet();
        CHECK(same(std::span{memory}.subspan(77, size), message));
        CHECK(memory[76] == std::byte{});
        CHECK(memory[77 + size] == std::byte{});
        CHECK(same(s.peers.get(theirs, 77, buffer{size}).start().wait().data.view(), message));
      });
    }
    s.step("lists", [&] {
      const data first = pattern(10, 1), second = pattern(70'000, 2);
      data first_back(first.size()), second_back(second.size());
      s.peers.put(theirs, 5, gather_list{first, second}).start().wait();
      s.peers.get(theirs, 5, scatter_list{first_back, second_back}).start().wait();
      CHECK(same(first_back, first));
      CHECK(same(second_back, second));
    });
    s.step("a flush ends after all earlier accesses", [&] {
      const data message = pattern(300'000, 3);
      std::vector<request> puts;
      for (std::size_t at = 0; at < message.size(); at += 1000)
        puts.push_back(s.peers.put(theirs, at, std::span{message}.subspan(at, 1000)).start());
      s.peers.flush(s.other).start().wait();
      CHECK(std::ranges::all_of(puts, &request::ready));
      s.meet();
      CHECK(same(std::span{memory}.first(message.size()), message));
    });
    s.step("a fence keeps a small access behind a large one", [&] {
      const data large = pattern(memory.size(), 4), small = pattern(8, 5);
      data tail(16);
      s.peers.put(theirs, 0, large).start();
      s.peers.fence(s.other);
      s.peers.put(theirs, large.size() - 8, small).start();
      s.peers.fence(s.other);
      s.peers.get(theirs, large.size() - 16, tail).start().wait();
      CHECK(same(std::span{tail}.first(8), std::span{large}.last(16).first(8)));
      CHECK(same(std::span{tail}.last(8), small));
    });
    s.step("a rank reaches its own region", [&] {
      const data message = pattern(100'000, 6);
      s.peers.put(own, 1, message).start().wait();
      CHECK(same(s.peers.get(own, 1, buffer{message.size()}).start().wait().data.view(), message));
    });
    s.step("an access out of bounds is an error", [&] {
      check_failure(outcome_of(s.peers.put(theirs, theirs.size() - 1, buffer{2})), errc::out_of_bounds,
                    {std::to_string(theirs.size())});
      check_failure(outcome_of(s.peers.get(theirs, ~std::size_t{0}, buffer{2})), errc::out_of_bounds);
      check_failure(outcome_of(s.peers.get(region{}, 0, buffer{1})), errc::unreachable);
    });
    s.step("a read-only region can be read, but not written", [&] {
      const data constant = pattern(1000, 7);
      check_failure(thrown_by([&] { std::ignore = s.peers.expose(constant, permission::writable); }),
                    errc::invalid_argument);
      const region shown = s.peers.expose(constant);
      const region seen = trade(s, shown);
      check_failure(outcome_of(s.peers.put(seen, 0, buffer{1})), errc::refused, {"read-only"});
      CHECK(same(s.peers.get(seen, 0, buffer{1000}).start().wait().data.view(), constant));
      s.meet();
      s.peers.withdraw(shown).start().wait();
      s.meet();
      check_failure(outcome_of(s.peers.get(seen, 0, buffer{1000})), errc::withdrawn);
    });
    s.step("once a withdrawal is done, a peer that keeps putting changes nothing", [&] {
      std::optional<status> refusal;
      int landed = 0;
      const data message = pattern(mib, 8);
      std::function<void(completion&)> again = [&](completion& end) {
        if (!end.outcome.ok()) return static_cast<void>(refusal = end.outcome);
        ++landed;
        s.peers.put(theirs, 0, message).start(again);
      };
      s.peers.put(theirs, 0, message).start(again);
      sleep_until(s.own, [&] { return landed > 0; });
      s.exchange();
      s.peers.withdraw(own).start().wait();
      std::memset(memory.data(), 0, memory.size());
      sleep_until(s.own, [&] { return refusal.has_value(); });
      s.meet();
      check_failure(*refusal, errc::withdrawn, {"rank"});
      CHECK(same(memory, data(memory.size())));
      check_failure(outcome_of(s.peers.get(theirs, 0, buffer{8})), errc::withdrawn);
      check_failure(outcome_of(s.peers.withdraw(own)), errc::invalid_argument);
      check_failure(outcome_of(s.peers.withdraw(theirs)), errc::invalid_argument);
    });
  });
}

TEST_CASE("a shared buffer passes over shm without a copy, and is copied over any other link") {
  in_pair([](const side& s) {
    s.step("the receiver maps the sender's memory, and writing leaves the other's bytes alone", [&] {
      buffer mine = shared_pattern(mib, 1);
      request out = s.peers.send(s.other, 1, mine).start();
      buffer got = s.peers.recv(s.other, 1).start().wait().data;
      out.wait();
      s.tell(file_behind(mine.data()));
      CHECK((s.hear<std::uint64_t>() == file_behind(got.data())) == uses("shm"));
      CHECK((got.kind() == memory_kind::shared) == uses("shm"));
      CHECK(got == mine);
      got.writable()[0] ^= std::byte{1};
      s.meet();
      CHECK(same(mine.view(), pattern(mib, 1)));
    });
    s.step("a slice arrives as that slice, also in the receiver's own memory", [&] {
      const buffer part = shared_pattern(100'000, 2).slice(5001, 60'000);
      data place(part.size());
      std::array<request, 2> sends{s.peers.send(s.other, 2, part).start(), s.peers.send(s.other, 2, part).start()};
      CHECK(s.peers.recv(s.other, 2).start().wait().data == part);
      s.peers.recv(s.other, 2, place).start().wait();
      CHECK(same(place, part.view()));
      wait_all(sends);
    });
    s.step("many stay intact while their holder keeps them, and can be passed on", [&] {
      std::vector<buffer> kept;
      for (std::uint64_t i = 0; i < 50; ++i) {
        request out = s.peers.send(s.other, 3, shared_pattern(9000, i)).start();
        request back = s.peers.send(s.other, 4, s.peers.recv(s.other, 3).start().wait().data).start();
        kept.push_back(s.peers.recv(s.other, 4).start().wait().data);
        out.wait();
        back.wait();
      }
      for (std::uint64_t i = 0; i < kept.size(); ++i) CHECK(same(kept[i].view(), pattern(9000, i)));
    });
  });
}

}  // namespace
}  // namespace comm::test
