#pragma once

#include <optional>
#include <string>
#include <vector>

#include <comm/settings.hpp>

#include "libcomm/key.hpp"

namespace comm::detail {

/// Raised with every change to an address, a handshake or a frame.
inline constexpr std::uint32_t wire_version = 4;

/// The error for a peer that speaks `theirs`.
status wire_mismatch(std::uint32_t theirs);

/// Names one worker. It is random and never 0, so a restarted process is never taken for the old one.
using worker_id = std::uint64_t;

/// All that a peer needs to reach a worker.
struct worker_address {
  /// One driver's share of the address.
  struct part {
    std::string driver;
    /// The owner's estimate. Both sides rank links by the sum of theirs, so that they pick the same one.
    duration latency{};
    bytes data;
  };

  worker_id id = 0;
  std::uint64_t host = 0;
  std::uint64_t tag_budget = 0;
  std::uint64_t mail_budget = 0;
  /// Admits its holder to this worker alone. Members of the worker's job use the job's key instead.
  std::optional<secret_key> guest_key;
  std::vector<part> parts;

  [[nodiscard]] const part* find(std::string_view driver) const noexcept;
  [[nodiscard]] bytes encode() const;
  /// Throws `comm::error` on damage and on another wire version.
  static worker_address decode(bytes_view data);
};

/// Which key a connection is made with. The side that connects says so; both sides then prove that key.
enum class key_kind : std::uint8_t { job, guest };

/// Who a worker is, and the keys that it accepts.
struct identity {
  worker_id id = 0;
  std::uint64_t host = 0;
  secret_key job_key{};

  /// A new worker on this host.
  static identity make(const secret_key& job_key);

  /// The guest key of any worker of this job.
  [[nodiscard]] secret_key guest_key_of(worker_id member) const;
  [[nodiscard]] secret_key key_to_accept(key_kind kind) const {
    return kind == key_kind::job ? job_key : guest_key_of(id);
  }
  [[nodiscard]] static key_kind kind_to_reach(const worker_address& peer) noexcept {
    return peer.guest_key ? key_kind::guest : key_kind::job;
  }
  [[nodiscard]] secret_key key_to_reach(const worker_address& peer) const { return peer.guest_key.value_or(job_key); }
};

}  // namespace comm::detail
