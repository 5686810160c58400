// Keyed messages as bytes.
#include <doctest/doctest.h>

#include "actors/shards/keyed_wire.hpp"

namespace comm::detail {
namespace {

/// Both ends of one stream.
struct stream_ends {
  keyed_message carry(const keyed_message& message) {
    keyed_message arrived;
    std::size_t place = sender.find(message.types);
    if (place == 0) {
      ++lists_sent;
      wire.write(*message.types, place = sender.add(message.types));
      CHECK_FALSE(receiver.read(whole(), arrived));
    }
    wire.write(message, place);
    CHECK(receiver.read(whole(), arrived));
    return arrived;
  }

  [[nodiscard]] bytes whole() const {
    bytes all{wire.front().begin(), wire.front().end()};
    all.insert(all.end(), wire.rest().begin(), wire.rest().end());
    return all;
  }

  wire_message wire;
  type_places sender;
  type_places receiver;
  int lists_sent = 0;
};

keyed_message mail_of(const std::string& names) {
  return {.label = label_for("kind", "key"), .types = new value_types{bytes_of_text(names)}};
}

TEST_CASE("a keyed message arrives as it was, with the largest numbers, the longest label and a body of any size") {
  constexpr std::uint64_t most = ~std::uint64_t{0};
  stream_ends ends;
  keyed_message sent = mail_of("types");
  sent.head = {
      keyed_verb::relayed, keyed_head::is_request | keyed_head::is_once, 0, no_member, most, most - 1, most - 2};
  sent.call = {most - 3, most - 4, most - 5};
  sent.label.resize(longest_label, 'k');
  sent.head.shard = shard_of(sent.label);
  for (const std::size_t size : {0, 48, 49, 1024, 1025, 100'000}) {
    sent.body.assign(bytes(size, std::byte{7}));
    const keyed_message arrived = ends.carry(sent);
    CHECK(std::ranges::equal(bytes_of(arrived.head), bytes_of(sent.head)));
    CHECK(std::ranges::equal(bytes_of(arrived.call), bytes_of(sent.call)));
    CHECK(arrived.label == sent.label);
    CHECK(std::ranges::equal(arrived.body.view(), sent.body.view()));
  }
  CHECK(ends.lists_sent == 1);
}

TEST_CASE("each message keeps its types, though a stream has carried more lists of them than it remembers") {
  stream_ends ends;
  for (int round = 0; round < 2; ++round)
    for (int number = 0; number < 300; ++number) {
      const std::string names = std::to_string(number) + std::string(number % 50 == 0 ? 40'000 : 0, 'x');
      for (int again = 0; again < 2; ++again) CHECK(text_of(ends.carry(mail_of(names)).types->names) == names);
    }
  CHECK(ends.lists_sent == 600);
}

TEST_CASE("a keyed message that is cut short before its body is refused") {
  stream_ends ends;
  ends.carry(mail_of("types"));
  const bytes all = ends.whole();
  for (std::size_t size = 0; size < all.size(); ++size) {
    keyed_message arrived;
    CHECK_THROWS_AS(ends.receiver.read(bytes_view{all}.first(size), arrived), error);
  }
}

}  // namespace
}  // namespace comm::detail
