#include "tests/net/memory_rig.hpp"

#include <doctest/doctest.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <thread>

namespace comm::test {
namespace {

/// Clear of the numbers that tests choose themselves.
std::uint64_t fresh_id(const node& owner) {
  return 1000 + owner.transfers.size();
}

void require_ok(const status& outcome) {
  REQUIRE_MESSAGE(outcome.ok(), outcome.message());
}

std::byte* map_pages(void* place, std::size_t size, int flags) {
  void* start = ::mmap(place, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  REQUIRE(start != MAP_FAILED);
  return static_cast<std::byte*>(start);
}

void unmap_and_map(std::span<std::byte> pages) {
  // Past the C library, where no hook sees it.
  REQUIRE(::syscall(SYS_munmap, pages.data(), pages.size()) == 0);
  map_pages(pages.data(), pages.size(), MAP_FIXED);
}

void move_pages(std::span<std::byte> from, std::span<std::byte> to) {
  REQUIRE(::mremap(from.data(), from.size(), from.size(), MREMAP_MAYMOVE | MREMAP_FIXED, to.data()) == to.data());
  map_pages(from.data(), from.size(), MAP_FIXED);
}

}  // namespace

mapped_pages::mapped_pages(std::size_t size) : span{map_pages(nullptr, size, 0), size} {}

mapped_pages::~mapped_pages() {
  ::munmap(data(), size());
}

remote_key expose(node& owner, std::span<std::byte> memory, detail::access mode) {
  const auto key = owner.regions().expose(memory, mode);
  REQUIRE(key.has_value());
  return key.value_or(remote_key{});
}

status outcome_of(const nodes& all, std::uint64_t transfer) {
  run_until(all, [&] { return all.front()->transfers.contains(transfer); });
  return all.front()->transfers.at(transfer);
}

status get(const nodes& all, int peer, const remote_key& key, std::uint64_t offset, std::span<std::byte> into) {
  const std::uint64_t id = fresh_id(*all.front());
  memory_of(*all.front()).get({id, peer, key, offset, into});
  return outcome_of(all, id);
}

status put(const nodes& all, int peer, const remote_key& key, std::uint64_t offset, std::span<std::byte> from) {
  const std::uint64_t id = fresh_id(*all.front());
  memory_of(*all.front()).put({id, peer, key, offset, from});
  return outcome_of(all, id);
}

void exercise(node& a, node& b) {
  const auto peers = join(a, b);
  const int to_b = peers.first;
  const int to_a = peers.second;
  const std::size_t most = a.tested().describe().max_frame;
  send_numbered({&a, &b}, to_b, 300, most);
  send_numbered({&b, &a}, to_a, 300, 9);
  run_until({&a, &b}, [&] { return a[to_b].frames.size() == 300 && b[to_a].frames.size() == 300; });
  require_numbered(a[to_b], 300, 9);
  require_numbered(b[to_a], 300, most);

  if (a.tested().as_remote_memory() == nullptr) return;
  require_ok(memory_of(a).attach(to_b, b.address()));
  bytes region(std::size_t{4} << 20);
  bytes expected = region;
  const remote_key key = expose(b, region, access::writable);
  for (const std::size_t size : {std::size_t{3'000'001}, std::size_t{0}, std::size_t{1}, std::size_t{256} << 10}) {
    const std::size_t offset = region.size() - size - size % 7;
    bytes data = numbered_frame(size, size);
    std::ranges::copy(data, expected.data() + offset);
    require_ok(put({&a, &b}, to_b, key, offset, data));
    REQUIRE((region == expected));
    bytes back(size);
    require_ok(get({&a, &b}, to_b, key, offset, back));
    REQUIRE((back == data));
  }

  bytes data = numbered_frame(1, 100);
  b.regions().withdraw(key);
  CHECK(put({&a, &b}, to_b, key, 0, data).code() == errc::withdrawn);
  CHECK((region == expected));
  b.regions().release(key);
  const remote_key successor = expose(b, region, access::read_only);
  CHECK(get({&a, &b}, to_b, key, 0, data).code() == errc::withdrawn);
  require_ok(get({&a, &b}, to_b, successor, 0, data));
  b.regions().release(successor);
}

void fetch_offer(const nodes& both, std::pair<int, int> peers, std::span<std::byte> from, std::span<std::byte> into) {
  const bytes message = numbered_frame(fresh_id(*both.front()), from.size());
  std::ranges::copy(message, from.begin());
  const auto offers = memory_of(*both.back()).make_registrar(peers.second);
  const auto key = offers->expose(from, access::read_only);
  REQUIRE(key.has_value());
  require_ok(get(both, peers.first, key.value_or(remote_key{}), 0, into));
  REQUIRE(std::memcmp(into.data(), message.data(), message.size()) == 0);
}

std::vector<page_replacement> page_replacements() {
  using pages = std::span<std::byte>;
  const auto page = static_cast<std::size_t>(::getpagesize());
  return {{"munmap", unmap_and_map},
          {"munmap of one page", [=](pages all) { unmap_and_map(all.subspan(page, page)); }},
          {"a mapping on top", [](pages all) { map_pages(all.data(), all.size(), MAP_FIXED); }},
          {"madvise", [](pages all) { REQUIRE(::madvise(all.data(), all.size(), MADV_DONTNEED) == 0); }},
          {"madvise by another thread",
           [](pages all) { std::thread{[=] { ::madvise(all.data(), all.size(), MADV_DONTNEED); }}.join(); }},
          {"mremap away", [](pages all) { move_pages(all, mapped_pages{all.size()}); }},
          {"mremap on top", [](pages all) { move_pages(mapped_pages{all.size()}, all); }}};
}

}  // namespace comm::test
