// Processes that were started apart, on one host and on two.
#include <sys/socket.h>

#include <csignal>
#include <iostream>

#include "libcomm/bootstrap/rendezvous_address.hpp"
#include "tests/net/hosts.hpp"
#include "tests/services/test_actors.hpp"
#include "tests/worker/privileges.hpp"

using namespace comm;
using namespace comm::test;

namespace {

constexpr const char* role_variable = "LIBCOMM_TEST_ROLE";
constexpr std::string_view key = "open sesame, and then some more words";

using variables = std::map<std::string, std::string>;

/// True in a copy of the test that `start_role` has started, once it has played its role.
bool plays_one_of(const std::map<std::string, script>& roles, int exit_code = 0) {
  const char* role = std::getenv(role_variable);
  if (role != nullptr) CHECK(play(roles.at(role)) == exit_code);
  return role != nullptr;
}

/// The same for the two sides of a cut, "rank" and "minority", of which the second fails.
bool plays_a_side(const script& body) {
  const char* role = std::getenv(role_variable);
  return plays_one_of({{"rank", body}, {"minority", body}},
                      role != nullptr && role == std::string_view{"minority"} ? 1 : 0);
}

process start_role(const std::string& role, variables environment = {}, const command& launcher = {}) {
  std::string name = doctest::getContextOptions()->currentTest->m_name;
  std::ranges::replace(name, ',', '?');
  environment[role_variable] = role;
  return process{
      launcher + command{std::filesystem::read_symlink("/proc/self/exe"), "--minimal", "--test-case=" + name},
      {environment, {}, 120s}};
}

command two_ranks() {
  return {COMM_BIN_DIR "/comm-run", "-n", "2"};
}

void ends_well(process& player) {
  const outcome result = player.wait();
  INFO(result);
  REQUIRE(result.status == 0);
}

void say(const std::string& line) {
  std::cout << line << std::endl;
}

void await_cue() {
  std::cin.ignore(1000, '\n');
}

std::string meeting_place() {
  return std::getenv("LIBCOMM_TEST_ADDRESS");
}

std::string refusal_to_listen(const team& ranks, const std::string& address, std::string_view secret) try {
  return "listens on " + std::to_string(listen(ranks, address, secret));
} catch (const error& problem) {
  return std::string{name_of(problem.code())} + ": " + problem.what();
}

peer meet(const stage& on) {
  return value_of(connect(on.ranks, meeting_place(), key).result());
}

/// Rank 0 listens until its input ends. Each rank publishes a servant.
void host_guests(const stage& on) {
  value_of(publish(on.ranks, "servant " + std::to_string(on.ranks.rank()), on.self->spawn(servant)).result());
  if (on.ranks.rank() != 0) return;
  say("port " + std::to_string(listen(on.ranks, meeting_place(), key)));
  await_cue();
}

variables at(const std::string& address, const char* transports = nullptr) {
  variables place{{"LIBCOMM_TEST_ADDRESS", address}};
  if (transports != nullptr) place["COMM_TRANSPORTS"] = transports;
  return place;
}

std::string port_of(process& listener) {
  return listener.wait_for_line("port ").substr(5);
}

/// Uses both ranks of the listener's job, and has them use both of ours.
void visit_all_ranks(const stage& on) {
  if (on.ranks.rank() != 0) return;
  const peer host = meet(on);
  const auto near = value_of(wait_for_name(host, "servant 0").result());
  const auto far = value_of(wait_for_name(host, "servant 1").result());
  CHECK(value_of(on.ask<int>(near, order::pass_on_v, far, 1, 2)) == 3);
  CHECK(value_of(on.ask<int>(far, order::use_v, on.hire(1), 3, 4)) == 7);
  CHECK(value_of(on.ask<int>(on.hire(1), order::use_v, near, 5, 6)) == 11);
  CHECK(value_of(on.ask<int>(on.hire(host), order::use_v, on.hire(0), 7, 8)) == 15);
}

std::size_t count_tcp_sockets() {
  std::size_t count = 0;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc/self/fd"}) {
    int family = 0;
    socklen_t size = sizeof family;
    ::getsockopt(std::stoi(entry.path().filename()), SOL_SOCKET, SO_DOMAIN, &family, &size);
    count += family == AF_INET || family == AF_INET6 ? 1 : 0;
  }
  return count;
}

std::string address_on_cable(const std::string& host) {
  return "address add 10.7.0." + host + "/24 dev one";
}

variables as_rank(int rank) {
  return {{"COMM_RANK", std::to_string(rank)},
          {"COMM_SIZE", "2"},
          {"COMM_RENDEZVOUS", "10.7.0.1:7000"},
          {"COMM_KEY", std::string{key}},
          {"COMM_SILENCE_TIMEOUT", "2s"}};
}

}  // namespace

TEST_CASE("processes on one host meet, move to shared memory, and come, go and reconnect") {
  const auto guest = [](const stage& on) {
    for (int visit = 0; visit < 3; ++visit) {
      const peer host = meet(on);
      const auto found = value_of(lookup(host, "servant 0").result());
      CHECK(value_of(on.ask<int>(found, order::use_v, on.hire(0), visit, 1)) == visit + 1);
      CHECK(count_tcp_sockets() == 0);
      on.watch(host);
      on.watch(on.hire(host));
      value_of(disconnect(host).result());
      for (int watcher = 0; watcher < 2; ++watcher) CHECK_SAYS(on.next<std::string>(), "closed");
      CHECK(!on.ask<int>(found, order::add_v, 1, 1));
      CHECK(!lookup(host, "servant 0").result());
    }
  };
  const auto mortal = [](const stage& on) {
    static_cast<void>(on.hire(meet(on)));
    die();
  };
  const auto faithful = [](const stage& on) {
    const peer host = meet(on);
    on.watch(host);
    on.signal(on.hire(host), SIGKILL);
    CHECK_SAYS(on.next<std::string>(), "peer_lost");
    say("bereft");
    await_cue();
    CHECK(value_of(on.ask<int>(on.hire(meet(on)), order::add_v, 1, 1)) == 2);
  };
  if (plays_one_of({{"host", host_guests}, {"guest", guest}, {"mortal", mortal}, {"faithful", faithful}})) return;

  auto host = start_role("host", at("127.0.0.1:0"));
  const std::string port = port_of(host);
  CHECK(start_role("mortal", at("127.0.0.1:" + port)).wait().status == 128 + SIGKILL);
  auto first = start_role("guest", at("127.0.0.1:" + port));
  auto second = start_role("guest", at("localhost:" + port));
  ends_well(first);
  ends_well(second);

  auto last = start_role("faithful", at("127.0.0.1:" + port));
  last.wait_for_line("bereft");
  host.wait();
  auto restarted = start_role("host", at("127.0.0.1:" + port));
  CHECK(port_of(restarted) == port);
  ends_well(last);
  ends_well(restarted);
}

TEST_CASE("a wrong key, a bad address, a port in use and a closed port each have their error") {
  const auto both = [](const stage& on) {
    const std::uint16_t port = listen(on.ranks, "127.0.0.1:0", key);
    const std::string address = "127.0.0.1:" + std::to_string(port);
    CHECK(failure_of(connect(on.ranks, address, "guess").result()) ==
          "refused: cannot connect to " + address + ": it has another key");
    CHECK(value_of(connect(on.ranks, address, key).result()).name() == "rank 0");
    CHECK_SAYS(refusal_to_listen(on.ranks, address, key), "already_exists");
    CHECK_SAYS(refusal_to_listen(on.ranks, "127.0.0.1:0", ""), "invalid_argument: the key is empty");
    CHECK_SAYS(refusal_to_listen(on.ranks, "127.0.0.1:0", "guess"), "listens on");
    for (const char* anywhere : {"0.0.0.0:0", "[::]:0"}) {
      CHECK_SAYS(refusal_to_listen(on.ranks, anywhere, "guess"), "make one with: head -c 32 /dev/urandom | base64");
      CHECK_SAYS(failure_of(connect(on.ranks, anywhere, "guess").result()),
                 "invalid_argument: the key is short enough");
    }
    for (const char* bad : {"", "127.0.0.1", ":80", "127.0.0.1:65536", "::1:80"}) {
      CHECK_SAYS(refusal_to_listen(on.ranks, bad, key), "invalid_argument");
      CHECK_SAYS(failure_of(connect(on.ranks, bad, key).result()), "invalid_argument");
    }
    stop_listening(on.ranks, port);
    CHECK_SAYS(failure_of(connect(on.ranks, address, key).result()), "unreachable: cannot connect to " + address);
  };
  if (plays_one_of({{"both", both}})) return;
  auto player = start_role("both");
  ends_well(player);
}

TEST_CASE("a listener turns away another COMM_ENCRYPTION, drops strangers, and goes on serving") {
  const auto clear = [](const stage& on) {
    CHECK(failure_of(connect(on.ranks, meeting_place(), key).result()) ==
          "mismatch: cannot connect to " + meeting_place() +
              ": it has COMM_ENCRYPTION=on and this side COMM_ENCRYPTION=off; both must agree");
  };
  const auto guest = [](const stage& on) { CHECK(value_of(on.ask<int>(on.hire(meet(on)), order::add_v, 1, 1)) == 2); };
  if (plays_one_of({{"host", host_guests}, {"clear", clear}, {"guest", guest}})) return;

  variables place = at("127.0.0.1:0");
  place["COMM_SILENCE_TIMEOUT"] = "2s";
  auto host = start_role("host", place);
  place = at("127.0.0.1:" + port_of(host));
  std::vector<descriptor> strangers(300);
  std::string why_not;
  for (auto& silent : strangers)
    silent = rendezvous_address{place.at("LIBCOMM_TEST_ADDRESS")}.connect(deadline_in(30s), why_not);
  auto welcome = start_role("guest", place);
  place["COMM_ENCRYPTION"] = "off";
  auto unwelcome = start_role("clear", place);
  ends_well(welcome);
  ends_well(unwelcome);
  host.wait_for_error_line("turned away a caller: it has COMM_ENCRYPTION=off");
  std::array<char, 256> greeting{};
  CHECK(eventually([&] { return ::recv(strangers.back().get(), greeting.data(), greeting.size(), 0) == 0; }));
  ends_well(host);
}

TEST_CASE("handles work among all the ranks of two jobs that have met") {
  if (plays_one_of({{"host", host_guests}, {"guest", visit_all_ranks}})) return;
  for (const char* transports : {"shm,cma", "tcp"}) {
    auto host = start_role("host", at("127.0.0.1:0", transports), two_ranks());
    auto guest = start_role("guest", at("127.0.0.1:" + port_of(host), transports), two_ranks());
    ends_well(guest);
    ends_well(host);
  }
}

TEST_CASE("a handle passes from one guest to another through a listener, and outlives the listener") {
  const auto first = [](const stage& on) {
    const auto relay = value_of(wait_for_name(meet(on), "servant 0").result());
    value_of(on.ask<bool>(relay, order::publish_v, std::string{"first guest"}, on.hire(0)));
    say("published");
    await_cue();
  };
  const auto second = [](const stage& on) {
    const peer host = meet(on);
    const auto other = value_of(lookup(host, "first guest").result());
    const int pid = value_of(on.ask<int>(other, order::pid_v));
    on.watch(host);
    say("met " + std::to_string(pid));
    CHECK(on.next<std::string>() != "ok");
    CHECK(value_of(on.ask<int>(other, order::use_v, on.hire(0), 3, 4)) == 7);
    on.watch(other);
    on.signal(other, SIGKILL);
    CHECK_SAYS(on.next<std::string>(), "peer_lost");
  };
  if (plays_one_of({{"host", host_guests}, {"first", first}, {"second", second}})) return;

  for (const char* transports : {"shm,cma", "tcp"}) {
    auto host = start_role("host", at("127.0.0.1:0", transports));
    const variables place = at("127.0.0.1:" + port_of(host), transports);
    auto one = start_role("first", place);
    one.wait_for_line("published");
    auto two = start_role("second", place);
    CHECK(two.wait_for_line("met ") == "met " + std::to_string(one.pid()));
    host.signal(SIGKILL);
    ends_well(two);
  }
}

TEST_CASE(
    "a guest's request fails when the rank that it was delegated to dies, though the guest never knew that rank") {
  const auto host = [](const stage& on) {
    if (on.ranks.rank() != 0) return;
    const auto gate = [doomed = on.hire(1)](caf::event_based_actor* self) -> caf::behavior {
      return {[=](order::hold) { return mail(self, order::compute_v, duration{1h}).delegate(doomed); }};
    };
    const int pid = value_of(on.ask<int>(on.hire(1), order::pid_v));
    value_of(publish(on.ranks, "gate", on.self->spawn(gate)).result());
    value_of(publish(on.ranks, "servant", on.self->spawn(servant)).result());
    say("victim " + std::to_string(pid));
    say("port " + std::to_string(listen(on.ranks, meeting_place(), key)));
    await_cue();
  };
  const auto guest = [](const stage& on) {
    const peer server = meet(on);
    const auto gate = value_of(lookup(server, "gate").result());
    auto request = mail(on.self, order::hold_v).request(gate, patience);
    value_of(on.ask<int>(value_of(lookup(server, "servant").result()), order::tally_v));
    say("asked");
    const std::string failure = failure_of(stage::result_of<void>(std::move(request)));
    CHECK_MESSAGE((contains(failure, "peer_lost") || contains(failure, "unreachable")), failure);
  };
  if (plays_one_of({{"host", host}, {"guest", guest}})) return;
  process listener = start_role("host", at("127.0.0.1:0"), two_ranks() + command{"--keep-going"});
  const int victim = std::stoi(listener.wait_for_line("victim ").substr(7));
  process visitor = start_role("guest", at("127.0.0.1:" + port_of(listener)));
  visitor.wait_for_line("asked");
  ::kill(victim, SIGKILL);
  ends_well(visitor);
  listener.close_input();
  check_no_fault(listener.wait());
}

TEST_CASE("a process of another user is refused without the key, and with it is served over TCP") {
  const auto guest = [](const stage& on) {
    CHECK_SAYS(failure_of(connect(on.ranks, meeting_place(), "guess").result()), "refused");
    CHECK(value_of(on.ask<int>(on.hire(meet(on)), order::use_v, on.hire(0), 1, 2)) == 3);
    CHECK(count_tcp_sockets() > 0);
  };
  if (std::getenv("LIBCOMM_TEST_AS_NOBODY") != nullptr) drop_privileges(65534);
  if (plays_one_of({{"host", host_guests}, {"guest", guest}})) return;
  if (::geteuid() != 0) {
    MESSAGE("skipped: only root can be two users");
    return;
  }
  auto host = start_role("host", at("127.0.0.1:0"));
  variables place = at("127.0.0.1:" + port_of(host));
  place["LIBCOMM_TEST_AS_NOBODY"] = "1";
  auto visitor = start_role("guest", place);
  ends_well(visitor);
  ends_well(host);
}

TEST_CASE("two jobs on different hosts open ports for all their ranks when they meet") {
  if (plays_one_of({{"host", host_guests}, {"guest", visit_all_ranks}}) || !can_make_hosts()) return;
  on_two_hosts({address_on_cable("1"),
                [](remote& far) {
                  auto host = start_role("host", at("0.0.0.0:7000"), two_ranks());
                  port_of(host);
                  far->nudge();
                  far.join();
                  ends_well(host);
                }},
               {address_on_cable("2"), [](const wire& near) {
                  near.await();
                  auto guest = start_role("guest", at("10.7.0.1:7000"), two_ranks());
                  ends_well(guest);
                }});
}

TEST_CASE("a busy host stays alive, and a silent one is declared dead") {
  const auto rank = [](const stage& on) {
    subscribe<rank_down>(on.ranks, on.self);
    const int other = on.ranks.next();
    if (on.ranks.rank() == 0) {
      const auto far = on.hire(other);
      value_of(on.ask(far, order::compute_v, duration{3s}));
      auto held = mail(on.self, order::hold_v).request(far, patience);
      say("connected");
      CHECK_SAYS(failure_of(stage::result_of<int>(std::move(held))), "peer_lost: rank 1");
    }
    CHECK(on.next<rank_down>().rank == other);
  };
  if (plays_a_side(rank) || !can_make_hosts()) return;
  on_two_hosts({address_on_cable("1"),
                [](remote& far) {
                  auto zero = start_role("rank", as_rank(0));
                  zero.wait_for_line("connected");
                  ip("link set one down");
                  ends_well(zero);
                  far.join();
                }},
               {address_on_cable("2"), [](const wire&) {
                  auto one = start_role("minority", as_rank(1));
                  one.wait_for_error_line("cannot reach a majority");
                  ends_well(one);
                }});
}

TEST_CASE("a rank whose network drops all packets ends in time with a full send queue, and counts what was lost") {
  const auto rank = [](const stage& on) {
    if (on.ranks.rank() != 0) return;
    const auto far = on.hire(1);
    say("connected");
    await_cue();
    for (int number = 0; number < 300; ++number)
      mail(on.self, order::item_v, number, std::string(16 << 10, 'x')).send(far);
  };
  if (plays_a_side(rank) || !can_make_hosts()) return;

  for (const char* link : {"tcp", "ofi"}) {
    if (!HAVE_OFI && link == std::string{"ofi"}) continue;
    const auto as = [&](int number) {
      variables place = as_rank(number);
      place["COMM_TRANSPORTS"] = link;
      return place;
    };
    const auto near = [&](remote& far) {
      auto zero = start_role("rank", as(0));
      zero.wait_for_line("connected");
      ip("neighbour replace 10.7.0.2 dev one lladdr 02:00:00:00:00:99 nud permanent");
      zero.write("\n");
      REQUIRE(contains(zero.wait_for_error_line("300 messages may not have been delivered"), "rank 1 is lost"));
      ends_well(zero);
      far.join();
    };
    const auto far = [&](const wire&) {
      auto one = start_role("minority", as(1));
      ends_well(one);
    };
    on_two_hosts({address_on_cable("1"), near}, {address_on_cable("2"), far});
  }
}

TEST_CASE("an abort ends ranks that have no launcher") {
  const auto rank = [](const stage& on) {
    if (on.ranks.rank() == 1) comm::abort(on.ranks, to_error({errc::refused, "no licence"}));
    on.next<caf::exit_msg>();
  };
  if (plays_one_of({{"rank", rank}}, 1) || !can_make_hosts()) return;
  on_two_hosts({address_on_cable("1"),
                [](remote& far) {
                  const outcome zero = start_role("rank", as_rank(0)).wait();
                  INFO(zero);
                  REQUIRE(zero.status == 0);
                  REQUIRE(contains(zero.err, "rank 1 aborted the job: no licence"));
                  far.join();
                }},
               {address_on_cable("2"), [](const wire&) {
                  auto one = start_role("rank", as_rank(1));
                  ends_well(one);
                }});
}
