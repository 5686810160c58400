#include "tests/net/remote.hpp"

#include <doctest/doctest.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <iostream>

namespace comm::test {
namespace {

bool becomes_readable(int fd, int milliseconds) {
  pollfd entry{fd, POLLIN, 0};
  return ::poll(&entry, 1, milliseconds) == 1;
}

[[noreturn]] void run_child(const std::function<void(const wire&)>& body, const wire& parent) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  int code = 1;
  try {
    body(parent);
    code = 0;
  } catch (const std::exception& failure) {
    std::cout << "the other process failed: " << failure.what() << '\n';
  } catch (...) {
    std::cout << "the other process failed a check\n";
  }
  std::cout.flush();
  ::_exit(code);
}

}  // namespace

void wire::tell(bytes_view message) const {
  REQUIRE(::send(socket_.get(), message.data(), message.size(), MSG_NOSIGNAL) == std::ssize(message));
}

bytes wire::hear() const {
  bytes message(4096);
  REQUIRE(becomes_readable(socket_.get(), 60'000));
  const auto size = ::recv(socket_.get(), message.data(), message.size(), 0);
  REQUIRE(size > 0);
  message.resize(static_cast<std::size_t>(size));
  return message;
}

void wire::await(const nodes& all) const {
  for (int i = 0; i < 6000 && !becomes_readable(socket_.get(), 0); ++i) run_for(all, 10ms);
  await();
}

worker_address wire::meet(const node& mine) const {
  tell(mine.address().encode());
  return worker_address::decode(hear());
}

remote::remote(const std::function<void(const wire&)>& body) {
  std::array<int, 2> ends{};
  REQUIRE(::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) == 0);
  descriptor mine{ends[0]};
  descriptor theirs{ends[1]};
  std::cout.flush();
  pid_ = ::fork();
  REQUIRE(pid_ >= 0);
  if (pid_ == 0) {
    mine.reset();
    run_child(body, wire{std::move(theirs)});
  }
  wire_ = wire{std::move(mine)};
}

remote::~remote() {
  if (pid_ > 0) kill();
}

void remote::stop() const {
  ::kill(pid_, SIGSTOP);
  REQUIRE(::waitpid(pid_, nullptr, WUNTRACED) == pid_);
}

void remote::resume() const {
  ::kill(pid_, SIGCONT);
}

void remote::kill() {
  ::kill(pid_, SIGKILL);
  ::waitpid(std::exchange(pid_, 0), nullptr, 0);
}

void remote::join() {
  int outcome = -1;
  ::waitpid(std::exchange(pid_, 0), &outcome, 0);
  REQUIRE(outcome == 0);
}

}  // namespace comm::test
