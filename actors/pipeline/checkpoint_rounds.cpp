#include "actors/pipeline/checkpoint_rounds.hpp"

#include <comm/detail/line_input.hpp>

#include "actors/pipeline/agreement.hpp"

namespace comm::detail {
namespace {

constexpr part_id manifest_part{0, part_id::kind::manifest};

std::uint64_t survey_of(std::size_t stage) {
  return part_id{stage, part_id::kind::survey}.bits();
}

}  // namespace

checkpoint_rounds::checkpoint_rounds(pipeline_actor& coordinator, sender to_all)
    : coordinator_{coordinator},
      plan_{coordinator.plan()},
      attempt_{*coordinator.part().attempt},
      to_all_{std::move(to_all)} {}

// Where to start

void checkpoint_rounds::on_hello(std::size_t place, const pipeline_message& hello) {
  if (const auto found = hello.parts.find(manifest_part.bits()); found != hello.parts.end())
    if (manifest theirs = manifest::decode(found->second.view()); !offered_ || theirs.id > offered_->id)
      offered_ = std::move(theirs);
  for (std::span rest{hello.numbers}; !rest.empty(); rest = rest.subspan(4 + rest[3])) {
    expect_of_peer(rest.size() >= 4 && rest.size() - 4 >= rest[3]);
    for (const std::uint64_t part : rest.subspan(4, rest[3])) holders_[{rest[0], rest[1], rest[2]}][part] = place;
  }
}

void checkpoint_rounds::start(pipeline_message roster) {
  if (plan_.options.directory.empty()) return start_in_memory(std::move(roster));
  checkpoint_store& store = attempt_.shelf->store_for(coordinator_);
  store.open(coordinator_.on_success<std::uint64_t>([this, &store, roster](std::uint64_t store_id) {
    if (step_ == step::halted) return;
    store.take_over(attempt_.epoch, coordinator_.on_success<state_parts>([this, given = roster,
                                                                          store_id](const state_parts& found) mutable {
      starting_point point{.store_id = store_id, .holders = {}};
      try {
        if (!found.empty()) adopt(manifest::decode(found.begin()->second.view()), given);
      } catch (const error& problem) {
        throw error{problem.code(), "cannot resume from the checkpoint in " + plan_.options.directory + ": " +
                                        problem.what() + " (to start anew, remove it or choose another directory)"};
      }
      point.id = newest_.id;
      for (const std::uint64_t part : newest_.parts) point.holders[part] = 0;
      start_from(std::move(given), point);
    }));
  }));
}

/// If both ranks that had a part have died, the plan starts from the beginning.
void checkpoint_rounds::start_in_memory(pipeline_message roster) {
  starting_point point;
  if (offered_) {
    const auto& held = holders_[offered_->id];
    if (std::ranges::all_of(offered_->parts, [&](std::uint64_t part) { return held.contains(part); })) {
      point = {offered_->id, 0, held};
      adopt(std::move(*offered_), roster);
    }
  }
  holders_.clear();
  start_from(std::move(roster), point);
}

void checkpoint_rounds::adopt(manifest found, pipeline_message& roster) {
  compare_with_checkpoint(plan_, found).check();
  for (std::size_t stage = 0; stage < plan_.users_stages; ++stage) {
    const stage_spec& spec = *plan_.stages[stage].spec;
    if (spec.kind != stage_kind::reader) continue;
    const std::string& then = found.stages[stage].survey;
    buffer& now = roster.parts[survey_of(stage)];
    // Within a job, a file is read up to the size that it had at first, as if nothing had failed.
    if (!spec.files.empty())
      compare_surveys(spec.files, then, now.text(), found.id.job == attempt_.job ? growth::ignored : growth::refused);
    else if (then != now.text())
      throw error{errc::mismatch, "the input of " + plan_.stages[stage].label() + " has changed"};
    now = buffer::copy_of(then);
  }
  newest_ = std::move(found);
}

void checkpoint_rounds::start_from(pipeline_message roster, const starting_point& point) {
  if (step_ == step::halted) return;
  next_.stages = describe_for_checkpoint(plan_);
  for (std::size_t stage = 0; stage < plan_.users_stages; ++stage)
    if (plan_.stages[stage].is_source()) next_.stages[stage].survey = roster.parts[survey_of(stage)].text();
  if (attempt_.recoveries != 0)
    coordinator_.env().log.warning(
        "the pipeline goes on with " + std::to_string(plan_.ranks.size()) +
        (plan_.ranks.size() == 1 ? " rank, from " : " ranks, from ") +
        (point.id.number != 0 ? "checkpoint " + std::to_string(point.id.number) : "the beginning"));
  point.add_to(roster);
  to_all_(roster);
  // After a death, some parts are on one rank only.
  is_wanted_ |= point.id.number != 0 && plan_.options.directory.empty();
  rest(plan_.options.checkpoint_every);
}

// Taking them

void checkpoint_rounds::rest(duration time) {
  step_ = step::resting;
  if (is_wanted_ || after_last_) return take();
  coordinator_.run_after(time, [this, number = committed()] {
    if (step_ == step::resting && committed() == number) take();
  });
}

void checkpoint_rounds::take_last(std::function<void()> then) {
  after_last_ = std::move(then);
  // One that is under way began too early for this call.
  is_last_ = false;
  if (step_ == step::resting) take();
}

void checkpoint_rounds::take() {
  step_ = step::storing;
  is_wanted_ = false;
  is_last_ = static_cast<bool>(after_last_);
  next_.id = {attempt_.job, attempt_.epoch, committed() + 1};
  next_.parts.clear();
  answers_left_ = plan_.ranks.size();
  to_all_({.kind = pipeline_verb::barrier, .number = next_.id.number});
}

void checkpoint_rounds::on_message(const pipeline_message& message) {
  if (step_ == step::halted) return;
  if (message.kind == pipeline_verb::checkpoint_wanted) {
    is_wanted_ = true;
    if (step_ == step::resting) take();
    return;
  }
  const step expected = message.kind == pipeline_verb::stored  ? step::storing
                        : message.kind == pipeline_verb::noted ? step::noting
                                                               : step::committing;
  expect_of_peer(step_ == expected && message.number == next_.id.number);
  if (step_ == step::storing) next_.parts.insert(next_.parts.end(), message.numbers.begin(), message.numbers.end());
  count_answer();
}

void checkpoint_rounds::count_answer() {
  if (step_ == step::halted || --answers_left_ != 0) return;
  if (step_ == step::storing) return publish();
  if (step_ == step::noting) return commit();
  if (!is_last_) return rest(plan_.options.checkpoint_every);
  step_ = step::halted;
  std::exchange(after_last_, {})();
}

void checkpoint_rounds::publish() {
  step_ = step::noting;
  std::ranges::sort(next_.parts);
  if (!plan_.options.directory.empty()) {
    answers_left_ = 1;
    return attempt_.shelf->store->write_manifest(next_, coordinator_.on_success<>([this] { count_answer(); }));
  }
  answers_left_ = plan_.ranks.size();
  to_all_(
      {.kind = pipeline_verb::manifest, .number = next_.id.number, .parts = {{manifest_part.bits(), next_.encode()}}});
}

void checkpoint_rounds::commit() {
  step_ = step::committing;
  const manifest outdated = std::exchange(newest_, next_);
  answers_left_ = plan_.ranks.size();
  to_all_({.kind = pipeline_verb::commit, .number = next_.id.number});
  if (plan_.options.directory.empty()) return;
  // The next checkpoint uses the same rows, so it waits for this.
  ++answers_left_;
  attempt_.shelf->store->erase(outdated, attempt_.epoch, coordinator_.on_success<>([this] { count_answer(); }));
}

}  // namespace comm::detail
