// The shm driver with many peers: the memory of its rings, and the kernel's limit on descriptors in flight.
#include <linux/capability.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <deque>
#include <random>

#include "libcomm/os/descriptor_limit.hpp"
#include "tests/field/usage.hpp"
#include "tests/net/node.hpp"
#include "transports/shm/ring_budget.hpp"
#include "transports/shm/shm.hpp"

namespace comm::test {
namespace {

constexpr std::size_t kib = 1024;
const std::size_t capacity = settings{}.ring_size;

std::size_t memory_of(const shm::ring_writer& ring) {
  struct stat facts {};
  REQUIRE(::fstat(ring.fd(), &facts) == 0);
  return facts.st_blocks * 512;
}

struct both_ends {
  explicit both_ends(std::size_t size = capacity) : writer{size} {}

  void write(std::size_t size) {
    writer.write(numbered_frame(written++, size), {});
    sizes.push_back(size);
  }

  void read() {
    if (!reader.has_frame()) FAIL("a frame is missing");
    if (!std::ranges::equal(reader.read().data, numbered_frame(written - sizes.size(), sizes.front())))
      FAIL("a frame is not what was written");
    sizes.pop_front();
    reader.publish();
  }

  shm::ring_writer writer;
  shm::ring_reader reader{descriptor{::dup(writer.fd())}};
  std::size_t written = 0;
  std::deque<std::size_t> sizes;
};

TEST_CASE("a ring whose window changes carries frames of every size, and never stays full once it is read") {
  for (const std::size_t size : {16 * kib, 64 * kib, capacity}) {
    std::mt19937 random{7};
    both_ends ring{size};
    std::size_t shrunk = 0;
    for (int step = 0; step < 20'000; ++step) {
      const std::size_t most =
          std::array<std::size_t, 3>{56, 600, shm::ring::max_frame(size)}.at(random() % (1 + step / 500 % 3));
      const std::size_t frame = 1 + random() % most;
      if (random() % 100 == 0 && ring.writer.is_narrow()) ring.writer.double_window();
      if (random() % 300 == 0) {
        while (random() % 200 != 0 && !ring.sizes.empty()) ring.read();
        ring.reader.publish_all();
        shrunk += ring.writer.shrink_if_empty();
      }
      while (!ring.writer.has_room(frame)) ring.read();
      ring.write(frame);
      if (random() % 3 == 0) ring.read();
    }
    while (!ring.sizes.empty()) ring.read();
    CHECK_FALSE(ring.reader.has_frame());
    CHECK((shrunk != 0) == (size != shm::ring::least_capacity));
  }
}

TEST_CASE("a ring takes memory for its window only, and gives that back once it is read") {
  both_ends ring;
  const auto carry = [&] {
    for (int count = 0; count < 3000; ++count) {
      REQUIRE(ring.writer.has_room(500));
      ring.write(500);
      ring.read();
    }
  };
  const auto few_pages = shm::ring::least_capacity + std::size_t{4} * ::getpagesize();
  carry();
  CHECK(memory_of(ring.writer) <= few_pages);
  while (ring.writer.is_narrow()) ring.writer.double_window();
  carry();
  CHECK(memory_of(ring.writer) > capacity);
  ring.write(8);
  CHECK(ring.writer.shrink_if_empty() == 0);
  ring.read();
  ring.reader.publish_all();
  CHECK(ring.writer.shrink_if_empty() == capacity - shm::ring::least_capacity);
  carry();
  CHECK(memory_of(ring.writer) <= few_pages);
}

struct star {
  static constexpr std::size_t frame = 4 * kib;

  int add_spoke() {
    all.push_back(&spokes.emplace_back(node_options{.make = make_shm_driver}));
    return join(hub, spokes.back()).first;
  }

  /// How much the hub can send before the spoke reads any.
  std::size_t room_for(int peer) {
    std::size_t count = 0;
    while (hub.try_send(peer, numbered_frame(count, frame)) == send_result::sent) ++count;
    await(peer, count);
    return count * frame;
  }

  void carry(int peer, std::size_t size) {
    send_numbered({&hub, &spokes.at(peer)}, peer, size / frame, frame);
    await(peer, size / frame);
  }

  void await(int peer, std::size_t count) {
    auto& record = spokes.at(peer)[0];
    run_until({&hub, &spokes.at(peer)}, [&] { return record.frames.size() == count; });
    require_numbered(record, count, frame);
    record.frames.clear();
    spokes.at(peer).tested().arm();
  }

  node hub{{.make = make_shm_driver}};
  std::deque<node> spokes;
  nodes all{&hub};
};

TEST_CASE("a worker's rings share one budget, which goes to the busy ones and comes back from those that end") {
  star job;
  constexpr int whole = shm::ring_budget::whole_rings;
  for (int count = 0; count < whole; ++count) CHECK(job.room_for(job.add_spoke()) >= capacity - star::frame);
  job.carry(job.add_spoke(), capacity);
  const int late = job.add_spoke();
  CHECK(job.room_for(late) <= capacity / 8);

  job.carry(late, 20 * capacity);
  CHECK(job.room_for(late) >= capacity / 2);

  const int starved = job.add_spoke();
  CHECK(job.room_for(starved) <= capacity / 8);
  job.hub.close(late);
  CHECK(job.room_for(job.add_spoke()) >= capacity - star::frame);
}

/// While it lives, more of the user's descriptors are in flight than this process may add to.
class congestion {
public:
  congestion() {
    REQUIRE(::getrlimit(RLIMIT_NOFILE, &limit_) == 0);
    REQUIRE(::syscall(SYS_capget, &header_, capabilities_.data()) == 0);
    auto none = capabilities_;
    none[0].effective = none[1].effective = 0;
    std::array<int, 2> ends{};
    REQUIRE(::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends.data()) == 0);
    const descriptor sender{ends[0]};
    unread_.reset(ends[1]);
    const auto send_two = [&] { return shm::send_message(sender.get(), bytes_of(0), {file.fd(), file.fd()}); };
    for (int count = 0; count < 60; ++count) REQUIRE(send_two() == 0);
    REQUIRE(::syscall(SYS_capset, &header_, none.data()) == 0);
    lower_limit(RLIMIT_NOFILE, 100);
    REQUIRE(send_two() == ETOOMANYREFS);
  }
  congestion(const congestion&) = delete;
  congestion& operator=(const congestion&) = delete;
  ~congestion() {
    ::setrlimit(RLIMIT_NOFILE, &limit_);
    ::syscall(SYS_capset, &header_, capabilities_.data());
  }

  const shared_file file = shared_file::create("in flight", 4096);

private:
  rlimit limit_{};
  __user_cap_header_struct header_{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> capabilities_{};
  descriptor unread_;
};

TEST_CASE("calls, replies and shared buffers wait while too many descriptors are in flight") {
  // Other tests have descriptors in flight too.
  raise_descriptor_limit(1);
  const node_options options{.make = make_shm_driver};
  node hub{options};
  node known{options};
  node called{options};
  node caller{options};
  node both{options};
  const nodes all{&hub, &known, &called, &caller, &both};
  const bytes frame = numbered_frame(0, 100);
  const int to_known = join(hub, known).first;
  REQUIRE(caller.try_send(caller.connect(hub.address()), frame) == send_result::sent);
  const int to_caller = hub.number_of(caller.self().id);
  const auto pass = [&](int fd) { return hub.tested().as_descriptor_link()->try_pass(to_known, frame, fd); };
  {
    const congestion full;
    CHECK(pass(full.file.fd()) == send_result::full);
    run_until(all, [&] { return hub[to_caller].frames.size() == 1; });
    CHECK(both.try_send(both.connect(hub.address()), frame) == send_result::full);
    for (node* other : {&called, &caller, &both})
      CHECK(hub.try_send(hub.connect(other->address()), frame) == send_result::full);
    const std::size_t turns = hub.turns;
    run_until(all, [&] { return hub.turns > turns + 10; });
  }
  for (node* other : {&called, &caller, &both}) {
    const int to_hub = other->number_of(hub.self().id);
    send(all, hub.number_of(other->self().id), frame);
    run_until(all,
              [&] { return (*other)[to_hub].frames == std::vector<bytes>{frame} && !(*other)[to_hub].awaits_drained; });
  }
  CHECK(pass(shared_file::create("buffer", 4096).fd()) == send_result::sent);
  run_until(all, [&] { return known[0].frames == std::vector<bytes>{frame}; });
}

}  // namespace
}  // namespace comm::test
