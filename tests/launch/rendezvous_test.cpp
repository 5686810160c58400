// A start by COMM_RENDEZVOUS.
#include "libcomm/bootstrap/rendezvous.hpp"

#include <poll.h>

#include <csignal>

#include "libcomm/address.hpp"
#include "libcomm/tls/handshake.hpp"
#include "tests/launch/venue.hpp"

namespace comm::test {
namespace {

constexpr const char* long_key = "0123456789abcdef0123456789abcdef";

/// Gives what has come, or nothing at the end of the connection.
bytes read_some(const descriptor& socket) {
  bytes data(4096);
  REQUIRE(wait_until_ready(socket.get(), POLLIN, deadline_in(30s)));
  data.resize(std::max<ssize_t>(::recv(socket.get(), data.data(), data.size(), 0), 0));
  return data;
}

void write_all(const descriptor& socket, bytes_view data) {
  REQUIRE(::send(socket.get(), data.data(), data.size(), MSG_NOSIGNAL) == std::ssize(data));
}

TEST_CASE("ranks meet in any order, and two runs with one key get different job keys") {
  venue place;
  const command announced{rank_program, "pid", "join", "exchange=200000", "show", "goodbye"};
  for (const int rank : {3, 1, 0, 2})
    place.start(rank, 4, {}, shell(R"(set -o pipefail; "$@" | { read; echo started >&2; cat; })", announced))
        .wait_for_error_line("started");
  const auto first_key = place.finish(4);
  for (const int rank : {0, 1, 2, 3}) place.start(rank, 4);
  CHECK(place.finish(4) != first_key);
  place.start(0, 1);
  place.finish(1);
}

TEST_CASE("a key file stands for the same key, whatever its line ending") {
  const scratch_directory scratch;
  venue place;
  place.start(0, 2);
  place.start(1, 2, {{"COMM_KEY", ""}, {"COMM_KEY_FILE", scratch.write("key", "open sesame\r\n")}});
  place.finish(2);
}

TEST_CASE("ranks meet by IPv6, by name, and from two hosts") {
  if (!can_isolate()) return;
  const scratch_directory scratch;
  const variables shared{{"COMM_KEY", long_key}, {"COMM_SIZE", "3"}};
  for (const std::string address : {"[::1]:7000", "localhost:7000"}) {
    const auto script = "for r in 0 1 2; do COMM_RENDEZVOUS=" + address + R"( COMM_RANK=$r "$@" & all+=($!); done
      for each in "${all[@]}"; do wait $each || exit; done)";
    check_one_job(run(isolated(shell(script, whole_job)), {.environment = {{"COMM_KEY", "k"}, {"COMM_SIZE", "3"}}}), 3,
                  "rendezvous");
  }

  // As on Debian, the first host knows its own name as a loopback address.
  scratch.write("near", "127.0.1.1 first\n");
  scratch.write("far", "10.77.0.1 first\n");
  const auto two_hosts = "cd '" + scratch.path().string() + R"('; set -e
    mount --bind near /etc/hosts
    export COMM_RENDEZVOUS=first:7000
    unshare --net --mount bash -ec '
      ip link add far type veth peer name near netns $PPID
      ip address add 10.77.0.2/24 dev far; ip link set far up; mount --bind far /etc/hosts; touch wired
      COMM_RANK=1 "$@"' bash "$@" &
    far=$!
    until [ -e wired ]; do sleep 0.01; done
    ip address add 10.77.0.1/24 dev near; ip link set near up
    COMM_RANK=0 "$@" & COMM_RANK=2 "$@"; wait $!; wait $far)";
  const auto result = run(isolated(shell(two_hosts, whole_job)), {.environment = shared});
  INFO(result);
  CHECK(result.status == 0);
  for (const auto* line : {"rank 0 of 3 local 0 of 2", "rank 1 of 3 local 0 of 1", "rank 2 of 3 local 1 of 2"})
    CHECK(contains(result.out, line));
}

TEST_CASE("silent connections, junk and a wrong key do the job no harm") {
  venue place;
  place.start(0, 2);
  std::vector<descriptor> strangers(200);
  for (auto& silent : strangers) silent = place.connect();
  for (const auto& junk : {std::string{"GET /health HTTP/1.1\r\n\r\n"}, std::string(3, '\n'), std::string(9000, '\0')})
    CHECK(::send(strangers.emplace_back(place.connect()).get(), junk.data(), junk.size(), MSG_NOSIGNAL) > 0);
  place.start(1, 2, {{"COMM_KEY", "open barley"}});
  check_failure(place.dismiss_last(), 9, "has another key");
  place.start(1, 2);
  place.finish(2);
}

TEST_CASE("a recorded response shows no key and admits nobody, and rank 0 must prove the key too") {
  venue pretended;
  auto& guest = pretended.start(1, 2);
  const descriptor first = pretended.accept();
  write_all(first, tls::make_greeting(tls::service::rendezvous, 0, wire_version));
  const bytes response = read_some(first);
  CHECK_FALSE(contains(text_of(response), "open sesame"));
  CHECK_FALSE(contains(text_of(response), text_of(key_from_text("open sesame"))));
  write_all(first, response);

  const descriptor second = pretended.accept();
  tls::handshake impostor{second.get(), tls::listener_terms{.kind = tls::service::rendezvous, .keys = {secret_key{}}}};
  REQUIRE(eventually([&] { return impostor.advance() == tls::handshake::stage::failed; }));
  check_failure(guest.wait(), 9, "has another key");

  venue real;
  real.start(0, 2);
  const descriptor replay = real.connect();
  read_some(replay);
  write_all(replay, response);
  constexpr std::byte alert{21};
  CHECK(read_some(replay).at(0) == alert);
  CHECK(read_some(replay).empty());
}

TEST_CASE("a rank tries again after a dropped connection, and refuses another wire version") {
  venue place;
  auto& guest = place.start(1, 2);
  static_cast<void>(place.accept());
  // What rank 0 of every version starts with: a message of the kind 9, with a name, the version and 32 more bytes.
  channel link{place.accept(), 0};
  std::string greeting{"libcomm-rdv\0\2", 13};
  greeting.resize(48);
  link.send(channel_topic{9}, bytes_of_text(greeting));
  check_failure(guest.wait(), 9, "the peer speaks wire version 2");
}

TEST_CASE("a table that is changed on its way fails the start") {
  venue place;
  auto& guest = place.start(1, 2);
  const descriptor socket = place.accept();
  tls::handshake host{socket.get(),
                      tls::listener_terms{.kind = tls::service::rendezvous, .keys = {key_from_text("open sesame")}}};
  REQUIRE(eventually([&] { return host.advance() == tls::handshake::stage::complete; }));
  REQUIRE(host.reply({}));
  bytes sealed(tls::session::sealed_size(8));
  sealed.resize(host.tls()->seal({}, bytes(8), sealed));
  sealed.at(5) ^= std::byte{1};
  write_all(socket, sealed);
  check_failure(guest.wait(), 9, "rank 0: its data was changed on the way");
}

TEST_CASE("ranks start with COMM_ENCRYPTION off on all, and with it off on one both sides say so") {
  const variables off{{"COMM_ENCRYPTION", "off"}};
  venue place;
  for (const int rank : {0, 1}) place.start(rank, 2, off);
  place.finish(2);
  auto& host = place.start(0, 2);
  check_failure(place.start(1, 2, off).wait(), 9, "it has COMM_ENCRYPTION=on and this side COMM_ENCRYPTION=off");
  check_failure(host.wait(), 9, "rank 1 cannot join: it has COMM_ENCRYPTION=off and this side COMM_ENCRYPTION=on");
}

TEST_CASE("a short key is refused for any address but loopback, with the command that makes a good one") {
  if (!can_isolate()) return;
  const scratch_directory scratch;
  const std::string short_key = long_key + 1;
  for (const auto& [rank, address] :
       {std::pair{"0", "0.0.0.0:7000"}, {"0", "[::]:7000"}, {"0", "first:7000"}, {"1", "10.77.0.1:7000"}}) {
    variables start{{"COMM_RANK", rank}, {"COMM_SIZE", "2"}, {"COMM_RENDEZVOUS", address}, {"COMM_KEY", short_key}};
    check_failure(run(isolated(whole_job), {.environment = start}), 9,
                  "it has 31; make one with: head -c 32 /dev/urandom | base64");
    start["COMM_KEY"] = "";
    start["COMM_KEY_FILE"] = scratch.write("key", short_key + "\n");
    check_failure(run(isolated(whole_job), {.environment = start}), 9, "(COMM_KEY_FILE) is short enough to be guessed");
  }
}

TEST_CASE("ranks that disagree on who they are fail the start for all") {
  venue place;
  auto& host = place.start(0, 3);
  SUBCASE("two claim one number") {
    auto& twin = place.start(1, 3);
    for (auto* rank : {&place.start(1, 3), &twin, &host})
      check_failure(rank->wait(), 9, "two processes claim to be rank 1");
  }
  SUBCASE("two claim to be rank 0") {
    const auto listening = place.connect();
    check_failure(place.start(0, 3).wait(), 9, "another rank 0 or another program has that port");
  }
  SUBCASE("the sizes differ") {
    for (auto* rank : {&place.start(1, 2), &host})
      check_failure(rank->wait(), 9, "rank 1 has COMM_SIZE=2 and rank 0 has COMM_SIZE=3");
  }
}

TEST_CASE("a rank that dies before the exchange fails the others' start by name") {
  for (const int victim : {0, 2}) {
    venue place;
    const command steps{rank_program, "join", std::to_string(victim) + "/raise=9", "exchange"};
    place.start(victim, 3, {}, steps);
    auto& other = place.start(2 - victim, 3, {}, steps);
    for (auto* rank : {&place.start(1, 3, {}, steps), &other})
      check_failure(rank->wait(), 9, "start failed: rank " + std::to_string(victim) + " ");
  }
}

TEST_CASE("a timeout lists the missing ranks") {
  const variables impatient{{"COMM_START_TIMEOUT", "300ms"}};
  venue place;
  check_failure(place.start(1, 2, impatient).wait(), 9, "cannot reach rank 0 at 127.0.0.1:");
  check_failure(place.start(0, 5, impatient).wait(), 9, "ranks 1-4 did not join the job within 300ms");

  auto& host = place.start(0, 4);
  auto link = place.sit_as(2, 4);
  CHECK_THROWS_WITH(exchange_through(link, "rank 0", {}, 4, 10ms),
                    "ranks 1, 3 did not join the job within 10ms (COMM_START_TIMEOUT)");
  check_failure(host.wait(), 9, "ranks 1, 3 did not join");
}

TEST_CASE("a rank's child is a job of its own") {
  venue place;
  const command parent{rank_program, "join", "system=" + rank_program + " join show", "exchange"};
  auto& host = place.start(0, 2, {}, parent);
  for (auto* rank : {&place.start(1, 2, {}, parent), &host}) {
    const auto result = rank->wait();
    CHECK(result.status == 0);
    CHECK(contains(result.out, "rank 0 of 1 local 0 of 1 by none"));
  }
}

TEST_CASE("bad variables are named") {
  venue place;
  const auto refusal = [&](const variables& changes, const std::string& text) {
    check_failure(place.start(0, 2, changes).wait(), 9, text);
  };
  for (const std::string address : {"localhost", ":7000", "localhost:0", "localhost:70000", "::1:7000", "[::1]"})
    refusal({{"COMM_RENDEZVOUS", address}}, "COMM_RENDEZVOUS=\"" + address + "\" is not valid");
  refusal({{"COMM_RANK", "2"}}, "expected a number from 0 to 1");
  refusal({{"COMM_SIZE", ""}}, "COMM_SIZE is not set");
  refusal({{"COMM_KEY", ""}}, "neither is set");
  refusal({{"COMM_KEY_FILE", "/dev/null"}}, "both are set");
  refusal({{"COMM_KEY", ""}, {"COMM_KEY_FILE", "/no/such/key"}}, "cannot read /no/such/key (COMM_KEY_FILE)");
  for (const std::string file : {"/dev/null", "/dev/zero"})
    refusal({{"COMM_KEY", ""}, {"COMM_KEY_FILE", file}}, "must hold a key of 1 to 4096 bytes");
}

}  // namespace
}  // namespace comm::test
