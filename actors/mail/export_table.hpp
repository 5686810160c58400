#pragma once

#include <boost/intrusive/list.hpp>
#include <unordered_map>

#include "actors/caf/exit_watch.hpp"
#include "actors/mail/mail_frames.hpp"
#include "actors/mail/mail_port.hpp"

namespace comm::detail {

/// The local actors that peers know of, and their open requests. An entry lasts as long as its actor: a peer may die
/// just after it has passed the handle on, and the new holder must still find the actor. After that it keeps the exit
/// reason, while a peer holds the actor or a handle is on its way to one. Only on the loop.
class export_table {
public:
  /// Keeps an actor alive, and its entry, while its handle is on its way.
  class pin {
  public:
    /// `table` is null for a proxy, which has no entry.
    pin(export_table* table, caf::strong_actor_ptr handle);
    pin(pin&& other) noexcept = default;
    pin& operator=(pin&& other) = delete;
    ~pin();

  private:
    export_table* table_;
    caf::strong_actor_ptr handle_;
  };

  export_table(const runtime& env, const mail_port& port) : env_{env}, port_{port} {}

  /// Whoever holds it, the actor lives until it ends by itself.
  void keep_alive(caf::abstract_actor& actor);
  /// As above, and its entry stays. For a root, which peers know without being told.
  void keep_for_good(caf::abstract_actor& actor);
  /// Null if it is unknown or destroyed.
  caf::strong_actor_ptr find(caf::actor_id id);
  /// For an actor that `find` does not give.
  [[nodiscard]] caf::error exit_reason_of(caf::actor_id id) const;
  /// The living actors that a peer holds, or is about to.
  [[nodiscard]] std::vector<caf::strong_actor_ptr> actors() const;

  /// A peer that holds an actor is sent its `down`, at once if it has ended.
  void set_hold(int peer, caf::actor_id id, hold level);
  void on_ended(caf::actor_id id, const caf::error& reason);

  // A request fails if a peer that has had it is lost: it may die while it passes the request on.
  void expect_answer(caf::actor_id requester, caf::message_id response, int peer);
  [[nodiscard]] bool expects(caf::actor_id requester, caf::message_id response) const;
  /// That peer has one of the actor's open requests. Only the first few are looked at.
  [[nodiscard]] bool awaits(caf::actor_id requester, int peer) const;
  /// It has been answered, has timed out, or has come back to this process.
  void forget_request(caf::actor_id requester, caf::message_id response);
  void on_expired(caf::actor_id requester, const std::vector<std::uint64_t>& responses);

  /// Releases all that the peer held, and fails the requests that it had.
  void lose_peer(int peer, const status& reason);
  void close();

private:
  using hook = boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;
  template <class T>
  using list = boost::intrusive::list<T, boost::intrusive::constant_time_size<false>>;

  static constexpr std::size_t least_audit = 256;

  struct holder : hook {
    caf::actor_id id = 0;
    /// Null if the peer only observes the actor.
    caf::strong_actor_ptr strong;
  };

  struct open_request : hook {
    caf::actor_id requester = 0;
    std::uint64_t response = 0;
    int peer = -1;
    /// Only for the latest peer to have it.
    std::optional<shown_wait> shown;
  };

  struct entry {
    caf::weak_actor_ptr actor;
    caf::strong_actor_ptr kept;
    bool is_permanent = false;
    std::size_t pins = 0;
    std::map<int, holder> holders;
    std::unordered_multimap<std::uint64_t, open_request, std::hash<std::uint64_t>, std::equal_to<>,
                            block_allocator<std::pair<const std::uint64_t, open_request>>>
        requests;
    /// At this many open requests the actor is asked which of them have timed out.
    std::size_t next_audit = least_audit;
    std::optional<caf::error> reason;
    exit_watch watch;

    [[nodiscard]] bool is_used() const noexcept { return pins != 0 || !holders.empty() || !requests.empty() || kept; }
  };

  struct peer_share {
    list<holder> holders;
    list<open_request> requests;
  };

  using entry_map = std::unordered_map<caf::actor_id, entry>;

  entry& entry_for(caf::abstract_actor& actor);
  void audit(entry& known);
  void erase_if_unused(entry_map::iterator at);

  const runtime& env_;
  const mail_port& port_;
  std::unordered_map<int, peer_share> peers_;
  entry_map entries_;
  bool is_closed_ = false;
};

}  // namespace comm::detail
