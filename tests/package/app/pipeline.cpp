// Readings are calibrated in parallel, and then folded for each sensor by a digest that depends on their order.
#include <map>
#include <optional>

#include <comm/pipeline.hpp>

namespace {

constexpr int reading_count = 5000;

struct reading {
  std::string sensor;
  std::uint64_t value = 0;
};

template <class Inspector>
auto inspect(Inspector& f, reading& x) {
  return comm::fields(f, x, x.sensor, x.value);
}

using digests = std::map<std::string, std::uint64_t>;

reading measure(int n) {
  return {"sensor " + std::to_string(n % 7), static_cast<std::uint64_t>(n)};
}

reading calibrate(reading raw) {
  raw.value = raw.value * raw.value % 1009;
  return raw;
}

bool is_plausible(const reading& x) {
  return x.value % 5 != 0;
}

std::uint64_t fold(std::uint64_t digest, std::uint64_t value) {
  return (digest * 31 + value) % 1'000'003;
}

digests solve_alone() {
  digests all;
  for (int n = 0; n < reading_count; ++n)
    if (const reading x = calibrate(measure(n)); is_plausible(x)) all[x.sensor] = fold(all[x.sensor], x.value);
  return all;
}

struct digest_by_sensor {
  using entry = comm::key_state<std::string, std::uint64_t>;
  void operator()(const reading& x, entry& sensor, comm::emitter<reading>&) const {
    sensor.state = fold(sensor.state, x.value);
  }
  void flush(entry& sensor, comm::emitter<reading>& emit) const { emit({sensor.key, sensor.state}); }
};

struct checker {
  digests seen;

  comm::status operator()(const reading& x) {
    if (seen.emplace(x.sensor, x.value).second) return {};
    return {comm::errc::already_exists, x.sensor + " was on two replicas"};
  }

  void flush() const {
    if (seen != solve_alone()) throw std::runtime_error{"a wrong result"};
    std::uint64_t total = 0;
    for (const auto& [sensor, digest] : seen) total = fold(total, digest);
    std::cout << "pipeline: " << seen.size() << " sensors, digest " << total << '\n';
  }
};

}  // namespace

int main(int argc, char** argv) {
  const auto next = [n = 0]() mutable { return n < reading_count ? std::optional{measure(n++)} : std::nullopt; };
  const auto plan =
      comm::source("measure", next)
          .map("calibrate", calibrate, {.ranks = comm::rest, .window = 4, .order = comm::keep_order, .retries = 1})
          .filter("plausible", is_plausible)
          .keyed<std::uint64_t, reading>("digest", &reading::sensor, digest_by_sensor{}, {.ranks = comm::every_rank})
          .sink("check", comm::factory{[] { return checker{}; }});
  return comm::run(argc, argv, plan.with({.progress = false}));
}
