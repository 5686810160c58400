#pragma once

#include <atomic>

#include "libcomm/peer_map.hpp"
#include "transports/ofi/frames.hpp"
#include "transports/ofi/transfers.hpp"

namespace comm::detail::ofi {

/// Starts, checks and ends the link with each peer, over a TCP control link. That proves the key and notices death,
/// neither of which libfabric does. Where the fabric does not lead to a peer, it may carry the frames too.
///
/// How a session opens or falls back is in sessions_opening.cpp.
class sessions final : driver_events, driver_host {
public:
  struct parts {
    fabric_endpoint& port;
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
  [[nodiscard]] std::unique_ptr<death_probe> make_probe(const worker_address& peer);
  void connect(int peer, const worker_address& address);
  send_result try_send(int peer, bytes_view head, bytes_view body);
  void start(const remote_memory::transfer& work, transfer_engine::direction way);
  void close(int peer);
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
  /// Those that wait for the control link leave in this order.
  enum class control_kind : std::uint8_t {
    hello,         ///< the provider, the fabric address and the credentials
    client_hello,  ///< the first flight of TLS
    server_hello,  ///< and the second
    probed,        ///< the probe has come
    ping,
    pong,       ///< how many frames have come
    goodbye,    ///< how many frames were sent
    fall_back,  ///< all that follows on the control link is frames
  };

  enum class path : std::uint8_t { undecided, fabric, control };

  struct session {
    explicit session(frame_exchange::stream& frames) : stream{frames} {}

    frame_exchange::stream& stream;
    std::set<control_kind> queued_control{control_kind::hello};
    path way = path::undecided;
    bool closing = false;

    bool greeted = false;
    bytes client_hello;
    bytes server_hello;
    bool said_probed = false;
    bool heard_probed = false;
    bool heard_fall_back = false;

    /// A ping is due or unanswered.
    bool is_checking = false;
    time_point next_ping{};
    /// The frames that the peer has had and the pieces of transfers that have ended, at the last pong.
    std::pair<std::uint32_t, std::uint64_t> progress;
    int pongs_without_progress = 0;

    /// From its goodbye: how many frames it has sent.
    std::optional<std::uint32_t> last_count;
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
  void on_drained(int peer) override;
  void on_closed(int peer, status reason) override;
  void on_transferred(std::uint64_t /*transfer*/, status /*outcome*/) override {}

  // Opening
  [[nodiscard]] status check_provider(const std::string& theirs) const;
  void put_hello(byte_writer& out, const session& with) const;
  void on_hello(session& with, byte_reader& in);
  void on_tls_flight(session& with, control_kind which, byte_reader& in);
  void on_fall_back(session& with);
  void advance_opening(session& with);
  /// Falls back if that is allowed, and otherwise ends the session.
  void give_up_fabric(session& with, const status& reason);
  void warn_of_fallback(const status& reason) const;

  // Checking that the fabric makes progress
  void schedule_ping(session& with, duration delay);
  void check_soon(session& with);
  void send_due_pings();
  void on_pong(session& with, std::uint32_t received);

  session& mark_pending(int peer);
  [[nodiscard]] bool reports(const session& with) const noexcept { return !with.closing && !muted_; }
  void on_control(session& with, byte_reader& in);
  void mark_lost(session& with, status reason);
  [[nodiscard]] bytes compose(const session& with, control_kind what) const;
  void send_queued_control(session& with);
  /// Gives the reason if the session is over.
  status advance(session& with, bool queue_was_empty);
  void end(int peer, const status& reason);

  driver_context context_;
  parts parts_;
  /// The provider and its address format, which peers must share.
  std::string provider_;
  std::set<int> control_fds_;
  std::unique_ptr<driver> control_;
  peer_map<session> sessions_;
  /// Sessions that `poll` must advance: they are ending, or have an unhandled event.
  std::set<int> pending_;
  std::set<std::pair<time_point, int>> pings_;
  unsigned polls_until_clock_ = 0;
  mutable std::atomic<bool> has_fallen_back_{false};
  bool needs_poll_ = false;
  bool muted_ = false;
};

}  // namespace comm::detail::ofi
