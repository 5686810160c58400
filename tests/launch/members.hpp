// Steers the processes of member.cpp, which lists their commands.
#pragma once

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <csignal>

#include "libcomm/bootstrap/channel.hpp"
#include "tests/launch/jobs.hpp"

namespace comm::test {

inline void await_input(const detail::descriptor& socket) {
  REQUIRE(detail::wait_until_ready(socket.get(), POLLIN, detail::deadline_in(std::chrono::seconds{30})));
}

/// One process.
class member {
public:
  explicit member(detail::descriptor socket) : socket_{std::move(socket)} {}

  void tell(const std::string& line) const {
    REQUIRE(::send(socket_.get(), line.data(), line.size(), MSG_NOSIGNAL) == std::ssize(line));
  }
  /// Empty if the process has ended.
  [[nodiscard]] std::string reply() const {
    await_input(socket_);
    std::array<char, 1024> text{};
    ::recv(socket_.get(), text.data(), text.size() - 1, 0);
    return text.data();
  }
  [[nodiscard]] std::string ask(const std::string& line) const {
    tell(line);
    return reply();
  }
  void order(const std::string& line) const { REQUIRE(ask(line) == "done"); }

  [[nodiscard]] int pid() const {
    ucred peer{};
    socklen_t size = sizeof peer;
    REQUIRE(::getsockopt(socket_.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0);
    return peer.pid;
  }
  void kill() const {
    const int victim = pid();
    REQUIRE(::kill(victim, SIGKILL) == 0);
    REQUIRE(eventually([&] { return has_ended(victim); }));
  }
  /// Leaves the job and exits with status 0.
  void finish() const {
    order("leave");
    tell("exit 0");
  }

private:
  detail::descriptor socket_;
};

/// The sockets that the processes of ranks 0 to 7 connect to.
class member_sockets {
public:
  member_sockets() {
    for (int rank = 0; rank < std::ssize(listeners_); ++rank) {
      sockaddr_un address{.sun_family = AF_UNIX};
      (scratch_ / ("rank" + std::to_string(rank))).copy(address.sun_path, sizeof address.sun_path - 1);
      listeners_[rank].reset(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
      REQUIRE(::bind(listeners_[rank].get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
      REQUIRE(::listen(listeners_[rank].get(), 4) == 0);
    }
  }

  [[nodiscard]] command program() const { return {MEMBER_PROGRAM, scratch_ / "rank"}; }

  /// Waits for the next process of that rank.
  [[nodiscard]] member next(int rank) const {
    await_input(listeners_.at(rank));
    return member{detail::descriptor{::accept4(listeners_[rank].get(), nullptr, nullptr, SOCK_CLOEXEC)}};
  }

private:
  scratch_directory scratch_;
  std::array<detail::descriptor, 8> listeners_;
};

/// Has them found a job with the records "a", "b" and so on, and gives each its first view.
inline void found_job(const std::vector<member>& all) {
  std::string records;
  for (const auto& each : all) each.tell("join");
  for (char record = 'a'; const auto& each : all) {
    REQUIRE(each.reply().starts_with("founder of " + std::to_string(all.size())));
    each.tell(std::string{"exchange "} + record);
    records += (records.empty() ? "" : " ") + std::string{record++};
  }
  for (const auto& each : all) REQUIRE(each.reply() == records);
  for (const auto& each : all) each.order((&each == &all.front() ? "view-as-first " : "view ") + records);
}

}  // namespace comm::test
