#include "actors/services/switchboard.hpp"

#include "actors/node/endpoint_actor.hpp"
#include "actors/node/node.hpp"
#include "actors/node/worker_actor.hpp"

namespace comm::detail {
namespace {

constexpr std::size_t most_open_questions = 1 << 16;
constexpr std::size_t longest_failure = std::size_t{8} << 10;

/// One at a time, because each may add or remove others.
template <class Calls, class Use>
void take_calls_of(int peer, Calls& calls, Use use) {
  for (;;) {
    const auto first = calls.lower_bound({peer, 0});
    if (first == calls.end() || first->first.first != peer) return;
    use(calls.extract(first).mapped());
  }
}

}  // namespace

void switchboard::send(int peer, verb what, std::uint64_t id, bytes_view body, errc code) {
  const control_head notice{.kind = frame_kind::notice,
                            .code = code,
                            .small = static_cast<std::uint32_t>(topic::services),
                            .id = id,
                            .offset = static_cast<std::uint64_t>(what)};
  const bool is_own = peer == node_.where().rank;
  const auto to_peer = [&](const control_head& head, bytes_view data) {
    if (!is_own) tell<&endpoint_actor::send_control>(node_.endpoint(peer), head, data);
  };
  node_.introductions().introduce_mentioned(peer, to_peer);
  if (is_own) return to_self_(notice, body);
  to_peer(notice, body);
}

undo switchboard::await_loss(int peer, answer on_loss) {
  const call question{peer, ++last_question_};
  if (const auto found = lost_.find(peer); found != lost_.end()) {
    on_loss(found->second, {});
    return {};
  }
  if (peer != node_.where().rank) node_.endpoint(peer);
  asked_[question] = std::move(on_loss);
  return [this, question] { asked_.erase(question); };
}

undo switchboard::ask(int peer, verb what, bytes_view body, answer on_reply) {
  if (!await_loss(peer, std::move(on_reply))) return {};
  const call question{peer, last_question_};
  send(peer, what, question.second, body);
  return [this, question] {
    if (asked_.erase(question) != 0) send(question.first, verb::cancel, question.second, {});
  };
}

void switchboard::on_notice(int peer, const control_head& head, bytes_view body) {
  const call question{peer, head.id};
  const auto what = static_cast<verb>(head.offset);
  if (what == verb::reply) {
    const auto waiting = asked_.extract(question);
    if (waiting.empty()) return;
    if (head.code == errc::ok) return waiting.mapped()({}, body);
    waiting.mapped()({head.code <= errc::system ? head.code : errc::protocol_error, text_of(body)}, {});
  } else if (what == verb::cancel) {
    const auto work = served_.extract(question);
    if (work.empty()) return;
    --open_questions_[peer];
    call_off(work.mapped());
  } else {
    serve(question, what, body);
  }
}

void switchboard::serve(call question, verb what, bytes_view body) {
  const auto [peer, id] = question;
  const answer reply = [this, question](const status& outcome, bytes_view result) {
    if (served_.erase(question) == 0) return;
    --open_questions_[question.first];
    const auto failure = std::string_view{outcome.message()}.substr(0, longest_failure);
    send(question.first, verb::reply, question.second, outcome.ok() ? result : bytes_of_text(failure), outcome.code());
  };
  // Nothing could end the wait of one that has no number, or shares it.
  if (id == 0 ? what == verb::lookup || what == verb::find : !served_.try_emplace(question).second)
    return tell<&endpoint_actor::abort>(
        node_.endpoint(peer),
        node_.peers().describe_loss(peer, {errc::protocol_error, "it sent a question without a number of its own"}));
  try {
    if (id != 0 && ++open_questions_[peer] > most_open_questions)
      throw error{errc::overloaded,
                  std::to_string(most_open_questions) + " of this process's questions are open there"};
    if (what >= verb::find && !node_.peers().is_member(peer))
      throw error{errc::refused, "only the job's own ranks may ask that"};
    undo work = serve_(peer, what, body, reply);
    if (const auto open = served_.find(question); open != served_.end()) open->second = std::move(work);
  } catch (const error& problem) {
    if (id == 0) node_.log().warning("a notice from " + node_.peers().name_of(peer) + " failed: " + problem.what());
    reply(problem.status(), {});
  }
}

void switchboard::hang_up(int peer) {
  take_calls_of(peer, served_, call_off);
  open_questions_.erase(peer);
  take_calls_of(peer, asked_, [&](const answer& on_reply) { on_reply(lost_.at(peer), {}); });
}

void switchboard::clear() {
  asked_.clear();
  served_.clear();
}

}  // namespace comm::detail
