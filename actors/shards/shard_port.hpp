// What the parts of the shard actor know of their rank, and how they reach out.
#pragma once

#include "actors/caf/runs.hpp"
#include "actors/shards/keyed_codec.hpp"
#include "actors/shards/shard_set.hpp"

namespace comm::detail {

/// Called once, with the outcome of what it has waited for.
using waiter = std::function<void(const status&)>;

class shard_port {
public:
  explicit shard_port(keyed_home& rank)
      : home{rank}, codec{rank}, directory_{*rank.worker.directory}, system_{rank.env->system()} {}
  shard_port(const shard_port&) = delete;
  shard_port& operator=(const shard_port&) = delete;

  /// The member may be this one, which then gets the message after the present handler. One that has died gets none.
  void post(member_id to, keyed_message&& message) { static_cast<void>(try_post(to, message)); }
  /// The same, which may move from the message. False, with the message left whole, unless it `can_reach` the member.
  [[nodiscard]] virtual bool try_post(member_id to, keyed_message& message) = 0;
  /// Between a client and its entry rank.
  virtual void post_outside(int peer, keyed_message&& message) = 0;
  /// For mail of an earlier epoch.
  virtual void send_back(keyed_message&& mail) = 0;
  /// False once its link has broken, though it may still be a member.
  [[nodiscard]] virtual bool can_reach(member_id member) = 0;
  virtual void run_after(duration delay, std::function<void()> action) = 0;
  virtual void submit(command_kind kind, bytes body, std::uint64_t ticket) = 0;

  void deliver(caf::abstract_actor& receiver, caf::mailbox_element_ptr mail) const {
    if (mail->mid.is_urgent_message()) return compat::deliver(receiver, std::move(mail));
    compat::deliver_on_loop(receiver, std::move(mail), system_);
  }

  [[nodiscard]] const runtime& env() const noexcept { return *home.env; }
  [[nodiscard]] actor_directory& directory() const noexcept { return directory_; }
  [[nodiscard]] time_point now() const noexcept { return env().turns->now(); }
  /// The rank's actors have been told to exit, and its peers may be gone.
  [[nodiscard]] bool is_ending() const noexcept { return directory().throttle().is_closed(); }

  // These need a `view`, and the last two need `shards`.
  [[nodiscard]] member_id self() const noexcept { return view->self; }
  [[nodiscard]] bool is_member(member_id id) const { return view->members->find(id) != nullptr; }
  [[nodiscard]] const shard_place& place_of(shard_id shard) const noexcept { return (*shards)[shard]; }
  [[nodiscard]] bool owns(shard_id shard) const noexcept { return place_of(shard).holders.owner == self(); }

  keyed_home& home;
  body_codec codec;
  /// As of the last entry of the log. Null before the first.
  peer_view_ptr view;
  shard_map_ptr shards;
  std::shared_ptr<const std::map<std::string, kind_declaration>> declarations;
  std::uint64_t index = 0;
  bool is_with_majority = true;
  bool is_leaving = false;
  /// This rank is no member any more, so its view and its shards stay as they are.
  bool has_left = false;

protected:
  ~shard_port() = default;

private:
  actor_directory& directory_;
  caf::actor_system& system_;
};

}  // namespace comm::detail
