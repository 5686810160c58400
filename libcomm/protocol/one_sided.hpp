// Puts and gets: by remote memory where the route has it, and otherwise by frames.
//
//   read(id, offset, size) + region    answered by read_chunk frames, or by accessed(id, code) if it cannot be
//   write(id, offset, size) + region   followed by write_chunk frames, and answered by accessed(id, code)
//   accessed(id, cancelled)            from the initiator: it has given up
//   quiesce(region)                    from the owner: the region is withdrawn; answered by quiesced(region) once no
//                                      transfer can touch it
#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "libcomm/protocol/peer_port.hpp"

namespace comm::detail {

/// Memory that this worker has exposed. The worker owns it; its endpoints look into it for their peers.
struct exposed_region {
  std::span<std::byte> memory;
  region handle;
  std::shared_ptr<bool> open = std::make_shared<bool>(true);
};
using region_table = std::unordered_map<std::uint64_t, exposed_region>;

/// This worker's accesses to one peer's regions.
class access_initiator {
public:
  /// Bounds what the target has to remember.
  static constexpr std::size_t window = 64;

  explicit access_initiator(peer_port& port) : port_{port} {}

  /// A put, get, flush or fence.
  void submit(request_state& request);

  void on_quiesce(const control_head& head);
  void on_chunk(const chunk_head& head, bytes_view data);
  void on_accessed(const control_head& head);
  bool interrupt(const ticket& which, errc why);
  void fail(const status& reason);
  [[nodiscard]] bool idle() const noexcept { return waiting_.empty() && running_.empty(); }

private:
  struct running {
    request_state* request;
    bool by_memory = false;
    std::uint64_t transfer = 0;
    std::size_t received = 0;
    std::shared_ptr<bool> open;
    /// Why it ends, once the driver lets go of its memory.
    status failure;
  };
  using running_map = std::map<std::uint64_t, running>;

  void advance();
  void start(request_state& request);
  void start_by_frames(std::uint64_t id, running& access);
  void end(running_map::iterator at, status outcome);

  peer_port& port_;
  std::deque<request_state*> waiting_;
  running_map running_;
  /// Each waits for the accesses up to an id.
  std::deque<std::pair<std::uint64_t, request_state*>> flushes_;
  /// Withdrawn regions whose owner waits for our answer.
  std::vector<std::uint64_t> quiescing_;
  std::uint64_t last_id_ = 0;
};

/// One peer's accesses by frames to this worker's regions.
class access_target {
public:
  access_target(peer_port& port, const region_table& regions) : port_{port}, regions_{regions} {}

  void on_request(const control_head& head, byte_reader& rest);
  void on_chunk(const chunk_head& head, bytes_view data);
  void on_given_up(std::uint64_t id) { writes_.erase(id); }

private:
  struct writing {
    std::span<std::byte> rest;
    std::shared_ptr<bool> open;
  };

  peer_port& port_;
  const region_table& regions_;
  std::unordered_map<std::uint64_t, writing> writes_;
};

}  // namespace comm::detail
