// protocol.hpp explains the guard words and the labels on the fences.
#include "transports/cma/cma.hpp"

#include <sys/uio.h>

#include <boost/intrusive/list.hpp>
#include <unordered_map>

#include "libcomm/os/fence.hpp"
#include "libcomm/os/host.hpp"
#include "libcomm/os/ptracer.hpp"
#include "libcomm/peer_map.hpp"
#include "transports/cma/registrar.hpp"

namespace comm::detail {
namespace {

using namespace cma;

constexpr std::size_t bytes_per_poll = std::size_t{512} << 10;
/// After this much a transfer lets the next one go first.
constexpr std::size_t quantum = std::size_t{16} << 20;

/// Where this holds, one system call can read both the data and its guard.
#ifdef __x86_64__
constexpr bool loads_stay_in_order = true;
#else
constexpr bool loads_stay_in_order = false;
#endif

status failure_of(int number) {
  if (number == ESRCH) return {errc::peer_lost, "its process, or that one's main thread, has ended"};
  if (number == EPERM || number == ENOSYS || number == EACCES)
    return {errc::refused,
            "the kernel denies access to its memory (another user or user namespace, a process that is not "
            "dumpable, Yama's ptrace_scope, or seccomp)"};
  return system_failure("reach its memory", number);
}

/// A job leaves its lists when it is destroyed.
using job_hook = boost::intrusive::list_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

struct job {
  remote_memory::transfer work;
  process_address at;
  bool writes;
  std::size_t moved = 0;
  job_hook in_queue;
  job_hook in_process;
};

template <job_hook job::*Hook>
using job_list = boost::intrusive::list<job, boost::intrusive::member_hook<job, job_hook, Hook>,
                                        boost::intrusive::constant_time_size<false>>;

struct process {
  process_address at;
  job_list<&job::in_process> jobs;
};

status peer_gone() {
  return {errc::peer_lost, "it is gone"};
}

class cma_driver final : public driver, remote_memory {
public:
  explicit cma_driver(const driver_context& context) : context_{context}, pid_namespace_{pid_namespace_id()} {
    status_block_.cookie = random_value<std::uint64_t>() | 1U;
    name_ptracer();
  }

  ~cma_driver() override { status_block_.cookie = 0; }

  [[nodiscard]] driver_traits describe() const override {
    return {.name = "cma",
            .latency = std::chrono::microseconds{1},
            .bytes_per_second = 10e9,
            .copies_by_cpu = true,
            .details = "process_vm_readv and process_vm_writev"};
  }

  [[nodiscard]] bytes address() const override {
    byte_writer out;
    out.put(process_address{::getpid(), pid_namespace_, address_of(&status_block_), status_block_.cookie});
    return out.take();
  }

  [[nodiscard]] status reach(const worker_address& peer) const override {
    if (peer.host != context_.self.host)
      return {errc::unreachable, "it is on another host or in another network namespace"};
    return {};
  }

  remote_memory* as_remote_memory() noexcept override { return this; }

  std::size_t poll() override {
    std::size_t done = failed_.size();
    for (auto& [id, reason] : std::exchange(failed_, {})) context_.events.on_transferred(id, std::move(reason));
    for (std::size_t budget = bytes_per_poll; !queue_.empty() && budget != 0; ++done) {
      job& next = queue_.front();
      const std::size_t size = std::min(next.work.local.size(), bytes_per_poll);
      budget -= std::min(budget, std::max<std::size_t>(size, 16 << 10));
      const status outcome = move_piece(next, size);
      if (!outcome.ok() || next.work.local.empty()) {
        const auto id = next.work.id;
        jobs_.erase(id);
        context_.events.on_transferred(id, outcome);
      } else if (next.moved >= quantum) {
        next.moved = 0;
        queue_.pop_front();
        queue_.push_back(next);
      }
    }
    return done;
  }

  bool arm() override { return queue_.empty() && failed_.empty(); }

private:
  static process_address process_of(const worker_address& peer) {
    return byte_reader{peer.find("cma")->data}.get<process_address>();
  }

  status attach(int peer, const worker_address& address) override {
    const process_address at = process_of(address);
    if (at.cookie == 0 || !std::in_range<pid_t>(at.pid)) return {errc::refused, "its address is damaged"};
    if (at.pid_namespace != pid_namespace_) return {errc::refused, "it is in another PID namespace"};
    processes_.try_emplace(peer).at = at;
    std::uint64_t cookie = 0;
    const int problem = peek(at, at.status_block, cookie);
    if (problem != 0 && problem != EFAULT) return failure_of(problem);
    if (cookie != at.cookie) return {errc::refused, "its pid names another process here"};
    return {};
  }

  void detach(int peer) override {
    process* gone = processes_.find(peer);
    if (gone == nullptr) return;
    while (!gone->jobs.empty()) fail(gone->jobs.front().work.id, peer_gone());
    processes_.erase(peer);
  }

  std::unique_ptr<memory_registrar> make_registrar(int peer) override {
    const process* writer = processes_.find(peer);
    return cma::make_registrar(writer != nullptr ? std::optional{writer->at} : std::nullopt);
  }

  void get(const transfer& work) override { start({.work = work, .writes = false}); }
  void put(const transfer& work) override { start({.work = work, .writes = true}); }

  void give_up(std::uint64_t id) override {
    if (jobs_.contains(id)) fail(id, {errc::cancelled, "it was given up"});
  }

  void start(const job& wanted) {
    process* other = processes_.find(wanted.work.peer);
    if (other == nullptr) return fail(wanted.work.id, peer_gone());
    const auto [entry, is_new] = jobs_.try_emplace(wanted.work.id, wanted);
    COMM_ASSERT(is_new);
    job& added = entry->second;
    added.at = other->at;
    other->jobs.push_back(added);
    queue_.push_back(added);
  }

  /// The next `poll` reports it.
  void fail(std::uint64_t id, status reason) {
    jobs_.erase(id);
    failed_.emplace_back(id, std::move(reason));
  }

  static status check_guard(const process_address& at, const exposure& target) {
    std::uint64_t number = 0;
    const int problem = peek(at, target.guard, number);
    if (problem != 0 && problem != EFAULT) return failure_of(problem);
    return number == target.number ? status{} : status{errc::withdrawn, "the memory has been withdrawn"};
  }

  static status read_piece(const process_address& at, const exposure& source, const transfer& work, std::size_t size) {
    std::uint64_t number = 0;
    const std::array<iovec, 2> here{{{work.local.data(), size}, {&number, sizeof number}}};
    const std::array<iovec, 2> there{remote(source.memory + work.offset, size), remote(source.guard, sizeof number)};
    const ssize_t moved = ::process_vm_readv(static_cast<pid_t>(at.pid), here.data(), 2, there.data(), 2, 0);
    if (moved == static_cast<ssize_t>(size + sizeof number) && number == source.number) {
      if constexpr (loads_stay_in_order) return {};
      full_fence();  // [intact]
      return check_guard(at, source);
    }
    const int problem = moved < 0 ? errno : EFAULT;
    if (auto guard_state = check_guard(at, source); !guard_state.ok()) return guard_state;
    return failure_of(problem);
  }

  status write_piece(const process_address& at, const exposure& target, const transfer& work, std::size_t size) {
    status_block_.writing.store(target.number, std::memory_order_relaxed);
    full_fence();  // [reclaim]
    status outcome = check_guard(at, target);
    if (outcome.ok()) {
      const iovec here{work.local.data(), size};
      const iovec there = remote(target.memory + work.offset, size);
      const ssize_t moved = ::process_vm_writev(static_cast<pid_t>(at.pid), &here, 1, &there, 1, 0);
      if (moved != static_cast<ssize_t>(size)) outcome = failure_of(moved < 0 ? errno : EFAULT);
    }
    status_block_.writing.store(0, std::memory_order_release);  // [left]
    return outcome;
  }

  status move_piece(job& next, std::size_t size) {
    const auto place = std::bit_cast<exposure>(next.work.key);
    // A cleared or unreadable guard reads as 0, and would match this key.
    if (place.number == 0) return {errc::protocol_error, "the key to its memory is damaged"};
    status outcome =
        next.writes ? write_piece(next.at, place, next.work, size) : read_piece(next.at, place, next.work, size);
    next.work.local = next.work.local.subspan(size);
    next.work.offset += size;
    next.moved += size;
    return outcome;
  }

  driver_context context_;
  std::uint64_t pid_namespace_;
  status_block status_block_{};
  peer_map<process> processes_;
  /// By transfer id.
  std::unordered_map<std::uint64_t, job> jobs_;
  job_list<&job::in_queue> queue_;
  std::vector<std::pair<std::uint64_t, status>> failed_;
};

}  // namespace

std::unique_ptr<driver> make_cma_driver(const driver_context& context) {
  return std::make_unique<cma_driver>(context);
}

driver_entry cma_driver_entry() {
  return {.name = "cma",
          .order = 20,
          .has_memory = true,
          .default_use = [](const driver_situation&) { return driver_use::yes; },
          .make = make_cma_driver};
}

}  // namespace comm::detail
