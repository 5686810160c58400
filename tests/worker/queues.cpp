// Named queues, as an unprivileged user.
#include <fcntl.h>
#include <mqueue.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>

#include <comm/info.hpp>
#include <comm/queue.hpp>

#include "tests/conformance/pair.hpp"
#include "tests/worker/privileges.hpp"

namespace comm::test {
namespace {

/// Names that no other process uses, unlinked at the end.
class names {
public:
  names() = default;
  names(const names&) = delete;
  names& operator=(const names&) = delete;
  ~names() {
    for (const auto& each : given_) ::mq_unlink(each.c_str());
  }

  std::string next() {
    return given_.emplace_back("/libcomm-test-" + std::to_string(::getpid()) + "-" + std::to_string(given_.size()));
  }

private:
  std::vector<std::string> given_;
};

/// The queue as a program without libcomm uses it.
struct outsider {
  explicit outsider(const std::string& name) : fd{::mq_open(name.c_str(), O_RDWR | O_NONBLOCK)} { REQUIRE(fd); }

  void send(std::string_view text) const { REQUIRE(::mq_send(fd.get(), text.data(), text.size(), 0) == 0); }
  [[nodiscard]] std::string receive() const {
    std::string text(8192, ' ');
    const ssize_t size = ::mq_receive(fd.get(), text.data(), text.size(), nullptr);
    return size < 0 ? "(empty)" : text.substr(0, static_cast<std::size_t>(size));
  }
  [[nodiscard]] unsigned mode() const {
    struct stat facts {};
    REQUIRE(::fstat(fd.get(), &facts) == 0);
    return facts.st_mode & 07777;
  }

  detail::descriptor fd;
};

/// Runs `body` in a process of its own. As root, it also gets its own IPC namespace and user id, and so its own limits.
void unprivileged(const std::function<void(worker&, names&)>& body, const variables& environment = {}) {
  in_processes({.ranks = 1, .environment = environment}, [&] {
    const bool isolated = ::unshare(CLONE_NEWIPC) == 0;
    INFO("in an IPC namespace of its own: ", isolated);
    drop_privileges(100'000 + static_cast<unsigned>(::getpid()));
    names fresh;
    worker own;
    body(own, fresh);
  });
}

/// The worker may sleep, and nothing wakes it.
void check_asleep(worker& own) {
  while (own.arm() == arm_result::busy) own.progress();
  CHECK_FALSE(readable(own.event_fd(), 20ms));
}

void feed_and_be_fed(worker& own, names& fresh) {
  using namespace std::string_view_literals;
  const queue line = queue::create(own, fresh.next().substr(1));
  const outsider other{line.name()};
  CHECK(other.mode() == 0600);
  CHECK(line.depth() == 10);

  request in = line.recv().start();
  request cancelled = line.recv().start();
  line.recv().start();
  check_asleep(own);
  cancelled.cancel();
  check_failure(cancelled.result().outcome, errc::cancelled);
  for (const auto text : {"one"sv, ""sv, "three"sv}) other.send(text);
  CHECK(in.wait().data.text() == "one");
  CHECK(line.recv().start().wait().size == 0);
  CHECK(line.recv().start().wait().data.text() == "three");
  check_failure(outcome_of(line.recv().timeout(1ms)), errc::timed_out, {line.name()});

  line.send("later"sv).start().wait();
  line.send("sooner"sv, 5).start().wait();
  CHECK(queue::open(own, line.name()).depth() == 10);
  CHECK(line.recv().start().wait().tag == 5);
  CHECK(other.receive() == "later");
  check_failure(outcome_of(line.send(buffer{8193})), errc::invalid_argument, {"8193", "8192"});
  check_failure(outcome_of(line.send(buffer{1}, 40'000)), errc::invalid_argument, {"priority"});

  std::vector<request> sends;
  for (int i = 0; i < 15; ++i) sends.push_back(line.send(buffer::adopt(std::to_string(i))).start());
  check_failure(outcome_of(line.drained().timeout(1ms)), errc::timed_out, {"15 messages"});
  request drained = line.drained().start();
  for (int i = 0; i < 15; ++i) {
    check_asleep(own);
    CHECK(std::ranges::count_if(sends, &request::ready) == std::min(10 + i, 15));
    CHECK_FALSE(drained.ready());
    CHECK(other.receive() == std::to_string(i));
  }
  sleep_until(own, [&] { return drained.ready(); });
  drained.wait();

  in = line.recv().start();
  line.close().start().wait();
  check_failure(in.result().outcome, errc::closed, {line.name()});
  check_failure(outcome_of(line.send("late"sv)), errc::closed);
  in = queue::open(own, line.name()).recv().start();
  check_failure(in.result().outcome, errc::closed);

  CHECK(queue::unlink(line.name()).ok());
  check_failure(queue::unlink(line.name()), errc::not_found, {line.name()});
  check_failure(thrown_by([&] { queue::open(own, line.name()); }), errc::not_found, {line.name()});
}

TEST_CASE("a queue feeds and is fed, and waits for room or for draining without spinning") {
  unprivileged(feed_and_be_fed);
}

TEST_CASE("a queue works the same without the direct path") {
  unprivileged(feed_and_be_fed, {{"COMM_DIRECT", "off"}});
}

TEST_CASE(
    "exclusive creation takes over a dead owner's queue and messages, and refuses a live owner's and a stranger's") {
  unprivileged([](worker& own, names& fresh) {
    const std::string name = fresh.next();
    const auto exclusively = [&] { return queue::create(own, name, {.exclusive = true, .mode = 0666, .depth = 3}); };
    const int owner = ::fork();
    if (owner == 0) {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      worker childs;
      const queue held = queue::create(childs, name, {.exclusive = true});
      held.send(buffer::adopt(std::string{"unread"})).start().wait();
      std::raise(SIGSTOP);
      die();
    }
    REQUIRE(::waitpid(owner, nullptr, WUNTRACED) == owner);
    const outsider feeder{name};
    check_failure(thrown_by(exclusively), errc::already_exists, {name, "still running"});
    {
      const queue shared = queue::create(own, name, {.depth = 3});
      CHECK(shared.depth() == 10);
      shared.close().start().wait();
    }
    REQUIRE(::kill(owner, SIGKILL) == 0);
    REQUIRE(::waitpid(owner, nullptr, 0) == owner);

    const queue mine = exclusively();
    CHECK(mine.depth() == 10);
    CHECK(outsider{name}.mode() == 0666);
    feeder.send("from the old feeder");
    CHECK(mine.recv().start().wait().data.text() == "unread");
    CHECK(mine.recv().start().wait().data.text() == "from the old feeder");
    check_failure(thrown_by(exclusively), errc::already_exists, {"still running"});

    queue::unlink(name).check();
    const detail::descriptor foreign{::mq_open(name.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600, nullptr)};
    REQUIRE(foreign);
    check_failure(thrown_by(exclusively), errc::already_exists, {"another program"});
  });
}

TEST_CASE("a limit that is hit is named as what it is") {
  const bool has_own_namespace = ::geteuid() == 0 && run({"unshare", "--ipc", "true"}).status == 0;
  if (!has_own_namespace && !is_rank()) MESSAGE("skipped: using up the system's queues, which needs an IPC namespace");
  unprivileged([&](worker& own, names& fresh) {
    const auto limits = queue_limits::of_system();
    const auto creating = [&](const queue_options& options) {
      return thrown_by([&] { queue::create(own, fresh.next(), options).close().start().wait(); });
    };
    const auto using_up = [&](const queue_options& options) {
      for (;;)
        if (auto outcome = creating(options); !outcome.ok()) return outcome;
    };
    check_failure(creating({.depth = limits.depth + 1}), errc::exhausted, {"fs.mqueue.msg_max"});
    check_failure(creating({.message_size = limits.message_size + 1}), errc::exhausted, {"fs.mqueue.msgsize_max"});
    check_failure(creating({.depth = 0}), errc::invalid_argument);
    for (const std::string bad : {"", "/", "/a/b"})
      check_failure(thrown_by([&] { queue::create(own, bad); }), errc::invalid_argument, {"no name"});

    const std::string write_only = fresh.next();
    queue::create(own, write_only, {.mode = 0200, .message_size = 8});
    const queue inlet = queue::open(own, write_only);
    inlet.send(buffer{1}).start().wait();
    check_failure(outcome_of(inlet.recv()), errc::refused, {write_only});

    const auto with_limit = [&](auto resource, rlim_t value, const std::function<status()>& action) {
      rlimit old{};
      REQUIRE(::getrlimit(resource, &old) == 0);
      const rlimit lower{value, old.rlim_max};
      REQUIRE(::setrlimit(resource, &lower) == 0);
      auto outcome = action();
      REQUIRE(::setrlimit(resource, &old) == 0);
      return outcome;
    };
    check_failure(with_limit(RLIMIT_NOFILE, 3, [&] { return creating({}); }), errc::exhausted, {"ulimit -n"});
    check_failure(with_limit(RLIMIT_MSGQUEUE, 200'000, [&] { return using_up({}); }), errc::exhausted,
                  {"200000 bytes", "ulimit -q"});
    if (has_own_namespace)
      check_failure(using_up({.depth = 1, .message_size = 8}), errc::exhausted, {"fs.mqueue.queues_max"});
  });
}

}  // namespace
}  // namespace comm::test
