// How replicas share a source's input out.
#include <doctest/doctest.h>

#include <deque>
#include <random>

#include <comm/detail/input_share.hpp>

namespace comm::test {
namespace {

using namespace detail;

/// The replicas of one attempt, whose leases take a while to arrive.
class readers {
public:
  using counts = std::vector<std::vector<int>>;

  readers(counts& times_read, int replicas, std::uint64_t chunk, const std::vector<bytes>& checkpoint = {})
      : amounts(replicas), times_read_{times_read}, on_the_way_(replicas) {
    std::vector<std::uint64_t> sizes;
    for (const auto& each : times_read) sizes.push_back(each.size());
    for (int index = 0; index < replicas; ++index) {
      input_share& share = shares_.emplace_back(sizes, chunk, replica_place{index, replicas}, nullptr);
      for (const bytes& part : checkpoint) {
        byte_reader in{part};
        share.restore(in);
      }
    }
  }

  /// False at the replica's end.
  bool read(std::size_t replica, std::uint64_t most) {
    input_share& share = shares_[replica];
    const std::optional<input_span> span = share.next();
    if (!span) return false;
    const std::uint64_t end = std::min(span->end, span->begin + most);
    for (std::uint64_t at = span->begin; at < end; ++at) ++times_read_[span->partition].at(at);
    amounts[replica] += end - span->begin;
    share.reach(end);
    for (const input_span& each : share.take_requests()) on_the_way_[replica].push_back(table_.lease(each));
    return true;
  }
  void deliver(std::size_t replica) {
    for (const input_span& each : std::exchange(on_the_way_[replica], {})) shares_[replica].add_lease(each);
  }
  std::vector<bytes> checkpoint() {
    std::vector<bytes> parts;
    for (std::size_t replica = 0; replica < shares_.size(); ++replica) {
      deliver(replica);
      byte_writer out;
      shares_[replica].save(out);
      parts.push_back(out.take());
    }
    return parts;
  }

  std::vector<std::uint64_t> amounts;

private:
  counts& times_read_;
  std::deque<input_share> shares_;
  lease_table table_;
  std::vector<std::vector<input_span>> on_the_way_;
};

bool has_all_once(const readers::counts& times_read) {
  return std::ranges::all_of(times_read,
                             [](const auto& each) { return std::ranges::count(each, 1) == std::ssize(each); });
}

TEST_CASE("a replica that is four times as fast reads about four times as much") {
  readers::counts times_read{std::vector<int>(200'000)};
  readers two{times_read, 2, 16};
  for (bool goes_on = true; goes_on;) {
    const bool has_slow_read = two.read(1, 4);
    goes_on = two.read(0, 16) || has_slow_read;
    two.deliver(0);
    two.deliver(1);
  }
  CHECK(has_all_once(times_read));
  CHECK(two.amounts[0] == doctest::Approx(160'000).epsilon(0.01));
}

TEST_CASE("all input is read once, over any recoveries on any numbers of replicas") {
  for (std::uint64_t seed = 1; seed <= 300; ++seed) {
    CAPTURE(seed);
    std::mt19937_64 random{seed};
    readers::counts times_read(1 + random() % 4);
    for (auto& each : times_read) each.resize(random() % 3 == 0 ? random() % 20 : random() % 5000);
    std::vector<bytes> checkpoint;
    for (std::set<std::size_t> running{0}; !running.empty();) {
      const std::size_t count = 1 + random() % 5;
      readers attempt{times_read, static_cast<int>(count), 1 + random() % 40, checkpoint};
      running.clear();
      for (std::size_t replica = 0; replica < count; ++replica) running.insert(replica);
      for (auto steps = random() % 400; steps != 0 && !running.empty(); --steps) {
        const std::size_t replica = random() % count;
        if (random() % 4 == 0) attempt.deliver(replica);
        if (!attempt.read(replica, 1 + random() % 50)) running.erase(replica);
      }
      checkpoint = attempt.checkpoint();
    }
    REQUIRE(has_all_once(times_read));
  }
}

}  // namespace
}  // namespace comm::test
