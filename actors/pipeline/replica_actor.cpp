#include "actors/pipeline/replica_actor.hpp"

#include <comm/detail/line_input.hpp>

#include "actors/pipeline/leases.hpp"

namespace comm::detail {
namespace {

/// A stage may always run this far ahead of the next.
constexpr std::size_t least_appetite = 16;
/// A reader's chain goes on reading so often, unless its time is up or it has results.
constexpr std::uint64_t reads_in_a_row = 8;
/// A sink that holds more output than this asks for the next checkpoint.
constexpr std::size_t most_pending = std::size_t{16} << 20;

}  // namespace

replica_actor::replica_actor(caf::actor_config& config, std::shared_ptr<const pipeline_part> part, replica_role role)
    : pipeline_actor{config, std::move(part)},
      role_{std::move(role)},
      stage_{plan().stages[role_.stage]},
      spec_{*stage_.spec},
      inlet_{plan(), stage_, role_.index, std::bind_front(&replica_actor::dispatch, this)},
      executor_{spec_.host} {
  const parcel_sender sender = std::bind_front(&replica_actor::dispatch, this);
  for (const std::size_t each : plan().exits_of(stage_))
    outlets_.emplace_back(plan(), each, role_.index, plan().stages[plan().edges[each].from].spec->gives, sender);
  if (spec_.kind == stage_kind::channel_out) outlets_.emplace_back(plan(), channel_edge, 0, spec_.gives, sender);
  if (spec_.kind == stage_kind::source) feed_ = spec_.pushed ? spec_.pushed : std::make_shared<feed>(spec_.gives);
  role_.gauge->source = feed_;
}

replica_actor::~replica_actor() {
  if (feed_) feed_->cut_off();
}

void replica_actor::begin() {
  wake_ = deferred([this] { advance(); });
  const replica which{static_cast<int>(role_.index), static_cast<int>(stage_.places.size()), part_->members.rank()};
  chain_ = std::make_shared<stage_chain>(plan(), stage_, which, directory().types(), clock_);
}

void replica_actor::on_message(pipeline_message& message) {
  if (phase_ == phase::halting || (reported_ && message.kind != pipeline_verb::halt)) return;
  switch (message.kind) {
    case pipeline_verb::roster: wire(message); break;
    case pipeline_verb::halt: return halt(end_cause::in(message));
    case pipeline_verb::trouble: return report(end_cause::in(message));
    case pipeline_verb::attach: on_attach(message); break;
    case pipeline_verb::draining: return on_draining(message);
    case pipeline_verb::retire: on_sink_stopped(message); break;
    case pipeline_verb::group_clock: on_group_clock(message); break;
    case pipeline_verb::lease:
      if (message.edge == role_.stage) leases_.emplace_back(lease_in(message), barrier_due_);
      break;
    case pipeline_verb::commit: commit_due_ = message.number; break;
    case pipeline_verb::barrier:
      if (spec_.kind == stage_kind::reader) {
        barrier_due_ = message.number;
        break;
      }
      [[fallthrough]];
    case pipeline_verb::items:
    case pipeline_verb::numbered_items:
    case pipeline_verb::watermark:
    case pipeline_verb::end:
      if (!retired_by_) inlet_.on_message(std::move(message));
      break;
    case pipeline_verb::open:
    case pipeline_verb::credit:
    case pipeline_verb::settled: {
      const auto found = std::ranges::find(outlets_, message.edge, &outlet::edge);
      expect_of_peer(found != outlets_.end());
      found->on_message(message);
      break;
    }
    default: expect_of_peer(false);
  }
  advance();
}

// Starting

void replica_actor::start_running(state_parts given) {
  const bool may_block = spec_.kind == stage_kind::source || spec_.kind == stage_kind::sink || spec_.options.blocking;
  if (!executor_ && spec_.make_body && may_block) executor_ = make_thread_executor(env());
  const auto run = [this](duration /*took*/) {
    phase_ = phase::running;
    inlet_.open();
    if (spec_.kind == stage_kind::channel_in) offer_channel();
    if (feed_ && !spec_.pushed) run_source();
    for (std::size_t member = 0; member < stage_.chain.size(); ++member) {
      counter(member, figure::unflushed) = plan().stages[stage_.chain[member]].spec->has_flush ? 1 : 0;
      keep_ticking(member);
    }
    start_clocks();
  };
  const auto open_chain = [this, run, given = std::make_shared<state_parts>(std::move(given))](duration /*took*/) {
    perform(
        chain_thread(), [chain = chain_, given] { chain->open(std::exchange(*given, {})); }, run);
  };
  if (!feed_) return open_chain({});
  const auto open_source = [spec = stage_.spec, source = source_, which = chain_->which(),
                            job_rank = env().where.rank] {
    if (which.index == 0 && job_rank != 0) check_has_standard_input(spec->files);
    if (spec->make_body) *source = spec->make_body({which});
    if (spec->pushed) spec->pushed->offer_room();
  };
  perform(executor_.get(), open_source, open_chain);
}

void replica_actor::run_source() {
  const auto failure = std::make_shared<status>();
  const auto fail = deferred([this, failure] {
    if (!retired_by_) report_failure(*failure);
  });
  executor_->run([body = source_, into = feed_, failure, fail] {
    bool has_room = true;
    *failure = run_catching([&] {
      stage_body& source = **body;
      while (has_room && !into->is_stopped() && source.fetch())
        has_room = into->push([&](batch& out) { source.deposit(out); });
      if (has_room && !into->is_cut_off()) source.flush({});
    });
    if (!has_room) return;
    body->reset();
    if (failure->ok())
      into->close();
    else
      fail();
  });
}

void replica_actor::keep_ticking(std::size_t member) {
  const duration period = plan().stages[stage_.chain[member]].spec->options.tick;
  if (period <= duration{}) return;
  run_after(period, [this, member] {
    if (phase_ != phase::running) return;
    ticks_due_.insert(member);
    advance();
  });
}

// Working

void replica_actor::advance() {
  if (commit_due_ && !working_ && !reported_ && phase_ != phase::halting) commit();
  work_while_possible();
  update_gauge();
}

void replica_actor::update_gauge() {
  replica_gauge& gauge = *role_.gauge;
  gauge.held = held_by_chain_;
  for (const outlet& each : outlets_) gauge.held += each.held();
  gauge.is_in_call = working_ && phase_ < phase::finished;
}

void replica_actor::work_while_possible() {
  if (reported_ || phase_ == phase::waiting || phase_ >= phase::finished) return;
  while (phase_ == phase::running && !working_ && !yielding_ && !reported_ && find_work()) run_chain();
  if (phase_ == phase::draining && std::ranges::all_of(outlets_, &outlet::is_done)) {
    phase_ = phase::finished;
    tell_director({.kind = pipeline_verb::finished});
    return count_time_as(std::nullopt);
  }
  if (working_) return;
  if (phase_ == phase::draining || !has_room() || is_ahead()) return count_time_as(figure::blocked);
  count_time_as(stage_.is_source() ? figure::busy : figure::starved);
}

bool replica_actor::find_work() {
  if (!has_room()) return false;
  if (chain_->has_work()) return true;
  // Output that comes faster than checkpoints are made safe would make each larger than the one before.
  if (last_barrier_ > last_commit_ && chain_->pending() > 2 * most_pending) return false;
  add_leases();
  if (barrier_due_) {
    barrier_in_chain_ = std::exchange(barrier_due_, {});
    chain_->push({.what = event_kind::barrier, .number = *barrier_in_chain_});
  }
  for (auto& [member, clock] : clocks_)
    if (const auto time = clock.take_time_to_follow())
      chain_->push({.what = event_kind::watermark, .time = *time}, member);
  if (chain_->has_work()) return true;
  for (const std::size_t member : std::exchange(ticks_due_, {})) {
    chain_->push({event_kind::tick}, member);
    ticks_in_chain_.push_back(member);
  }
  if (chain_->has_work()) return true;

  if (spec_.kind == stage_kind::reader) {
    read_on();
  } else if (feed_) {
    if (!is_ahead()) take_from_feed();
  } else if (auto input = inlet_.next()) {
    take_from_inlet(std::move(*input));
  } else if (retired_by_ || inlet_.is_drained()) {
    chain_->push({event_kind::end});
  }
  return chain_->has_work();
}

void replica_actor::add_leases() {
  for (; !leases_.empty() && (!barrier_due_ || leases_.front().second != barrier_due_); leases_.pop_front()) {
    expect_of_peer(chain_->share() != nullptr);
    chain_->share()->add_lease(leases_.front().first);
  }
}

void replica_actor::read_on() {
  has_read_ = is_stopped_;
  if (is_stopped_) return chain_->push({event_kind::end});
  input_share& share = *chain_->share();
  for (const input_span& each : share.take_requests())
    tell_director(lease_message(pipeline_verb::lease_wanted, role_.stage, each));
  if (!std::exchange(was_ahead_, is_ahead()) && was_ahead_) share.shorten_leases();
  has_read_ = !was_ahead_ && !share.awaits_lease();
  if (has_read_) chain_->push({.what = event_kind::read, .number = reads_in_a_row});
}

void replica_actor::take_from_feed() {
  const feed::portion taken = feed_->take(std::min(appetite(), std::max(chain_->wanted(), least_appetite)), wake_);
  if (taken.items) chain_->push({event_kind::items, taken.items});
  if (taken.ended)
    chain_->push({event_kind::end});
  else if (taken.was_full && spec_.pushed)
    executor_->run([into = feed_] { into->offer_room(); });
  else if (taken.was_full)
    run_source();
}

void replica_actor::take_from_inlet(pipeline_message input) {
  if (input.kind == pipeline_verb::watermark)
    return chain_->push({.what = event_kind::watermark, .time = std::bit_cast<event_time>(input.number)});
  if (input.kind == pipeline_verb::barrier) {
    barrier_in_chain_ = input.number;
    return chain_->push({.what = event_kind::barrier, .number = input.number});
  }
  const batch_ptr items = input.unpack(spec_.takes, directory());
  receipt_ = {{.kind = input.kind, .edge = input.edge, .sender = input.sender, .number = input.number}, items->size()};
  chain_->push({event_kind::items, items});
}

void replica_actor::run_chain() {
  const auto work = [chain = chain_, gauge = role_.gauge, wanted = appetite()] { chain->run(gauge->counter, wanted); };
  perform(chain_thread(), work, [this](duration took) {
    // A stage that no sink needs any more does not wait for its call.
    if (phase_ >= phase::draining) return;
    stage_chain::output done = chain_->take_output();
    count_task(done, took);
    if (done.next == flow::stop) stop_early(spec_.name);
    for (auto& [exit, event] : done.events) send_on(exit, event);
    update_clocks(done);
    held_by_chain_ = chain_->held();
    if (receipt_) receipt_->took += took;
    if (!chain_->has_work()) on_chain_idle();
  });
}

void replica_actor::perform(executor* where, std::function<void()> action, std::function<void(duration)> then) {
  const auto result = std::make_shared<std::pair<status, duration>>();
  auto work = [result, action = std::move(action), now = clock_] {
    const time_point start = now();
    result->first = run_catching(action);
    result->second = now() - start;
  };
  auto conclude = [this, result, then = std::move(then)] {
    working_ = false;
    if (phase_ == phase::halting || (retired_by_ && phase_ >= phase::draining)) return;
    ++role_.gauge->tasks_done;
    // A thread that waits for a busy loop to hand it work is starved, not busy.
    doing_since_ += result->second;
    count_time_as(std::nullopt);
    if (!result->first.ok()) return report_failure(result->first, chain_->current_stage());
    then(result->second);
  };
  working_ = true;
  count_time_as(std::nullopt);
  if (phase_ < phase::finished) count_time_as(figure::starved);
  if (where != nullptr) {
    return where->run([work = std::move(work), done = deferred([this, conclude = std::move(conclude)] {
                                                 conclude();
                                                 advance();
                                               })] {
      work();
      done();
    });
  }
  work();
  conclude();
  // A simulated call takes no time, but a reader must not keep its rank for ever.
  const bool is_simulated_read = std::exchange(has_read_, false) && env().is_simulated();
  if (unbroken_work_ += result->second; unbroken_work_ < batch_time / 2 && !is_simulated_read) return;
  // Mail to itself would be handled before any I/O, so the call comes by way of the loop's next turn.
  yielding_ = true;
  unbroken_work_ = {};
  const auto go_on = [this] {
    yielding_ = false;
    advance();
  };
  is_simulated_read ? run_after(batch_time / 2, go_on) : env().turns->post(deferred(go_on));
}

void replica_actor::send_on(std::size_t exit, chain_event& event) {
  outlet& way = outlets_[exit];
  switch (event.what) {
    case event_kind::results: return way.send_results(receipt_->head.number, std::move(event.items));
    case event_kind::watermark:
      return way.push_mark(pipeline_verb::watermark, std::bit_cast<std::uint64_t>(event.time));
    case event_kind::barrier: return way.push_mark(pipeline_verb::barrier, event.number);
    case event_kind::end: return way.close();
    default: way.push(std::move(event.items));
  }
  if (const std::uint64_t dropped = way.take_dropped(); dropped != 0)
    role_.figures->at(plan().edges[way.edge()].to, figure::dropped) += dropped;
}

void replica_actor::on_chain_idle() {
  if (const auto done = std::exchange(receipt_, {}); done && !retired_by_) {
    // The next batch should take about `batch_time` through all the stages.
    const std::size_t in_time = done->items * batch_time.count() / std::max<std::size_t>(done->took.count(), 1);
    inlet_.acknowledge(done->head, done->took,
                       done->items == 0 ? chain_->wanted() : std::min(in_time, chain_->wanted()));
  }
  for (const std::size_t member : std::exchange(ticks_in_chain_, {})) keep_ticking(member);
  if (barrier_in_chain_) {
    last_barrier_ = *std::exchange(barrier_in_chain_, {});
    tell_director({.kind = pipeline_verb::snapshot,
                   .edge = static_cast<std::uint32_t>(role_.stage),
                   .number = last_barrier_,
                   .parts = chain_->take_saved()});
  }
  if (chain_->is_ending()) {
    phase_ = phase::draining;
    end_clocks();
    tell_director({.kind = pipeline_verb::snapshot,
                   .edge = static_cast<std::uint32_t>(role_.stage),
                   .parts = chain_->take_saved()});
  } else if (chain_->pending() > most_pending && !std::exchange(wants_checkpoint_, true)) {
    tell_director({.kind = pipeline_verb::checkpoint_wanted});
  }
}

void replica_actor::commit() {
  const std::uint64_t number = *std::exchange(commit_due_, {});
  // If its barrier has not come by here, the checkpoint has what this sink ended with.
  const auto work = [chain = chain_, all = number != last_barrier_] { chain->commit(all); };
  perform(chain_thread(), work, [this, number](duration took) {
    counter(0, figure::busy) += took.count();
    wants_checkpoint_ = false;
    last_commit_ = number;
    tell_director({.kind = pipeline_verb::committed, .number = number});
  });
}

bool replica_actor::has_room() const {
  // A farm's results must not overtake what a tick has emitted, or a barrier.
  return std::ranges::all_of(outlets_, stage_.is_farm() ? &outlet::is_empty : &outlet::has_room);
}

std::size_t replica_actor::appetite() const {
  std::size_t items = largest_batch.items;
  for (const outlet& each : outlets_) items = std::min(items, each.appetite());
  return stage_.is_farm() ? largest_batch.items : std::max(items, least_appetite);
}

}  // namespace comm::detail
