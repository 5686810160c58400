#include "tests/net/memory_rig.hpp"

#include <doctest/doctest.h>

#include <algorithm>

namespace comm::test {
namespace {

/// Clear of the numbers that tests choose themselves.
std::uint64_t fresh_id(const node& owner) {
  return 1000 + owner.transfers.size();
}

void require_ok(const status& outcome) {
  REQUIRE_MESSAGE(outcome.ok(), outcome.message());
}

}  // namespace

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

}  // namespace comm::test
