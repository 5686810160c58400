#pragma once

#include <list>

#include "actors/mail/ref_tracker.hpp"
#include "actors/mail/room_grants.hpp"
#include "libcomm/protocol/bulk_sender.hpp"

namespace comm::detail {

/// Mail to one peer's actors: encoded at once, and sent against each receiver's own credit.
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
  /// Behind all the mail of that actor, which goes on overdraft.
  void send_down(caf::actor_id ended, const caf::error& reason);
  void ask_for_room(const caf::actor& receiver, caf::strong_actor_ptr asker);
  void flush(std::function<void()> done);
  void on_control(const control_head& head);
  /// Mail waits for that actor, or its credit is still to come back.
  [[nodiscard]] bool has_mail_for(caf::actor_id to) const;
  /// The receiver has ended, or nobody here has its handle.
  void forget(caf::actor_id to);
  void fail(const status& reason);

  [[nodiscard]] bool idle() const noexcept { return waiting_ == 0; }
  /// Messages that the peer is not known to have delivered.
  [[nodiscard]] std::size_t unconfirmed() const noexcept { return waiting_ + (transmitted_ - confirmed_); }
  /// Messages in the backlog that a flush waits for.
  [[nodiscard]] std::size_t awaited() const noexcept { return awaited_; }

private:
  // `send` is flattened; what is rare is kept out of it.

  struct mail_cover {
    mail_head head;
    caf::message_id id;
    worker_id third_party = 0;
    std::size_t cost = 0;

    [[nodiscard]] actor_name sender() const noexcept { return {third_party, head.from}; }
    [[nodiscard]] std::size_t size() const noexcept { return cost - mail_cost(0); }
  };

  struct waiting_mail {
    mail_cover cover;
    std::uint64_t number;
    bytes body;
    std::vector<attachment> attachments;
    /// Keeps alive the attachments that lie in the message.
    std::shared_ptr<const void> keeper;
    caf::strong_actor_ptr sender;
    /// The actors that its values name.
    std::vector<caf::strong_actor_ptr> handles;
  };

  struct destination {
    std::size_t in_flight = 0;
    std::list<waiting_mail> backlog;
    std::size_t backlog_bytes = 0;
    std::size_t urgent_waiting = 0;
    /// Senders whose mail has failed, and who have not asked for room since.
    std::set<caf::actor_id> overloaded;
    std::vector<std::pair<caf::actor, caf::strong_actor_ptr>> askers;
    room_grants grants;
    /// While it has a backlog.
    std::optional<shown_wait> stalled;
  };

  /// The sender's worker and id, the receiver, and the number of a message in the backlog.
  using backlog_key = std::tuple<worker_id, caf::actor_id, caf::actor_id, std::uint64_t>;

  static backlog_key key_of(const waiting_mail& item) noexcept {
    return {item.cover.third_party, item.cover.head.from, item.cover.head.to, item.number};
  }
  destination* find_destination(const proxy& to);
  [[gnu::noinline]] destination* look_up_destination(const proxy& to);
  void encode(mail_cover& cover, const caf::mailbox_element& element, encoder& out);
  [[gnu::noinline]] void wrap_large(mail_cover& cover, encoder& out);
  [[gnu::noinline]] void identify_sender(mail_cover& cover, const caf::actor_control_block& sender) const;
  std::uint32_t signature_for(const compat::content& values);
  [[gnu::noinline]] std::uint32_t add_signature(const compat::content& values);
  [[nodiscard]] bool admits(const destination& target, std::size_t cost, std::size_t budget) const noexcept;
  [[nodiscard]] bool may_go_now(destination& target, const mail_cover& cover);
  [[gnu::noinline]] status check_overload(destination& target, const mail_cover& cover,
                                          const caf::mailbox_element& element);
  void pin(const caf::strong_actor_ptr& sender, const std::vector<caf::strong_actor_ptr>& handles);
  void note_request(const mail_cover& cover);
  [[gnu::noinline]] void send_or_keep(destination& target, const mail_cover& cover, encoder& out,
                                      caf::mailbox_element_ptr element);
  [[gnu::noinline]] void transmit_with_extras(mail_cover cover, bytes_view body,
                                              const std::vector<attachment>& attachments,
                                              const std::shared_ptr<const void>& keeper);
  void transmit(destination& target, const mail_cover& cover, bytes_view body,
                const std::vector<attachment>& attachments, const std::shared_ptr<const void>& keeper);
  void release(destination& target, std::list<waiting_mail>::iterator at);
  /// Sends that sender's waiting mail to `only`, or to any receiver if that is 0.
  void release_from(actor_name sender, caf::actor_id only);
  void drain(destination& target);
  void note_left(const waiting_mail& item);
  void send_mark();
  [[gnu::noinline]] void refuse(proxy& to, const caf::mailbox_element& element, const status& reason);
  void abandon(destination& target, const caf::error& reason);

  peer_port& port_;
  bulk_sender& bulk_;
  peer_meter meter_;
  actor_directory& directory_;
  const settings& config_;
  ref_tracker& refs_;
  int peer_;
  std::size_t budget_ = 0;
  status failure_;
  std::unordered_map<caf::actor_id, destination> destinations_;
  std::pair<caf::actor_id, destination*> last_destination_{};
  std::map<backlog_key, std::list<waiting_mail>::iterator> backlog_by_sender_;
  /// Each sender with each destination that has it among its `overloaded`. The peer may not hold the sender, so its
  /// end is watched here.
  std::map<std::pair<caf::actor_id, caf::actor_id>, exit_watch> overloads_;
  std::vector<signature> signatures_;
  std::size_t signature_bytes_ = 0;
  std::size_t last_signature_ = 0;
  byte_writer head_;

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

}  // namespace comm::detail
