#pragma once

#include <map>

#include "actors/services/errand.hpp"
#include "libcomm/protocol/frames.hpp"

namespace comm::detail {

class node;

/// What one process's services say to another's. On the wire it is a notice's `offset`; `id` numbers a question.
enum class verb : std::uint64_t {
  reply,   ///< to the question `id`; the body of a failure is its message
  cancel,  ///< the question `id` needs no reply
  ping,
  lookup,  ///< a query, to be put to the registrar
  spawn,
  // From ranks of the same job only
  find,      ///< to the registrar: a query
  claim,     ///< to the registrar: a name and its record
  release,   ///< to the registrar: a name
  restore,   ///< to a new registrar: a name and its record
  restored,  ///< to a new registrar: that was all
  check,     ///< from the registrar: release this name if its actor has ended
  widen,     ///< be reachable from other hosts, and reply with the new address
  widened,   ///< a rank's new address
  stop,
  abort,  ///< the reason
};

/// Questions and replies between services, as notices. A question fails when its peer is lost.
class switchboard {
public:
  /// `reply` drops what it is given if no reply was asked for. Throws `comm::error` to fail the question.
  using server = std::function<undo(int peer, verb what, bytes_view body, const answer& reply)>;
  /// Must lead to `on_notice` later.
  using loopback = std::function<void(const control_head& head, bytes_view body)>;

  switchboard(node& home, server serve, loopback to_self)
      : node_{home}, serve_{std::move(serve)}, to_self_{std::move(to_self)} {}

  void say(int peer, verb what, bytes_view body = {}) { send(peer, what, 0, body); }
  undo ask(int peer, verb what, bytes_view body, answer on_reply);
  /// Watches the peer, and answers with the reason for its loss.
  undo await_loss(int peer, answer on_loss);

  void on_notice(int peer, const control_head& head, bytes_view body);
  /// From now on, questions to the peer fail at once.
  void note_loss(int peer, const status& reason) { lost_[peer] = reason; }
  /// Fails the questions to a lost peer, and gives up the work on its own.
  void hang_up(int peer);
  [[nodiscard]] const std::map<int, status>& lost() const noexcept { return lost_; }
  /// Forgets all questions.
  void clear();

private:
  using call = std::pair<int, std::uint64_t>;

  void send(int peer, verb what, std::uint64_t id, bytes_view body, errc code = errc::ok);
  void serve(call question, verb what, bytes_view body);

  node& node_;
  server serve_;
  loopback to_self_;
  std::uint64_t last_question_ = 0;
  std::map<call, answer> asked_;
  std::map<call, undo> served_;
  std::map<int, std::size_t> open_questions_;
  std::map<int, status> lost_;
};

}  // namespace comm::detail
