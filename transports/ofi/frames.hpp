#pragma once

#include <set>
#include <unordered_map>

#include "transports/ofi/fragments.hpp"
#include "transports/ofi/frame_cipher.hpp"

namespace comm::detail::ofi {

/// Given to a peer over the control link, for the frames that it sends.
struct stream_credentials {
  /// A fragment that does not start with this and `peer` is dropped unread, so that a stray one ends no link.
  std::uint64_t secret = 0;
  std::int64_t peer = 0;
  /// For TLS.
  secret_key key{};
};

/// Carries frames over the fabric, one to a fragment. They are numbered, because providers may complete receives
/// in another order. Number 0 is the probe: it carries nothing, and shows that the fabric leads to the peer.
class frame_exchange {
public:
  struct stream {
    int peer = -1;
    stream_credentials given;
    stream_credentials held;
    destination to;
    /// With encryption, from the peer's hello on.
    std::optional<frame_cipher> cipher;
    /// Accepted, but refused by the provider for now. They leave in order.
    std::deque<fragment*> unposted;
    /// The send tokens in use: fragments that are unposted or uncompleted.
    std::size_t tokens = 0;
    std::uint32_t sent = 0;
    std::uint32_t received = 0;
    std::map<std::uint32_t, bytes> early;
    bool has_probe = false;
    bool owed_drained = false;
    /// Nothing more is reported about it.
    bool muted = false;
    /// It neither sends nor receives any more.
    bool is_stopped = false;
    status failure;
  };

  frame_exchange(fabric_endpoint& port, const driver_context& context);

  [[nodiscard]] std::size_t max_frame() const noexcept;
  /// Makes the peer's stream if it has none.
  stream& stream_of(int peer);
  void send_probe(stream& out);
  void stop(stream& which);
  void forget(int peer);

  /// The peer has had the probe.
  send_result try_send(stream& out, bytes_view head, bytes_view body);
  void on_completion(fragment& used, const queue_entry& result);
  /// Offers the provider again what it had refused. Gives the number that it took.
  std::size_t retry();
  /// Whether anything waits for the provider.
  [[nodiscard]] bool is_busy() const noexcept { return tokens_ != 0 || !unposted_receives_.empty(); }
  /// Peers whose probe has come or whose stream has failed since the last call.
  std::vector<int> take_changed() { return std::exchange(changed_, {}); }
  [[nodiscard]] bool has_changed() const noexcept { return !changed_.empty(); }

private:
  bool enqueue(stream& out, bytes_view head, bytes_view body);
  void fill(fragment& next, stream& out, bytes_view head, bytes_view body);
  std::size_t post_sends(stream& out);
  std::size_t post_receives();
  void on_sent(fragment& used, int failure);
  void on_received(bytes_view data);
  void deliver(stream& in, bytes_view payload);
  void fail(stream& which, status cause);
  void drop_unposted(stream& out);

  fabric_endpoint& port_;
  driver_events& events_;
  bool encrypts_;
  std::size_t fragment_size_;
  fragment_pool sends_;
  fragment_pool receives_;
  /// Plain text stays out of registered memory, which a provider may open to the network.
  bytes outgoing_;
  bytes incoming_;
  std::vector<fragment*> unposted_receives_;
  std::unordered_map<int, stream> streams_;
  std::set<int> backlogged_;
  std::vector<int> changed_;
  std::size_t tokens_ = 0;
};

}  // namespace comm::detail::ofi
