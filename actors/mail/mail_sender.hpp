#pragma once

#include <list>
#include <unordered_set>

#include "actors/compat.hpp"
#include "actors/mail/mail_frames.hpp"
#include "actors/mail/room_grants.hpp"
#include "libcomm/protocol/bulk_sender.hpp"

namespace comm::detail {

class node;

/// Mail to one peer's actors: encoded at once, and sent against each receiver's own credit.
class mail_sender {
public:
  mail_sender(peer_port& port, bulk_sender& bulk, const peer_meter& meter, node& home, int peer)
      : port_{port}, bulk_{bulk}, meter_{meter}, node_{home}, peer_{peer} {}

  /// Mail waits until the peer's budget is known.
  void open(std::size_t budget);
  void send(caf::actor_id to, caf::mailbox_element_ptr element);
  /// Behind all the mail of that actor, which goes on overdraft.
  void send_down(caf::actor_id ended, const caf::error& reason);
  void ask_for_room(const caf::actor& receiver, caf::strong_actor_ptr asker);
  void flush(std::function<void()> done);
  void on_control(const control_head& head);
  /// The receiver has ended.
  void forget(caf::actor_id to);
  void fail(const status& reason);

  [[nodiscard]] bool idle() const noexcept { return waiting_ == 0; }
  /// Messages that the peer is not known to have delivered.
  [[nodiscard]] std::size_t unconfirmed() const noexcept { return waiting_ + (transmitted_ - confirmed_); }
  /// Messages in the backlog that a flush waits for.
  [[nodiscard]] std::size_t awaited() const noexcept { return awaited_; }

private:
  // `send` is flattened; what is rare is kept out of it.

  struct envelope {
    mail_head head;
    caf::message_id id;
    worker_id third_party = 0;
    std::size_t cost = 0;

    [[nodiscard]] actor_name sender() const noexcept { return {third_party, head.from}; }
    [[nodiscard]] std::size_t size() const noexcept { return cost - mail_cost(0); }
  };

  struct parcel {
    envelope cover;
    std::uint64_t number;
    bytes body;
    std::vector<attachment> attachments;
    /// Keeps alive the attachments that lie in the message.
    std::shared_ptr<const void> keeper;
    /// Set for a request, to answer it if it never goes.
    caf::strong_actor_ptr requester;
  };

  struct destination {
    std::size_t in_flight = 0;
    std::list<parcel> backlog;
    std::size_t backlog_bytes = 0;
    std::size_t urgent_waiting = 0;
    /// Senders whose mail has failed, and who have not asked for room since.
    std::unordered_set<caf::actor_id> overloaded;
    std::vector<std::pair<caf::actor, caf::strong_actor_ptr>> askers;
    room_grants grants;
    /// While it has a backlog.
    std::optional<shown_wait> stalled;
  };

  destination* find_destination(caf::actor_id to);
  [[gnu::noinline]] destination* look_up_destination(caf::actor_id to);
  envelope encode(caf::actor_id to, const caf::mailbox_element& element, encoder& out);
  [[gnu::noinline]] void wrap_large(envelope& cover, encoder& out);
  [[gnu::noinline]] void introduce_mentioned();
  std::uint32_t signature_for(const compat::content& values);
  [[gnu::noinline]] std::uint32_t add_signature(const compat::content& values);
  [[nodiscard]] bool admits(const destination& target, std::size_t cost, std::size_t budget) const noexcept;
  [[nodiscard]] bool may_go_now(destination& target, const envelope& cover);
  [[gnu::noinline]] status check_overload(destination& target, const envelope& cover,
                                          const caf::mailbox_element& element);
  void note_request(const envelope& cover);
  [[gnu::noinline]] void send_or_keep(destination& target, const envelope& cover, encoder& out,
                                      caf::mailbox_element_ptr element);
  [[gnu::noinline]] void transmit_with_extras(envelope cover, bytes_view body,
                                              const std::vector<attachment>& attachments,
                                              const std::shared_ptr<const void>& keeper);
  void transmit(destination& target, const envelope& cover, bytes_view body, const std::vector<attachment>& attachments,
                const std::shared_ptr<const void>& keeper);
  void release(destination& target, std::list<parcel>::iterator at);
  void release_from(destination& target, actor_name sender);
  void drain(destination& target);
  void note_left(const parcel& item);
  void send_mark();
  [[gnu::noinline]] void refuse(caf::actor_id to, const caf::mailbox_element& element, const status& reason);
  void abandon(destination& target, const caf::error& reason);

  peer_port& port_;
  bulk_sender& bulk_;
  peer_meter meter_;
  node& node_;
  int peer_;
  std::size_t budget_ = 0;
  status failure_;
  std::unordered_map<caf::actor_id, destination> destinations_;
  std::pair<caf::actor_id, destination*> last_destination_{};
  /// A local sender that is known to be exported.
  std::pair<const caf::actor_control_block*, caf::actor_id> last_sender_{};
  std::vector<signature> signatures_;
  std::size_t signature_bytes_ = 0;
  std::size_t last_signature_ = 0;
  byte_writer head_;

  std::size_t waiting_ = 0;
  std::uint64_t last_parcel_ = 0;
  std::uint64_t transmitted_ = 0;
  std::uint64_t confirmed_ = 0;
  // A flush waits for the parcels up to `flush_parcel_`, and then for the answer to its mark.
  std::function<void()> on_flushed_;
  std::uint64_t flush_parcel_ = 0;
  std::size_t awaited_ = 0;
  std::optional<std::uint64_t> mark_;
};

}  // namespace comm::detail
