#include "actors/pipeline/outlet.hpp"

#include <numeric>

namespace comm::detail {

using namespace std::chrono_literals;

outlet::outlet(const plan_layout& plan, std::uint32_t edge, std::uint32_t sender, item_type type, parcel_sender send)
    : edge_{edge},
      sender_{sender},
      type_{type},
      target_{edge != channel_edge ? &plan.stages[plan.edges[edge].to] : nullptr},
      route_{edge != channel_edge ? plan.edges[edge].route : routing{}},
      is_forward_{edge != channel_edge && plan.edges[edge].link == link_kind::forward},
      send_{std::move(send)},
      lanes_(target_ != nullptr && !is_forward_ ? target_->places.size() : 1),
      is_farm_{target_ != nullptr && target_->is_farm()},
      is_routed_{lanes_.size() > 1 &&
                 (route_.key_hash || route_.is_broadcast || target_->spec->options.feed == in_turn)},
      queues_(is_routed_ && !is_farm_ ? lanes_.size() : 1, item_queue{type}),
      turn_{sender} {
  if (target_ == nullptr) return;
  const auto is_here = [&](const placed_stage& each) {
    return each.spec->kind == stage_kind::source && std::ranges::count(each.chain, plan.edges[edge].from) != 0;
  };
  if (const auto source = std::ranges::find_if(plan.stages, is_here); source != plan.stages.end())
    beside_source_ = target_->index_at(source->places[sender]);
}

// Choosing a lane

std::size_t outlet::lane_for(batch& items, std::size_t place) const {
  std::size_t hash = 0;
  if (route_.key_hash) route_.key_hash(items, place, {&hash, 1});
  std::size_t chosen = route_.key_hash ? keys::replica_for(hash, lanes_.size()) : turn_ % lanes_.size();
  while (lanes_[chosen].lost) chosen = (chosen + 1) % lanes_.size();
  return chosen;
}

std::optional<std::size_t> outlet::hungriest_lane() {
  duration fastest = duration::max();
  for (const lane& each : lanes_)
    if (each.batches_done != 0 && !each.lost) fastest = std::min(fastest, each.pace);
  // A replica earns its window batch by batch, and one much slower than the best holds only a part of it. Otherwise
  // the first to be ready, or the slowest, would sit on work that others could do.
  const auto is_hungry = [&](const lane& each) {
    const std::size_t held = each.in_flight.size();
    if (!has_credit(each) || held == 0 || lanes_.size() == 1) return has_credit(each);
    return held <= each.batches_done && each.pace * (held + 1) <= std::max<duration>(fastest, 1ms) * 2 * each.window;
  };
  // Quick work goes to other ranks while they keep up, as it would take this one's core from the source.
  const auto load_of = [&](std::size_t at) {
    return lanes_[at].in_flight.size() +
           (at == beside_source_ && fastest <= 2 * batch_time ? lanes_[at].window / 2 : 0);
  };
  std::optional<std::size_t> best;
  for (std::size_t i = 1; i <= lanes_.size(); ++i) {
    const std::size_t at = (turn_ + i) % lanes_.size();
    if (is_hungry(lanes_[at]) && (!best || load_of(at) < load_of(*best))) best = at;
  }
  if (best && !is_routed_) turn_ = *best;
  return best;
}

// Sending

void outlet::push(batch_ptr items) {
  if (done_) return;
  held_ += items->size() * (route_.is_broadcast ? queues_.size() : 1);
  if (queues_.size() == 1)
    queues_[0].push(std::move(items));
  else if (route_.is_broadcast)
    for (item_queue& each : queues_) each.push(&each == &queues_.back() ? items : items->copy());
  else
    deal(items);
  flow();
  for (item_queue& each : queues_) {
    if (route_.backlog == 0 || each.size().items <= route_.backlog) continue;
    const std::size_t count = each.pop({each.size().items - route_.backlog, unlimited.bytes})->size();
    dropped_ += count;
    held_ -= count;
  }
}

void outlet::deal(const batch_ptr& items) {
  std::vector<std::size_t> choices(items->size());
  if (route_.key_hash) route_.key_hash(*items, 0, choices);
  for (std::size_t& each : choices)
    each = route_.key_hash ? keys::replica_for(each, lanes_.size()) : turn_++ % lanes_.size();
  std::vector<batch_ptr> shares(lanes_.size());
  for (const std::size_t each : choices)
    if (!shares[each]) shares[each] = type_.make_batch();
  items->deal(choices, shares);
  for (std::size_t to = 0; to < shares.size(); ++to)
    if (shares[to]) queues_[to].push(std::move(shares[to]));
}

void outlet::push_mark(pipeline_verb kind, std::uint64_t number) {
  if (done_) return;
  for (item_queue& each : queues_) each.push_mark(kind, number);
  flow();
}

void outlet::flow() {
  if (queues_.size() == 1) flow_from_shared_queue();
  for (std::size_t to = 0; queues_.size() > 1 && to < lanes_.size(); ++to) {
    do {
      while (has_credit(lanes_[to]) && queues_[to].ready() != 0)
        transmit(to, queues_[to].pop({lanes_[to].batch_items, largest_batch.bytes}));
    } while (send_mark(to));
  }
  end_if_drained();
}

bool outlet::send_mark(std::size_t queue) {
  item_queue::mark* const next = queues_[queue].due_mark();
  if (next == nullptr) return false;
  const auto receivers = queues_.size() == 1 ? std::span{lanes_} : std::span{lanes_}.subspan(queue, 1);
  if (!std::ranges::all_of(receivers,
                           [](const lane& each) { return each.lost || (each.receiver && each.window != 0); }))
    return false;
  // A batch that is redone must not come behind a watermark.
  if (!next->behind_batches) next->behind_batches = next_number_;
  if (target_->has_retry() && !unsettled_.empty() && unsettled_.begin()->first < *next->behind_batches) return false;
  for (const lane& each : receivers)
    send_(each.receiver, {.kind = next->kind, .edge = edge_, .sender = sender_, .number = next->number});
  queues_[queue].pop_mark();
  return true;
}

void outlet::flow_from_shared_queue() {
  for (; !to_redo_.empty(); to_redo_.pop_front()) {
    const batch_ptr items = unsettled_.at(to_redo_.front()).items;
    // By key, the batch goes where the later items of its keys will.
    const auto to = route_.key_hash ? lane_for(*items, 0) : hungriest_lane();
    if (!to || !has_credit(lanes_[*to])) return;
    transmit_numbered(*to, to_redo_.front(), items);
  }
  item_queue& queue = queues_[0];
  for (;;) {
    while (send_mark(0)) {
    }
    if (queue.ready() == 0 || (is_farm_ && unsettled_.size() >= target_->span())) return;
    const auto to = is_routed_ ? lane_for(queue.front(), queue.front_place()) : hungriest_lane();
    if (!to || !has_credit(lanes_[*to])) return;
    std::size_t count = lanes_[*to].batch_items;
    if (is_routed_) {
      // A numbered batch is a run of the input, so it ends where the next item is for another lane.
      const std::size_t first = queue.front_place();
      const std::size_t most = route_.key_hash ? std::min(count, queue.front().size() - first) : 1;
      for (count = 1; count < most && lane_for(queue.front(), first + count) == *to;) ++count;
      ++turn_;
    }
    transmit(*to, queue.pop({count, largest_batch.bytes}));
  }
}

void outlet::transmit(std::size_t to, batch_ptr items) {
  if (is_farm_) return transmit_numbered(to, next_number_++, std::move(items));
  lanes_[to].in_flight.push_back(items->size());
  send_(lanes_[to].receiver,
        {.kind = pipeline_verb::items, .edge = edge_, .sender = sender_, .items = std::move(items)});
}

void outlet::transmit_numbered(std::size_t to, std::uint64_t number, batch_ptr items) {
  unsettled_batch& record = unsettled_[number];
  record.lane = to;
  record.size = items->size();
  // A replica of this rank uses the items up, but it cannot be lost without this one.
  record.items = target_->has_retry() ? items : nullptr;
  lanes_[to].in_flight.push_back(items->size());
  send_(lanes_[to].receiver, {.kind = pipeline_verb::numbered_items,
                              .edge = edge_,
                              .sender = sender_,
                              .number = number,
                              .items = std::move(items)});
}

void outlet::send_results(std::uint64_t number, batch_ptr items) {
  send_(lanes_[0].receiver, {.kind = pipeline_verb::numbered_items,
                             .edge = edge_,
                             .sender = sender_,
                             .number = number,
                             .items = std::move(items)});
}

void outlet::close() {
  closing_ = true;
  end_if_drained();
}

void outlet::abandon() {
  done_ = true;
  held_ = 0;
  queues_.assign(queues_.size(), item_queue{type_});
  unsettled_.clear();
  to_redo_.clear();
}

void outlet::end_if_drained() {
  const auto is_drained = [](const lane& each) { return each.lost || (each.window != 0 && each.in_flight.empty()); };
  if (!closing_ || done_ || !is_empty() || !unsettled_.empty() || !std::ranges::all_of(lanes_, is_drained)) return;
  done_ = true;
  const pipeline_message end{.kind = pipeline_verb::end, .edge = edge_, .sender = sender_};
  for (const lane& each : lanes_)
    if (!each.lost) send_(each.receiver, end);
  if (is_farm_) send_(collector_, end);
}

// Answers

void outlet::on_message(const pipeline_message& message) {
  if (done_) return;
  if (message.kind == pipeline_verb::settled) {
    const auto settled = unsettled_.extract(message.number);
    expect_of_peer(!settled.empty());
    held_ -= settled.mapped().size;
    std::erase(to_redo_, message.number);
    return flow();
  }
  expect_of_peer(is_forward_ ? message.sender == sender_ : message.sender < lanes_.size());
  lane& from = lanes_[is_forward_ ? 0 : message.sender];
  if (from.lost) return;
  if (message.kind == pipeline_verb::open) {
    from.window = std::clamp<std::size_t>(message.number, 1, largest_window);
  } else {
    expect_of_peer(!from.in_flight.empty());
    if (!is_farm_) held_ -= from.in_flight.front();
    from.in_flight.pop_front();
    ++from.batches_done;
    from.batch_items = std::clamp<std::size_t>(message.limit, 1, largest_batch.items);
    from.pace = duration{std::min<std::uint64_t>(message.number, duration{1h}.count())};
  }
  flow();
}

void outlet::on_lost(std::size_t lost_lane, const std::string& reason) {
  if (done_) return;
  lanes_[lost_lane] = {.lost = true};
  if (std::ranges::all_of(lanes_, &lane::lost))
    throw error{errc::peer_lost, target_->label() + " has no replica left: " + reason};
  for (auto& [number, record] : unsettled_) {
    if (record.lane != lost_lane) continue;
    if (record.retries++ == target_->spec->options.retries)
      throw error{errc::peer_lost, target_->label() + " gave up on a batch of " + std::to_string(record.items->size()) +
                                       " items that was lost " + std::to_string(record.retries) + " times: " + reason};
    to_redo_.push_back(number);
  }
  flow();
}

// State

bool outlet::has_room() const noexcept {
  if (route_.backlog != 0) return true;
  for (std::size_t i = 0; i < queues_.size(); ++i) {
    const std::size_t enough = queues_.size() == 1 ? appetite() : lanes_[i].batch_items;
    if (queues_[i].size().items >= enough || queues_[i].size().bytes >= largest_batch.bytes) return false;
  }
  return true;
}

bool outlet::is_empty() const noexcept {
  return std::ranges::all_of(queues_, [](const item_queue& each) { return each.empty() && !each.has_marks(); });
}

std::size_t outlet::appetite() const noexcept {
  std::size_t items = 0;
  for (const lane& each : lanes_) items += each.batch_items;
  return done_ || route_.backlog != 0 ? largest_batch.items : items;
}

std::size_t outlet::unfinished(std::size_t of_lane) const noexcept {
  return std::reduce(lanes_[of_lane].in_flight.begin(), lanes_[of_lane].in_flight.end());
}

}  // namespace comm::detail
