#pragma once

#include <deque>
#include <mutex>
#include <unordered_map>

#include "actors/mail/mail_frames.hpp"
#include "actors/mail/send_throttle.hpp"
#include "actors/transport/peer_table.hpp"

namespace comm::detail {

/// The proxies for peers' actors: one for each actor, for as long as this process can still use it. Any thread.
///
/// CAF does not say when the table's is the last handle of a proxy, and a proxy must outlive its handles while it is
/// monitored. So each peer's endpoint has its proxies swept: new ones often, and those that have lasted seldom.
class import_table {
public:
  struct sweep_result {
    /// What the peer is to be told.
    std::vector<hold_change> changes;
    /// Nothing if there is nothing left to sweep.
    std::optional<duration> next_sweep;
  };

  static constexpr duration short_interval = std::chrono::milliseconds{20};

  import_table(const runtime& env, const peer_table& peers, const mail_port& port, send_throttle& throttle)
      : env_{env}, peers_{peers}, port_{port}, throttle_{throttle} {}

  /// The proxy has ended already if the peer is lost.
  caf::strong_actor_ptr proxy_for(int peer, caf::actor_id id);
  /// Stands for an actor that cannot be reached any more, and is in no table.
  [[nodiscard]] caf::strong_actor_ptr ended_proxy(const caf::node_id& node, caf::actor_id id,
                                                  const caf::error& reason) const;

  // For the peer's endpoint
  /// The holds that have become strong since the last call.
  sweep_result take_new(int peer);
  /// `is_busy` says whether mail to that actor still needs its proxy.
  sweep_result sweep(int peer, time_point now, const std::function<bool(caf::actor_id)>& is_busy);
  /// The proxy stays, so that its actor's exit reason does.
  void end_proxy(int peer, caf::actor_id id, const caf::error& reason);
  /// After the peer table knows of the loss.
  void lose_peer(int peer, const status& reason);
  void close(const status& reason);

private:
  struct entry {
    caf::strong_actor_ptr proxy;
    /// What the peer has been told, or is about to be.
    hold level = hold::none;
    /// It has been asked for since its last sweep.
    bool is_used = true;
    int sweeps = 0;
  };

  struct peer_imports {
    std::unordered_map<caf::actor_id, entry> entries;
    std::vector<caf::actor_id> untold;
    std::vector<caf::actor_id> young;
    std::deque<caf::actor_id> old;
    time_point old_due;
  };

  [[nodiscard]] caf::strong_actor_ptr make_proxy(const caf::node_id& node, int peer, caf::actor_id id) const;
  static sweep_result take_untold(peer_imports& imports);
  /// False if the entry has gone.
  static bool review(peer_imports& imports, caf::actor_id id, bool is_busy, std::vector<hold_change>& changes);

  const runtime& env_;
  const peer_table& peers_;
  const mail_port& port_;
  send_throttle& throttle_;
  std::mutex mutex_;
  std::map<int, peer_imports> imports_;
  status closed_;
};

}  // namespace comm::detail
