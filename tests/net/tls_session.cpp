// A TLS session from memory to memory, and sealed secrets.
#include <doctest/doctest.h>

#include <algorithm>

#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/seal.hpp"
#include "libcomm/tls/session.hpp"

using namespace comm;
using namespace comm::detail;
using tls::session;

namespace {

const secret_key key{std::byte{1}};
const secret_key other_key{std::byte{2}};
const bytes_view context = bytes_of_text("a server");

bytes sealed_by(session& sender, std::string_view body, std::string_view head = "") {
  bytes room(session::sealed_size(head.size() + body.size()));
  room.resize(sender.seal(bytes_of_text(head), bytes_of_text(body), room));
  return room;
}

std::string opened_by(session& receiver, bytes_view input) {
  std::string text;
  std::array<std::byte, 1000> plain{};
  while (const std::size_t size = receiver.open(input, plain)) text += text_of(std::span{plain}.first(size));
  return text;
}

struct two_ends {
  session client = session::client(key, context);
  session server = session::server({key}, context);

  void shake_hands() {
    opened_by(server, client.take_output());
    opened_by(client, server.take_output());
    opened_by(server, client.take_output());
  }
};

two_ends established() {
  two_ends made;
  made.shake_hands();
  REQUIRE(made.client.is_established());
  REQUIRE(made.server.is_established());
  return made;
}

}  // namespace

TEST_CASE("data of any size crosses both ways, hidden, in pieces of any size") {
  two_ends both = established();
  for (const std::size_t size : {1, 4092, 4093, 16384, 16385, 100'000}) {
    const std::string body(size, 'x');
    const bytes sealed = sealed_by(both.client, body, "head");
    CHECK(text_of(sealed).find("headx") == std::string::npos);
    CHECK(text_of(sealed).find("xxxxxxxx") == std::string::npos);
    CHECK(opened_by(both.server, sealed) == "head" + body);
    std::string heard;
    for (const std::byte each : sealed_by(both.server, body)) heard += opened_by(both.client, bytes_of(each));
    CHECK(heard == body);
  }
}

TEST_CASE("the handshake's flights are short, and its last may go with the first data") {
  two_ends both;
  for (const auto& [from, to] : {std::pair{&both.client, &both.server}, {&both.server, &both.client}}) {
    const bytes flight = from->take_output();
    CHECK(flight.size() < 512);
    opened_by(*to, flight);
  }
  CHECK_FALSE(both.server.is_established());
  CHECK(opened_by(both.server, sealed_by(both.client, "first")) == "first");
  CHECK(both.server.take_output().empty());
}

TEST_CASE("a server learns who called, and with which of its keys") {
  two_ends both{session::client(key, context, {.id = 77, .key_index = 1}), session::server({other_key, key}, context)};
  both.shake_hands();
  REQUIRE(both.server.is_established());
  CHECK(both.server.client().id == 77);
  CHECK(both.server.client().key_index == 1);
}

TEST_CASE("another key, or a handshake that was meant for another server, is refused at both ends") {
  two_ends both;
  SUBCASE("key") {
    both.server = session::server({other_key}, context);
  }
  SUBCASE("server") {
    both.server = session::server({key}, bytes_of_text("b server"));
  }
  SUBCASE("a key that the server does not have") {
    both.client = session::client(key, context, {.key_index = 1});
  }
  both.shake_hands();
  for (const session* end : {&both.client, &both.server}) {
    CHECK_FALSE(end->is_established());
    CHECK(end->failure().code() == errc::refused);
    CHECK(end->failure().message() == "it has another key");
  }
}

TEST_CASE("a recorded handshake establishes nothing") {
  two_ends both;
  const bytes hello = both.client.take_output();
  opened_by(both.server, hello);
  opened_by(both.client, both.server.take_output());
  const bytes rest = sealed_by(both.client, "pay 100");
  session again = session::server({key}, context);
  opened_by(again, hello);
  CHECK(opened_by(again, rest).empty());
  CHECK_FALSE(again.is_established());
  CHECK(again.failure().code() == errc::protocol_error);
}

TEST_CASE("a record with any byte changed delivers nothing, and its sender is told") {
  for (std::size_t at = 0; at < 7 + session::record_overhead; ++at) {
    CAPTURE(at);
    two_ends both = established();
    bytes stream = sealed_by(both.client, "pay 100");
    stream.at(at) ^= std::byte{8};
    // A length that has grown shows only when that much has come.
    std::ranges::copy(sealed_by(both.client, std::string(4000, 'x')), std::back_inserter(stream));
    CHECK(opened_by(both.server, stream).empty());
    CHECK(both.server.failure().message().starts_with("its data was changed on the way"));
    CHECK(sealed_by(both.server, "more").empty());
    opened_by(both.client, both.server.take_output());
    CHECK(both.client.failure().message().starts_with("it reports that data for it was changed"));
  }
}

TEST_CASE("a record that is repeated, out of order or reflected ends the session") {
  two_ends both = established();
  const std::array records{sealed_by(both.client, "one"), sealed_by(both.client, "two"),
                           sealed_by(both.client, "three")};
  REQUIRE(opened_by(both.server, records[0]) == "one");
  for (const auto& [name, record] :
       {std::pair{"repeated", records[0]}, {"early", records[2]}, {"reflected", sealed_by(both.server, "two")}}) {
    SUBCASE(name) {
      CHECK(opened_by(both.server, record).empty());
      CHECK(both.server.failure().code() == errc::protocol_error);
      CHECK(opened_by(both.server, records[1]).empty());
    }
  }
}

TEST_CASE("a sender renews its key after the set number of records, and needs no reply") {
  constexpr std::size_t key_update = 5 + session::record_overhead;
  two_ends both = established();
  both.client.renew_key_every(3);
  for (int i = 0; i < 1000; ++i) {
    const bytes sealed = sealed_by(both.client, "data");
    REQUIRE(sealed.size() == 4 + session::record_overhead + (i > 0 && i % 3 == 0 ? key_update : 0));
    REQUIRE(opened_by(both.server, sealed) == "data");
  }
  CHECK(both.server.take_output().empty());
  CHECK(opened_by(both.client, sealed_by(both.server, "back")) == "back");
}

TEST_CASE("each pair's key is derived as in RFC 9258") {
  const bytes identity = tls::imported_identity({.id = 7, .key_index = 1}, bytes_of_text("ab"));
  CHECK(to_hex(identity) == "00090700000000000000010002616203040001");
  // Computed with Python's hmac module.
  CHECK(to_hex(tls::import_key(key, identity)) == "de5eb284a4d9900a79ca805235d1e69deedabe8aa2eca01ee84e6a3fb23a3f61");
}

TEST_CASE("a proof is the HMAC-SHA256 of its parts and their lengths") {
  // Computed with Python's hmac module.
  CHECK(to_hex(prove(key, "a", {bytes_of_text("bc")})) ==
        "6ffb11e868ae3a5d140a393575d18cf2dc3d88d16150b1ab13f2f7a6e0794f6c");
}

TEST_CASE("a sealed secret opens only unchanged and under its key") {
  for (const std::string secret : {"", "a guest's key"}) {
    bytes sealed = seal(key, bytes_of_text(secret));
    CHECK(text_of(unseal(key, sealed).value_or(bytes(1))) == secret);
    CHECK(sealed != seal(key, bytes_of_text(secret)));
    CHECK_FALSE(unseal(other_key, sealed));
    for (std::size_t at = 0; at < sealed.size(); ++at) {
      CHECK_FALSE(unseal(key, std::span{sealed}.first(at)));
      sealed[at] ^= std::byte{1};
      CHECK_FALSE(unseal(key, sealed));
      sealed[at] ^= std::byte{1};
    }
  }
}
