#pragma once

#include <deque>

#include "actors/mail/mail_backlog.hpp"
#include "actors/mail/ref_tracker.hpp"
#include "libcomm/protocol/bulk_sender.hpp"

namespace comm::detail {

/// Mail to one peer's actors: encoded at once, and sent against each receiver's own credit.
///
/// Sending is in mail_sender.cpp, waiting for credit in mail_sender_backlog.cpp, and what happens when no credit comes
/// in mail_sender_probes.cpp.
class mail_sender {
public:
  mail_sender(peer_port& port, bulk_sender& bulk, const peer_meter& meter, actor_directory& directory,
              ref_tracker& refs, int peer)
      : port_{port},
        bulk_{bulk},
        meter_{meter},
        directory_{directory},
        config_{directory.env().config},
        refs_{refs},
        peer_{peer} {}

  /// Mail waits until the peer's budget is known.
  void open(std::size_t budget);
  void send(proxy& to, caf::mailbox_element_ptr&& element);
  void send(const msg::send_packed& mail);
  /// Behind all the mail of that actor.
  void send_down(caf::actor_id ended, const caf::error& reason);
  void ask_for_room(const caf::actor& receiver, caf::strong_actor_ptr asker);
  void flush(std::function<void()> done);
  void on_control(const control_head& head);
  /// Another backlog's receiver is held by the backlog for `probe.id`.
  void pass_probe_on(control_head probe);
  /// Mail waits for that actor, or its credit is still to come back.
  [[nodiscard]] bool has_mail_for(caf::actor_id to) const;
  /// The receiver has ended, or nobody here has its handle.
  void forget(caf::actor_id to);
  void fail(const status& reason);

  [[nodiscard]] bool idle() const noexcept { return waiting_ == 0; }
  [[nodiscard]] std::size_t waiting() const noexcept { return waiting_; }
  [[nodiscard]] std::uint64_t transmitted() const noexcept { return transmitted_; }
  /// Messages that the peer is not known to have delivered.
  [[nodiscard]] std::size_t unconfirmed() const noexcept { return waiting_ + (transmitted_ - confirmed_); }
  /// Messages in the backlog that a flush waits for.
  [[nodiscard]] std::size_t awaited() const noexcept { return awaited_; }

private:
  // `send` is flattened; what is rare is kept out of it.

  /// What a destination has while mail or producers wait for its credit.
  struct stall {
    stall(telemetry& view, int peer, caf::actor_id to, time_point now)
        : backlog{to}, shown{view, wait_kind::mail, peer, to}, last_progress{now}, last_relief{now} {}

    mail_backlog backlog;
    std::size_t urgent_waiting = 0;
    /// The senders with a response in the backlog, which go first, and those whose `down` waits behind it.
    std::set<sender_key> responders;
    std::set<sender_key> ended;
    std::vector<std::pair<caf::actor, caf::strong_actor_ptr>> askers;
    shown_wait shown;

    /// How much more the backlog may take before senders are held again; 0 while they are.
    std::size_t allowance = 0;
    bool is_holding = false;
    /// Names this backlog in its probes.
    std::uint64_t serial = 0;
    /// Only the latest of its timers counts.
    std::uint64_t timer = 0;
    duration interval{};
    bool has_had_credit = false;
    /// What was in flight when the open probe was sent.
    std::optional<std::size_t> probed_at;
    std::size_t last_queued = 0;
    bool receiver_awaits_us = false;
    bool has_warned = false;
    time_point last_progress;
    time_point last_relief;
    time_point last_overdraft;
  };

  struct destination {
    caf::actor_id id = 0;
    std::size_t in_flight = 0;
    std::unique_ptr<stall> stalled{};

    [[nodiscard]] bool has_backlog() const noexcept { return stalled && !stalled->backlog.empty(); }
  };

  // Sending
  destination* find_destination(const proxy& to);
  [[gnu::noinline]] destination* look_up_destination(const proxy& to);
  [[gnu::noinline]] void send_run(proxy& to, destination& target, caf::mailbox_element_ptr run);
  /// False if its messages have to go one by one.
  bool encode_run(outgoing_cover& cover, caf::mailbox_element& run, encoder& out);
  void encode(outgoing_cover& cover, const caf::mailbox_element& element, encoder& out);
  [[gnu::noinline]] void send_rarely(destination& target, const msg::send_packed& mail);
  /// Notes the sender, which may be null, and the cost of what `out` has.
  void complete(outgoing_cover& cover, const caf::actor_control_block* sender, encoder& out);
  [[gnu::noinline]] void wrap_large(outgoing_cover& cover, encoder& out);
  [[gnu::noinline]] void identify_sender(outgoing_cover& cover, const caf::actor_control_block& sender) const;
  std::uint32_t signature_for(const compat::content& values);
  [[gnu::noinline]] std::uint32_t add_signature(const compat::content& values);
  void pin(const caf::strong_actor_ptr& sender, const std::vector<caf::strong_actor_ptr>& handles);
  void note_request(const outgoing_cover& cover);
  [[gnu::noinline]] void transmit_with_extras(outgoing_cover cover, bytes_view body, const mail_extras* extras);
  void transmit(destination& target, const outgoing_cover& cover, bytes_view body, const mail_extras* extras);
  void transmit_down(caf::actor_id ended, const caf::error& reason);
  [[gnu::noinline]] void refuse(proxy& to, const caf::mailbox_element& element, const status& reason);
  [[gnu::noinline]] void drop(const caf::mailbox_element& element);

  // Credit and the backlog
  void set_in_flight(destination& target, std::size_t amount) noexcept;
  [[nodiscard]] std::size_t window() const noexcept;
  [[nodiscard]] bool admits(const destination& target, std::size_t cost) const noexcept;
  /// True only in the common case, which needs no closer look.
  [[nodiscard]] bool has_ample_credit(const destination& target, std::size_t cost) const noexcept {
    return !target.stalled && target.in_flight + cost <= budget_ && total_in_flight_ <= total_budget_ / 2;
  }
  [[nodiscard]] bool may_go_now(destination& target, const outgoing_cover& cover);
  [[gnu::noinline]] void send_or_keep(destination& target, const outgoing_cover& cover, encoder& out,
                                      caf::mailbox_element_ptr element);
  void send_or_keep(destination& target, const outgoing_cover& cover, bytes_view body,
                    const caf::strong_actor_ptr& sender, mail_extras extras);
  void keep(destination& target, const outgoing_cover& cover, bytes_view body, const caf::strong_actor_ptr& sender,
            mail_extras extras);
  stall& stall_of(destination& target);
  /// Sends that sender's first message.
  void release(destination& target, sender_key sender);
  void take_out(destination& target, const mail_backlog::entry& first);
  void drain(destination& target);
  void grant_room(const stall& waiting);
  /// Gives the room for each of so many producers.
  std::size_t promise(std::size_t producers);
  void on_credit(const control_head& head);
  void send_mark();
  void abandon(destination& target, const caf::error& reason);

  // Probes
  [[nodiscard]] receiver_key key_of(const destination& target) const noexcept { return {peer_, target.id}; }
  destination* find_stalled(caf::actor_id id);
  void set_holding(destination& target, bool holds);
  void probe_soon(destination& target, duration delay);
  void on_probe_timer(destination& target);
  void on_receiver_state(const control_head& head);
  void overdraw(destination& target, bool is_blocking);
  void relieve(destination& target);
  void overflow(const destination& target, const caf::strong_actor_ptr& sender);

  peer_port& port_;
  bulk_sender& bulk_;
  peer_meter meter_;
  actor_directory& directory_;
  const settings& config_;
  ref_tracker& refs_;
  int peer_;
  /// For one receiver, and for all of them. What one has in flight beyond its budget does not count for all.
  std::size_t budget_ = 0;
  std::size_t total_budget_ = 0;
  std::size_t total_in_flight_ = 0;
  status failure_;
  std::unordered_map<caf::actor_id, destination> destinations_;
  std::pair<caf::actor_id, destination*> last_destination_{};
  std::vector<signature> signatures_;
  std::size_t signature_bytes_ = 0;
  std::size_t last_signature_ = 0;
  byte_writer head_;

  /// Each local sender with each receiver that it has mail waiting for.
  std::set<std::pair<caf::actor_id, caf::actor_id>> lanes_;
  std::map<caf::actor_id, caf::error> waiting_downs_;
  /// Receivers that wait for the total budget, and have no credit of their own to come.
  std::deque<caf::actor_id> starved_;
  /// Room that producers were given lately, and have not used.
  std::size_t promised_ = 0;
  time_point promised_at_;
  std::uint64_t last_timer_ = 0;
  time_point last_trickle_;

  std::size_t waiting_ = 0;
  std::uint64_t last_number_ = 0;
  std::uint64_t transmitted_ = 0;
  std::uint64_t confirmed_ = 0;
  // A flush waits for the messages up to `flush_number_`, and then for the answer to its mark.
  std::function<void()> on_flushed_;
  std::uint64_t flush_number_ = 0;
  std::size_t awaited_ = 0;
  std::optional<std::uint64_t> mark_;
};

inline void mail_sender::set_in_flight(destination& target, std::size_t amount) noexcept {
  total_in_flight_ += std::min(amount, budget_) - std::min(target.in_flight, budget_);
  meter_.row().mail_credit_used = target.in_flight = amount;
}

}  // namespace comm::detail
