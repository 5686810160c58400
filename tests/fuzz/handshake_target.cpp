// The handshake between two sound ends, with the input in control of the path between them. The first step picks the
// service and whether the keys differ. No end completes with another key, or takes a message that the other did not
// send.
#include <sys/socket.h>

#include "libcomm/os/descriptor.hpp"
#include "libcomm/tls/handshake.hpp"
#include "tests/fuzz/target.hpp"

namespace comm::fuzz {
namespace {

using tls::handshake;

enum class act : std::uint8_t {
  pass,     ///< flips for all that is held for one end, which then gets it
  trickle,  ///< a count of bytes to pass
  drop,     ///< a count of bytes to lose
  repeat,   ///< what this end got last
  reflect,  ///< what this end sent last
  write,    ///< any bytes
  hang_up,
  count
};

/// One end, and the path's socket that leads to it.
struct end {
  end() {
    std::array<int, 2> pair{};
    COMM_ASSERT(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair.data()) == 0);
    own.reset(pair[0]);
    path.reset(pair[1]);
  }

  void give(bytes_view data) {
    ::send(path.get(), data.data(), data.size(), MSG_NOSIGNAL);
    given_last = packed(data);
  }

  void hold_output_for(end& other) {
    std::array<std::byte, 4096> block{};
    const auto size = ::recv(path.get(), block.data(), block.size(), 0);
    if (size <= 0) return;
    sent_last.assign(block.begin(), block.begin() + size);
    other.held = packed(other.held, sent_last);
  }

  descriptor own;
  descriptor path;
  /// On its way to this end.
  bytes held;
  bytes given_last;
  bytes sent_last;
};

void play(bytes_view step, end& caller, end& listener) {
  byte_reader in{step};
  end& to = in.get<std::uint8_t>() % 2 == 0 ? caller : listener;
  switch (const act what = choose<act>(in)) {
    case act::pass: to.give(garbled(std::exchange(to.held, {}), in.rest())); break;
    case act::trickle:
    case act::drop: {
      const std::size_t count = std::min<std::size_t>(in.get<std::uint8_t>(), to.held.size());
      if (what == act::trickle) to.give(bytes_view{to.held}.first(count));
      to.held = packed(bytes_view{to.held}.subspan(count));
      break;
    }
    case act::repeat: to.give(to.given_last); break;
    case act::reflect: to.give(to.sent_last); break;
    case act::write: to.give(in.rest()); break;
    default: ::shutdown(to.path.get(), SHUT_WR);
  }
}

bool run(bytes_view input) {
  const auto steps = steps_of(input);
  byte_reader first{steps.front()};
  const auto kind = static_cast<tls::service>(first.get<std::uint8_t>() % 3);
  const secret_key callers_key{first.get<std::byte>()};
  end near;
  end far;
  handshake caller{near.own.get(), tls::caller_terms{kind, 5, callers_key, {7, 1}, true, packed("a request")}};
  handshake listener{far.own.get(), tls::listener_terms{kind, 5, {random_value<secret_key>(), secret_key{}}}};
  bool has_replied = false;
  for (const bytes_view step : std::span{steps}.subspan(1)) {
    far.hold_output_for(near);
    near.hold_output_for(far);
    play(step, near, far);
    if (listener.advance() == handshake::stage::complete && !std::exchange(has_replied, true)) {
      COMM_ASSERT(text_of(listener.message()) == "a request" && listener.tls()->client().id == 7);
      listener.reply(packed("a reply"));
    }
    if (caller.advance() == handshake::stage::complete)
      COMM_ASSERT(has_replied && text_of(caller.message()) == "a reply");
    for (const handshake* each : {&caller, &listener}) {
      COMM_ASSERT(each->failure().ok() == (each->reached() != handshake::stage::failed));
      COMM_ASSERT(callers_key == secret_key{} || !each->tls() || !each->tls()->is_established());
    }
  }
  return caller.reached() == handshake::stage::complete;
}

std::vector<bytes> seeds() {
  constexpr std::uint8_t to_caller = 0;
  constexpr std::uint8_t to_listener = 1;
  const auto sound = [&](tls::service kind, std::uint8_t first_piece, std::size_t flips) -> bytes {
    script talk{kind, std::byte{0}};
    for (const std::uint8_t to : {to_caller, to_listener, to_caller, to_listener, to_caller})
      talk.then(to, act::trickle, first_piece).then(to, act::pass, bytes(flips));
    return talk;
  };
  return {sound(tls::service::link, 0, 30), sound(tls::service::rendezvous, 3, 20),
          sound(tls::service::listen, 200, 0)};
}

}  // namespace

const target handshake_target{"handshake", run, seeds};

}  // namespace comm::fuzz
