#pragma once

#include <functional>
#include <map>
#include <set>

#include "libcomm/protocol/frames.hpp"

namespace comm::detail {

class node;

/// Makes handles work beyond a job. Ahead of a message that names an actor of a worker which the receiver may not
/// know goes an `introduction`: that worker's *pass*, its address with its guest key, sealed under the receiver's
/// guest key. The worker and its endpoints share it on the loop.
class introducer {
public:
  using frame_sender = std::function<void(const control_head&, bytes_view)>;

  explicit introducer(node& home) : node_{home} {}

  /// The message being made names an actor of that worker.
  void mention(worker_id worker) { mentioned_.push_back(worker); }
  [[nodiscard]] bool has_mentions() const noexcept { return !mentioned_.empty(); }
  /// Call before the message is sent.
  void introduce_mentioned(int peer, const frame_sender& send);
  /// Gives our own pass to a peer outside the job, so that it can pass our actors on.
  void introduce_self(int peer, const frame_sender& send);
  /// Throws `comm::error`.
  void on_introduction(bytes_view sealed);

  /// Nothing for a peer whose guest key we have not been given.
  [[nodiscard]] std::optional<worker_address> pass_of(int peer) const;
  /// For a rank that has opened another transport.
  void update(int rank, worker_address address) { newer_[rank] = std::move(address); }
  void forget(int peer);

private:
  void introduce(int subject, int peer, const frame_sender& send);

  node& node_;
  std::vector<worker_id> mentioned_;
  /// Addresses that say more than the peer directory's, which never change.
  std::map<int, worker_address> newer_;
  /// Whom each peer has been told of.
  std::map<int, std::set<int>> told_;
};

}  // namespace comm::detail
