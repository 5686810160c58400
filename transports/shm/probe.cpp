#include "transports/shm/probe.hpp"

#include "libcomm/os/host.hpp"
#include "transports/shm/control_socket.hpp"

namespace comm::detail::shm {
namespace {

class probe final : public death_probe {
public:
  explicit probe(worker_id peer) : peer_{peer} {}

  finding poll() override {
    if (last_ != finding::dead) last_ = ask();
    return last_;
  }

private:
  finding ask() try {
    // The worker drops a caller that hangs up before its hello, without a word.
    const descriptor socket = dial(peer_);
    // A forked child may hold the listener, but the kernel names the process that made it.
    if (const int pid = socket && !process_ ? own_user_pid(socket.get()).value_or(0) : 0; pid != 0) {
      process_ = open_pidfd(pid);
      if (!process_ && errno == ESRCH) return finding::dead;
    }
    return process_ && has_ended(process_) ? finding::dead : finding::alive;
  } catch (const error& problem) {
    return problem.code() == errc::peer_lost ? finding::dead : finding::unknown;
  }

  worker_id peer_;
  descriptor process_;
  finding last_ = finding::unknown;
};

}  // namespace

std::unique_ptr<death_probe> make_probe(worker_id peer) {
  return std::make_unique<probe>(peer);
}

}  // namespace comm::detail::shm
