#include "transports/tcp/probe.hpp"

#include <poll.h>

#include <algorithm>

#include "libcomm/os/host.hpp"

namespace comm::detail::tcp {
namespace {

using std::chrono::steady_clock;

constexpr std::size_t most_attempts = 4;
/// How long an address may be silent. The kernel repeats a lost request after a second.
constexpr duration patience = std::chrono::milliseconds{1500};

struct target {
  ip_port place;
  bool must_refuse = false;
};

/// Nothing while the socket is connecting; else 0 or the errno.
std::optional<int> outcome_of(int socket) {
  pollfd entry{socket, POLLOUT, 0};
  if (::poll(&entry, 1, 0) <= 0) return std::nullopt;
  int number = 0;
  socklen_t size = sizeof number;
  if (::getsockopt(socket, SOL_SOCKET, SO_ERROR, &number, &size) != 0) return errno;
  // A host refuses with a reset. A firewall's ICMP message gives the same errno, but also lands in the error queue.
  msghdr report{};
  if (number == ECONNREFUSED && ::recvmsg(socket, &report, MSG_ERRQUEUE | MSG_DONTWAIT) >= 0) return EHOSTUNREACH;
  return number;
}

bool has_no_route(int number) {
  return number == ENETUNREACH || number == EAFNOSUPPORT;
}

/// Asks in rounds, each of which tries every address.
class probe final : public death_probe {
public:
  /// `pid` is 0 unless it is certainly the worker's.
  probe(std::vector<target> targets, int pid) : targets_{std::move(targets)}, pid_{pid} {}

  finding poll() override {
    if (is_dead_) return finding::dead;
    const finding found = has_process_ended() ? finding::dead : advance();
    is_dead_ = found == finding::dead;
    if (found != finding::unknown) end_round();
    return found;
  }

private:
  struct attempt {
    descriptor socket;
    bool must_refuse;
    time_point deadline;
  };

  bool has_process_ended() {
    if (pid_ != 0 && !process_) {
      process_ = open_pidfd(pid_);
      if (!process_) return errno == ESRCH;
    }
    return process_ && has_ended(process_);
  }

  finding advance() {
    const time_point now = steady_clock::now();
    do {
      while (next_ < targets_.size() && attempts_.size() < most_attempts) start(targets_[next_++], now);
      for (attempt& each : attempts_) {
        const auto outcome = outcome_of(each.socket.get());
        if (outcome == 0) return finding::alive;
        if (!outcome && now < each.deadline) continue;
        is_in_doubt_ |= outcome == ECONNRESET || (each.must_refuse && outcome != ECONNREFUSED);
        each.socket.reset();
      }
      std::erase_if(attempts_, [](const attempt& each) { return !each.socket; });
    } while (next_ < targets_.size() && attempts_.size() < most_attempts);
    if (!attempts_.empty()) return finding::unknown;
    if (!is_in_doubt_) return finding::dead;
    end_round();
    // A stopped process whose backlog is full is silent.
    return process_ ? finding::alive : finding::unknown;
  }

  void start(const target& to, time_point now) {
    descriptor socket = start_connecting(to.place);
    if (!socket) {
      // An address that was not asked, for want of a descriptor say, might have accepted.
      const bool leads_nowhere = has_no_route(errno) || errno == EHOSTUNREACH;
      is_in_doubt_ |= errno != ECONNREFUSED && (to.must_refuse || !leads_nowhere);
      return;
    }
    // Neither kernel then keeps the connection in TIME_WAIT.
    reset_on_close(socket.get());
    attempts_.push_back({std::move(socket), to.must_refuse, now + patience});
  }

  void end_round() {
    attempts_.clear();
    next_ = 0;
    is_in_doubt_ = false;
  }

  std::vector<target> targets_;
  int pid_;
  descriptor process_;
  std::vector<attempt> attempts_;
  std::size_t next_ = 0;
  /// This round can no longer show that the worker is dead.
  bool is_in_doubt_ = false;
  bool is_dead_ = false;
};

}  // namespace

std::unique_ptr<death_probe> make_probe(const process_name& self, const interfaces& local,
                                        const listen_addresses& theirs) {
  if (theirs.process.host == self.host) {
    const int pid = self.can_watch(theirs.process) ? static_cast<int>(theirs.process.pid) : 0;
    return std::make_unique<probe>(std::vector<target>{{theirs.loopback, true}}, pid);
  }
  std::vector<target> targets;
  for (const ip_port& place : local.candidates(theirs.places))
    targets.push_back({place, local.is_in_own_subnet(place.address)});
  if (targets.empty()) return nullptr;
  if (!targets.front().must_refuse)
    for (target& each : targets) each.must_refuse = source_for(each.place) || !has_no_route(errno);
  if (std::ranges::none_of(targets, &target::must_refuse))
    for (target& each : targets) each.must_refuse = true;
  return std::make_unique<probe>(std::move(targets), 0);
}

}  // namespace comm::detail::tcp
