#include "tests/conformance/pair.hpp"

#include <poll.h>

#include <csignal>
#include <cstring>

namespace comm::test {
namespace {

/// Real-time signals queue up, so no nudge is lost.
sigset_t nudges() {
  sigset_t set;
  ::sigemptyset(&set);
  ::sigaddset(&set, SIGRTMIN);
  return set;
}

}  // namespace

void side::step(const std::string& name, const std::function<void()>& body) const {
  INFO("step: ", name);
  try {
    body();
  } catch (const error& problem) {
    FAIL(std::string{problem.what()});
  }
  meet();
}

void side::nudge() const {
  REQUIRE(::kill(other_pid, SIGRTMIN) == 0);
}

void side::await() const {
  const sigset_t set = nudges();
  for (timespec pause{}; ::sigtimedwait(&set, nullptr, &pause) < 0;) pause.tv_nsec = own.progress() == 0 ? 100'000 : 0;
}

void side::meet() const {
  nudge();
  await();
}

void side::exchange() const {
  request out = peers.send(other, value_tag, buffer{sizeof(int)}).start();
  peers.recv(other, value_tag).start().wait();
  out.wait();
}

address side::trade_addresses(const worker& mine) const {
  peers.send(other, value_tag, buffer::adopt(mine.address())).start().wait();
  const buffer theirs = peers.recv(other, value_tag).start().wait().data;
  meet();
  return {theirs.view().begin(), theirs.view().end()};
}

void side::with_workers(const variables& changes, const std::function<void(const side&)>& body) const {
  worker fresh{settings_with(changes)};
  const side between{fresh, fresh, fresh.connect(trade_addresses(fresh)), other_pid, leads};
  between.exchange();
  between.meet();
  body(between);
  between.meet();
}

void side::stop() const {
  REQUIRE(std::raise(SIGSTOP) == 0);
}

void side::while_other_is_stopped(const std::function<void()>& body) const {
  REQUIRE(eventually([&] {
    own.progress();
    return process_state(other_pid) == 'T';
  }));
  body();
  REQUIRE(::kill(other_pid, SIGCONT) == 0);
}

std::optional<outcome> in_pair(const std::function<void(const side&)>& body, const variables& environment) {
  return in_processes({.environment = environment}, [&] {
    const sigset_t set = nudges();
    REQUIRE(::sigprocmask(SIG_BLOCK, &set, nullptr) == 0);
    job rank;
    const team world = rank.team();
    side self{world, rank.worker(), world.next(), 0, world.rank() == 0};
    self.tell(::getpid());
    self.other_pid = self.hear<int>();
    self.meet();
    body(self);
    CHECK(rank.finish().message() == "");
  });
}

settings settings_with(const variables& changes) {
  auto config = settings::from_environment();
  for (const auto& [name, value] : changes) config.set(name, value).check();
  return config;
}

bool readable(int fd, std::chrono::milliseconds limit) {
  pollfd entry{fd, POLLIN, 0};
  return ::poll(&entry, 1, static_cast<int>(limit.count())) == 1;
}

void sleep_until(worker& own, const std::function<bool()>& reached) {
  while (!reached())
    if (own.progress() == 0 && own.arm() == arm_result::ok) REQUIRE(readable(own.event_fd(), 60s));
}

bool same(std::span<const std::byte> a, std::span<const std::byte> b) {
  return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0);
}

void check_failure(const status& outcome, errc code, std::initializer_list<std::string> words) {
  INFO("the outcome: ", outcome.message());
  CHECK(std::string{name_of(outcome.code())} == std::string{name_of(code)});
  for (const auto& word : words) CHECK_MESSAGE(contains(outcome.message(), word), word);
}

status thrown_by(const std::function<void()>& action) {
  try {
    action();
    return {};
  } catch (const error& problem) {
    return problem.status();
  }
}

}  // namespace comm::test
