#pragma once

#include "libcomm/peer_map.hpp"
#include "transports/ofi/frames.hpp"
#include "transports/ofi/transfers.hpp"

namespace comm::detail::ofi {

/// Starts and ends the link with each peer, over a TCP control link. That proves the key and notices death, neither
/// of which libfabric does.
class sessions final : driver_events, driver_host {
public:
  struct parts {
    fabric& network;
    frame_exchange& frames;
    transfer_engine& transfers;
    remote_place guards;
  };

  sessions(const driver_context& context, const parts& served);
  sessions(const sessions&) = delete;
  sessions& operator=(const sessions&) = delete;
  ~sessions() { control_.reset(); }

  [[nodiscard]] bytes address() const;
  [[nodiscard]] status reach(const worker_address& peer) const;
  void connect(int peer, const worker_address& address);
  void close(int peer);
  /// Whether the peer has a session that this side has not closed.
  [[nodiscard]] bool is_open(int peer) const noexcept {
    const session* with = sessions_.find(peer);
    return with != nullptr && !with->closing;
  }
  [[nodiscard]] bool has_session(int peer) const noexcept { return sessions_.find(peer) != nullptr; }
  [[nodiscard]] bool empty() const noexcept { return sessions_.empty(); }

  /// Call it after reading the completion queue, and say whether that was empty.
  std::size_t poll(bool queue_was_empty);
  void on_ready(int fd, std::uint32_t events) { control_->on_ready(fd, events); }
  bool arm();

  /// Reports nothing from now on, and admits nobody.
  void mute();
  /// Polls the control link's descriptors. The loop no longer does that while the driver is destroyed.
  void await_control(std::chrono::milliseconds limit);
  /// Whether a living peer has frames that the provider has not sent.
  [[nodiscard]] bool has_unsent() const;
  /// Whether a peer that was closed has yet to confirm that it has all frames.
  [[nodiscard]] bool has_unconfirmed() const;

private:
  enum class control_kind : std::uint8_t { hello, ping, pong, goodbye };

  struct session {
    std::set<control_kind> queued_control{control_kind::hello};
    bool greeted = false;
    bool closing = false;
    /// From its goodbye: how many frames it has sent.
    std::optional<std::uint32_t> last_count;
    /// While the fabric has not carried the first frame.
    time_point next_ping = time_point::max();
    int pongs = 0;
    /// Why it ends, once no frame has come until `drain_deadline`.
    status loss;
    time_point drain_deadline = time_point::max();
    std::uint32_t received_then = 0;
  };

  void watch(int fd, std::uint32_t events) override;
  void unwatch(int fd) override;
  void poll_at(time_point when) override { context_.host.poll_at(when); }
  [[nodiscard]] time_point now() const override { return context_.host.now(); }

  int admit(worker_id id) override;
  void on_frame(int peer, bytes_view frame) override;
  void on_descriptor(int /*peer*/, bytes_view /*frame*/, descriptor /*fd*/) override {}
  void on_drained(int peer) override { mark_pending(peer); }
  void on_closed(int peer, status reason) override;
  void on_transferred(std::uint64_t /*transfer*/, status /*outcome*/) override {}

  session& mark_pending(int peer);
  void on_hello(int peer, session& with, byte_reader& in);
  void mark_lost(int peer, status reason);
  [[nodiscard]] bytes compose(int peer, control_kind what) const;
  void send_queued_control(int peer, session& with);
  void check_opening(int peer, session& with);
  /// Gives the reason if the session is over.
  status advance(int peer, session& with, bool queue_was_empty);
  void end(int peer, const status& reason);

  driver_context context_;
  parts parts_;
  /// The provider and its address format, which peers must share.
  std::string provider_;
  std::set<int> control_fds_;
  std::unique_ptr<driver> control_;
  peer_map<session> sessions_;
  /// Sessions that `poll` must advance: they have a deadline or an unhandled event.
  std::set<int> pending_;
  bool needs_poll_ = false;
  bool muted_ = false;
};

}  // namespace comm::detail::ofi
