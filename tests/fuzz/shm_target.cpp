// The shm driver against a peer of this process that says anything on its socket and writes anything into both rings.
// The driver believes nobody whose proof is not sound, and afterwards still serves another peer.
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "libcomm/os/host.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/net/node.hpp"
#include "transports/shm/connection.hpp"
#include "transports/shm/shm.hpp"

namespace comm::fuzz {
namespace {

constexpr std::size_t capacity = shm::ring::least_capacity;
constexpr std::size_t most_calls = 4;

enum class act : std::uint8_t {
  call,        ///< connect to the driver
  be_dialled,  ///< have the driver connect
  greet,       ///< two enclosures, and flips for a hello, which is then signed
  say,         ///< two enclosures, and any bytes
  write,       ///< the size of a sound frame; an odd one names a descriptor
  scribble,    ///< an offset in the ring that the driver reads, and bytes
  meddle,      ///< the same for the ring that it writes
  be_sent,     ///< the size of a frame that the driver sends
  sleep,
  hang_up,
  count
};

enum class enclosure : std::uint8_t { none, ring, process, unsealed, misshapen, bell, count };

test::node_options shm_options() {
  test::node_options options{.make = make_shm_driver};
  options.config.ring_size = capacity;
  return options;
}

class stranger {
public:
  void play(bytes_view step) {
    byte_reader in{step};
    switch (const auto what = choose<act>(in)) {
      case act::call:
        if (++calls_ <= most_calls) socket_ = shm::dial(rank_.self().id);
        break;
      case act::be_dialled: be_dialled(); break;
      case act::greet:
      case act::say: say(what, in); break;
      case act::write: write(in.get<std::uint16_t>()); break;
      case act::scribble: overwrite(own_view_, in); break;
      case act::meddle: overwrite(their_view_, in); break;
      case act::be_sent: rank_.try_send(0, bytes(1 + in.get<std::uint16_t>() % shm::ring::max_frame(capacity))); break;
      case act::sleep: rank_.tested().arm(); break;
      default: socket_.reset();
    }
    turn(rank_);
    if (auto heard = shm::receive_message(socket_.get()); heard.descriptors[0])
      their_view_ = shared_file::open(std::move(heard.descriptors[0]));
    COMM_ASSERT(has_signed_ || (rank_.admissions == 0 && rank_[0].frames.empty()));
  }

  /// Says whether the stranger was heard, and never found at fault.
  bool conclude() {
    for (const bytes& frame : rank_[0].frames)
      COMM_ASSERT(!frame.empty() && frame.size() <= shm::ring::max_frame(capacity));
    test::node witness{shm_options()};
    COMM_ASSERT(witness.try_send(witness.connect(rank_.address()), packed("still there?")) == send_result::sent);
    turn(rank_);
    COMM_ASSERT(rank_[rank_.number_of(witness.self().id)].frames == std::vector<bytes>{packed("still there?")});
    return has_signed_ && !rank_[0].frames.empty() && rank_[0].closed.value_or(status{}).code() != errc::protocol_error;
  }

private:
  static void turn(test::node& which) {
    for (int turns = 0; turns < 16 && which.turn() != 0;) ++turns;
  }

  static void overwrite(const shared_file& file, byte_reader& in) {
    const auto rest = file.memory().subspan(std::min<std::size_t>(in.get<std::uint16_t>(), file.memory().size()));
    copy_bytes(rest.data(), in.rest().data(), std::min(rest.size(), in.rest().size()));
  }

  void be_dialled() {
    if (is_reply_ || rank_.admissions != 0) return;
    is_reply_ = true;
    const descriptor listener = shm::listen_as(id_);
    rank_.connect({.id = id_});
    socket_.reset(::accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK));
  }

  [[nodiscard]] descriptor make(enclosure what) const {
    switch (what) {
      case enclosure::ring: return descriptor{::dup(out_.fd())};
      case enclosure::process: return open_pidfd(::getpid());
      case enclosure::unsealed: return descriptor{::memfd_create("unsealed", 0)};
      case enclosure::misshapen: return descriptor{::dup(shared_file::create("misshapen", 2 * capacity).fd())};
      case enclosure::bell: return descriptor{::eventfd(1, 0)};
      default: return {};
    }
  }

  void say(act what, byte_reader& in) {
    const descriptor first = make(choose<enclosure>(in));
    const descriptor second = make(choose<enclosure>(in));
    bytes message = packed(in.rest());
    if (what == act::greet) {
      message = garbled(bytes_of(shm::hello{.from = id_, .to = rank_.self().id, .is_reply = is_reply_}), message);
      auto hello = byte_reader{message}.get<shm::hello>();
      has_signed_ |= hello.signature == proof{};
      const proof sound = hello.expected_signature(rank_.self().key_to_accept(hello.kind));
      std::ranges::copy(garbled(sound, hello.signature), &message[offsetof(shm::hello, signature)]);
    }
    shm::send_message(socket_.get(), message, {first.get(), second.get()});
  }

  void write(std::size_t size) {
    const bytes frame(1 + size % shm::ring::max_frame(capacity));
    if (out_.has_room(frame.size())) out_.write(frame, {}, size % 2 != 0 ? shm::slot::has_descriptor : 0);
  }

  test::node rank_{shm_options()};
  worker_id id_ = random_value<worker_id>() | 1U;
  shm::ring_writer out_{capacity};
  shared_file own_view_ = shared_file::open(make(enclosure::ring));
  shared_file their_view_;
  descriptor socket_;
  std::size_t calls_ = 0;
  bool is_reply_ = false;
  bool has_signed_ = false;
};

bool run(bytes_view input) {
  stranger other;
  for (const bytes_view step : steps_of(input)) other.play(step);
  return other.conclude();
}

std::vector<bytes> seeds() {
  using size = std::uint16_t;
  std::vector<bytes> all;
  for (const act start : {act::call, act::be_dialled}) {
    script talk{start};
    talk.then(act::greet, enclosure::ring, enclosure::process, bytes(sizeof(shm::hello))).then(act::write, size{8});
    all.push_back(script{talk}.then(act::scribble, size{4096 + 64}, 3U, 1U, "abc").then(act::hang_up));
    talk.then(act::say, enclosure::bell, enclosure::none, std::uint64_t{1}).then(act::write, size{31}).then(act::sleep);
    for (int i = 0; i < 6; ++i) talk.then(act::write, size{4000}).then(act::be_sent, size{4000});
    talk.then(act::sleep).then(act::meddle, size{0}, std::uint64_t{2}, std::uint64_t{8064});
    all.push_back(talk.then(act::say, enclosure::none, enclosure::none, std::uint64_t{0}));
  }
  return all;
}

}  // namespace

const target shm_target{"shm", run, seeds};

}  // namespace comm::fuzz
