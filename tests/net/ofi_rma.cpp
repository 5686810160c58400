// Large transfers between users' buffers, and the registrations behind them.
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>

#include "tests/net/ofi_strict.hpp"
#include "transports/ofi/mapping_monitor.hpp"

using namespace comm;
using namespace comm::test;

namespace {

constexpr std::size_t size = std::size_t{256} << 10;

bool can_cache() {
  rlimit lockable{};
  ::getrlimit(RLIMIT_MEMLOCK, &lockable);
  const mapped_pages pages{size};
  // For so many lookups the monitor may still take an address for the file that an earlier test had mapped there.
  for (int lookup = 0; lookup < 256; ++lookup) const ofi::mapping_watch watch{pages, -1};
  if (lockable.rlim_cur >= 16 * size && ofi::mapping_watch{pages, -1}.is_current()) return true;
  MESSAGE("skipped: the registration cache, which needs userfaultfd and 4 MiB of lockable memory");
  return false;
}

std::size_t bytes_moved_within(std::span<const std::byte> buffer) {
  std::size_t sum = 0;
  for (const auto& each : layer().findings.rma_buffers)
    if (each.data() >= buffer.data() && each.data() < buffer.data() + buffer.size()) sum += each.size();
  return sum;
}

/// Runs the body with two nodes on verbs that have moved data before.
void on_verbs(const std::function<void(const nodes&, std::pair<int, int>)>& body) {
  under(verbs(), unencrypted(unasked()), [&](node& a, node& b) {
    const auto peers = join(a, b);
    bytes small(16);
    fetch_offer({&a, &b}, peers, std::span{small}.first(8), std::span{small}.last(8));
    body({&a, &b}, peers);
  });
}

std::size_t registrations_by(const std::function<void()>& action) {
  const std::size_t before = layer().findings.registrations;
  action();
  return layer().findings.registrations - before;
}

}  // namespace

TEST_CASE("large gets and puts use the caller's memory itself, under every mode") {
  for (const int modes : {0, verbs_modes, FI_MR_ENDPOINT | FI_MR_ALLOCATED, verbs_modes | FI_MR_ENDPOINT})
    under({.mr_mode = modes}, unencrypted(), [](node& a, node& b) {
      const int peer = join(a, b).first;
      bytes region(10 * size + 1);
      bytes out = numbered_frame(1, region.size());
      bytes back(region.size());
      const remote_key key = expose(b, region, access::writable);
      REQUIRE(put({&a, &b}, peer, key, 0, out).ok());
      REQUIRE(get({&a, &b}, peer, key, 0, back).ok());
      CHECK((back == out));
      CHECK(bytes_moved_within(out) == out.size());
      CHECK(bytes_moved_within(back) == back.size());
    });
}

TEST_CASE("an offer costs one read for its data and one for its guard") {
  on_verbs([](const nodes& both, auto peers) {
    mapped_pages from{size};
    mapped_pages into{size};
    layer().findings.rma_buffers.clear();
    fetch_offer(both, peers, from, into);
    CHECK(layer().findings.rma_buffers.size() == 2);
  });
}

TEST_CASE("an offer that was withdrawn fails without a bad access") {
  on_verbs([](const nodes& both, auto peers) {
    mapped_pages from{size};
    mapped_pages into{size};
    const auto offers = memory_of(*both.back()).make_registrar(peers.second);
    const remote_key key = offers->expose(from, access::read_only).value_or(remote_key{});
    offers->withdraw(key);
    CHECK(get(both, peers.first, key, 0, into).code() == errc::withdrawn);
  });
}

TEST_CASE("a buffer that cannot be registered is filled through fragments") {
  on_verbs([](const nodes& both, auto peers) {
    bytes region = numbered_frame(1, 10 * size);
    bytes into(region.size());
    const remote_key key = expose(*both.back(), region, access::read_only);
    layer().rules.registration_limit = into.size();
    CHECK(get(both, peers.first, key, 0, into).ok());
    CHECK((into == region));
    CHECK(bytes_moved_within(into) == 0);
  });
}

TEST_CASE("no key writes a region once it is released, and none ever writes an offer") {
  on_verbs([](const nodes& both, auto peers) {
    mapped_pages memory{size};
    mapped_pages into{size};
    fetch_offer(both, peers, memory, into);
    CHECK(strict_layer::keys_for(memory.data(), FI_REMOTE_WRITE) == 0);
    CHECK(strict_layer::keys_for(into.data(), FI_REMOTE_READ) == 0);
    const remote_key key = expose(*both.back(), memory, access::writable);
    CHECK(strict_layer::keys_for(memory.data(), FI_REMOTE_WRITE) == 1);
    both.back()->regions().release(key);
    CHECK(strict_layer::keys_for(memory.data(), FI_REMOTE_WRITE) == 0);
  });
}

TEST_CASE("buffers and their parts are registered once, and again when their pages have been replaced") {
  if (!can_cache()) return;
  on_verbs([](const nodes& both, auto peers) {
    mapped_pages from{size};
    mapped_pages into{size};
    const auto move_all = [&] { fetch_offer(both, peers, from, into); };
    CHECK(registrations_by(move_all) == 2);
    CHECK(registrations_by([&] { fetch_offer(both, peers, from.subspan(5001, 40'000), into.last(40'000)); }) == 0);
    for (const auto& [name, replace] : page_replacements())
      for (const std::span<std::byte> side : {std::span<std::byte>{from}, std::span<std::byte>{into}}) {
        const std::string which{name};
        INFO(which);
        CHECK(registrations_by(move_all) == 0);
        replace(side);
        CHECK(registrations_by(move_all) == 1);
      }
  });
}

TEST_CASE("memory that is freed is unpinned by a worker that has nothing else to do") {
  if (!can_cache()) return;
  on_verbs([](const nodes& both, auto peers) {
    std::optional<mapped_pages> from{size};
    std::optional<mapped_pages> into{size};
    fetch_offer(both, peers, *from, *into);
    const std::array places{from->data(), into->data()};
    const auto keys = [&] { return strict_layer::keys_for(places[0]) + strict_layer::keys_for(places[1]); };
    REQUIRE(keys() == 2);
    from.reset();
    into.reset();
    run_until(both, [&] { return keys() == 0; });
  });
}

TEST_CASE("a mapping can still be grown after a part of it was sent") {
  on_verbs([](const nodes& both, auto peers) {
    mapped_pages from{4 * size};
    mapped_pages into{size};
    const mapped_pages larger{8 * size};
    fetch_offer(both, peers, from.subspan(size, size), into);
    CHECK(::mremap(from.data(), from.size(), larger.size(), MREMAP_MAYMOVE | MREMAP_FIXED, larger.data()) ==
          larger.data());
    REQUIRE(::mmap(from.data(), from.size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == from.data());
  });
}

TEST_CASE("a file's pages, which can change unseen, are not kept registered") {
  on_verbs([](const nodes& both, auto peers) {
    const descriptor file{::memfd_create("test", MFD_CLOEXEC)};
    REQUIRE(::ftruncate(file.get(), size) == 0);
    mapped_pages from{size};
    mapped_pages into{size};
    for (const int sharing : {MAP_SHARED, MAP_PRIVATE}) {
      REQUIRE(::mmap(from.data(), size, PROT_READ | PROT_WRITE, sharing | MAP_FIXED, file.get(), 0) == from.data());
      fetch_offer(both, peers, from, into);
      CHECK(strict_layer::keys_for(from.data()) == 0);
    }
  });
}

TEST_CASE("the cache pins at most a quarter of what may be locked, and keeps what was used last") {
  if (!can_cache()) return;
  rlimit before{};
  ::getrlimit(RLIMIT_MEMLOCK, &before);
  const rlimit lowered{16 * size, before.rlim_max};
  REQUIRE(::setrlimit(RLIMIT_MEMLOCK, &lowered) == 0);
  on_verbs([](const nodes& both, auto peers) {
    mapped_pages from{10 * size};
    mapped_pages into{size};
    for (std::size_t i = 0; i < 10; ++i) fetch_offer(both, peers, from.subspan(i * size, size), into);
    for (std::size_t i = 0; i < 10; ++i) CHECK(strict_layer::keys_for(&from[i * size]) == (i < 6 ? 0 : 1));
  });
  ::setrlimit(RLIMIT_MEMLOCK, &before);
}

TEST_CASE("a get that the provider keeps ends when it is given up, under every mode, and the others go on") {
  for (const int modes : {verbs_modes, verbs_modes | FI_MR_ENDPOINT})
    under({.mr_mode = modes}, unencrypted(), [](node& a, node& b) {
      const auto peers = join(a, b);
      mapped_pages from{size};
      mapped_pages into{size};
      fetch_offer({&a, &b}, peers, from, into);
      const auto offers = memory_of(b).make_registrar(peers.second);
      const remote_key key = offers->expose(from, access::read_only).value_or(remote_key{});
      const std::size_t endpoints = layer().findings.endpoints_opened;
      bytes wanted(size);
      memory_of(a).get({1, peers.first, key, 0, into});
      memory_of(a).get({2, peers.first, key, 0, wanted});
      memory_of(a).give_up(1);
      CHECK(outcome_of({&a}, 1).code() == errc::cancelled);
      std::ranges::fill(into, std::byte{});
      CHECK(outcome_of({&a, &b}, 2).ok());
      CHECK(std::ranges::equal(wanted, from));
      CHECK(std::ranges::equal(into, bytes(size)));
      CHECK(layer().findings.endpoints_opened == endpoints + 1);
    });
}
