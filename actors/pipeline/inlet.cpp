#include "actors/pipeline/inlet.hpp"

namespace comm::detail {

inlet::inlet(const plan_layout& plan, const placed_stage& stage, std::uint32_t index, parcel_sender send)
    : index_{index}, window_{stage.spec->options.window}, send_{std::move(send)} {
  if (stage.spec->kind == stage_kind::channel_in) lanes_[{channel_edge, 0}];
  for (const std::size_t input : stage.inputs) {
    const placed_stage& before = plan.stages[plan.edges[input].from];
    for (std::size_t sender = 0; sender < before.places.size(); ++sender) lanes_[{input, sender}];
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
  if (message.kind == pipeline_verb::end) return end_lane(found->first);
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
