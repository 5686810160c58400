// How the ofi driver starts libfabric, and chooses and treats a provider.
#include <algorithm>

#include "tests/net/hosts.hpp"
#include "tests/net/ofi_strict.hpp"
#include "transports/ofi/providers.hpp"

using namespace comm;
using namespace comm::test;

namespace {

std::string details_with(const node_options& options) {
  return node{options}.tested().describe().details;
}

bool is_set_at_start(const std::string& kernel, std::string_view name) {
  return std::ranges::any_of(ofi::start_variables(kernel), [&](const auto& each) { return each.first == name; });
}

}  // namespace

TEST_CASE("only a provider that is known to work is chosen unasked, wherever libfabric lists it") {
  layer() = {{.providers = {{"psm3"}, {"verbs;ofi_rxd"}, {"ucx"}, {"verbs;ofi_rxm"}}}};
  CHECK(details_with(unasked()).starts_with("provider verbs;ofi_rxm"));
  CHECK(details_with({.config = {.ofi_provider = "verbs"}}).starts_with("provider verbs;ofi_rxm"));
  CHECK(details_with({.config = {.ofi_provider = "psm3"}}).starts_with("provider psm3"));
  layer().rules.providers.pop_back();
  CHECK_THROWS_WITH_AS(node{unasked()}, doctest::Contains{"no efa, cxi or verbs device"}, error);
}

TEST_CASE("an idle worker wakes under a provider whose descriptor never fires") {
  const node_options options{.config = {.ofi_provider = "psm3"}};
  layer() = {{.providers = {{"psm3"}}}};
  remote other{[&](const wire& parent) {
    node mine{options};
    const int peer = mine.connect(parent.meet(mine));
    send_numbered({&mine}, peer, 1, 8);
    parent.await({&mine});
    send({&mine}, peer, numbered_frame(1, 8));
    parent.await({&mine});
  }};
  node_options patient = options;
  patient.config.silence_timeout = 1h;
  node mine{patient};
  const int peer = mine.number_of(other->meet(mine).id);
  run_until({&mine}, [&] { return !mine[peer].frames.empty() && mine.tested().arm(); });
  // No wake-up for this side is due from anything that it has done.
  CHECK(mine.wake_time() <= std::chrono::steady_clock::now() + 1ms);
  other->nudge();
  run_until({&mine}, [&] { return mine[peer].frames.size() == 2; });
}

TEST_CASE("a worker sleeps, and wakes, under a provider without fi_trywait") {
  strict_rules rules = verbs();
  rules.has_trywait = false;
  under(rules, unencrypted(unasked()), [](node& a, node& b) {
    exercise(a, b);
    run_until({&a, &b}, [&] { return a.tested().arm(); });
  });
}

TEST_CASE("EFA is used through the fabric that can send a whole fragment") {
  under({.providers = {{"efa", "efa-direct"}, {"efa", "efa"}}, .mr_mode = verbs_modes, .uses_context = true},
        unencrypted({.config = {.ofi_provider = "efa"}}), exercise);
}

TEST_CASE("it asks for the newest version that both the headers and the library have") {
  for (const std::uint32_t library : {FI_VERSION(1, 11), FI_VERSION(9, 0)}) {
    layer() = {{.version = library}};
    const node mine;
    CHECK(layer().findings.version_asked_for ==
          std::min<std::uint32_t>(library, FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION)));
  }
}

TEST_CASE("libfabric starts safe for fork and without its cache, and the program keeps its environment") {
  layer() = {};
  const node mine;
  CHECK(strict_layer::variable_at_start("FI_EFA_FORK_SAFE") == "1");
  CHECK(strict_layer::variable_at_start("FI_MR_CACHE_MAX_COUNT") == "0");
  CHECK(std::getenv("FI_EFA_FORK_SAFE") == nullptr);
  CHECK(std::getenv("FI_MR_CACHE_MAX_COUNT") == nullptr);

  for (const char* old : {"4.18.0-553.el8_10.x86_64", "5.4.0", "5.12.19"})
    CHECK(is_set_at_start(old, "RDMAV_FORK_SAFE"));
  for (const char* recent : {"5.13.0", "6.1.0-9-amd64", "10.0"})
    CHECK_FALSE(is_set_at_start(recent, "RDMAV_FORK_SAFE"));
  for (const auto& [users, ours] : {std::pair{"FI_MR_CACHE_MAX_COUNT", "FI_MR_CACHE_MAX_COUNT"},
                                    std::pair{"FI_EFA_USE_HUGE_PAGE", "FI_EFA_FORK_SAFE"}}) {
    ::setenv(users, "1", 1);
    CHECK_FALSE(is_set_at_start("5.4.0", ours));
    ::unsetenv(users);
  }
}

TEST_CASE("ranks keep to the fastest subnet within COMM_INTERFACES, though verbs gives all one name" *
          doctest::skip(!can_make_hosts())) {
  const auto near = [](remote&) {
    const auto device = [](int local_rank, const std::vector<std::string>& interfaces = {}) {
      node_options options = unasked(networked());
      options.local_rank = local_rank;
      options.config.interfaces = interfaces;
      const std::string details = details_with(options);
      return details.substr(details.rfind(' ') + 1);
    };
    for (const auto& [fast, slow] : {std::pair<std::string, std::string>{"one", "two"}, {"two", "one"}}) {
      layer() = {{.providers = {{.name = "verbs;ofi_rxm", .speeds = {{fast, 200}, {slow, 25}}}}}};
      for (const int rank : {0, 1}) {
        REQUIRE(device(rank) == fast);
        REQUIRE(device(rank, {slow}) == slow);
      }
    }
    REQUIRE(device(1, {"10.7.0.0/24"}) == "one");
    ip("link add other type veth peer name unplugged\naddress add 10.9.0.1/24 dev other\nlink set other up");
    REQUIRE_THROWS_WITH_AS(device(0, {"other"}), doctest::Contains{"within COMM_INTERFACES=other"}, error);
  };
  on_two_hosts({"address add 10.7.0.1/24 dev one\naddress add 10.8.0.1/24 dev two", near},
               {"", [](const wire& other) { other.await(); }});
}
