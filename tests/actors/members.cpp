// Optionals, variants and nested containers, as members and as values, by each way in which a type travels.
#include <comm/pipeline.hpp>
#include <list>

#include "tests/support/actors.hpp"

namespace members {

enum class unit { meter, foot };

struct point {
  double x = 0;
  std::optional<unit> in;
  friend bool operator==(const point&, const point&) = default;
};

template <class Inspector>
auto inspect(Inspector& f, point& value) {
  return comm::fields(f, value, value.x, value.in);
}

struct record {
  std::optional<double> absent = 1;
  std::optional<std::optional<std::string>> twice;
  std::variant<std::monostate, int, point, std::vector<point>> choice;
  std::vector<std::optional<std::variant<bool, std::string>>> cells;
  std::map<std::string, std::vector<std::pair<unit, std::optional<point>>>> groups;
  std::unordered_map<int, std::set<std::optional<int>>> sets;
  std::array<std::list<std::tuple<char, std::vector<bool>>>, 2> lists;
  std::optional<std::chrono::steady_clock::time_point> when;
  std::vector<record> children;
  friend bool operator==(const record&, const record&) = default;
};

template <class Inspector>
auto inspect(Inspector& f, record& x) {
  return comm::fields(f, x, x.absent, x.twice, x.choice, x.cells, x.groups, x.sets, x.lists, x.when, x.children);
}

/// CAF's own types, some of which only its virtual serializers know.
struct origin {
  caf::node_id node;
  caf::uri address;
  /// Not empty, which CAF 1.1 itself cannot load.
  caf::config_value setting{true};
  caf::error problem;
  caf::message note;
};

template <class Inspector>
auto inspect(Inspector& f, origin& x) {
  return comm::fields(f, x, x.node, x.address, x.setting, x.problem, x.note);
}

/// Only CAF is told of this one.
struct envelope {
  record content;
  std::optional<caf::actor> owner;
  origin from;
};

template <class Inspector>
auto inspect(Inspector& f, envelope& x) {
  return comm::fields(f, x, x.content, x.owner, x.from);
}

using either = std::variant<std::int32_t, std::string>;
using table = std::map<std::string, std::vector<std::optional<double>>>;

}  // namespace members

CAF_BEGIN_TYPE_ID_BLOCK(members, caf::first_custom_type_id)
CAF_ADD_TYPE_ID(members, (members::record))
CAF_ADD_TYPE_ID(members, (std::optional<members::point>))
CAF_ADD_TYPE_ID(members, (members::origin))
CAF_ADD_TYPE_ID(members, (members::either))
CAF_ADD_TYPE_ID(members, (members::table))
CAF_END_TYPE_ID_BLOCK(members)

CAF_BEGIN_TYPE_ID_BLOCK(caf_only, caf::first_custom_type_id + 20)
CAF_ADD_TYPE_ID(caf_only, (members::envelope))
CAF_END_TYPE_ID_BLOCK(caf_only)

namespace {

using namespace comm::test;
using namespace members;
using namespace std::chrono_literals;
using self_ptr = caf::event_based_actor*;

record sample() {
  record whole{.absent = std::nullopt,
               .twice = std::optional<std::string>{},
               .choice = std::vector{point{1.5, unit::foot}, point{}},
               .cells = {std::nullopt, true, std::string{"text"}},
               .groups = {{"a", {{unit::foot, point{2.5}}, {unit::meter, std::nullopt}}}, {"b", {}}},
               .sets = {{1, {std::nullopt, 3}}},
               .when = std::chrono::steady_clock::time_point{5s}};
  whole.lists[1] = {{'x', {true, false, true}}};
  whole.children = {whole, record{}};
  return whole;
}

template <class Result, class... Values>
Result answer_to(caf::blocking_actor* self, const caf::actor& other, Values... values) {
  Result answer{};
  comm::mail(self, values...)
      .request(other, 60s)
      .receive([&](Result& got) { answer = std::move(got); },
               [](const caf::error& why) { FAIL_CHECK(comm::to_status(why).message()); });
  return answer;
}

/// Rank 0 runs `ask` against rank 1, which answers with what it gets.
void against_echo(void (*ask)(caf::blocking_actor* self, const caf::actor& other)) {
  in_processes({}, [&] {
    caf::actor_system_config config;
    comm::register_types<caf::id_block::caf_only>(config);
    const auto root = [ask](self_ptr self, comm::team team) -> caf::behavior {
      if (team.rank() == 0)
        self->spawn([=](caf::blocking_actor* asker) {
          ask(asker, team[1]);
          comm::stop(team);
        });
      return {[](record& value) { return value; },
              [](std::optional<point>& value) { return value; },
              [](origin& value) { return value; },
              [](either& value) { return value; },
              [](table& value) { return value; },
              [](envelope& value) { return value; },
              [](caf::actor& owner) {
                return envelope{{}, owner};
              },
              [self](comm::stop_requested) { self->quit(); }};
    };
    CHECK(comm::run<caf::id_block::members>({.caf = &config}, root) == 0);
  });
}

TEST_CASE("optionals, variants and nested containers travel as members and as values") {
  against_echo([](caf::blocking_actor* self, const caf::actor& other) {
    const auto returns = [&]<class T>(const T& value) { return answer_to<T>(self, other, value) == value; };
    CHECK(returns(sample()));
    CHECK(returns(std::optional{point{1, unit::foot}}));
    CHECK(returns(std::optional<point>{}));
    CHECK(returns(either{"text"}));
    CHECK(returns(table{{"a", {1.5, std::nullopt}}}));
    CHECK((answer_to<envelope>(self, other, envelope{sample()}).content == sample()));
  });
}

TEST_CASE("CAF's own types travel as members") {
  against_echo([](caf::blocking_actor* self, const caf::actor& other) {
    const origin sent{self->node(), *caf::make_uri("tcp://host:80/path?a=b"),
                      caf::config_value{caf::config_value::list{caf::config_value{1.5}, caf::config_value{"text"}}},
                      comm::to_error({comm::errc::closed, "why"}), caf::make_message(1, std::string{"two"})};
    CHECK(caf::deep_to_string(answer_to<origin>(self, other, sent)) == caf::deep_to_string(sent));
    CHECK(caf::deep_to_string(answer_to<envelope>(self, other, envelope{.from = sent}).from) ==
          caf::deep_to_string(sent));
  });
}

TEST_CASE("a handle that left by the codec comes home in a type that only CAF knows") {
  against_echo([](caf::blocking_actor* self, const caf::actor& other) {
    const auto own = self->spawn([] { return caf::behavior{[](int) {}}; });
    CHECK((answer_to<envelope>(self, other, own).owner == own));
    self->send_exit(own, caf::exit_reason::user_shutdown);
  });
}

TEST_CASE("they travel in a pipeline's items") {
  in_processes({}, [] {
    int arrived = 0;
    const auto next = [left = 3]() mutable { return left-- > 0 ? std::optional{sample()} : std::nullopt; };
    const auto take = [&arrived](const record& got) { arrived += got == sample() ? 1 : 0; };
    const auto plan = comm::source("read", next).sink("take", take, {.ranks = comm::on_ranks({1})});
    CHECK(comm::run(comm::run_options{}, plan) == 0);
    CHECK(arrived == (own_rank() == 1 ? 3 : 0));
  });
}

TEST_CASE("CAF prints what they hold") {
  const std::string text = caf::deep_to_string(sample());
  for (const char* part : {"1.5", "2.5", "\"text\""}) CHECK_MESSAGE(contains(text, part), text);
}

}  // namespace
