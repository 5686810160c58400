// How the tcp driver makes connections, from both sides, on loopback, against sockets of this process. The steps garble
// what would be sound. The driver believes nobody who has another key.
#include <poll.h>

#include "libcomm/tls/handshake.hpp"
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
  claim,       ///< flips for the caller's side of a handshake
  judge,       ///< the listener's side of one, with any reply
  write,       ///< any bytes, encrypted if there has been a handshake
  write_raw,   ///< any bytes
  hang_up,
  count
};

struct claim_terms {
  tcp::link_request request;
  worker_id id = other_id;
  std::uint8_t key_index = 0;
  std::uint8_t wrong_key = 0;
  std::uint8_t clear = 0;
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
      case act::judge: judge(in.rest()); break;
      case act::write: say(sealed(in.rest())); break;
      case act::write_raw: say(in.rest()); break;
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
    tcp::reset_on_close(socket.get());  // leaves no port in TIME_WAIT
    tls_.reset();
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

  bytes sealed(bytes_view data) {
    if (!tls_) return packed(data);
    bytes records(tls::session::sealed_size(data.size()));
    records.resize(tls_->seal({}, data, records));
    return records;
  }

  bool completes(tls::handshake& exchange) {
    for (int flight = 0; flight < 4 && exchange.advance() < tls::handshake::stage::complete; ++flight) turn();
    if (exchange.reached() != tls::handshake::stage::complete) return false;
    tls_ = exchange.tls();
    return true;
  }

  void claim(bytes_view flips) {
    if (sockets_.empty()) return;
    const bytes sound = packed(tcp::link_request{contact_.process}, other_id, std::uint64_t{0});
    auto claimed = byte_reader{garbled(sound, flips)}.get<claim_terms>();
    claimed.request.process.pid = contact_.process.pid;  // the driver would watch any other process
    secret_key key = rank_.self().key_to_accept(claimed.key_index != 0 ? key_kind::guest : key_kind::job);
    key.front() ^= std::byte{claimed.wrong_key};
    has_signed_ |= claimed.wrong_key == 0;
    tls::handshake exchange{sockets_.back().get(), tls::caller_terms{.key = key,
                                                                     .name = {claimed.id, claimed.key_index},
                                                                     .encryption = claimed.clear == 0,
                                                                     .request = packed(claimed.request)}};
    completes(exchange);
  }

  void judge(bytes_view reply) {
    if (sockets_.empty()) return;
    tls::handshake exchange{sockets_.back().get(), tls::listener_terms{.id = other_id, .keys = {rank_.self().job_key}}};
    if (!completes(exchange)) return;
    has_signed_ |= byte_reader{reply}.get<tcp::link_reply>() == tcp::link_reply::accepted;
    exchange.reply(reply);
  }

  /// Closed only after the driver, which may dial it again.
  descriptor listener_;
  test::node rank_;
  tcp::listen_addresses contact_ = *tcp::listen_addresses::decode(rank_.tested().address());
  std::vector<descriptor> sockets_;
  /// Of the last socket.
  std::shared_ptr<tls::session> tls_;
  bool has_signed_ = false;
};

bool run(bytes_view input) {
  stranger other;
  for (const bytes_view step : steps_of(input)) other.play(step);
  return other.has_delivered();
}

std::vector<bytes> seeds() {
  const bytes frame = block("a frame");
  const bytes none(sizeof(claim_terms));
  tcp::link_request remote{.process = {.host = 1}};
  const bytes first = packed(remote);
  remote.which = tcp::connection_role::second;
  return {script{act::call}.then(act::claim, none).then(act::write, frame, 0U).then(act::hang_up),
          script{act::call}.then(act::claim, first).then(act::call).then(act::claim, remote).then(act::write, frame),
          script{act::be_dialled}.then(act::judge, tcp::link_reply::accepted).then(act::write, frame),
          script{act::be_dialled}.then(act::call).then(act::claim, none).then(act::write, frame)};
}

}  // namespace

const target tcp_target{"tcp", run, seeds};

}  // namespace comm::fuzz
