#include "tests/kills/sandbox.hpp"

#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <iostream>
#include <iterator>
#include <sstream>

namespace comm::test {
namespace {

bool enter_namespaces() {
  const std::string user = std::to_string(::geteuid());
  const std::string group = std::to_string(::getegid());
  if (::unshare(CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWIPC | (user == "0" ? 0 : CLONE_NEWUSER)) != 0) return false;
  if (user != "0") {
    std::ofstream{"/proc/self/setgroups"} << "deny";
    std::ofstream{"/proc/self/uid_map"} << "0 " + user + " 1";
    std::ofstream{"/proc/self/gid_map"} << "0 " + group + " 1";
  }
  if (::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
      ::mount("tmpfs", "/dev/shm", "tmpfs", 0, nullptr) != 0)
    detail::system_failure("mount a private /dev/shm").check();
  if (const outcome result = run({"ip", "link", "set", "lo", "up"}); result.status != 0)
    throw std::runtime_error{"cannot bring up the loopback interface: " + result.err};
  return true;
}

void add_files(std::vector<std::string>& found, const std::filesystem::path& folder) {
  for (const auto& entry : std::filesystem::directory_iterator{folder})
    found.push_back("the file " + entry.path().string());
}

/// The rows of a table of the kernel's, except those with 0 in the column `holder`.
void add_rows(std::vector<std::string>& found, const std::string& table, int holder) {
  std::ifstream rows{table};
  std::string row;
  for (std::getline(rows, row); std::getline(rows, row);) {
    std::istringstream columns{row};
    std::string value;
    for (int column = 0; column <= holder; ++column) columns >> value;
    if (value != "0") found.push_back(table + ": " + row);
  }
}

}  // namespace

std::vector<int> children_of(int pid) {
  std::ifstream list{"/proc/" + std::to_string(pid) + "/task/" + std::to_string(pid) + "/children"};
  return {std::istream_iterator<int>{list}, {}};
}

sandbox::sandbox() : has_namespaces_{enter_namespaces()} {
  if (!has_namespaces_) std::cout << "skipped: the search for sockets and shared memory, which takes namespaces\n";
  if (::prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) detail::system_failure("adopt orphans").check();
}

std::map<std::string, std::string> sandbox::environment() const {
  return {{"TMPDIR", temporary_.path()}, {"XDG_RUNTIME_DIR", temporary_.path()}, {"HOME", temporary_.path()}};
}

std::vector<std::string> sandbox::leftovers() const {
  std::vector<std::string> found;
  const auto has_no_child = [] {
    int reaped = 0;
    while ((reaped = ::waitpid(-1, nullptr, WNOHANG)) > 0) continue;
    return reaped < 0;
  };
  if (!eventually(has_no_child))
    for (const int pid : children_of(::getpid())) {
      found.push_back("the process " + std::to_string(pid) + " in state " + process_state(pid));
      ::kill(pid, SIGKILL);
    }
  add_files(found, temporary_.path());
  if (!has_namespaces_) return found;
  add_files(found, "/dev/shm");
  add_rows(found, "/proc/sysvipc/shm", 3);
  // By inode: a connection that the kernel is still winding down has none.
  std::vector<std::string> sockets;
  static_cast<void>(eventually([&] {
    sockets.clear();
    add_rows(sockets, "/proc/net/unix", 6);
    for (const std::string table : {"tcp", "tcp6", "udp", "udp6"}) add_rows(sockets, "/proc/net/" + table, 9);
    return sockets.empty();
  }));
  found.insert(found.end(), sockets.begin(), sockets.end());
  return found;
}

}  // namespace comm::test
