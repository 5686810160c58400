#include "actors/services/control_rpc.hpp"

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

void control_rpc::send(int peer, verb what, std::uint64_t id, bytes_view body, errc code) {
  const control_head notice{.kind = frame_kind::notice,
                            .code = code,
                            .small = static_cast<std::uint32_t>(topic::services),
                            .id = id,
                            .offset = static_cast<std::uint64_t>(what)};
  if (peer == env_.where.rank) return to_self_({peer, notice, body, std::exchange(mentioned_, {})});
  tell(*worker_.actor, msg::send_notice{peer, notice, body, std::exchange(mentioned_, {})});
}

async_op control_rpc::await_loss(int peer, completion_handler on_loss) {
  const call question{peer, ++last_question_};
  const auto lost_rank = lost_.find(peer);
  const status loss = lost_rank != lost_.end()         ? lost_rank->second
                      : worker_.peers->is_member(peer) ? status{}
                                                       : worker_.peers->loss_of(peer);
  if (!loss.ok()) {
    mentioned_.clear();
    on_loss(loss, {});
    return {};
  }
  if (peer != env_.where.rank) tell(*worker_.actor, msg::watch_peer{peer});
  asked_[question] = std::move(on_loss);
  return [this, question] { asked_.erase(question); };
}

async_op control_rpc::ask(int peer, verb what, bytes_view body, completion_handler on_reply) {
  if (!await_loss(peer, std::move(on_reply))) return {};
  const call question{peer, last_question_};
  send(peer, what, question.second, body);
  return [this, question] {
    if (asked_.erase(question) != 0) send(question.first, verb::cancel, question.second, {});
  };
}

void control_rpc::on_notice(const msg::notice_arrived& notice) {
  const auto& [peer, head, body, handles] = notice;
  // A notice to ourselves may name an actor that no peer knows, which the directory could not find.
  std::vector<export_table::pin> pins;
  for (const auto& each : handles)
    if (each && !compat::is_proxy(*each->get())) pins.emplace_back(&worker_.directory->exports(), each);
  const call question{peer, head.id};
  const auto what = static_cast<verb>(head.offset);
  if (what == verb::reply) {
    const auto waiting = asked_.extract(question);
    if (waiting.empty()) return;
    if (head.code == errc::ok) return waiting.mapped()({}, body);
    waiting.mapped()({head.code <= last_errc ? head.code : errc::protocol_error, text_of(body)}, {});
  } else if (what == verb::cancel) {
    const auto work = served_.extract(question);
    if (work.empty()) return;
    --open_questions_[peer];
    cancel(work.mapped());
  } else {
    serve(question, what, body);
  }
}

void control_rpc::serve(call question, verb what, bytes_view body) {
  const auto [peer, id] = question;
  const completion_handler reply = [this, question](const status& outcome, bytes_view result) {
    if (served_.erase(question) == 0) return mentioned_.clear();
    --open_questions_[question.first];
    const auto failure = std::string_view{outcome.message()}.substr(0, longest_failure);
    send(question.first, verb::reply, question.second, outcome.ok() ? result : bytes_of_text(failure), outcome.code());
  };
  // Nothing could end the wait of one that has no number, or shares it.
  if (id == 0 ? what == verb::lookup : !served_.try_emplace(question).second)
    return tell(
        *worker_.actor,
        msg::drop_peer{peer, worker_.peers->describe_loss(
                                 peer, {errc::protocol_error, "it sent a question without a number of its own"})});
  try {
    if (id != 0 && ++open_questions_[peer] > most_open_questions)
      throw error{errc::overloaded,
                  std::to_string(most_open_questions) + " of this process's questions are open there"};
    if (what >= verb::find && !worker_.peers->is_member(peer))
      throw error{errc::refused, "only the job's own ranks may ask that"};
    async_op work = serve_(peer, what, body, reply);
    if (const auto open = served_.find(question); open != served_.end()) open->second = std::move(work);
  } catch (const error& problem) {
    if (id == 0) env_.log.warning("a notice from " + worker_.peers->name_of(peer) + " failed: " + problem.what());
    reply(problem.status(), {});
  }
}

void control_rpc::hang_up(int peer, const status& reason) {
  take_calls_of(peer, served_, cancel);
  open_questions_.erase(peer);
  take_calls_of(peer, asked_, [&](const completion_handler& on_reply) { on_reply(reason, {}); });
}

void control_rpc::clear() {
  mentioned_.clear();
  asked_.clear();
  served_.clear();
}

}  // namespace comm::detail
