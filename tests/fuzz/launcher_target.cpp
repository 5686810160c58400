// A rank's start against each kind of launcher, which a thread of this process plays. Each step after the first
// stands for one message of the launcher. The start either fails with `comm::error`, or gives a sound placement.
#include <netinet/in.h>
#include <poll.h>

#include <map>
#include <thread>

#include "libcomm/address.hpp"
#include "libcomm/bootstrap/backends.hpp"
#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/bootstrap/launcher_uri.hpp"
#include "libcomm/bootstrap/rendezvous_protocol.hpp"
#include "libcomm/os/cgroup.hpp"
#include "libcomm/os/ptracer.hpp"
#include "libcomm/tls/handshake.hpp"
#include "tests/fuzz/target.hpp"
#include "transports/tcp/socket.hpp"

namespace comm::fuzz {
namespace {

using namespace std::chrono_literals;

enum class way : std::uint8_t { comm_run, pmi, rendezvous_host, rendezvous_guest, running_gate, count };
enum class act : std::uint8_t { garble, replace, hang_up, count };

/// Only reached if the input leaves both sides waiting for each other.
constexpr duration patience = 5ms;
constexpr duration ample = 10s;

/// The launcher's end of a connection. Once the steps are used up it says what is sound.
class speaker {
public:
  explicit speaker(std::span<const bytes_view> steps) : steps_{steps} {}

  void use(descriptor socket, std::shared_ptr<tls::session> tls = {}) {
    tcp::reset_on_close(socket.get());  // leaves no port in TIME_WAIT
    tls_ = std::move(tls);
    line_.emplace(std::move(socket), max_record_size, tls_);
  }

  /// The next step applied to a message.
  bytes twist(bytes_view sound) {
    byte_reader in{steps_.empty() ? bytes_view{} : steps_.front()};
    steps_ = steps_.subspan(steps_.empty() ? 0 : 1);
    last_act_ = choose<act>(in);
    bytes message = last_act_ == act::garble ? garbled(sound, in.rest()) : packed(in.rest());
    is_sound_ &= std::ranges::equal(message, sound);
    return message;
  }

  /// Runs a sound handshake, and uses the socket if it completes.
  bool shake_hands(tls::handshake& exchange, descriptor socket) {
    while (exchange.advance() < tls::handshake::stage::complete)
      if (!wait_until_ready(socket.get(), POLLIN, answer_due())) return false;
    if (exchange.failure().ok()) use(std::move(socket), exchange.tls());
    return exchange.failure().ok();
  }

  void say(bytes_view sound) {
    bytes message = twist(sound);
    if (tls_) {
      bytes records(tls::session::sealed_size(message.size()));
      records.resize(tls_->seal({}, message, records));
      message = std::move(records);
    }
    ::send(line_->fd(), message.data(), message.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (last_act_ == act::hang_up) hang_up();
  }
  void say(channel_topic kind, bytes_view body) { say(packed(kind, block(body))); }

  /// Empty if none comes.
  bytes hear() {
    const auto message = line_->await(answer_due());
    if (!message) hang_up();
    return message ? message->body : bytes{};
  }
  std::string hear_line() {
    std::array<char, 1024> line{};
    const auto size =
        wait_until_ready(line_->fd(), POLLIN, answer_due()) ? ::recv(line_->fd(), line.data(), line.size(), 0) : 0;
    if (size <= 0) hang_up();
    return {line.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
  }
  void hang_up() { ::shutdown(line_->fd(), SHUT_WR); }

private:
  [[nodiscard]] deadline answer_due() const { return deadline_in(is_sound_ ? ample : patience); }

  std::span<const bytes_view> steps_;
  std::optional<channel> line_;
  std::shared_ptr<tls::session> tls_;
  act last_act_ = act::garble;
  bool is_sound_ = true;
};

template <class Launcher, class Join>
bool starts(
    Launcher launcher, Join join, const std::function<void()>& afterwards = [] {}) {
  const std::jthread other_side{launcher};
  bool started = false;
  try {
    if (const auto joined = join()) {
      const placement& where = joined->where();
      COMM_ASSERT(where.rank >= 0 && where.rank < where.size && where.size <= max_job_size);
      COMM_ASSERT(where.local_rank >= 0 && where.local_rank < where.local_size && where.local_size <= where.size);
      COMM_ASSERT(where.local_cpus >= 1 && std::ssize(joined->exchange(packed("an address"))) == where.size);
      started = true;
    }
  } catch (const error& problem) {
    COMM_ASSERT(problem.code() != errc::ok && problem.code() <= detail::last_errc);
  }
  afterwards();
  return started;
}

bool under_comm_run(speaker& voice) {
  const launcher_uri uri{.listener_id = random_value<std::uint64_t>()};
  const descriptor listener = listen_for_ranks(uri.listener_id);
  const auto launcher = [&] {
    COMM_ASSERT(wait_until_ready(listener.get(), POLLIN, deadline_in(ample)));
    voice.use(std::move(accept_rank(listener.get(), uri.token).value().socket));
    voice.say(channel_topic::welcome, bytes_of(launcher_welcome{2, 1, {}}));
    voice.say(channel_topic::table, encode_table({packed("first"), packed("second")}));
    voice.hang_up();
  };
  return starts(launcher, [&] { return join_comm_run({}, uri.encode()); });
}

void serve_pmi(speaker& voice) {
  std::map<std::string, std::string> store;
  for (std::string line; !(line = voice.hear_line()).empty();) {
    const auto word = [&](const std::string& name) {
      const auto start = line.find(name + '=') + name.size() + 1;
      return line.substr(start, line.find_first_of(" \n", start) - start);
    };
    if (word("cmd") == "put") store[word(" key")] = word(" value");
    const std::map<std::string, std::string> answers{{"init", "response_to_init rc=0"},
                                                     {"get_maxes", "maxes vallen_max=256"},
                                                     {"get_my_kvsname", "my_kvsname kvsname=job"},
                                                     {"put", "put_result rc=0"},
                                                     {"barrier_in", "barrier_out"},
                                                     {"get", "get_result rc=0 value=" + store[word(" key")]}};
    const auto answer = answers.find(word("cmd"));
    voice.say(packed("cmd=", answer != answers.end() ? answer->second : "unknown", "\n"));
  }
}

bool under_pmi(speaker& voice) {
  std::array<int, 2> ends{};
  COMM_ASSERT(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
  voice.use(descriptor{ends[0]});
  const descriptor own{ends[1]};
  const std::map<const char*, int> variables{{"PMI_FD", own.get()}, {"PMI_SIZE", 1}, {"PMI_RANK", 0}};
  for (const auto& [name, value] : variables) ::setenv(name, std::to_string(value).c_str(), 1);
  const bool started =
      starts([&] { serve_pmi(voice); }, [] { return join_pmi({}); }, [&] { ::shutdown(own.get(), SHUT_RDWR); });
  for (const auto& [name, value] : variables) ::unsetenv(name);
  return started;
}

/// A rank's first record is its introduction, whose second word is the rank.
bytes as_other_rank(bytes_view record) {
  return garbled(record, packed(0U, 1U));
}

rendezvous_config terms_at(const descriptor& socket, int rank, duration limit) {
  return {rendezvous_address{tcp::local_end(socket.get()).text()}, {}, rank, 2, limit};
}

void describe_job(speaker& voice, tls::handshake& exchange) {
  const running_job job{.records = {packed("first"), {}, packed("third")}, .hosts = {{2, rank_info{.rank = 2}}}};
  exchange.reply(bytes_of(job.reply_of(0)));
  voice.say(channel_topic::running_job, job.encode());
  voice.hang_up();
}

void host(speaker& voice, const descriptor& listener, way part) {
  COMM_ASSERT(wait_until_ready(listener.get(), POLLIN, deadline_in(ample)));
  descriptor socket{::accept(listener.get(), nullptr, nullptr)};
  tls::handshake exchange{socket.get(), tls::listener_terms{.kind = tls::service::rendezvous, .keys = {secret_key{}}}};
  if (!voice.shake_hands(exchange, std::move(socket))) return;
  if (part == way::running_gate) return describe_job(voice, exchange);
  exchange.reply({});
  for (int round = 0; round < 2; ++round) {
    const bytes record = voice.hear();
    voice.say(channel_topic::table, encode_table({as_other_rank(record), record}));
  }
  voice.hang_up();
}

void visit(speaker& voice, const rendezvous_address& place, const std::atomic<bool>& host_has_ended) {
  descriptor socket;
  for (std::string why_not; !(socket = place.connect(deadline_in(ample), why_not)); std::this_thread::yield())
    if (host_has_ended) return;
  tls::handshake exchange{socket.get(), tls::caller_terms{.kind = tls::service::rendezvous,
                                                          .request = voice.twist(bytes_of(rendezvous_claim{1, 2}))}};
  if (!voice.shake_hands(exchange, std::move(socket))) return;
  voice.say(channel_topic::record,
            packed(wire_version, 1, std::uint64_t{}, secret_key{}, cpu_set_t{}, cpu_quota{}, process_lineage{}));
  voice.hear();
  voice.say(channel_topic::record, packed("an address"));
  voice.hear();
}

/// Bound, so that no other program gets the port, but not listening.
descriptor reserve_port() {
  descriptor socket{::socket(AF_INET, SOCK_STREAM, 0)};
  const int on = 1;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  const sockaddr_in loopback{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  COMM_ASSERT(::bind(socket.get(), reinterpret_cast<const sockaddr*>(&loopback), sizeof loopback) == 0);
  return socket;
}

bool run(bytes_view input) {
  const auto steps = steps_of(input);
  const auto messages = std::span{steps}.subspan(1);
  speaker voice{messages};
  byte_reader first{steps.front()};
  const way chosen = choose<way>(first);
  if (chosen == way::comm_run) return under_comm_run(voice);
  if (chosen == way::pmi) return under_pmi(voice);
  // After a bad handshake a rank waits for a better one until its time is up.
  const bool is_garbled =
      std::ranges::any_of(messages, [](bytes_view step) { return !std::ranges::equal(step, bytes(step.size())); });
  const duration limit = is_garbled ? 5ms : ample;
  const descriptor port = reserve_port();
  if (chosen != way::rendezvous_guest) {
    COMM_ASSERT(::listen(port.get(), 16) == 0);
    return starts([&] { host(voice, port, chosen); },
                  [&] { return start_rendezvous_client(terms_at(port, 1, limit)); });
  }
  std::atomic<bool> has_ended{false};
  return starts([&] { visit(voice, terms_at(port, 1, limit).address, has_ended); },
                [&] { return start_rendezvous_server(terms_at(port, 0, limit)); }, [&] { has_ended = true; });
}

std::vector<bytes> seeds() {
  const auto unchanged = [](way chosen, std::initializer_list<std::size_t> lengths) -> bytes {
    script talk{chosen};
    for (const std::size_t length : lengths) talk.then(act::garble, bytes(length));
    return talk;
  };
  return {unchanged(way::comm_run, {48, 27}), unchanged(way::pmi, {20, 20, 20, 16, 16, 16, 16, 40, 40, 40, 16, 16, 40}),
          unchanged(way::rendezvous_host, {64, 32}), unchanged(way::rendezvous_guest, {8, 64, 16}),
          unchanged(way::running_gate, {64})};
}

}  // namespace

const target launcher_target{"launcher", run, seeds};

}  // namespace comm::fuzz
