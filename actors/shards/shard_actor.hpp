// A rank's part in actors by key. It routes the rank's keyed mail, runs the actors of its own shards, and keeps copies
// of others. See "Actors by key" in docs/architecture.md.
#pragma once

#include <deque>
#include <variant>

#include "actors/shards/shard_port.hpp"

namespace comm::detail {

class shard_actor final : public loop_actor, shard_port, key_service {
public:
  using protocol =
      all_of<loop_actor::protocol, key_orders, membership_events, peer_events,
             protocol_of<msg::packed_arrived, msg::rank_left>,
             protocol_of<msg::open_keys, msg::close_keys, msg::await_kind, msg::await_saves, msg::interrupt_request>>;

  /// Spawns it. The caller keeps the result until it has sent `close_keys`, and the loop has settled.
  static std::shared_ptr<keyed_home> start(const runtime_ptr& shared, worker_ref worker, team world);

  shard_actor(caf::actor_config& config, runtime_ptr shared, keyed_home* rank);
  shard_actor(const shard_actor&) = delete;
  shard_actor& operator=(const shard_actor&) = delete;
  ~shard_actor() override;

  using loop_actor::handle;
  void handle(msg::open_keys order);
  void handle(msg::close_keys order);

  void handle(const msg::entry_applied& news);
  void handle(msg::log_stable /*news*/) {}
  void handle(msg::command_applied news);
  void handle(msg::majority_changed news);
  void handle(msg::member_leaving news);
  void handle(msg::rank_left news);
  void handle(const msg::notice_arrived& /*news*/) {}
  void handle(const msg::peer_lost& news);

  void handle(msg::route_mail&& order);
  void handle(msg::packed_arrived&& mail);
  void handle(msg::keyed_arrived&& news) { accept(std::move(news.message)); }
  void handle(msg::credit_due&& news);
  void handle(const msg::link_dialled& news);

  void handle(msg::add_kind&& order);
  void handle(const msg::store_opened& news);
  void handle(msg::save_state&& order);
  void handle(msg::record_read&& news);
  void handle(const msg::record_written& news);
  void handle(msg::call_answered&& news);
  void handle(const msg::activation_ended& news);

  void handle(const msg::await_kind& order);
  void handle(const msg::await_saves& order);
  void handle(msg::interrupt_request order);

private:
  struct parts;

  bool try_post(member_id to, keyed_message& message) override;
  void post_outside(int peer, keyed_message&& message) override;
  void send_back(keyed_message&& mail) override;
  bool can_reach(member_id member) override;
  void run_after(duration delay, std::function<void()> action) override { start_timer(delay, std::move(action)); }
  void submit(command_kind kind, bytes body, std::uint64_t ticket) override;
  void take(msg::packed_arrived&& mail) override;
  caf::strong_actor_ptr handle_at(std::string_view address) override;
  [[nodiscard]] std::size_t held_mail() const override;

  /// Made on first use, so that a job without keys pays nothing for them.
  parts& keys() {
    if (!parts_) make_parts();
    return *parts_;
  }
  [[gnu::noinline]] void make_parts();
  void note_members(const state_changes& changes);
  [[nodiscard]] int peer_of(member_id member) const noexcept { return member < peers_.size() ? peers_[member] : -1; }
  void accept(keyed_message&& message);
  void dispatch(keyed_message&& message);
  [[gnu::noinline]] void relay(keyed_message&& mail);
  void catch_up();
  [[gnu::noinline]] void let_leavers_go();
  waiter waiter_for(request_state& request);

  recipient<membership_orders> membership_;
  std::unique_ptr<parts> parts_;
  /// By member, with those that have left; -1 for the dead.
  std::vector<int> peers_;
  /// In order of arrival. The first is from a member that has applied more of the log than this one.
  std::deque<std::variant<keyed_message, caf::mailbox_element_ptr>> early_;
  std::map<member_id, std::shared_ptr<void>> leavers_;
  std::map<std::uint64_t, request_state*> operations_;
  std::uint64_t last_operation_ = 0;
};

}  // namespace comm::detail
