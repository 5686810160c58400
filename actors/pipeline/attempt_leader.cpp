#include "actors/pipeline/attempt_leader.hpp"

#include <comm/members.hpp>

#include "actors/membership/membership_actor.hpp"
#include "actors/pipeline/ending.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

using namespace std::chrono_literals;

/// An attempt can fail by a lost link long before the job puts a rank out. Until then it is tried ever more rarely.
constexpr duration first_pause = 100ms;
constexpr int most_repeats = 9;

process_id id_of(const member& which) {
  return {which.rank, which.restarts};
}

}  // namespace

attempt_leader::attempt_leader(pipeline_actor& runner, std::vector<int> founders)
    : runner_{runner}, founders_{founders.begin(), founders.end()}, own_{id_of(this_member(runner.part().members))} {}

/// Its `numbers` are its host, the attempts that it knows of, and who took part in its last.
void attempt_leader::on_enrol(const pipeline_message& request) {
  expect_of_peer(request.actors.size() == 1 && request.numbers.size() >= 2);
  const process_id who = process_in(request.number);
  enrolled_[who] = {request.actors[0], request.numbers[0]};
  if (watched_.insert(who).second && who != own_)
    runner_.watch(request.actors[0], [this, who](const status& /*reason*/) {
      enrolled_.erase(who);
      watched_.erase(who);
    });
  if (request.numbers[1] > attempts_) previous_.clear();
  attempts_ = std::max(attempts_, request.numbers[1]);
  if (request.numbers[1] == attempts_)
    for (const std::uint64_t each : std::span{request.numbers}.subspan(2)) previous_.insert(process_in(each));
  if (!request.text.empty()) last_failure_ = request.text;
  if (ending_.empty()) ending_ = request.parts;
  if (!ending_.empty()) return tell_ending();
  if (first_ && !previous_.contains(who)) {
    repeats_ = 0;
    runner_.dispatch(first_, {.kind = pipeline_verb::take_in});
  }
  consider();
}

void attempt_leader::consider() {
  if (!ending_.empty() || !enrolled_.contains(own_)) return;
  std::set<process_id> taking_part;
  std::vector<std::string> missing;
  for (const member& each : members_of(runner_.part().members)) {
    if (enrolled_.contains(id_of(each)))
      taking_part.insert(id_of(each));
    else if (previous_.contains(id_of(each)) || (each.restarts == 0 && founders_.contains(each.rank)))
      missing.push_back("rank " + std::to_string(each.rank));
  }
  const time_point now = runner_.env().turns->now();
  if (!waiting_since_) waiting_since_ = now;
  const duration waited = now - *waiting_since_;
  // One that this rank's view has yet to show would end the attempt at once.
  const bool is_whole = missing.empty() && (taking_part.size() == enrolled_.size() || waited > first_pause);
  if (is_whole && taking_part != previous_) {
    repeats_ = 0;
    return start(taking_part);
  }
  if (is_whole && waited >= first_pause * (1 << repeats_)) {
    if (++repeats_ > most_repeats) return end_with({errc::unreachable, last_failure_});
    return start(taking_part);
  }
  if (const duration limit = runner_.env().config.start_timeout; !missing.empty() && waited > limit)
    return end_with({errc::timed_out, joined(missing, ", ") + " did not start the pipeline within " +
                                          format_duration(limit) +
                                          " (see COMM_START_TIMEOUT and pipeline_options::ranks)"});
  if (std::exchange(is_polling_, true)) return;
  runner_.run_after(std::clamp<duration>(waited / 4, 1ms, 250ms), [this] {
    is_polling_ = false;
    consider();
  });
}

void attempt_leader::start(const std::set<process_id>& taking_part) {
  // The name passes on only with a new view, so a later leader's epochs are higher.
  const auto view = worker_frontend::of(runner_.part().members).rank.membership->current_view();
  pipeline_message order{.kind = pipeline_verb::attempt, .limit = ++attempts_};
  order.number = view->members->number() << 32 | attempts_;
  for (const process_id& each : taking_part) {
    const enrolment found = enrolled_.extract(each).mapped();
    order.numbers.insert(order.numbers.end(), {bits_of(each), found.host});
    order.actors.push_back(found.runner);
  }
  previous_ = taking_part;
  first_ = order.actors[0];
  waiting_since_.reset();
  for (const caf::actor& each : order.actors) runner_.dispatch(each, order);
  if (!enrolled_.empty()) runner_.dispatch(first_, {.kind = pipeline_verb::take_in});
}

void attempt_leader::end_with(const status& failure) {
  ending_ = ending{.report = {.outcome = failure}, .first_rank = own_.first}.pack();
  tell_ending();
}

void attempt_leader::tell_ending() {
  first_ = {};
  for (const auto& [who, each] : std::exchange(enrolled_, {}))
    runner_.dispatch(each.runner, {.kind = pipeline_verb::over, .parts = ending_});
}

}  // namespace comm::detail
