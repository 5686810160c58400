#pragma once

#include <map>

#include "actors/services/async_op.hpp"
#include "actors/worker/worker_frontend.hpp"

namespace comm::detail {

/// What one process's services say to another's. On the wire it is a notice's `offset`; `id` numbers a question.
enum class verb : std::uint64_t {
  reply,   ///< to the question `id`; the body of a failure is its message
  cancel,  ///< the question `id` needs no reply
  ping,
  lookup,  ///< a query
  spawn,
  // From ranks of the same job only
  find,         ///< a name that the peer has published; the reply is its record
  widen,        ///< be reachable from other hosts, and reply with the new address
  widened,      ///< a rank's new address
  stop,         ///< with a body, it is passed on along the tree
  abort,        ///< the reason; reply, and wait for `abort_known`
  abort_known,  ///< all ranks have replied: fail now
};

/// Questions and replies between services, as notices. A question fails when its peer is lost.
class control_rpc {
public:
  /// `reply` drops what it is given if no reply was asked for. Throws `comm::error` to fail the question.
  using server = std::function<async_op(int peer, verb what, bytes_view body, const completion_handler& reply)>;
  /// Must lead to `on_notice` later.
  using loopback = std::function<void(msg::notice_arrived notice)>;

  control_rpc(const runtime& env, const worker_ref& worker, server serve, loopback to_self)
      : env_{env}, worker_{worker}, serve_{std::move(serve)}, to_self_{std::move(to_self)} {}

  /// The next notice names this actor.
  void mention(caf::strong_actor_ptr actor) {
    if (actor) mentioned_.push_back(std::move(actor));
  }

  void say(int peer, verb what, bytes_view body = {}) { send(peer, what, 0, body); }
  async_op ask(int peer, verb what, bytes_view body, completion_handler on_reply);
  /// Watches the peer, and answers with the reason for its loss.
  async_op await_loss(int peer, completion_handler on_loss);

  void on_notice(const msg::notice_arrived& notice);
  /// From now on, questions to the rank fail at once.
  void note_loss(int rank, const status& reason) { lost_[rank] = reason; }
  /// Fails the questions to a lost peer, and gives up the work on its own.
  void hang_up(int peer, const status& reason);
  /// The ranks that are lost.
  [[nodiscard]] const std::map<int, status>& lost() const noexcept { return lost_; }
  /// Forgets all questions.
  void clear();

private:
  using call = std::pair<int, std::uint64_t>;

  void send(int peer, verb what, std::uint64_t id, bytes_view body, errc code = errc::ok);
  void serve(call question, verb what, bytes_view body);

  const runtime& env_;
  const worker_ref& worker_;
  server serve_;
  loopback to_self_;
  std::vector<caf::strong_actor_ptr> mentioned_;
  std::uint64_t last_question_ = 0;
  std::map<call, completion_handler> asked_;
  std::map<call, async_op> served_;
  std::map<int, std::size_t> open_questions_;
  std::map<int, status> lost_;
};

}  // namespace comm::detail
