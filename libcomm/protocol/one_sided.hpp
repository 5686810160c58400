// Puts and gets: through a mapping, by remote memory where the route has it, and otherwise by frames. Atomics take the
// first way or the last, so that a CPU of the owner's host does them all.
//
//   read(id, offset, size) + region    answered by read_chunk frames, or by accessed(id, code) if it cannot be
//   write(id, offset, size) + region   followed by write_chunk frames, and answered by accessed(id, code)
//   update(id, offset, size) + region  and two operands, for the atomic `small`; answered by accessed(id, code), with
//                                      the old value in its `offset`
//   region_key(region) + key           the owner's extra answer to a read or write whose `small` names a driver
//   accessed(id, cancelled)            from the initiator: it has given up
//   quiesce(region)                    from the owner: the region is withdrawn; answered by quiesced(region) once no
//                                      transfer can touch it
#pragma once

#include <map>
#include <unordered_map>

#include "libcomm/memory/buffer_access.hpp"
#include "libcomm/protocol/mapped_access.hpp"
#include "libcomm/protocol/peer_port.hpp"

namespace comm::detail {

/// This worker's accesses to one peer's regions.
class access_initiator {
public:
  /// Bounds what the target has to remember.
  static constexpr std::size_t window = 64;

  explicit access_initiator(peer_port& port) : port_{port} {}

  /// Accesses wait until the route is known.
  void open();
  /// A put, get, flush or fence.
  void submit(request_state& request);
  /// True if it is done. Otherwise it has had no effect on the region, and a request will tell why.
  bool try_at_once(const access_draft& draft) {
    const mapped_region* mapped = waiting_.empty() && may_map_ ? mappings_.find(draft.remote) : nullptr;
    const bytes_view local = draft.local();
    if (mapped == nullptr || local.size() > mapped_piece || draft.offset > mapped->memory.size() ||
        local.size() > mapped->memory.size() - draft.offset)
      return false;
    if (!draft.writes) return load_from(*mapped, draft.offset, for_reading(local));
    return draft.remote.writable() && store_to(*mapped, draft.offset, local);
  }

  void on_quiesce(const control_head& head);
  void on_chunk(const chunk_head& head, bytes_view data);
  void on_accessed(const control_head& head);
  void on_key(const control_head& head, byte_reader& rest);
  /// For a request that waits here.
  void interrupt(request_state& request, errc why);
  void fail(const status& reason);
  [[nodiscard]] bool idle() const noexcept { return waiting_.empty() && running_.empty(); }

private:
  /// The most that is copied through a mapping in one turn.
  static constexpr std::size_t mapped_piece = std::size_t{1} << 20;

  struct running {
    request_state* request;
    bool by_memory = false;
    bool by_mapping = false;
    std::uint64_t transfer = 0;
    std::size_t received = 0;
    std::shared_ptr<bool> open;
    /// Why it ends, once the driver lets go of its memory.
    status failure;
  };
  using running_map = std::map<std::uint64_t, running>;

  void advance();
  [[nodiscard]] const remote_key* key_for(const request_state& request) const;
  void start(request_state& request);
  /// Nothing while more is to be copied.
  std::optional<status> access_mapping(const mapped_region* mapped, request_state& request, std::size_t& done) const;
  void copy_next_piece(std::uint64_t id);
  void start_by_frames(std::uint64_t id, running& access, std::uint16_t wanted_key = 0);
  void end(running_map::iterator at, status outcome);

  peer_port& port_;
  bool is_open_ = false;
  bool may_map_ = false;
  region_mappings mappings_;
  request_list waiting_;
  std::size_t waiting_count_ = 0;
  running_map running_;
  /// Each waits for the accesses up to the id that is its key.
  request_list flushes_;
  /// By region: the keys that its handle had no room for.
  std::unordered_map<std::uint64_t, remote_key> fetched_keys_;
  /// Withdrawn regions whose owner waits for our answer.
  std::vector<std::uint64_t> quiescing_;
  std::uint64_t last_id_ = 0;
};

}  // namespace comm::detail
