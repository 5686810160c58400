// Hosts made of network namespaces, which vanish with their processes.
#pragma once

#include "tests/net/remote.hpp"

namespace comm::test {

/// Whether this user may make network namespaces. Says so if not.
bool can_make_hosts();

/// Runs commands of `ip`, one a line, on the caller's host.
void ip(const std::string& commands);

/// One host's set-up, then what it does.
template <class Other>
struct host_plan {
  std::string commands;
  std::function<void(Other&)> body;
};

/// Two new hosts, joined by two cables whose ends are `one` and `two` on both.
void on_two_hosts(const host_plan<remote>& near, const host_plan<const wire>& far);

/// For a node that has peers on other hosts, and gives up on a silent one as soon as the kernel can.
node_options networked();

}  // namespace comm::test
