// What concerns only shm and cma, or picks its own links, and so runs once.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include <iomanip>
#include <iostream>
#include <random>
#include <sstream>

#include <comm/info.hpp>

#include "tests/conformance/pair.hpp"
#include "tests/field/usage.hpp"
#include "tests/worker/privileges.hpp"
#include "transports/shm/control_socket.hpp"

namespace comm::test {
namespace {

/// Large messages, puts and gets, in both directions. Enough of them for every bulk method to have its trial.
void move_large_data(const side& s) {
  const data message = pattern(mib, 1);
  for (int round = 0; round < 14; ++round) {
    request out = s.peers.send(s.other, 1, message).start();
    CHECK(same(s.peers.recv(s.other, 1).start().wait().data.view(), message));
    out.wait();
  }
  data memory(mib);
  const region own = s.peers.expose(memory, permission::writable);
  s.tell(own);
  const auto theirs = s.hear<region>();
  s.peers.put(theirs, 0, message).start().wait();
  CHECK(same(s.peers.get(theirs, 0, buffer{mib}).start().wait().data.view(), message));
  s.exchange();
  s.peers.withdraw(own).start().wait();
  CHECK(same(memory, message));
}

void check_warnings(const std::optional<outcome>& result, long count, const std::string& why) {
  if (!result) return;
  INFO(*result);
  const auto lines = lines_of(result->err);
  CHECK(std::ssize(lines) == count);
  for (const auto& line : lines) CHECK((contains(line, "is copied through shm") && contains(line, why)));
}

void run_refused(bool from_the_start, const std::function<void(const side&)>& refuse) {
  const auto result = in_pair([&](const side& job_side) {
    drop_privileges(65534);
    job_side.exchange();
    if (from_the_start) refuse(job_side);
    job_side.with_workers({}, [&](const side& s) {
      if (!from_the_start) {
        move_large_data(s);
        CHECK(route_to(s.peers, s.other).memory == "cma");
        s.meet();
        refuse(s);
        s.meet();
      }
      move_large_data(s);
      CHECK(route_to(s.peers, s.other).memory == (s.leads ? "" : "cma"));
    });
  });
  check_warnings(result, 1, "the kernel denies access");
}

void hide_follower(const side& s) {
  if (!s.leads) REQUIRE(::prctl(PR_SET_DUMPABLE, 0) == 0);
}

void filter_leader(const side& s) {
  if (!s.leads) return;
  std::array<sock_filter, 5> rules{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
                                    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
                                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)}};
  const sock_fprog program{rules.size(), rules.data()};
  REQUIRE(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  REQUIRE(::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

TEST_CASE("data from a peer that is not dumpable is copied, and the reason given once") {
  run_refused(true, hide_follower);
}

TEST_CASE("data from a peer that stops being dumpable in mid-run is copied, and the reason given once") {
  run_refused(false, hide_follower);
}

TEST_CASE("data is copied once seccomp forbids cma, and the reason given once") {
  run_refused(false, filter_leader);
}

void run_apart(const command& own_namespace, const std::string& reason) {
  if (!is_rank() && run(own_namespace + command{"true"}).status != 0) {
    MESSAGE("skipped: this user cannot make such namespaces");
    return;
  }
  const auto result = in_processes({.wrapper = own_namespace}, [] {
    job rank;
    const team world = rank.team();
    move_large_data({world, rank.worker(), world.next(), 0, world.rank() == 0});
  });
  check_warnings(result, 2, reason);
}

TEST_CASE("data from another PID namespace is copied, and each rank gives the reason once") {
  run_apart(command{"unshare", "--pid", "--fork"} + (::geteuid() == 0 ? command{} : command{"--map-current-user"}),
            "another PID namespace");
}

TEST_CASE("data from another user namespace is copied, and each rank gives the reason once") {
  run_apart({"unshare", "--map-current-user"}, "user namespace");
}

constexpr std::size_t stride = 2 * mib;

/// Only the first page of each stride is memory of its own. The rest all map one file, so gigabytes cost little.
buffer mostly_aliased(std::size_t size) {
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  const detail::descriptor file{::memfd_create("filler", MFD_CLOEXEC)};
  REQUIRE(::ftruncate(file.get(), stride) == 0);
  buffer made{size, {memory_kind::mmap}};
  for (std::size_t at = 0; at + stride <= size; at += stride)
    REQUIRE(::mmap(&made.writable()[at + page], stride - page, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_FIXED | MAP_POPULATE, file.get(), 0) != MAP_FAILED);
  return made;
}

TEST_CASE("2 GiB or 4 GiB and one byte arrive whole, while small messages pass") {
  if (is_sanitized) {
    MESSAGE("skipped: messages of gigabytes, whose shadow memory a sanitizer cannot alias");
    return;
  }
  in_pair([](const side& job_side) {
    constexpr std::size_t gib = std::size_t{1} << 30;
    buffer huge = mostly_aliased(4 * gib + 1);
    std::vector<std::pair<std::size_t, variables>> rounds{
        {2 * gib + 1, {{"COMM_BULK", "split"}}},
        {4 * gib + 1, {{"COMM_BULK", "read"}}},
        {4 * gib + 1, {{"COMM_BULK", "copy"}}},
        {4 * gib + 1, {{"COMM_TRANSPORTS", "tcp"}, {"COMM_INTERFACES", "lo"}}}};
    if (HAVE_OFI) rounds.push_back({4 * gib + 1, {{"COMM_TRANSPORTS", "ofi"}, {"COMM_INTERFACES", "lo"}}});
    int round = 0;
    const auto mark = [&](std::size_t at) { return static_cast<std::byte>((at + round) % 251 + 1); };
    for (const auto& each : rounds) {
      const std::size_t size = each.first;
      const auto memory = huge.writable().first(size);
      job_side.with_workers(each.second, [&](const side& s) {
        s.step(
            "round " + std::to_string(++round),
            [&] {
              for (std::size_t at = 0; at < size; at += stride) memory[at] = mark(at);
              request out = s.peers.send(s.other, 1, memory).start();
              for (int i = 0; i < 5; ++i) s.exchange();
              CHECK(out.wait().size == size);
            },
            [&] {
              request in = s.peers.recv(s.other, 1, memory).start();
              for (int i = 0; i < 5; ++i) s.exchange();
              CHECK_FALSE(in.ready());
              CHECK(in.wait().size == size);
              std::size_t wrong = 0;
              for (std::size_t at = 0; at < size; at += stride) wrong += memory[at] != mark(at) ? 1 : 0;
              CHECK(wrong == 0);
            });
      });
    }
  });
}

status outcome_while_turning(request pending, worker& own, const std::function<void()>& meanwhile) {
  REQUIRE(eventually([&] {
    own.progress();
    meanwhile();
    return pending.ready();
  }));
  return pending.result().outcome;
}

TEST_CASE("a peer of another wire version is refused, with both versions named") {
  namespace shm = detail::shm;
  worker own{settings_with({{"COMM_LOG", "off"}})};
  const shm::hello foreign{.version = 99};
  address changed = own.address();
  changed[4] = std::byte{99};
  check_failure(thrown_by([&] { own.connect(changed); }), errc::version_mismatch,
                {"version 99", std::to_string(detail::wire_version)});
  changed = own.address();
  changed.pop_back();
  check_failure(thrown_by([&] { own.connect(changed); }), errc::invalid_argument, {"address"});

  auto other = detail::worker_address::decode(own.address());
  const auto caller = shm::dial(other.id);
  REQUIRE(shm::send_message(caller.get(), detail::bytes_of(foreign)) == 0);
  REQUIRE(eventually([&] { return own.progress() == 0 && readable(caller.get()); }));
  CHECK(detail::byte_reader{shm::receive_message(caller.get()).data}.get<shm::hello>().version == detail::wire_version);

  other.id ^= 2;
  const auto listener = shm::listen_as(other.id);
  const status end = outcome_while_turning(own.recv(own.connect(other.encode()), 0).start(), own, [&] {
    const detail::descriptor called{::accept(listener.get(), nullptr, nullptr)};
    if (called) shm::send_message(called.get(), detail::bytes_of(foreign));
  });
  check_failure(end, errc::version_mismatch, {"version 99"});
}

TEST_CASE("a caller with the wrong key is told so, and nothing of its is read") {
  worker host{settings_with({{"COMM_LOG", "off"}})};
  worker caller;
  auto wrong = detail::worker_address::decode(host.address());
  wrong.guest_key->front() ^= std::byte{1};
  const int peer = caller.connect(wrong.encode());
  request in = host.recv(any_source, 1).start();
  caller.send(peer, 1).start();
  check_failure(outcome_while_turning(caller.recv(peer, 0).start(), caller, [&] { host.progress(); }), errc::refused,
                {"key"});
  CHECK_FALSE(in.test());
}

TEST_CASE("a process of another user is refused over shm, though it has the address, and nothing of its is read") {
  if (::geteuid() != 0) {
    MESSAGE("skipped: only root can be two users");
    return;
  }
  in_job({}, [](team world) {
    world.barrier().start().wait();
    if (world.rank() == 1) drop_privileges(65534);
    worker own;
    world.send(world.next(), 0, buffer::adopt(own.address())).start().wait();
    const buffer theirs = world.recv(world.next(), 0).start().wait().data;
    check_failure(outcome_of(own.recv(own.connect(theirs.view()), 0)), errc::refused, {"another user"});

    // A caller that does not look at who listens. One of the same user would be told the listener's version.
    std::ostringstream name;
    name << "libcomm-" << std::hex << std::setfill('0') << std::setw(16)
         << detail::worker_address::decode(theirs.view()).id;
    sockaddr_un place{AF_UNIX};
    const std::size_t size = offsetof(sockaddr_un, sun_path) + 1 + name.str().copy(&place.sun_path[1], 100);
    const detail::descriptor caller{::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0)};
    REQUIRE(::connect(caller.get(), reinterpret_cast<sockaddr*>(&place), static_cast<socklen_t>(size)) == 0);
    detail::shm::send_message(caller.get(), detail::bytes_of(detail::shm::hello{.version = 99}));
    REQUIRE(eventually([&] { return own.progress(), readable(caller.get()); }));
    CHECK(detail::shm::receive_message(caller.get()).state == detail::shm::socket_message::outcome::ended);
    request both_done = world.barrier().start();
    REQUIRE(eventually([&] { return own.progress(), both_done.test(); }));
  });
}

TEST_CASE("a bad setting is refused with its name, its value and what is allowed") {
  settings config;
  check_failure(config.set("COMM_IDLE", "nap"), errc::invalid_argument, {"COMM_IDLE", "nap", "adaptive"});
  check_failure(config.set("COMM_RING_SIZE", "1"), errc::invalid_argument, {"COMM_RING_SIZE", "16K"});
  check_failure(config.set("COMM_STALL_TIMEOUT", "5"), errc::invalid_argument, {"ms"});
  check_failure(config.set("COMM_TRANSPORTS", "shm,udp"), errc::invalid_argument, {"udp"});
  check_failure(config.set("COMM_IDEL", "spin"), errc::not_found, {"COMM_IDLE"});
  config.set("COMM_IDLE", " Sleep ").check();
  config.set("COMM_TAG_BUDGET", "1.5 MiB").check();
  CHECK(config.idle == idle_policy::sleep);
  CHECK(config.tag_budget == 3 * mib / 2);
  config.tag_budget = 1;
  check_failure(thrown_by([&] { const worker refused{config}; }), errc::invalid_argument, {"COMM_TAG_BUDGET"});

  worker no_link{settings_with({{"COMM_TRANSPORTS", "cma"}})};
  const worker other;
  check_failure(outcome_of(no_link.send(no_link.connect(other.address()), 0)), errc::unreachable, {"COMM_TRANSPORTS"});
}

TEST_CASE("a buffer comes from the first method that works") {
  using enum memory_kind;
  std::vector<memory_kind> working;
  for (const auto kind : {huge_pages, transparent_huge_pages, mmap, heap, shared}) {
    const status outcome = thrown_by([&] {
      buffer made{3 * mib + 1, {kind}};
      CHECK(made.kind() == kind);
      made.writable().back() = std::byte{1};
      if (kind == huge_pages || kind == transparent_huge_pages)
        CHECK(reinterpret_cast<std::uintptr_t>(made.data()) % (2 * mib) == 0);
      working.push_back(kind);
    });
    if (!outcome.ok()) check_failure(outcome, errc::exhausted, {"huge pages"});
  }
  REQUIRE(working.size() >= 3);
  CHECK(buffer{3 * mib + 1, {huge_pages, transparent_huge_pages, mmap, heap}}.kind() == working.front());
  CHECK(buffer{100, {heap, mmap}}.kind() == heap);
  // Each method that fails gives its reason.
  check_failure(thrown_by([] {
                  const buffer none{std::size_t{1} << 50, {huge_pages, heap}};
                }),
                errc::exhausted, {"; "});
  check_failure(thrown_by([] { const buffer none{1, std::span<const memory_kind>{}}; }), errc::invalid_argument);
}

TEST_CASE("no wake-up is lost at random gaps") {
  const auto body = [](const side& s) {
    const char* wanted = std::getenv("LIBCOMM_TEST_EXCHANGES");
    const long count = wanted != nullptr ? std::stol(wanted) : 20'000;
    std::minstd_rand random{s.leads ? 1U : 2U};
    // One side sleeps in the library's loop and the other in its own. Neither has a timer.
    const auto finish = [&](request pending) {
      for (pollfd entry{s.own.event_fd(), POLLIN, 0}; !s.leads && !pending.ready();)
        if (s.own.progress() == 0 && s.own.arm() == arm_result::ok) ::poll(&entry, 1, -1);
      pending.wait();
    };
    long received = 0;
    for (long i = 0; i < 2 * count; ++i) {
      if (s.leads == (i % 2 == 0)) {
        const auto until = std::chrono::steady_clock::now() + duration{random() % 20'000};
        while (std::chrono::steady_clock::now() < until) continue;
        finish(s.peers.send(s.other, 1, std::span{&i, 1}).start());
      } else {
        finish(s.peers.recv(s.other, 1, std::span{&received, 1}).start());
        REQUIRE(received == i);
      }
    }
    rusage usage{};
    ::getrusage(RUSAGE_SELF, &usage);
    CHECK(usage.ru_nvcsw > count / 100);
    std::cout << count << " exchanges, " << usage.ru_nvcsw << " sleeps\n";
  };
  if (const auto result = in_pair(body, {{"COMM_IDLE", "sleep"}})) MESSAGE(lines_of(result->out).front());
}

std::vector<int> open_descriptors() {
  std::vector<int> all;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc/self/fd"})
    all.push_back(std::stoi(entry.path().filename()));
  return all;
}

TEST_CASE("an idle job sleeps, opens no port and holds two descriptors for each peer") {
  in_processes({.ranks = 5}, [] {
    job rank;
    const team world = rank.team();
    const std::size_t before = open_descriptors().size();
    for (int distance = 1; distance < world.size(); ++distance) {
      request out = world.send((world.rank() + distance) % world.size(), 1, buffer{mib}).start();
      world.recv((world.rank() + world.size() - distance) % world.size(), 1).start().wait();
      out.wait();
    }
    CHECK(eventually([&] {
      while (rank.worker().wait(50ms)) rank.worker().progress();
      return open_descriptors().size() == before + 2 * 4;
    }));
    for (const int fd : open_descriptors()) {
      int domain = 0;
      socklen_t size = sizeof domain;
      if (::getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &size) == 0) CHECK(domain == AF_UNIX);
    }
  });
}

}  // namespace
}  // namespace comm::test
