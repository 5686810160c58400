#include "tests/net/hosts.hpp"

#include <doctest/doctest.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cstdio>
#include <cstring>
#include <fstream>
#include <thread>

namespace comm::test {
namespace {

bool become_new_host() {
  if (::unshare(CLONE_NEWNET) == 0) return true;
  const std::string map = "0 " + std::to_string(::geteuid()) + " 1";
  return ::unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0 && (std::ofstream{"/proc/self/uid_map"} << map << std::flush);
}

bool try_making_a_host() {
  const int pid = ::fork();
  if (pid == 0) ::_exit(become_new_host() ? 0 : 1);
  int outcome = -1;
  ::waitpid(pid, &outcome, 0);
  if (outcome != 0) std::puts("skipped: the cases with two hosts, because this user cannot make network namespaces");
  return outcome == 0;
}

void set_up(const std::string& commands) {
  ip("link set lo up\nlink set one up\nlink set two up\n" + commands);
}

/// The kernel reports each cable's carrier a while after both ends are up, and until then libfabric passes over it.
void await_carriers() {
  const descriptor socket{::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  const auto deadline = std::chrono::steady_clock::now() + 40s;
  for (const char* cable : {"one", "two"}) {
    ifreq state{};
    std::strcpy(state.ifr_name, cable);
    // A host's own commands may have taken the cable down.
    while (::ioctl(socket.get(), SIOCGIFFLAGS, &state) == 0 && (state.ifr_flags & (IFF_UP | IFF_RUNNING)) == IFF_UP) {
      REQUIRE(std::chrono::steady_clock::now() < deadline);
      std::this_thread::sleep_for(1ms);
    }
  }
}

}  // namespace

bool can_make_hosts() {
  static const bool can = try_making_a_host();
  return can;
}

void ip(const std::string& commands) {
  FILE* input = ::popen("PATH=$PATH:/usr/sbin:/sbin ip -batch -", "w");
  REQUIRE(input != nullptr);
  REQUIRE(std::fputs((commands + "\n").c_str(), input) >= 0);
  REQUIRE(::pclose(input) == 0);
}

void on_two_hosts(const host_plan<remote>& near, const host_plan<const wire>& far) {
  remote near_host{[&](const wire&) {
    REQUIRE(become_new_host());
    remote far_host{[&](const wire& other) {
      REQUIRE(become_new_host());
      other.nudge();
      other.await();
      set_up(far.commands);
      await_carriers();
      other.nudge();
      far.body(other);
    }};
    far_host->await();
    const std::string there = " netns " + std::to_string(far_host.pid());
    ip("link add one type veth peer name one" + there + "\nlink add two type veth peer name two" + there);
    set_up(near.commands);
    far_host->nudge();
    far_host->await();
    await_carriers();
    near.body(far_host);
  }};
  near_host.join();
}

node_options networked() {
  node_options options{.single_host = false};
  options.config.silence_timeout = 2s;
  return options;
}

}  // namespace comm::test
