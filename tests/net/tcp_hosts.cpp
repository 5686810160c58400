// How the tcp driver chooses among the addresses of another host.
#include <doctest/doctest.h>

#include "tests/net/hosts.hpp"
#include "transports/tcp/handshake.hpp"

using namespace comm;
using namespace comm::test;

namespace {

/// Both cables work.
std::string two_networks(const std::string& host) {
  return "address add 10.7.0." + host + "/24 dev one\naddress add fd08::" + host + "/64 dev two nodad";
}

std::string black_hole(const std::string& address) {
  return "\nneighbour replace " + address + " dev one lladdr 02:00:00:00:00:99 nud permanent";
}

node_options restricted_to(const std::string& interfaces) {
  node_options options = networked();
  options.config.set("COMM_INTERFACES", interfaces).check();
  return options;
}

tcp::listen_addresses contact_in(const worker_address& address) {
  return tcp::listen_addresses::decode(address.parts.front().data).value_or(tcp::listen_addresses{});
}

std::string offered_by(const node& owner) {
  std::string list;
  for (const auto& place : contact_in(owner.address()).places) list += place.address.text() + " ";
  return list;
}

void greet(const nodes& all, const worker_address& theirs) {
  node& mine = *all.front();
  const int peer = mine.connect(theirs);
  send(all, peer, numbered_frame(0, 8));
  require_end(all, peer, errc::closed);
}

void await_greeting(const wire& other) {
  node mine{networked()};
  const int peer = mine.number_of(other.meet(mine).id);
  run_until({&mine}, [&] { return !mine[peer].frames.empty(); });
  mine.close(peer);
}

}  // namespace

TEST_SUITE_BEGIN("between hosts" * doctest::skip(!can_make_hosts()));

TEST_CASE("addresses that swallow packets or lead nowhere do not hold up one that works") {
  const auto near = [](remote& far) {
    node_options patient = networked();
    patient.config.silence_timeout = 1h;
    node mine{patient};
    greet({&mine}, far->meet(mine));
  };
  on_two_hosts(
      {two_networks("1") + black_hole("10.7.0.2") + black_hole("10.7.0.3"), near},
      {two_networks("2") + "\naddress add 10.7.0.3/24 dev one\naddress add 10.9.0.2/24 dev one", await_greeting});
}

TEST_CASE("when no address works, the error gives the cause for each") {
  const auto near = [](remote& far) {
    node mine{networked()};
    const int peer = mine.connect(far->meet(mine));
    require_end({&mine}, peer, errc::unreachable, "timed out");
    require_end({&mine}, peer, errc::unreachable, "[fd08::2]");
  };
  on_two_hosts({"address add 10.7.0.1/24 dev one" + black_hole("10.7.0.2"), near}, {two_networks("2"), await_greeting});
}

TEST_CASE("a bridge with the same address on both hosts is passed over") {
  const std::string bridge = "link add docker0 type veth\nlink set docker0 up\naddress add 172.17.0.1/16 dev docker0\n";
  const auto near = [](remote& far) {
    node mine{networked()};
    worker_address theirs = far->meet(mine);
    greet({&mine}, theirs);

    tcp::listen_addresses where = contact_in(theirs);
    std::erase_if(where.places, [](const tcp::ip_port& place) { return place.address.text() != "172.17.0.1"; });
    theirs.parts.front().data = where.encode();
    REQUIRE(mine.tested().reach(theirs).message() == "each of its addresses (172.17.0.1) is this host's too");
  };
  on_two_hosts({bridge + two_networks("1"), near}, {bridge + two_networks("2"), await_greeting});
}

TEST_CASE("an address at which another worker answers is passed over") {
  const auto near = [](remote& far) {
    node mine{networked()};
    const worker_address bystander = far->meet(mine);
    worker_address theirs = far->meet(mine);
    tcp::listen_addresses where = contact_in(theirs);
    where.places.insert(where.places.begin(), contact_in(bystander).places.front());
    theirs.parts.front().data = where.encode();
    greet({&mine}, theirs);
    far.join();
  };
  const auto far = [](const wire& other) {
    node bystander{networked()};
    node mine{networked()};
    static_cast<void>(other.meet(bystander));
    const int peer = mine.number_of(other.meet(mine).id);
    run_until({&mine, &bystander}, [&] { return !mine[peer].frames.empty(); });
    REQUIRE(bystander.admissions == 0);
    mine.close(peer);
  };
  on_two_hosts({two_networks("1"), near}, {two_networks("2"), far});
}

TEST_CASE("COMM_INTERFACES limits both the addresses offered and those dialled") {
  const auto near = [](remote& far) {
    REQUIRE(offered_by(node{networked()}) == "10.7.0.1 fd08::1 ");
    REQUIRE(offered_by(node{restricted_to("ONE")}) == "10.7.0.1 ");
    REQUIRE(offered_by(node{restricted_to("10.6.0.0/15, ib0")}) == "10.7.0.1 ");
    REQUIRE(offered_by(node{restricted_to("fd00::/8")}) == "fd08::1 ");
    REQUIRE_THROWS_WITH(node{restricted_to("10.6.0.0/16")}, doctest::Contains{"no interface matches"});
    REQUIRE_THROWS_WITH(node{restricted_to("10.7.0.0/33")}, doctest::Contains{"is not a subnet"});

    node mine{restricted_to("two")};
    worker_address theirs = far->meet(mine);
    greet({&mine}, theirs);
    tcp::listen_addresses where = contact_in(theirs);
    std::erase_if(where.places, [](const tcp::ip_port& place) { return !place.address.is_v4(); });
    theirs.parts.front().data = where.encode();
    require_end({&mine}, mine.connect(theirs), errc::unreachable, "COMM_INTERFACES");
  };
  on_two_hosts({two_networks("1"), near}, {two_networks("2"), await_greeting});
}

TEST_SUITE_END();
