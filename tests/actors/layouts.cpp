// Which changes to a type two programs notice, and what they say of them. `older` and `newer` stand for the programs.
#include <doctest/doctest.h>

#include <comm/actors.hpp>
#include <list>

/// A struct with the tutorial's `inspect`, which passes the fields that follow the members.
#define DESCRIBED(name, members, ...)       \
  struct name {                             \
    members                                 \
  };                                        \
  template <class Inspector>                \
  auto inspect(Inspector& f, name& x) {     \
    return comm::fields(f, x, __VA_ARGS__); \
  }

namespace {

struct start {};
struct halt {};

namespace older {

DESCRIBED(order, std::int32_t item; std::int64_t price;, x.item, x.price)
DESCRIBED(basket, std::string owner; std::vector<order> orders;, x.owner, x.orders)
DESCRIBED(tree, std::vector<tree> children; float weight;, x.children, x.weight)
DESCRIBED(span, int from; int to;, x.from, x.to)
DESCRIBED(padded, char a; double b; char c;, x.a, x.b, x.c)
DESCRIBED(line, span first; span second;, x.first, x.second)
enum class color { red, green };
enum suit { clubs, hearts };
enum class level : std::uint8_t { low, high };

}  // namespace older

namespace newer {

DESCRIBED(order, std::int32_t item; double price;, x.item, x.price)
DESCRIBED(longer_order, std::int32_t item; std::int64_t price; bool paid;, x.item, x.price, x.paid)
DESCRIBED(basket, std::string owner; std::vector<order> orders;, x.owner, x.orders)
DESCRIBED(tree, std::vector<tree> children; std::int32_t weight;, x.children, x.weight)
DESCRIBED(span, int from; int to;, x.to, x.from)
DESCRIBED(padded, double b; char a; char c;, x.a, x.b, x.c)
DESCRIBED(interval, int low = 1; int high = 2;, x.low, x.high)
DESCRIBED(line, interval first; interval second;, x.first, x.second)
enum class color { red, blue, green };
enum suit { hearts, clubs };
enum class level : std::uint8_t { least, high, highest };

}  // namespace newer

/// No default value shows its field `rare`.
#define BRANCHING(name, rare_type)                                                                     \
  struct name {                                                                                        \
    bool is_rare = false;                                                                              \
    std::int32_t usual = 0;                                                                            \
    rare_type rare{};                                                                                  \
  };                                                                                                   \
  template <class Inspector>                                                                           \
  auto inspect(Inspector& f, name& x) {                                                                \
    return x.is_rare ? comm::fields(f, x, x.is_rare, x.rare) : comm::fields(f, x, x.is_rare, x.usual); \
  }

BRANCHING(rarely_whole, std::int64_t)
BRANCHING(rarely_real, double)

template <class Inspector>
constexpr bool is_loading = std::is_base_of_v<caf::deserializer, Inspector> || requires {
  requires Inspector::writes_state;
};

/// A default one cannot be saved.
struct boxed {
  std::shared_ptr<double> content;
};

template <class Inspector>
auto inspect(Inspector& f, boxed& x) {
  if constexpr (is_loading<Inspector>) x.content = std::make_shared<double>();
  REQUIRE(x.content != nullptr);
  return comm::fields(f, x, *x.content);
}

/// It can only be a member.
template <class T>
struct measured {
  explicit measured(T start_at) : amount{start_at} {}
  T amount;
};

template <class Inspector, class T>
auto inspect(Inspector& f, measured<T>& x) {
  return comm::fields(f, x, x.amount);
}

struct forest : std::vector<forest> {};

template <class Sent, class Expected>
std::string difference() {
  using comm::detail::layout_of;
  return comm::detail::layout_difference({layout_of<Sent>(), "there"}, {layout_of<Expected>(), "here"});
}

TEST_CASE("a field of another type is named, however deep it lies") {
  CHECK(difference<older::order, newer::order>() == "field 2 is int64 there and double here");
  CHECK(difference<older::basket, newer::basket>() ==
        "field 2 > element (order) > field 2 is int64 there and double here");
  CHECK(difference<older::tree, newer::tree>() == "field 2 is float there and int32 here");
  CHECK(difference<std::map<int, std::optional<std::int32_t>>, std::map<int, std::optional<std::uint32_t>>>() ==
        "element > element 2 > value is int32 there and uint32 here");
  CHECK(difference<measured<float>, measured<int>>() == "field 1 is float there and int32 here");
}

TEST_CASE("a field that one side lacks is named") {
  CHECK(difference<older::order, newer::longer_order>() == "field 3 is missing there and bool here");
  CHECK(difference<newer::longer_order, older::order>() == "field 3 is bool there and missing here");
  CHECK(difference<std::pair<newer::longer_order, int>, std::pair<older::order, int>>() ==
        "element 1 (longer_order) > field 3 is bool there and missing here");
  CHECK(difference<std::pair<older::order, int>, std::pair<newer::longer_order, int>>() ==
        "element 1 (longer_order) > field 3 is missing there and bool here");
}

TEST_CASE("containers and units that would change a value differ") {
  using namespace std::chrono;
  CHECK(difference<std::array<int, 2>, std::array<int, 3>>() == "it is an array of 2 there and an array of 3 here");
  CHECK(difference<std::multiset<int>, std::set<int>>() == "it is a list there and a set or map here");
  CHECK(difference<std::vector<int>, std::list<int>>() == "it is a vector or string there and a list here");
  CHECK(difference<seconds, milliseconds>() == "it is a duration in 1/1 s there and a duration in 1/1000 s here");
  CHECK(difference<steady_clock::time_point, system_clock::time_point>() ==
        "it is a time of steady_clock there and a time of system_clock here");
}

TEST_CASE("alternatives, enumerators and members that have changed places are named") {
  CHECK(difference<std::variant<int, float>, std::variant<float, int>>() ==
        "alternative 1 is int32 there and float here");
  CHECK(difference<std::variant<start, halt>, std::variant<halt, start>>() ==
        "alternative 1 is start there and halt here");
  CHECK(difference<older::color, newer::color>() == "color::green is 1 there and 2 here");
  CHECK(difference<std::vector<older::suit>, std::vector<newer::suit>>() ==
        "in element, suit::hearts is 1 there and 0 here");
  CHECK(difference<older::span, newer::span>().starts_with("field 1 is another member there than here"));
}

TEST_CASE("a branch of an inspect is compared even if no default value takes it") {
  CHECK(difference<rarely_whole, rarely_real>() == "call 2 of inspect > field 2 is int64 there and double here");
}

TEST_CASE("an inspect never has to save a default value") {
  CHECK(difference<boxed, measured<double>>() == "");
}

TEST_CASE("changes that leave every value as it was are no difference") {
  CHECK(difference<older::line, newer::line>() == "");
  CHECK(difference<older::padded, newer::padded>() == "");
  CHECK(difference<older::level, newer::level>() == "");
  CHECK(difference<std::map<long, std::deque<bool>>, std::unordered_map<long long, std::list<bool>>>() == "");
  CHECK(difference<comm::buffer, std::vector<std::byte>>() == "");
}

TEST_CASE("a type that is a part of itself has a layout that ends") {
  CHECK(difference<forest, std::list<int>>() == "element is a repeat of part 1 there and int32 here");
}

TEST_CASE("a layout that is cut short or garbled is a difference") {
  const std::string& ours = comm::detail::layout_of<older::basket>();
  for (std::size_t size = 0; size + 1 < ours.size(); ++size)
    CHECK(comm::detail::layout_difference({ours.substr(0, size), ""}, {ours, ""}) != "");
  for (const char letter : {'\n', '\t', ' ', 'x'}) {
    const std::string told = comm::detail::layout_difference({std::string(1 << 20, letter), ""}, {ours, ""});
    CHECK((!told.empty() && told.size() < 500));
  }
}

}  // namespace
