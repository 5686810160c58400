// The packed backlog alone.
#include <doctest/doctest.h>

#include "actors/mail/mail_backlog.hpp"
#include "transports/sim/rng.hpp"

namespace comm::detail {
namespace {

struct expected_mail {
  outgoing_cover cover;
  std::uint64_t number;
  bytes body;
};

TEST_CASE("a backlog gives back what it was given, oldest first or by sender, and then holds no memory") {
  rng random{7};
  mail_backlog backlog{5};
  std::list<expected_mail> model;
  std::uint64_t number = 0;
  for (int step = 0; step < 20'000 || !model.empty(); ++step) {
    if (step < 20'000 && !random.one_in(3)) {
      const bytes body(random.scaled(std::size_t{9000}), std::byte(step));
      const outgoing_cover cover{{.signature = random.below(65536U), .to = 5, .from = random.below(4U)},
                                 random.one_in(4) ? caf::message_id{random.next() >> 8} : caf::make_message_id(),
                                 random.below(2U),
                                 mail_cost(body.size())};
      number += 1 + random.scaled(std::uint64_t{100'000});
      backlog.push(cover, number, body, nullptr, {});
      model.push_back({cover, number, body});
    } else if (!model.empty()) {
      REQUIRE((backlog.first_sender() == model.front().cover.sender()));
      const sender_key sender = (random.one_in(4) ? model.back() : model.front()).cover.sender();
      const auto wanted = std::ranges::find(model, sender, [](const auto& each) { return each.cover.sender(); });
      const auto first = backlog.front(sender);
      REQUIRE((first.number == wanted->number && std::ranges::equal(first.body, wanted->body) &&
               std::ranges::equal(bytes_of(first.cover.head), bytes_of(wanted->cover.head)) &&
               first.cover.id.integer_value() == wanted->cover.id.integer_value() &&
               first.cover.cost == wanted->cover.cost));
      backlog.pop(first);
      model.erase(wanted);
    }
  }
  CHECK(backlog.empty());
  CHECK(backlog.memory() == 0);
}

TEST_CASE("small messages take little more than their bytes, also from senders that take turns") {
  mail_backlog backlog{5};
  constexpr std::size_t count = 200'000;
  for (std::uint64_t number = 1; number <= count; ++number)
    backlog.push({{.to = 5, .from = 1 + number % 3}, caf::make_message_id(), 0, mail_cost(4)}, number, bytes_of(0),
                 nullptr, {});
  CHECK(backlog.memory() < 9 * count);
}

}  // namespace
}  // namespace comm::detail
