// Sends a rank's keyed mail to the shards' owners, in order, and knows which requests are open.
//
// Mail carries the epoch of its shard, and an owner returns mail of an earlier one. When a shard has moved, the router
// holds new mail back and sends the old owner a mark. Behind the mark's echo nothing more is returned, so the returned
// mail and then the held mail go to the new owner. An owner that has died returns nothing: its open requests fail, or
// are sent again.
#pragma once

#include "actors/shards/answer_target.hpp"

namespace comm::detail {

class router {
public:
  explicit router(shard_port& port) : port_{port}, routes_(shard_count) {}

  /// The mail has its flags, its label and its body.
  void send(keyed_message&& mail, answer_target asker);
  /// After an entry that has changed the view or the shards.
  void on_entry(const state_changes& changes);

  void on_returned(keyed_message&& mail);
  void on_marked(const keyed_head& head);
  void on_answer(keyed_message&& reply);

  /// Mail of ours may be with that member. For this one: any mail may yet have to be sent.
  [[nodiscard]] bool needs(member_id member) const;
  [[nodiscard]] std::size_t held_mail() const;
  void fail_all(const status& reason);

private:
  struct route {
    member_id target = no_member;
    std::uint64_t epoch = 0;
    /// Mail has gone to the target in this epoch.
    bool is_used = false;
    bool awaits_echo = false;
    /// By number.
    std::map<std::uint64_t, keyed_message> held;
    /// The numbers of our open requests that may be repeated.
    std::set<std::uint64_t> repeatable;
  };

  struct open_request {
    answer_target asker;
    shard_id shard;
    /// None while it is held.
    member_id holder = no_member;
    /// Null unless it may be repeated.
    std::unique_ptr<keyed_message> copy{};
  };

  void transmit(route& way, keyed_message&& mail);
  void follow(shard_id shard);
  void recover_from(const member_info& gone);

  shard_port& port_;
  std::vector<route> routes_;
  std::map<std::uint64_t, open_request> open_;
  std::uint64_t last_number_ = 0;
};

}  // namespace comm::detail
