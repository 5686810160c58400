#include "actors/pipeline/inlet.hpp"

namespace comm::detail {

inlet::inlet(const plan_layout& plan, const placed_stage& stage, std::uint32_t index, parcel_sender send)
    : index_{index}, window_{stage.spec->options.window}, send_{std::move(send)}, is_timed_{plan.takes_time(stage)} {
  if (stage.spec->kind == stage_kind::channel_in) lanes_[{channel_edge, 0}];
  for (const std::size_t input : stage.inputs) {
    const placed_stage& before = plan.stages[plan.edges[input].from];
    for (std::size_t sender = 0; sender < before.places.size(); ++sender)
      if (plan.edges[input].link == link_kind::exchange || sender == index) lanes_[{input, sender}];
    if (!before.is_farm()) continue;
    // Replicas may die with work in hand, so only the one that numbers it can say that all is done.
    farm_ = &before;
    numberer_ = {before.inputs[0], 0};
    lanes_[numberer_];
  }
}

void inlet::open() {
  for (const auto& [id, from] : lanes_)
    if (from.sender && (farm_ == nullptr || id != numberer_))
      answer(from, {.kind = pipeline_verb::open, .edge = id.first, .sender = index_, .number = window_});
}

bool inlet::is_repeated(std::uint64_t number) {
  if (number < seen_until_) return missing_.erase(number) == 0;
  expect_of_peer(number - seen_until_ + missing_.size() < farm_->span());
  for (; seen_until_ < number; ++seen_until_) missing_.insert(seen_until_);
  ++seen_until_;
  return false;
}

void inlet::on_message(pipeline_message message) {
  const auto found = lanes_.find({message.edge, message.sender});
  expect_of_peer(found != lanes_.end());
  lane& from = found->second;
  if (from.behind_barrier) return hold_back(from, std::move(message));
  if (message.kind == pipeline_verb::end) return end_lane(found->first);
  if (message.kind == pipeline_verb::watermark) {
    expect_of_peer(is_timed_);
    from.watermark = std::clamp(std::bit_cast<event_time>(message.number), from.watermark, latest);
    return pass_marks();
  }
  if (message.kind == pipeline_verb::barrier) {
    expect_of_peer(barrier_.value_or(message.number) == message.number);
    barrier_ = message.number;
    from.behind_barrier.emplace();
    return pass_marks();
  }
  std::pair position{from.reached, false};
  if (is_result(message)) {
    if (is_repeated(message.number)) return;
    position = {message.number, true};
    from.reached = message.number + 1;
  } else {
    expect_of_peer(++from.held <= window_);
  }
  if (farm_ == nullptr || !farm_->is_ordered()) position = {};
  waiting_.emplace(position, std::move(message));
}

void inlet::end_lane(lane_id from) {
  lanes_.at(from).ended = true;
  pass_marks();
}

void inlet::hold_back(lane& from, pipeline_message message) const {
  std::vector<pipeline_message>& held = *from.behind_barrier;
  if (!held.empty() && held.back().kind == pipeline_verb::watermark && message.kind == pipeline_verb::watermark)
    held.pop_back();
  // Its batches, a watermark on either side of each, and the end.
  expect_of_peer(held.size() < 2 * (window_ + (farm_ != nullptr ? farm_->span() : 0) + 1));
  held.push_back(std::move(message));
}

void inlet::pass_marks() {
  std::optional<event_time> lowest;
  bool is_aligned = barrier_.has_value();
  for (const auto& [id, from] : lanes_) {
    if (!brings_marks(id, from)) continue;
    lowest = std::min(lowest.value_or(latest), from.watermark);
    is_aligned &= from.behind_barrier.has_value();
  }
  if (lowest && *lowest > watermark_)
    add_mark(pipeline_verb::watermark, std::bit_cast<std::uint64_t>(watermark_ = *lowest));
  if (!is_aligned) return;
  add_mark(pipeline_verb::barrier, *std::exchange(barrier_, {}));
  std::vector<pipeline_message> held;
  for (auto& [id, from] : lanes_) {
    // What a tick emits from now on must stay behind the barrier too.
    from.reached = seen_until_;
    if (auto messages = std::exchange(from.behind_barrier, {})) std::ranges::move(*messages, std::back_inserter(held));
  }
  for (pipeline_message& each : held) on_message(std::move(each));
}

/// It goes behind all that has come.
void inlet::add_mark(pipeline_verb kind, std::uint64_t number) {
  const std::pair position{farm_ != nullptr && farm_->is_ordered() ? seen_until_ : 0, false};
  if (kind == pipeline_verb::watermark && !waiting_.empty() && waiting_.rbegin()->second.kind == kind &&
      waiting_.rbegin()->first == position)
    waiting_.rbegin()->second.number = number;
  else
    waiting_.emplace(position, pipeline_message{.kind = kind, .number = number});
}

std::optional<pipeline_message> inlet::next() {
  if (waiting_.empty() || waiting_.begin()->first.first > next_number_) return std::nullopt;
  auto first = waiting_.extract(waiting_.begin());
  if (first.key().second) ++next_number_;
  return std::move(first.mapped());
}

void inlet::acknowledge(const pipeline_message& done, duration took, std::size_t next_items) {
  if (is_result(done))
    return answer(lanes_.at(numberer_),
                  {.kind = pipeline_verb::settled, .edge = numberer_.first, .number = done.number});
  lane& from = lanes_.at({done.edge, done.sender});
  --from.held;
  answer(from, {.kind = pipeline_verb::credit,
                .edge = done.edge,
                .sender = index_,
                .number = static_cast<std::uint64_t>(took.count()),
                .limit = next_items});
}

bool inlet::is_drained() const noexcept {
  return waiting_.empty() && std::ranges::all_of(lanes_, [](const auto& each) { return each.second.ended; });
}

}  // namespace comm::detail
