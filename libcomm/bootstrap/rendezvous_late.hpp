// How a starting process finds out what listens at the rendezvous address, and its bootstrap if that is a running job.
#pragma once

#include "libcomm/bootstrap/rendezvous_gate.hpp"

namespace comm::detail {

/// How long a process that would otherwise fail at once looks for a running job.
inline constexpr std::chrono::seconds search_time{3};

/// At most one of `job` and `founder` is set.
struct call_result {
  std::optional<running_job> job{};
  /// To a rank 0 that waits for founders.
  std::optional<channel> founder{};
  /// Why there is no `job`.
  std::string why_not{};
  /// Something has answered that is neither.
  bool is_foreign = false;
};

/// Dials once. `size` is the one to claim. Throws `comm::error` if the listener has another key, version or encryption.
call_result call_rendezvous(const rendezvous_config& config, int size, deadline end);

/// Pauses between calls, longer each time.
class redial_timer {
public:
  /// False if `end` has come.
  bool wait(deadline end);

private:
  std::chrono::milliseconds pause_{5};
};

/// `listener` is null unless this process has the address.
std::unique_ptr<bootstrap> make_late_bootstrap(const rendezvous_config& config, running_job job,
                                               std::unique_ptr<tls::acceptor> listener = {});

}  // namespace comm::detail
