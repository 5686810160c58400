// The tcp driver's handshake from both sides, on loopback, against sockets of this process. The steps garble messages
// that would be sound. The driver believes nobody whose proof is not.
#include <poll.h>

#include "tests/fuzz/target.hpp"
#include "tests/net/node.hpp"
#include "transports/tcp/handshake.hpp"
#include "transports/tcp/tcp.hpp"

std::unique_ptr<comm::detail::driver> comm::test::make_tested_driver(const driver_context& context) {
  return make_tcp_driver(context);
}

comm::settings comm::test::tested_settings() {
  return {.shutdown_timeout = 1ms, .log = log_level::off};
}

namespace comm::fuzz {
namespace {

constexpr std::size_t most_sockets = 4;
constexpr worker_id other_id = 0x2222;

enum class act : std::uint8_t {
  call,        ///< connect to the driver
  be_dialled,  ///< have the driver connect
  claim,       ///< flips for a claim, which is then signed
  greet,       ///< flips for a greeting
  judge,       ///< an answer, which is signed
  write,       ///< any bytes
  hang_up,
  count
};

class stranger {
public:
  void play(bytes_view step) {
    byte_reader in{step};
    switch (choose<act>(in)) {
      case act::call:
        if (sockets_.size() < most_sockets) adopt(tcp::start_connecting(contact_.loopback));
        break;
      case act::be_dialled: be_dialled(); break;
      case act::claim: claim(in.rest()); break;
      case act::greet: say(garbled(bytes_of(tcp::greeting{.id = other_id}), in.rest())); break;
      case act::judge: judge(in.get<tcp::auth_result>()); break;
      case act::write: say(in.rest()); break;
      default:
        if (!sockets_.empty()) sockets_.back().reset();
    }
    turn();
    COMM_ASSERT(has_signed_ || (rank_.admissions == 0 && !has_delivered()));
  }

  bool has_delivered() {
    for (int peer = 0; peer <= static_cast<int>(most_sockets); ++peer)
      if (!rank_[peer].frames.empty()) return true;
    return false;
  }

private:
  void turn() {
    for (int idle = 0, turns = 0; idle < 2 && turns < 64; ++turns) {
      flush_loopback();
      idle += rank_.turn() == 0 ? 1 : 0;
    }
  }

  /// A busy kernel delivers later, but in order: when this byte is back, all that was sent before has arrived.
  void flush_loopback() const {
    static const descriptor mirror = tcp::connect_to_itself(contact_.loopback.address);
    char byte = 0;
    COMM_ASSERT(awaits(mirror, POLLOUT, 10'000));
    tcp::tune_for_frames(mirror.get());
    COMM_ASSERT(tcp::send_whole(mirror.get(), bytes_of(byte)) && awaits(mirror, POLLIN, 10'000) &&
                ::recv(mirror.get(), &byte, 1, 0) == 1);
  }

  static bool awaits(const descriptor& socket, short events, int milliseconds) {
    pollfd entry{socket.get(), events, 0};
    return ::poll(&entry, 1, milliseconds) == 1;
  }

  void adopt(descriptor socket) {
    COMM_ASSERT(socket && awaits(socket, POLLOUT, 10'000));
    // A reset leaves no port in TIME_WAIT.
    const linger at_once{1, 0};
    ::setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    tcp::tune_for_frames(socket.get());
    sockets_.push_back(std::move(socket));
  }

  void be_dialled() {
    if (listener_ || rank_.admissions != 0) return;
    listener_ = tcp::listen_on(contact_.loopback.address);
    worker_address address = rank_.address();
    address.id = other_id;
    address.parts.front().data = tcp::listen_addresses{contact_.process, tcp::local_end(listener_.get())}.encode();
    rank_.connect(address);
    turn();
    COMM_ASSERT(awaits(listener_, POLLIN, 10'000));
    adopt(descriptor{::accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK)});
  }

  void say(bytes_view data) {
    if (!sockets_.empty() && !data.empty()) tcp::send_whole(sockets_.back().get(), data);
  }

  template <class Message>
  Message hear() {
    tcp::message_reader<Message> box;
    if (!sockets_.empty()) box.read(sockets_.back().get());
    return box.message();
  }

  void claim(bytes_view flips) {
    const bytes raw = garbled(bytes_of(tcp::auth_request{.id = other_id, .process = contact_.process}), flips);
    auto claimed = byte_reader{raw}.get<tcp::auth_request>();
    claimed.process.pid = contact_.process.pid;  // the driver would watch any other process
    const auto key = rank_.self().key_to_accept(claimed.is_guest != 0 ? key_kind::guest : key_kind::job);
    const bool is_sound = claimed.signature == proof{};
    const bytes signature = garbled(claimed.sign(key, hear<tcp::greeting>()), claimed.signature);
    claimed.signature = byte_reader{signature}.get<proof>();
    has_signed_ |= is_sound;
    say(bytes_of(claimed));
  }

  void judge(tcp::auth_result given) {
    tcp::auth_reply reply{given};
    reply.signature = reply.sign(rank_.self().job_key, hear<tcp::auth_request>());
    has_signed_ |= given == tcp::auth_result::accepted;
    say(bytes_of(reply));
  }

  /// Closed only after the driver, which may dial it again.
  descriptor listener_;
  test::node rank_;
  tcp::listen_addresses contact_ = *tcp::listen_addresses::decode(rank_.tested().address());
  std::vector<descriptor> sockets_;
  bool has_signed_ = false;
};

bool run(bytes_view input) {
  stranger other;
  for (const bytes_view step : steps_of(input)) other.play(step);
  return other.has_delivered();
}

std::vector<bytes> seeds() {
  const bytes frame = block("a frame");
  const bytes none(sizeof(tcp::auth_request));
  tcp::auth_request remote{.start = {0, 0}, .process = {.host = 1}};
  const bytes first = packed(remote);
  remote.which = tcp::connection_role::second;
  return {script{act::call}.then(act::claim, none).then(act::write, frame, 0U).then(act::hang_up),
          script{act::call}.then(act::claim, first).then(act::call).then(act::claim, remote).then(act::write, frame),
          script{act::be_dialled}
              .then(act::greet, bytes(sizeof(tcp::greeting)))
              .then(act::judge, tcp::auth_result::accepted)
              .then(act::write, frame),
          script{act::be_dialled}.then(act::call).then(act::claim, none).then(act::write, frame)};
}

}  // namespace

const target tcp_target{"tcp", run, seeds};

}  // namespace comm::fuzz
