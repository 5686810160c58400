// A member's gate in a job that started by rendezvous. One member listens at the address, and describes the job to each
// caller that proves the key.
#pragma once

#include "libcomm/bootstrap/rendezvous_protocol.hpp"

namespace comm::detail {

/// What a bootstrap gathers for its gate during the start.
struct gate_parts {
  rendezvous_config config;
  running_job job{};
  /// Null unless this process has the address. Callers wait in its backlog until the gate opens.
  std::unique_ptr<tls::acceptor> listener{};
  /// Where to dial. A gate must not block, so it cannot resolve the name itself. Not needed with a listener.
  std::vector<resolved_address> targets{};
};

/// Throws `comm::error`.
std::unique_ptr<join_gate> make_rendezvous_gate(gate_parts parts);

}  // namespace comm::detail
