// Counted references to actors, between this worker and one peer.
//
// A process holds a peer's actor from its `holds` frame until it changes that hold. Until then the handle's sender
// pins the actor, or its own proxy for it. From time to time the sender sends `ref_sync`. The receiver answers when
// the owners of all the handles before it know of its holds, and the sender then drops those pins.
#pragma once

#include <unordered_set>

#include "actors/mail/address_exchange.hpp"

namespace comm::detail {

class ref_tracker {
public:
  /// The mail to and from the peer, which has state for each actor.
  class mail_state {
  public:
    /// A sweep begins, so no cache may hold a proxy.
    virtual void drop_cached_proxies() = 0;
    [[nodiscard]] virtual bool has_mail_for(caf::actor_id remote) const = 0;
    /// These two say that no handle is left by which mail could go to that actor.
    virtual void forget_remote(caf::actor_id remote) = 0;
    virtual void forget_local(caf::actor_id local) = 0;

  protected:
    ~mail_state() = default;
  };

  ref_tracker(peer_port& port, actor_directory& directory, address_exchange& addresses, mail_state& mail, int peer)
      : port_{port}, directory_{directory}, addresses_{addresses}, mail_{mail}, peer_{peer} {}

  /// Call before sending a frame that names the actor.
  void pin(caf::actor_control_block* handle) {
    if (handle != last_local_) pin_slowly(handle);
  }
  /// True only for a local actor that is pinned.
  [[nodiscard]] bool is_last_local(const caf::actor_control_block* handle) const noexcept {
    return handle == last_local_;
  }
  /// Call after decoding what the peer has sent.
  void note_decoded() {
    if (directory_.has_resolved()) owners_.merge(directory_.take_resolved());
  }

  /// Tells the peer of new proxies for its actors.
  void announce_imports();
  /// Lets go of `token` once the peer knows of them.
  void confirm_imports(std::shared_ptr<void> token);
  /// Throws `comm::error`.
  void on_control(const control_head& head, bytes_view body);

  /// Whether the peer has its own holds on the third parties' actors that it had been sent by the first call.
  [[nodiscard]] bool is_ready_to_close();
  /// The peer is lost, which releases all on both sides.
  void fail(const status& reason);

private:
  struct sync_state {
    std::vector<export_table::pin> pins;
    std::shared_ptr<void> token;
  };

  [[gnu::noinline]] void pin_slowly(caf::actor_control_block* handle);
  void sync();
  void answer_sync(const control_head& question);
  void apply(const import_table::sweep_result& result);
  void sweep();
  void set_timer(duration delay, time_point& due, void (ref_tracker::*action)());

  peer_port& port_;
  actor_directory& directory_;
  address_exchange& addresses_;
  mail_state& mail_;
  int peer_;
  bool has_failed_ = false;

  const caf::actor_control_block* last_local_ = nullptr;
  std::vector<export_table::pin> pins_;
  std::unordered_set<const caf::actor_control_block*> pinned_;
  std::map<std::uint64_t, sync_state> unanswered_;
  std::uint64_t last_sync_ = 0;
  bool has_proxy_pin_ = false;
  /// The latest sync that has covered the pin of a proxy, and the one that a close waits for.
  std::uint64_t proxy_sync_ = 0;
  std::optional<std::uint64_t> closing_sync_;
  /// The owners of the handles that the peer has sent since its last `ref_sync`.
  std::set<int> owners_;

  time_point sync_due_ = time_point::max();
  time_point sweep_due_ = time_point::max();
};

}  // namespace comm::detail
