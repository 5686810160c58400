// Two programs whose types of one name differ: one of this test's ranks is the test itself, and the other is the same
// source built with NEWER.
#include <comm/pipeline.hpp>

#include "tests/support/actors.hpp"

namespace shop {

#ifdef NEWER
using money = double;
#else
using money = std::int64_t;
#endif

struct order {
  std::int32_t item = 0;
  money price = 0;
};

template <class Inspector>
auto inspect(Inspector& f, order& x) {
  return comm::fields(f, x, x.item, x.price);
}

/// Only CAF is told of this one.
struct invoice {
  std::vector<order> orders;
};

template <class Inspector>
auto inspect(Inspector& f, invoice& x) {
  return comm::fields(f, x, x.orders);
}

/// Its `inspect` is no template, and shows no types.
struct refund {
  money amount = 0;
};

auto inspect(caf::serializer& f, refund& x) {
  return comm::fields(f, x, x.amount);
}

auto inspect(caf::deserializer& f, refund& x) {
  return comm::fields(f, x, x.amount);
}

#if CAF_MAJOR_VERSION != 0
template <class Inspector>
requires(!std::derived_from<Inspector, caf::serializer> &&
         !std::derived_from<Inspector, caf::deserializer>) bool inspect(Inspector& f, refund& x) {
  return comm::fields(f, x, x.amount);
}
#endif

}  // namespace shop

CAF_BEGIN_TYPE_ID_BLOCK(shop, caf::first_custom_type_id)
CAF_ADD_TYPE_ID(shop, (shop::order))
CAF_ADD_TYPE_ID(shop, (shop::refund))
CAF_END_TYPE_ID_BLOCK(shop)

CAF_BEGIN_TYPE_ID_BLOCK(caf_only, caf::first_custom_type_id + 20)
CAF_ADD_TYPE_ID(caf_only, (shop::invoice))
CAF_END_TYPE_ID_BLOCK(caf_only)

namespace {

using namespace comm::test;
using namespace shop;
using namespace std::chrono_literals;
using self_ptr = caf::event_based_actor*;

/// Starts the newer program in place of rank 1.
ranks_options two_programs() {
  return {.wrapper = {"sh", "-c", R"(if [ "$COMM_RANK" = 1 ]; then exec "$0-newer" "$@"; fi; exec "$0" "$@")"}};
}

void check_mismatch(const comm::status& outcome, std::string_view type, std::string_view difference) {
  INFO(outcome.message());
  CHECK(outcome.code() == comm::errc::mismatch);
  CHECK(contains(outcome.message(), type));
  CHECK(contains(outcome.message(), difference));
}

template <class... Values>
comm::status outcome_of(caf::blocking_actor* self, const caf::actor& other, Values... values) {
  comm::status outcome;
  comm::mail(self, values...)
      .request(other, 60s)
      .receive([](int /*answer*/) {}, [&](const caf::error& why) { outcome = comm::to_status(why); });
  return outcome;
}

void ask_the_newer(caf::blocking_actor* self, const comm::team& team) {
  constexpr auto difference = "field 2 is int64 at the sender and double at the receiver";
  for (int time = 0; time < 2; ++time) check_mismatch(outcome_of(self, team[1], order{7, 250}), "order", difference);
  check_mismatch(outcome_of(self, team[1], caf::make_message(order{7, 250}), 0), "order", difference);
  check_mismatch(outcome_of(self, team[1], invoice{{{7, 250}}}), "invoice", "int64 at the sender and double at");
  check_mismatch(outcome_of(self, team[1], refund{250}), "refund", "value 1 is int64 at the sender and double at");
  check_mismatch(outcome_of(self, team[1], caf::get_atom_v), "order", "double at the sender and int64 at");
  CHECK(outcome_of(self, team[1], 1).message() == "");
  comm::stop(team);
}

TEST_CASE("mail of a type that differs is refused with the difference, and other mail goes on") {
  in_processes(two_programs(), [] {
    caf::actor_system_config config;
    comm::register_types<caf::id_block::caf_only>(config);
    const auto root = [](self_ptr self, comm::team team) -> caf::behavior {
      if (team.rank() == 0) self->spawn(ask_the_newer, team);
      return {[](const order&) { return 0; },
              [](const invoice&) { return 0; },
              [](const refund&) { return 0; },
              [](const caf::message&, int) { return 0; },
              [](caf::get_atom) { return order{}; },
              [](int number) { return number; },
              [self](comm::stop_requested) { self->quit(); }};
    };
    CHECK(comm::run<caf::id_block::shop>({.caf = &config}, root) == 0);
  });
}

auto one_order() {
  return comm::source("read", [left = 1]() mutable {
    return left-- > 0 ? std::optional{order{7, 250}} : std::nullopt;
  });
}

void refuse_item(const order& /*item*/) {
  FAIL_CHECK("an item has come");
}

TEST_CASE("a pipeline whose items differ between its ranks does not start") {
  in_roots(two_programs(), [](self_ptr self, comm::team team) {
    one_order()
        .sink("take", refuse_item, {.ranks = comm::on_ranks({1})})
        .start(self, team, [self](const comm::pipeline_report& report) {
          check_mismatch(report.outcome, "shop::order", "field 2 is double on rank 1 and int64 on rank 0");
          self->quit();
        });
  });
}

TEST_CASE("a channel whose items differ between its ends fails at both") {
  in_roots(two_programs(), [](self_ptr self, comm::team team) {
    const comm::channel<order> orders{"orders"};
    const auto half = team.rank() == 0 ? one_order().to(orders) : orders.source().sink("take", refuse_item);
    half.with({.ranks = {team.rank()}}).start(self, team, [self](const comm::pipeline_report& report) {
      check_mismatch(report.outcome, "shop::order", "field 2 is int64 at the writer and double at the reader");
      self->quit();
    });
  });
}

}  // namespace
