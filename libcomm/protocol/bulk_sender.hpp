#pragma once

#include <map>

#include "libcomm/protocol/peer_port.hpp"

namespace comm::detail {

/// The sending half of rendezvous: data on offer to one peer, until that says `taken`.
///
///   want(id, offset, size)       stream that part
///   help(id, offset, size, key)  write that part into the peer's memory, and answer helped(id, code)
///   taken(id, code)              the peer is done with it
class bulk_sender {
public:
  static constexpr std::size_t segment_slots = 16;

  explicit bulk_sender(peer_port& port) : port_{port} {}

  /// Offers the request's memory, and finishes the request when it is taken.
  bulk_ref offer(request_state& request);
  bulk_ref offer(const buffer& data);
  /// Offers bytes that `keeper` keeps alive.
  bulk_ref offer(bytes_view data, std::shared_ptr<const void> keeper);
  /// Call once the frame that carries the references has been sent.
  void announced() {
    if (pinned_slots_ != 0) trim_segments();
  }

  void on_frame(const control_head& head, byte_reader& rest);
  /// For a request that is `wait_stage::offered`. With `memory_recalled` it goes on, from its new memory.
  void interrupt(request_state& request, errc why);
  void fail(const status& reason);
  [[nodiscard]] bool idle() const noexcept { return offers_.empty(); }

private:
  struct offered {
    bytes_view data;
    std::optional<remote_key> key;
    request_state* request = nullptr;
    std::shared_ptr<const void> keeper;
    std::shared_ptr<bool> open;
    /// The part that the peer has last asked for.
    std::size_t wanted_from = 0;
    std::size_t wanted_size = 0;
    /// Held while puts may read the memory from which the data has moved.
    recall_token recall;
    /// Puts that still read the data.
    int helping = 0;
    /// Set once the data is off offer.
    std::optional<status> outcome;
    bool taken = false;
  };
  using offer_map = std::map<std::uint64_t, offered>;

  [[nodiscard]] bool can_share(const buffer& data) const noexcept;
  bulk_ref share(const buffer& data);
  void trim_segments();
  [[nodiscard]] status outcome_of(errc answer) const;
  bulk_ref publish(offered entry);
  void stream_wanted(offer_map::iterator at);
  void move_data(offer_map::iterator at);
  void help(const control_head& head, const remote_key& key, offered& entry);
  void close(offer_map::iterator at, const status& outcome);
  void settle(offer_map::iterator at);

  peer_port& port_;
  offer_map offers_;
  std::uint64_t last_id_ = 0;
  /// The segments that the peer keeps mapped.
  std::array<std::uint64_t, segment_slots> slots_{};
  std::array<std::size_t, segment_slots> slot_bytes_{};
  std::size_t next_slot_ = 0;
  /// Those that the frame being built names.
  std::uint32_t pinned_slots_ = 0;
};

}  // namespace comm::detail
