#pragma once

#include <doctest/doctest.h>
#include <grp.h>
#include <sys/prctl.h>
#include <unistd.h>

namespace comm::test {

/// Turns root into an ordinary process of `user`, for good. Anybody else is one already.
inline void drop_privileges(unsigned user) {
  if (::geteuid() != 0) return;
  REQUIRE(::setgroups(0, nullptr) == 0);
  REQUIRE(::setresgid(user, user, user) == 0);
  REQUIRE(::setresuid(user, user, user) == 0);
  REQUIRE(::prctl(PR_SET_DUMPABLE, 1) == 0);
}

}  // namespace comm::test
