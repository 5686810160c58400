// Sends a rank's keyed mail to the shards' owners, in order, and knows which requests are open.
//
// Mail carries the epoch of its shard, and an owner returns mail of an earlier one. When a shard has moved, the router
// holds new mail back and sends the old owner a mark. Behind the mark's echo nothing more is returned, so the returned
// mail and then the held mail go to the new owner. An owner that has died returns nothing: its open requests fail, or
// are sent again.
//
// A rank leaves only while its routes all lead to the present owners. From then on it hears of no move, so those owners
// pass its mail on. Where it loses one, any rank that serves does that.
#pragma once

#include "actors/shards/open_requests.hpp"

namespace comm::detail {

class router {
public:
  explicit router(shard_port& port) : port_{port}, routes_(shard_count), open_{port} {}

  /// The mail has its flags, its label and its body.
  void send(keyed_message&& mail, answer_target&& asker);
  /// After an entry that has changed the view or the shards.
  void on_entry(const state_changes& changes, const shard_set& changed);
  /// For a rank that has left: as it does, and whenever it loses a peer.
  void avoid_lost_members();

  void on_returned(keyed_message&& mail);
  void on_marked(const keyed_head& head);
  void on_answer(keyed_message&& reply) {
    const member_id from = reply.head.from;
    open_.answer(std::move(reply), from);
  }

  /// Mail of ours may be with that member. For this one: any mail may yet have to be sent.
  [[nodiscard]] bool needs(member_id member) const;
  [[nodiscard]] std::size_t held_mail() const;
  void fail_all(const status& reason) { open_.fail_all(reason); }

private:
  struct route {
    member_id target = no_member;
    std::uint64_t epoch = 0;
    /// Mail has gone to the target in this epoch.
    bool is_used = false;
    bool awaits_echo = false;
    held_messages held;
  };

  /// False if the target cannot be reached.
  bool transmit(route& way, keyed_message& mail);
  void follow(shard_id shard);
  void lead_to(shard_id shard, member_id target, std::uint64_t epoch);
  void find_other_way(shard_id shard);
  void recover_from(const member_info& gone);

  shard_port& port_;
  std::vector<route> routes_;
  std::uint64_t last_number_ = 0;
  open_requests open_;
};

}  // namespace comm::detail
