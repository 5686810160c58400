// The tcp driver behind a proxy that reads and changes the stream.
#include <doctest/doctest.h>

#include "tests/net/tcp_mocks.hpp"

using namespace comm;
using namespace comm::test;

namespace {

/// Two nodes whose connection passes through the test.
struct proxied_pair {
  explicit proxied_pair(bool encryption = true)
      : sender{{.config = {.encryption = encryption}}}, receiver{{.config = {.encryption = encryption}}} {
    mock_listener proxy{receiver};
    proxy.address.id = receiver.self().id;
    to_receiver = sender.connect(proxy.address);
    near = proxy.accept(sender);
    sender.try_send(to_receiver, bytes(1));
    run_until({&sender, &receiver}, [&] {
      relay(far, near);
      if (const bytes flight = relay(near, far); !flight.empty()) handshake.push_back(flight);
      return !sender[to_receiver].awaits_drained;
    });
  }

  static bytes relay(const descriptor& from, const descriptor& to) {
    bytes data = take_input(from);
    if (!data.empty()) REQUIRE(tcp::send_whole(to.get(), data));
    return data;
  }

  /// Has the sender send a frame, and holds back what it wrote.
  bytes intercept(std::string_view text) {
    sender.turn();
    REQUIRE(sender.try_send(to_receiver, bytes_of_text(text)) == send_result::sent);
    bytes data;
    run_until({&sender}, [&] { return !data.empty() || !(data = take_input(near)).empty(); });
    return data;
  }

  void pass(bytes_view data) const { REQUIRE(tcp::send_whole(far.get(), data)); }

  std::string delivered() {
    std::string all;
    for (const bytes& frame : receiver[to_sender].frames) all += text_of(frame) + ";";
    return all;
  }

  node sender;
  node receiver;
  int to_receiver = 0;
  int to_sender = receiver.number_of(sender.self().id);
  descriptor near;
  descriptor far = tcp::start_connecting(contact_of(receiver).loopback);
  /// What the sender wrote in it.
  std::vector<bytes> handshake;
};

}  // namespace

TEST_CASE("a frame can be read on its way only with COMM_ENCRYPTION off") {
  for (const bool encryption : {true, false}) {
    proxied_pair both{encryption};
    const bytes data = both.intercept("pay 100");
    CHECK((text_of(data).find("pay 100") == std::string::npos) == encryption);
    both.pass(data);
    run_until({&both.receiver}, [&] { return both.delivered() == "pay 100;"; });
  }
}

TEST_CASE("a stream that is altered, replayed or reordered closes the connection and delivers nothing false") {
  proxied_pair both;
  const bytes first = both.intercept("pay 1");
  bytes second = both.intercept("pay 100");
  const bytes third = both.intercept("pay 3");
  both.pass(first);
  SUBCASE("altered") {
    second.at(second.size() - 20) ^= std::byte{'1' ^ '9'};
    both.pass(second);
  }
  SUBCASE("replayed") {
    both.pass(first);
  }
  SUBCASE("reordered") {
    both.pass(third);
    both.pass(second);
  }
  SUBCASE("with a clear goodbye put in") {
    both.pass(bytes(8));
  }
  require_end({&both.receiver}, both.to_sender, errc::protocol_error, "its data was changed on the way");
  CHECK(both.delivered() == "pay 1;");
  run_until({&both.sender}, [&] {
    proxied_pair::relay(both.far, both.near);
    return both.sender[both.to_receiver].closed.has_value();
  });
  require_end({&both.sender}, both.to_receiver, errc::protocol_error, "data for it was changed on the way");
}

TEST_CASE("a stream that is cut off is a loss and never a goodbye, and delivers no part of a frame") {
  for (const std::size_t kept : {0, 3, 20}) {
    proxied_pair both;
    both.pass(both.intercept("pay 1"));
    both.pass(bytes_view{both.intercept("pay 100")}.first(kept));
    both.far.reset();
    require_end({&both.receiver}, both.to_sender, errc::peer_lost);
    CHECK(both.delivered() == "pay 1;");
  }
}

TEST_CASE("a recorded handshake admits nobody") {
  proxied_pair both;
  const mock_caller replay{both.receiver};
  for (const bytes& flight : both.handshake) replay.say(flight);
  run_until({&both.receiver}, [&] { return replay.is_dropped(); });
  CHECK(both.receiver.admissions == 1);
}

TEST_CASE("frames cross the renewal of a key") {
  node mine;
  const descriptor socket = tcp::start_connecting(contact_of(mine).loopback);
  const auto tls = shake_hands_as(77, mine, socket);
  tls->renew_key_every(2);
  const int peer = mine.number_of(77);
  constexpr std::uint32_t size = 5000;
  for (std::size_t i = 0; i < 100; ++i) {
    bytes sealed(tls::session::sealed_size(sizeof size + size));
    sealed.resize(tls->seal(bytes_of(size), numbered_frame(i, size), sealed));
    REQUIRE(tcp::send_whole(socket.get(), sealed));
    run_until({&mine}, [&] { return mine[peer].frames.size() > i; });
  }
  require_numbered(mine[peer], 100, size);
}
