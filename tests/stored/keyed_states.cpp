// The states that a release has stored must open in every later one.
#include <doctest/doctest.h>

#include <comm/keyed.hpp>
#include <comm/simulation.hpp>

#include "tests/support/process.hpp"

namespace comm::test {
namespace {

constexpr int key_count = 20;

/// It has each kind of encoding.
struct sample {
  bool operator==(const sample&) const = default;

  std::int32_t number = 0;
  std::string text;
  std::vector<double> reals;
  std::map<std::string, std::optional<std::uint8_t>> table;
  std::variant<bool, std::pair<std::int64_t, float>> choice;
};

template <class Inspector>
auto inspect(Inspector& f, sample& x) {
  return fields(f, x, x.number, x.text, x.reals, x.table, x.choice);
}

sample sample_for(int key) {
  return {-key, std::string(key, 'x'), {key + 0.5, 1e300}, {{"some", key}, {"none", {}}}, std::pair{key, 0.25F}};
}

caf::behavior keep_sample(caf::event_based_actor* /*self*/, const stored<sample>& state) {
  return {[=](bool writes, int key) {
    if (writes) {
      *state = sample_for(key);
      state.save();
    }
    return *state == sample_for(key);
  }};
}

task<> visit_keys(caf::event_based_actor* self, team members, std::string directory, bool writes, int* whole) {
  const auto samples = keyed<sample>(members, {.name = "sample", .directory = directory}, keep_sample);
  for (int key = 0; key < key_count && members.rank() == 0; ++key) {
    const bool is_whole = co_await mail(self, writes, key).request(samples.once(key), caf::infinite);
    *whole += is_whole ? 1 : 0;
  }
}

int whole_states_in(const std::string& directory, int ranks, bool writes) {
  int whole = 0;
  simulation job = simulate({.ranks = ranks}, visit_keys, directory, writes, &whole);
  REQUIRE(job.run());
  CHECK_MESSAGE(job.outcome(0).ok(), job.outcome(0).message());
  return whole;
}

TEST_CASE("a store of version 1 opens whole") {
  const scratch_directory folder;
  CHECK(whole_states_in(folder / "new", 3, false) == 0);
  copy(std::filesystem::path{STORED_SAMPLES "/store-1"}, folder.path());
  CHECK(whole_states_in(folder.path(), 3, false) == key_count);
}

TEST_CASE("writes a sample of the present version into ./store" * doctest::skip()) {
  CHECK(whole_states_in("store", 2, true) == key_count);
}

}  // namespace
}  // namespace comm::test
