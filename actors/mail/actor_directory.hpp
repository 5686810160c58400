#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <set>

#include <comm/job.hpp>

#include "actors/compat.hpp"
#include "libcomm/telemetry/telemetry.hpp"

namespace comm::detail {

class node;

/// The actors that a worker and its peers know of each other. The worker and its endpoints share it on the loop;
/// only `proxy_for` is for any thread.
class actor_directory final : public codec_context {
public:
  actor_directory(node& home, type_list user_types) : node_{home}, user_types_{std::move(user_types)} {}

  actor_name name_of(const caf::weak_actor_ptr& handle) override { return name_of(handle.get()); }
  actor_name name_of(caf::actor_control_block* handle);
  caf::strong_actor_ptr handle_of(actor_name name) override;
  type_table& types() override;
  /// Emptied, for one message at a time.
  encoder& scratch();

  // Local actors. One that a peer knows of lives until it ends, however few hold it here.
  void keep(caf::abstract_actor& actor);
  /// Null if it has ended.
  caf::strong_actor_ptr find(caf::actor_id id);
  /// The peer is told when the actor ends, or at once if it has.
  void add_watcher(caf::actor_id id, int peer);
  void on_ended(caf::actor_id id, const caf::error& reason);
  [[nodiscard]] std::vector<caf::strong_actor_ptr> kept() const;

  // Requests of local actors, which fail if a peer that has had them is lost: it may die while it passes one on.
  void expect_answer(caf::actor_id requester, caf::message_id request, int peer);
  void follow_request(caf::actor_id requester, caf::message_id request, worker_id holder);
  void on_answered(caf::abstract_actor& requester, caf::message_id response);

  // Peers' actors
  caf::strong_actor_ptr proxy_for(int peer, caf::actor_id id);
  [[nodiscard]] bool has_proxy(int peer, caf::actor_id id);
  void end_proxy(int peer, caf::actor_id id, const caf::error& reason);
  void lose_peer(int peer, const status& reason);

  /// Logs and counts mail that failed with nobody to tell.
  void report_loss(const status& reason);
  /// Once for each of the first few types that cannot be sent.
  void warn_of_type(const status& reason);
  void clear();

  /// Messages accepted and delivered, for the end of the job to tell when all is quiet.
  std::uint64_t mail_events = 0;

private:
  struct open_request {
    open_request(telemetry& view, int peer, caf::actor_id requester)
        : holder{peer}, shown{std::in_place, view, wait_kind::reply, peer, requester} {}

    int holder;
    /// Only for the latest holder.
    std::optional<shown_wait> shown;
  };

  struct exported {
    caf::strong_actor_ptr actor;
    std::vector<int> watchers;
    std::unordered_multimap<std::uint64_t, open_request> requests;
  };

  status loss_of(int peer);
  caf::strong_actor_ptr make_proxy(worker_id worker, int peer, caf::actor_id id);

  node& node_;
  std::uint64_t losses_ = 0;
  std::set<std::string> type_warnings_;
  type_list user_types_;
  std::optional<type_table> types_;
  std::optional<encoder> scratch_;
  std::unordered_map<caf::actor_id, exported> exports_;
  /// The latest ends, for a `monitor` that comes too late.
  std::deque<std::pair<caf::actor_id, caf::error>> endings_;

  std::mutex proxies_mutex_;
  std::map<std::pair<int, caf::actor_id>, caf::strong_actor_ptr> proxies_;
  std::unordered_map<int, status> lost_;
};

}  // namespace comm::detail
