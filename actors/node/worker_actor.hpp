#pragma once

#include <unordered_set>

#include "actors/node/route.hpp"
#include "libcomm/protocol/matcher.hpp"
#include "libcomm/protocol/one_sided.hpp"

namespace comm::detail {

/// Who a notice is for. Notices are small control frames between the library's own parts; they need no credit.
enum class topic : std::uint32_t { job, services, collectives };

/// Owns matching and exposed memory, supervises the transports, and spreads the news of a peer's loss.
class worker_actor final : public loop_actor, match_port {
public:
  using notice_handler = std::function<void(int peer, const control_head& head, bytes_view body)>;
  using loss_handler = std::function<void(int peer, const status& reason)>;

  worker_actor(caf::actor_config& config, loop_home home, detail::node* owner);

  [[nodiscard]] const char* name() const override { return "comm.worker"; }
  /// On the loop. It grows when the job is opened to other hosts.
  [[nodiscard]] const transport_list& transports() const noexcept { return transports_; }
  /// Any thread.
  [[nodiscard]] transport_list copy_of_transports() const;

  // Calls on the loop that cannot wait for a message, and touch nothing that an operation may be in the midst of
  [[nodiscard]] const region_table& regions() const noexcept { return regions_; }
  region expose(bytes_view memory, permission mode);
  void forget_task(request_state* finished) { tasks_.erase(finished); }

  // Operations: the loop's members
  void supervise(transport_list transports);
  /// Adding again changes the rate.
  void add_source(poller* source, poll_rate rate) { home().add(*source, rate); }
  void remove_source(poller* source) { home().remove(*source); }
  void listen(topic subject, notice_handler handler) { notice_handlers_[subject] = std::move(handler); }
  /// The handler is also told of the peers that are gone already.
  void on_each_loss(loss_handler handler);

  // Operations: requests
  void submit(request_state& request);
  void interrupt(const ticket& which, errc why);
  void discard_messages(const std::function<bool(std::uint32_t, std::uint64_t)>& selects) {
    matcher_.discard_if(selects);
  }

  // Operations: from the endpoints
  void on_eager(int peer, const tag_head& head, bytes_view payload);
  void on_offer(int peer, const tag_head& head, const bulk_ref& ref, buffer shared);
  void on_control(int peer, const control_head& head, bytes_view body);
  void on_peer_lost(int peer, const status& reason);

  /// An actor that has posted receives, or is known to peers, has ended.
  void on_poster_ended(caf::actor_id id);
  void on_exported_ended(caf::actor_id id, const caf::error& reason);

  /// Fails all that is pending here, and all that comes later.
  void close(const status& reason);
  void release_transports();

private:
  struct withdrawal {
    request_state* request;
    std::unordered_set<int> awaited;
  };

  void fetch(int peer, const bulk_ref& ref, request_state& request) override;
  void revoke(int peer, std::uint64_t id) override;
  void send(int peer, const control_head& head) override;
  void watch(int peer) override;
  [[nodiscard]] bool orphaned(const request_state& request) const override;
  void run_after(duration delay, std::function<void()> action) override { perform_after(delay, std::move(action)); }
  [[nodiscard]] std::string name_of(int peer) const override;
  [[nodiscard]] telemetry& view() const override { return home().view(); }

  void submit_rare(request_state& request);
  void watch_poster(caf::abstract_actor& poster);
  void overdrawn(int peer);
  void withdraw(request_state& request);
  void ask_writers(std::uint64_t number);
  void settle_withdrawals();
  template <class Use>
  void for_each_key(region& handle, Use use);

  detail::node& node_;
  matcher matcher_;
  /// The loop takes it only to write.
  mutable std::mutex transports_mutex_;
  transport_list transports_;
  region_table regions_;
  std::uint64_t last_region_ = 0;
  std::map<std::uint64_t, withdrawal> withdrawals_;
  std::unordered_set<request_state*> tasks_;
  std::unordered_set<caf::actor_id> posters_;
  caf::actor_id last_poster_ = 0;
  std::map<topic, notice_handler> notice_handlers_;
  std::vector<loss_handler> loss_handlers_;
  std::map<int, status> lost_;
  status closed_;
};

}  // namespace comm::detail
