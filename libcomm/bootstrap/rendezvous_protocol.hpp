// The messages at a rendezvous address.
//
//   caller     listener           then
//   starting   founding rank 0    the two exchanges, or `errc::cancelled`, on which the caller dials again
//   starting   a member's gate    the gate sends `running_job`
//   member     founding rank 0    the member sends `running_job`
//   member     a member's gate    nothing
#pragma once

#include <map>

#include "libcomm/bootstrap/rank_info.hpp"
#include "libcomm/bootstrap/rendezvous.hpp"
#include "libcomm/tls/acceptor.hpp"

namespace comm::detail {

/// The request in the handshake. A starting process adds its `rank_info`.
struct rendezvous_claim {
  std::int32_t rank;
  /// 0 from a caller that takes no part in founding a job.
  std::int32_t size;
  std::int32_t is_member = 0;
};

/// A gate's reply in the handshake. That of a founding rank 0 is empty.
struct gate_reply {
  std::int64_t rank;
  /// Says which job and which process of that rank.
  proof identity;
};

/// What a process needs in order to ask the members to let it in.
struct running_job {
  secret_key key{};
  /// By rank. Empty for a rank that has no member.
  std::vector<bytes> records;
  /// Those that this process has heard of. They only serve to count a host's ranks, so a gap does little harm.
  std::map<int, rank_info> hosts;

  [[nodiscard]] bytes encode() const;
  /// Throws `comm::error` if the message is malformed.
  static running_job decode(const start_message& message);

  /// What the gate of the member with that rank replies.
  [[nodiscard]] gate_reply reply_of(int rank) const;
  [[nodiscard]] bool is_from_member(const gate_reply& reply) const;
};

tls::caller_terms caller_terms_for(const rendezvous_config& config, bytes request);
tls::acceptor::options listener_options_for(const rendezvous_config& config);
/// What every rank knows of its placement before it has met the others.
placement placement_for(const rendezvous_config& config);

}  // namespace comm::detail
