#pragma once

#include <map>
#include <set>

#include "libcomm/memory/segment.hpp"
#include "libcomm/protocol/bulk_sender.hpp"
#include "libcomm/protocol/method_chooser.hpp"

namespace comm::detail {

/// The receiving half of rendezvous: fetches what one peer offers, and answers each offer with one `taken`.
/// Where it can read the sender's memory it never depends on the sender: work that the sender leaves undone, being
/// busy or stopped, is taken back.
class bulk_receiver {
public:
  explicit bulk_receiver(peer_port& port) : port_{port} {}

  /// Checks a reference as it arrives, and gives the data itself if that is shared.
  buffer arrived(const bulk_ref& ref);
  /// Fills the request's memory and finishes it.
  void fetch(const bulk_ref& ref, request_state& request);
  void fetch(const bulk_ref& ref, std::span<std::byte> into, peer_port::transfer_done done);
  /// Answers an offer that needs no fetching.
  void dismiss(std::uint64_t id, errc code = errc::ok);

  void on_frame(const control_head& head);
  void on_chunk(const chunk_head& head, bytes_view data);
  void on_segment(const control_head& head, descriptor fd);
  /// For a request that is `wait_stage::fetching`.
  void interrupt(request_state& request, errc why);
  /// A fetch ends only once the peer cannot write its memory.
  void fail(const status& reason);
  /// After `fail`: stops waiting for a peer that is stuck in a write.
  void abandon();
  [[nodiscard]] bool idle() const noexcept { return fetches_.empty(); }

private:
  struct fetching {
    bulk_ref ref;
    std::span<std::byte> into;
    request_state* request = nullptr;
    peer_port::transfer_done done;
    bulk_method method = bulk_method::automatic;
    /// Its key in `waiting_`, or 0.
    std::uint64_t place = 0;
    time_point started;
    /// Bytes that nobody has delivered yet.
    std::size_t missing = 0;
    /// Gets that still write into the memory.
    int reading = 0;
    std::uint64_t last_read = 0;
    /// The part that the sender streams, and the part that it writes through `lent`.
    std::size_t stream_from = 0;
    std::size_t stream_to = 0;
    std::pair<std::size_t, std::size_t> stream_next;
    std::size_t lent_from = 0;
    std::optional<remote_key> lent;
    status failure;
  };
  using fetch_map = std::map<std::uint64_t, fetching>;

  void enqueue(fetching entry);
  [[nodiscard]] bool can_read(const fetching& entry) const noexcept;
  [[nodiscard]] bool can_take_back(const fetching& entry) const noexcept;
  [[nodiscard]] bool window_open() const noexcept;
  void start_waiting();
  void start(fetching& entry);
  void read(fetching& entry, std::size_t from, std::size_t to);
  void ask(fetching& entry, std::size_t from, std::size_t to);
  void on_helped(fetching& entry, errc outcome);
  void abort(fetch_map::iterator at, const status& reason);
  void settle(fetch_map::iterator at);
  void watch_sender(const fetching& entry);
  void check_sender();
  void take_back_work();

  peer_port& port_;
  fetch_map fetches_;
  /// The fetches that have not started, oldest first, and the offer of each.
  std::map<std::uint64_t, std::uint64_t> waiting_;
  std::uint64_t last_place_ = 0;
  /// The fetches for which the sender has work to do.
  std::set<std::uint64_t> watched_;
  std::size_t active_ = 0;
  std::size_t active_bytes_ = 0;
  method_chooser chooser_;
  time_point last_end_;
  bool watching_ = false;
  bool sender_worked_ = false;
  bool failed_ = false;
  std::array<std::shared_ptr<segment>, bulk_sender::segment_slots> segments_;
};

}  // namespace comm::detail
