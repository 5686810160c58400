#pragma once

#include <set>
#include <unordered_map>

#include "transports/ofi/fragments.hpp"

namespace comm::detail::ofi {

/// Given to a peer once it has proved its key. A fragment that does not start with one is dropped unread.
struct stream_credentials {
  std::uint64_t secret = 0;
  std::int32_t peer = 0;
};

/// Carries frames over the fabric, one to a fragment. They are numbered, because providers may complete receives
/// in another order. Number 0 is empty: it proves that the fabric leads to the peer.
class frame_exchange {
public:
  struct stream {
    stream_credentials given;
    stream_credentials held;
    destination to;
    /// Accepted, but refused by the provider for now. They leave in order.
    std::deque<fragment*> unposted;
    /// The send tokens in use: fragments that are unposted or uncompleted.
    std::size_t tokens = 0;
    std::uint32_t sent = 0;
    std::uint32_t received = 0;
    std::map<std::uint32_t, bytes> early;
    bool is_open = false;
    bool owed_drained = false;
    /// Nothing more is reported about it.
    bool muted = false;
    status failure;
  };

  frame_exchange(fabric& owner, driver_events& events);

  [[nodiscard]] std::size_t max_frame() const noexcept;
  /// Makes the peer's stream if it has none.
  stream& stream_of(int peer);
  void open(int peer, destination to, const stream_credentials& held);
  void forget(int peer);

  send_result try_send(int peer, bytes_view head, bytes_view body);
  void on_completion(fragment& used, const queue_entry& result);
  /// Offers the provider again what it had refused. Gives the number that it took.
  std::size_t retry();
  /// Whether anything waits for the provider.
  [[nodiscard]] bool is_busy() const noexcept { return tokens_ != 0 || !unposted_receives_.empty(); }
  /// Peers whose stream has failed since the last call.
  std::vector<int> take_failed() { return std::exchange(failed_, {}); }
  [[nodiscard]] bool has_failed() const noexcept { return !failed_.empty(); }

private:
  bool enqueue(stream& out, bytes_view head, bytes_view body);
  std::size_t post_sends(stream& out);
  std::size_t post_receives();
  void on_sent(fragment& used, int failure);
  void on_received(bytes_view data);
  void deliver(stream& in, bytes_view frame);
  void fail(stream& which, status cause);
  void drop_unposted(stream& out);

  fabric& fabric_;
  driver_events& events_;
  std::size_t fragment_size_;
  fragment_pool sends_;
  fragment_pool receives_;
  std::vector<fragment*> unposted_receives_;
  std::unordered_map<int, stream> streams_;
  std::set<int> backlogged_;
  std::vector<int> failed_;
  std::size_t tokens_ = 0;
};

}  // namespace comm::detail::ofi
