#include "actors/pipeline/stage_chain.hpp"

#include <comm/detail/pipeline_message.hpp>

#include "libcomm/streams/manifest.hpp"

namespace comm::detail {
namespace {

/// A batch's memory is estimated from so many of its items.
constexpr std::size_t sample_items = 32;

bool knows_partition(const plan_layout& plan, const placed_stage& stage) {
  const stage_kind kind = stage.spec->kind;
  if (kind == stage_kind::reader) return true;
  const bool passes_at_once = kind == stage_kind::stateless || kind == stage_kind::split || kind == stage_kind::timed;
  if (!passes_at_once || plan.edges[stage.inputs[0]].link != link_kind::fused) return false;
  return knows_partition(plan, plan.stages[plan.edges[stage.inputs[0]].from]);
}

class part_writer final : public state_writer {
public:
  part_writer(state_codec& codec, std::size_t stage, int replica) : codec_{codec}, stage_{stage}, replica_{replica} {}

  encoder& shard(std::size_t which) override {
    shards_.resize(keys::shards);
    return in(shards_[which]);
  }
  encoder& common() override { return in(common_); }

  void move_to(state_parts& all) {
    const auto move = [&](slot& from, part_id id) {
      if (from) all[id.bits()] = buffer::adopt(from->out.take());
    };
    for (std::size_t shard = 0; shard < shards_.size(); ++shard)
      move(shards_[shard], {stage_, part_id::kind::shard, shard});
    move(common_, {stage_, part_id::kind::common, static_cast<std::uint64_t>(replica_)});
  }

private:
  using slot = std::unique_ptr<encoder>;

  encoder& in(slot& kept) {
    if (!kept) kept = std::make_unique<encoder>(codec_, encoder::no_attachments);
    return *kept;
  }

  state_codec& codec_;
  std::size_t stage_;
  int replica_;
  std::vector<slot> shards_;
  slot common_;
};

}  // namespace

stage_chain::stage_chain(const plan_layout& plan, const placed_stage& head, const replica& which, type_table& types,
                         std::function<time_point()> clock)
    : which_{which},
      is_farm_{head.is_farm()},
      has_checkpoints_{plan.has_checkpoints()},
      is_durable_{!plan.options.directory.empty()},
      codec_{&types},
      clock_{std::move(clock)} {
  std::size_t exits = 0;
  for (const std::size_t stage : head.chain) {
    const placed_stage& placed = plan.stages[stage];
    member& added = members_.emplace_back();
    added.stage = stage;
    added.spec = placed.spec;
    added.takes_time = plan.takes_time(placed);
    added.knows_partition = knows_partition(plan, placed);
    added.ports.resize(plan.ports_of(placed));
    for (const std::size_t each : placed.outputs) {
      const edge& link = plan.edges[each];
      const bool is_exit = link.link != link_kind::fused;
      const std::size_t place = is_exit ? exits++ : std::ranges::find(head.chain, link.to) - head.chain.begin();
      added.ports[link.port].consumers.push_back({is_exit, place, link.is_timed});
      added.ports[link.port].is_timed |= link.is_timed;
    }
    if (placed.spec->kind == stage_kind::channel_out) added.ports[0].consumers.push_back({true, exits++, false});
    for (const port& each : added.ports)
      added.out.emplace_back(placed.spec->gives.make_batch())->is_timed = each.is_timed;
  }
  output_.figures.resize(members_.size());
}

// The stages' lives

void stage_chain::open(const state_parts& given) {
  auto partitions = std::make_shared<partition_clock>();
  // The reader goes by the times of the first stage that gives any.
  bool is_first_timed = true;
  const auto clock_for = [&](const member& each) -> std::shared_ptr<partition_clock> {
    if (each.spec->kind == stage_kind::reader) return partitions;
    if (each.spec->kind != stage_kind::timed || !each.knows_partition) return nullptr;
    return std::exchange(is_first_timed, false) ? partitions : partitions->add_follower();
  };
  for (current_ = 0; current_ < members_.size(); ++current_) {
    member& each = members_[current_];
    // A source's body belongs to its own thread.
    if (!each.spec->make_body || each.spec->kind == stage_kind::source) continue;
    const auto survey = given.find(part_id{each.stage, part_id::kind::survey}.bits());
    each.body = each.spec->make_body({which_, std::string{survey != given.end() ? survey->second.text() : ""},
                                      clock_for(each), has_checkpoints_, is_durable_});
    restore(each, given);
  }
  current_ = 0;
}

void stage_chain::restore(member& of, const state_parts& given) {
  std::optional<event_time> watermark;
  const auto end = given.lower_bound(part_id{of.stage, part_id::kind::survey}.bits());
  for (auto at = given.lower_bound(part_id{of.stage}.bits()); at != end; ++at) {
    const part_id id = part_id::from(at->first);
    decoder in{codec_, at->second.view(), {}};
    if (id.what == part_id::kind::watermark)
      watermark = std::clamp(in.in.get<event_time>(), earliest, watermark.value_or(latest));
    else
      of.body->restore(in, id.what == part_id::kind::shard ? std::optional{id.index} : std::nullopt);
    in.finish();
  }
  // Later stages have closed no window beyond the lowest watermark of this stage's replicas.
  if (watermark) of.todo.push_back({.what = event_kind::watermark, .time = *watermark});
}

void stage_chain::save(member& of) {
  part_writer out{codec_, of.stage, which_.index};
  of.body->save(out);
  out.move_to(saved_);
  if (of.has_ended || (!of.takes_time && of.spec->kind != stage_kind::timed)) return;
  const part_id id{of.stage, part_id::kind::watermark, static_cast<std::uint64_t>(which_.index)};
  saved_[id.bits()] = buffer::copy_of(bytes_of(of.watermark_out));
}

void stage_chain::commit(bool all) {
  current_ = 0;
  if (members_[0].body) members_[0].body->commit(all);
}

void stage_chain::close() noexcept {
  for (member& each : members_) each.body.reset();
}

// Work

void stage_chain::run(step_counter& counter, std::size_t appetite) {
  appetite_ = appetite;
  has_items_for_exit_ = false;
  const time_point start = clock_();
  for (time_point now = start; has_work() && !has_items_for_exit_ && now - start < batch_time / 2;) {
    for (current_ = members_.size() - 1; members_[current_].todo.empty();) --current_;
    member& at = members_[current_];
    step_items_ = 0;
    step_limit_ = largest_batch.items;
    if (at.is_retired || step(at, at.todo.front(), counter)) at.todo.pop_front();
    const time_point before = std::exchange(now, clock_());
    output_.figures[current_].busy += now - before;
    if (step_items_ != 0) resize_slice(at, now - before);
  }
  // Whether to read on is for the replica to say.
  std::erase_if(members_[0].todo, [](const chain_event& each) { return each.what == event_kind::read; });
}

bool stage_chain::step(member& at, chain_event& event, step_counter& counter) {
  switch (event.what) {
    case event_kind::items:
    case event_kind::results: return process(at, event, counter);
    case event_kind::watermark: return advance(at, event.time);
    case event_kind::end: return finish(at);
    case event_kind::tick:
      if (!at.has_ended) at.body->tick(at.out);
      hand_on(at);
      return true;
    case event_kind::barrier:
      if (at.body) at.body->on_barrier(at.out);
      if (at.body) save(at);
      hand_on(at);
      hand_on_mark(at, event);
      return true;
    case event_kind::read:
      if (const auto used = at.body->read(*at.out[0], at.slice))
        step_items_ = *used;
      else
        event.what = event_kind::end;
      measure_results(at);
      hand_on(at);
      return event.what == event_kind::read && --event.number == 0;
  }
  return true;
}

bool stage_chain::process(member& at, chain_event& event, step_counter& counter) {
  batch_ptr in = event.items;
  if (event.number == 0 && !at.takes_time) in->times.clear();
  if (event.number == 0 && at.takes_time) expect_of_peer(in->times.size() == in->size());
  const std::size_t left = in->size() - event.number;
  // The first stage's batches have been sized by their senders.
  const std::size_t count = &at == &members_[0] || left <= 2 * at.slice ? left : at.slice;
  if (count != in->size()) {
    in = at.spec->takes.make_batch();
    in->take(*event.items, event.number, count);
    event.number += count;
  }
  if (!in->times.empty()) at.last_time = in->times.back();
  step_items_ = count;

  member_figures& figures = output_.figures[current_];
  if (at.body) {
    const std::uint64_t before = counter.steps();
    output_.next = at.body->process(*in, at.out, counter);
    figures.items_in += counter.steps() - before;
  } else {
    if (at.spec->kind != stage_kind::source) figures.items_in += count;
    at.out[0]->take(*in, 0, count);
  }
  in->clear();
  measure_results(at);
  hand_on(at, is_farm_ ? event_kind::results : event_kind::items);
  if (at.spec->kind == stage_kind::timed) hand_on_watermark(at, at.body->own_watermark());
  if (count != left) return false;
  event.items->clear();
  if (!at.spec->uses_time) return true;
  // A timer may have been set for a time that has passed.
  event = {.what = event_kind::watermark, .time = at.watermark_in};
  return false;
}

bool stage_chain::advance(member& at, event_time watermark) {
  if (at.has_ended) return true;
  at.watermark_in = std::max(at.watermark_in, watermark);
  const bool is_done = !at.body || at.body->advance(at.watermark_in, at.out);
  hand_on(at);
  if (is_done) hand_on_watermark(at, at.spec->kind == stage_kind::timed ? at.body->own_watermark() : at.watermark_in);
  return is_done;
}

bool stage_chain::finish(member& at) {
  const bool is_ready = !at.body || at.body->wind_up(at.out);
  if (is_ready && at.body) at.body->flush(at.out);
  hand_on(at);
  if (!is_ready) return false;
  at.has_ended = true;
  // Only the ends of a plan have anything left for later checkpoints.
  const stage_kind kind = at.spec->kind;
  if (kind == stage_kind::fold || (has_checkpoints_ && (kind == stage_kind::reader || kind == stage_kind::sink)))
    save(at);
  if (!has_checkpoints_ || kind != stage_kind::sink) at.body.reset();
  hand_on_mark(at, {event_kind::end});
  return true;
}

// Sizing batches

/// A batch's results should fit a batch of the next stage.
void stage_chain::measure_results(const member& of) {
  for (std::size_t port = 0; port < of.out.size(); ++port) {
    const std::size_t made = of.out[port]->size();
    if (made == 0) continue;
    const extent sample = of.out[port]->measure(0, {sample_items, largest_batch.bytes});
    const bool has_exit = std::ranges::any_of(of.ports[port].consumers, &consumer::is_exit);
    const std::size_t most =
        std::min(has_exit ? appetite_ : largest_batch.items, largest_batch.bytes * sample.items / sample.bytes);
    step_limit_ = std::min(step_limit_, step_items_ * most / made);
  }
}

void stage_chain::resize_slice(member& of, duration took) {
  const std::size_t in_time = step_items_ * batch_time.count() / std::max<std::size_t>(took.count(), 1);
  of.slice = std::clamp<std::size_t>(std::min(in_time, step_limit_), 1, std::min(4 * of.slice, largest_batch.items));
}

std::size_t stage_chain::wanted() const noexcept {
  const member& head = members_[0];
  std::size_t items = head.spec->kind == stage_kind::source ? largest_batch.items : head.slice;
  if (head.body || head.ports.empty()) return items;
  for (const consumer& each : head.ports[0].consumers)
    if (!each.is_exit && !members_[each.place].is_retired) items = std::min(items, members_[each.place].slice);
  return items;
}

// Handing on

void stage_chain::hand_on(member& from, event_kind as) {
  member_figures& figures = output_.figures[current_];
  for (std::size_t at = 0; at < from.out.size(); ++at) {
    port& way = from.ports[at];
    const std::size_t count = from.out[at]->size();
    if (count == 0 && as != event_kind::results) continue;
    figures.items_out += count;
    if (at == 0) figures.items_in_time += count;

    const batch_ptr results = std::move(from.out[at]);
    if (!way.is_timed) results->times.clear();
    results->stamp(std::max(from.last_time, from.watermark_out));
    // Only a timer, a tick or a flush can give a time that has passed.
    if (from.spec->kind == stage_kind::keyed)
      for (event_time& each : results->times) each = std::max(each, from.watermark_out);

    const bool stays = !way.consumers.back().is_exit;
    batch_ptr spare = std::exchange(way.spare, stays ? results : nullptr);
    from.out[at] = spare && spare.use_count() == 1 ? std::move(spare) : from.spec->gives.make_batch();
    from.out[at]->clear();
    from.out[at]->reserve(std::min(count, largest_batch.items));
    from.out[at]->is_timed = way.is_timed;
    for (const consumer& to : way.consumers) give(to, {as, &to == &way.consumers.back() ? results : results->copy()});
  }
}

void stage_chain::hand_on_watermark(member& from, event_time watermark) {
  watermark = std::min(watermark, latest);
  if (watermark <= from.watermark_out) return;
  from.watermark_out = watermark;
  hand_on_mark(from, {.what = event_kind::watermark, .time = watermark});
}

void stage_chain::hand_on_mark(member& from, const chain_event& mark) {
  for (const port& way : from.ports)
    for (const consumer& to : way.consumers)
      if (mark.what != event_kind::watermark || to.is_timed) give(to, mark);
}

void stage_chain::give(const consumer& to, chain_event event) {
  if (!to.is_exit) return members_[to.place].todo.push_back(std::move(event));
  has_items_for_exit_ |= event.items != nullptr;
  // A watermark makes the one before it needless.
  if (event.what == event_kind::watermark)
    std::erase_if(output_.events,
                  [&](const auto& each) { return each.first == to.place && each.second.what == event.what; });
  output_.events.emplace_back(to.place, std::move(event));
}

stage_chain::output stage_chain::take_output() {
  return std::exchange(output_, {{}, std::vector<member_figures>(members_.size())});
}

bool stage_chain::has_work() const noexcept {
  return std::ranges::any_of(members_, [](const member& each) { return !each.todo.empty(); });
}

std::size_t stage_chain::held() const noexcept {
  std::size_t items = 0;
  for (std::size_t place = 1; place < members_.size(); ++place)
    for (const chain_event& each : members_[place].todo)
      if (each.items) items += each.items->size() - std::min<std::size_t>(each.number, each.items->size());
  return items;
}

}  // namespace comm::detail
