// Which items count as having one key, and where they go.
#include "tests/pipelines/plans.hpp"

namespace comm::test {
namespace {

struct reading {
  std::string unit;
  double value = 0;

  bool operator==(const reading&) const = default;
};

/// Its hash differs from rank to rank, as an address would.
struct drifting {
  int number = 0;

  bool operator==(const drifting&) const = default;
};

}  // namespace
}  // namespace comm::test

template <>
struct std::hash<comm::test::reading> {
  std::size_t operator()(const comm::test::reading& key) const { return std::hash<std::string>{}(key.unit); }
};

template <>
struct std::hash<comm::test::drifting> {
  std::size_t operator()(comm::test::drifting key) const { return key.number + comm::test::own_rank(); }
};

namespace comm::test {
namespace {

using pair = std::pair<int, int>;
/// A number, and a text that is too long to lie within its string.
using line = std::pair<int, std::string>;

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

struct group_size {
  void operator()(const line& /*item*/, auto& group, emitter<int>& /*emit*/) const { ++group.state; }
  void flush(auto& group, emitter<int>& emit) const { emit(group.state); }
};

/// 600 lines with three texts, made on every rank.
stream<line> lines() {
  const auto write = [](int n) { return line{n, std::string(40, static_cast<char>('a' + n % 3))}; };
  return count_to(600).map("write", write, {.ranks = every_rank, .feed = in_turn});
}

template <class KeyOf>
plan sizes_by(KeyOf key_of, const collector<>& got = {}) {
  return lines().keyed<int, int>("group", key_of, group_size{}, {.ranks = every_rank}).sink("collect", got);
}

template <class KeyOf>
trial groups(const std::string& name, const numbers& sizes, KeyOf key_of) {
  const collector got;
  return {sizes_by(key_of, got), [=](const pipeline_report&) { CHECK_MESSAGE(sorted(*got.items) == sizes, name); }};
}

/// Half are NaNs of many kinds, a third are zeros of both signs, and the rest are ones.
double real_of(const line& item) {
  const int n = item.first;
  const double sign = n / 6 % 2 == 0 ? 1 : -1;
  if (n % 6 < 3) return std::copysign(std::nan(std::to_string(n).c_str()), sign);
  return n % 6 < 5 ? 0 * sign : 1;
}

TEST_CASE("views, pointers to text, NaNs, zeros and compounds of them group by value on any number of ranks") {
  run_trials_on({1, 3}, [](team) {
    using std::string_view;
    const numbers thirds(3, 200);
    const numbers reals{100, 200, 300};
    return std::vector{groups("view", thirds, [](const line& x) { return string_view{x.second}.substr(1); }),
                       groups("pointer", thirds, [](const line& x) { return x.second.c_str(); }),
                       groups("span", thirds, [](const line& x) { return std::span{x.second}.first(2); }),
                       groups("reference", thirds, [](const line& x) { return std::cref(x.second); }),
                       groups("tie", thirds, [](const line& x) { return std::tie(x.second, x.second[0]); }),
                       groups("pair", numbers(6, 100),
                              [](const line& x) {
                                return std::pair{x.first % 2, string_view{x.second}};
                              }),
                       groups("real", reals, real_of),
                       groups("nested", reals,
                              [](const line& x) {
                                return std::tuple{std::optional{std::array{real_of(x), 2.0}}};
                              }),
                       groups("variant", {200, 400},
                              [](const line& x) -> std::variant<double, string_view> {
                                if (x.first % 3 == 0) return string_view{x.second};
                                return not_a_number;
                              }),
                       groups("struct", thirds, [](const line& x) {
                         return reading{x.second, 1};
                       })};
  });
}

TEST_CASE("a handler sees a key that owns its text, and a zero without a sign") {
  run_trial({.ranks = 1}, [](team) -> trial {
    const collector<std::string> got;
    const auto key_of = [](const line& x) { return std::pair{x.second.c_str() + 38, -0.0}; };
    struct naming {
      using entry = key_state<std::pair<std::string, double>, int>;
      void operator()(const line&, entry&, emitter<std::string>&) const {}
      void flush(entry& each, emitter<std::string>& emit) const {
        emit(each.key.first + (std::signbit(each.key.second) ? '-' : '+'));
      }
    };
    return {lines().keyed<int, std::string>("name", key_of, naming{}).sink("collect", got),
            [=](const pipeline_report&) {
              CHECK(sorted(*got.items) == std::vector<std::string>{"aa+", "bb+", "cc+"});
            }};
  });
}

TEST_CASE("a key that would split its group fails the pipeline") {
  run_trials({.ranks = 3}, [](team) {
    const auto number_of = [](const line& x) { return x.first; };
    return std::vector<trial>{
        {sizes_by([](const line&) {
           return reading{"m", not_a_number};
         }),
         says({"\"group\"", "not equal to itself"}), errc::invalid_argument},
        {sizes_by([](const line& x) { return drifting{x.first}; }), says({"hashes otherwise"}), errc::invalid_argument},
        {sizes_by([](const line&) -> const char* { return nullptr; }), says({"null pointer"}), errc::invalid_argument},
        {lines().by_key(&line::second).by_key(number_of).sink("drop", [](const line&) {}, {.ranks = every_rank}),
         says({"two key functions"}), errc::invalid_argument}};
  });
}

/// Every item has the key of its last digit.
trial one_replica_for_each_key(const stream<int>& input, const stage_options& options) {
  const collector<pair> got;
  const auto stamp = [](const replica& self) { return [self](int n) { return pair{std::abs(n) % 10, self.index}; }; };
  return {input.map("stamp", factory{stamp}, options).sink("collect", got), [=](const pipeline_report&) {
            CHECK(got.items->size() == 6000);
            CHECK(std::set(got.items->begin(), got.items->end()).size() == 10);
          }};
}

TEST_CASE("merged streams stay fed by key, each by its own function") {
  run_trials({.ranks = 4}, [](team) {
    const auto digit = [](int n) { return n % 10; };
    const auto up = count_to(3000).by_key(digit);
    const auto other = source("other", [at = 0]() mutable { return at < 3000 ? std::optional{at++} : std::nullopt; });
    const auto negated = other.map("negate", std::negate<int>{}).by_key([](int n) { return -n % 10L; });
    return std::vector{
        one_replica_for_each_key(up.merge(other.by_key(digit)), {.ranks = every_rank}),
        one_replica_for_each_key(up.merge(other.by_key(digit)), {.ranks = every_rank, .order = keep_order}),
        one_replica_for_each_key(up.merge(other).by_key(digit), {.ranks = every_rank}),
        one_replica_for_each_key(up.merge(negated), {.ranks = every_rank})};
  });
}

TEST_CASE("after a death, a key's redone items and its later ones go to the same replica") {
  run_trial({.ranks = 5, .keep_going = true, .survivors = 4}, [](team) -> trial {
    const collector<pair> got;
    const auto stamp = [](const replica& self) {
      return [self](int n) { return self.rank == 2 ? (die(), pair{}) : pair{n % 40, self.index}; };
    };
    const auto stages = count_to(2000)
                            .by_key([](int n) { return n % 40; })
                            .map("stamp", factory{stamp}, {.ranks = rest, .retries = 1})
                            .sink("collect", got);
    return {stages, [=](const pipeline_report&) {
              CHECK(got.items->size() == 2000);
              CHECK(std::set(got.items->begin(), got.items->end()).size() == 40);
            }};
  });
}

}  // namespace
}  // namespace comm::test
