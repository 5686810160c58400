#include "actors/pipeline/replica_actor.hpp"
#include "libcomm/os/exhaustion.hpp"

namespace comm::detail {
namespace {

using namespace std::chrono_literals;

/// Batches are sized to take about this long: enough to dwarf a message, and little for the rank to be deaf.
constexpr duration batch_time = 1ms;
/// A stage may always run this far ahead of the next.
constexpr std::size_t least_appetite = 16;

status run_catching(const std::function<void()>& users_code) {
  try {
    users_code();
    return {};
  } catch (const error& problem) {
    return problem.status();
  } catch (const std::exception& problem) {
    return status_of(problem, errc::aborted);
  } catch (...) {
    return {errc::aborted, "it threw something that is no std::exception"};
  }
}

}  // namespace

replica_actor::replica_actor(caf::actor_config& config, std::shared_ptr<const pipeline_part> part, replica_role role)
    : pipeline_actor{config, std::move(part)},
      role_{std::move(role)},
      stage_{plan().stages[role_.stage]},
      spec_{*stage_.spec},
      inlet_{plan(), stage_, role_.index, std::bind_front(&replica_actor::dispatch, this)},
      executor_{spec_.host} {
  const parcel_sender sender = std::bind_front(&replica_actor::dispatch, this);
  for (const std::size_t each : stage_.outputs) outlets_.emplace_back(plan(), each, role_.index, spec_.gives, sender);
  if (spec_.kind == stage_kind::channel_out) outlets_.emplace_back(plan(), channel_edge, 0, spec_.gives, sender);
  if (spec_.kind == stage_kind::source) feed_ = spec_.pushed ? spec_.pushed : std::make_shared<feed>(spec_.gives);
  role_.gauge->source = feed_;
}

replica_actor::~replica_actor() {
  if (feed_) feed_->cut_off();
}

void replica_actor::begin() {
  wake_ = deferred([this] { advance(); });
}

void replica_actor::on_message(pipeline_message& message) {
  if (phase_ == phase::halting || (reported_ && message.kind != pipeline_verb::halt)) return;
  switch (message.kind) {
    case pipeline_verb::roster: wire(message.actors); break;
    case pipeline_verb::halt: return halt(end_cause::in(message));
    case pipeline_verb::trouble: return report(end_cause::in(message));
    case pipeline_verb::attach: on_attach(message); break;
    case pipeline_verb::draining: return on_draining(message);
    case pipeline_verb::retire: on_sink_stopped(message); break;
    case pipeline_verb::items:
    case pipeline_verb::numbered_items:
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

void replica_actor::start_running() {
  const bool may_block = spec_.kind == stage_kind::source || spec_.kind == stage_kind::sink || spec_.options.blocking;
  if (!executor_ && spec_.make_body && may_block) executor_ = make_thread_executor(env());
  const replica which{static_cast<int>(role_.index), static_cast<int>(stage_.places.size()), part_->members.rank()};
  perform(
      [spec = stage_.spec, which](body_slot& body, outputs) {
        if (spec->make_body) body = spec->make_body(which);
        if (spec->pushed) spec->pushed->offer_room();
      },
      [this](task&) {
        phase_ = phase::running;
        inlet_.open();
        if (spec_.kind == stage_kind::channel_in) offer_channel();
        if (feed_ && !spec_.pushed) run_source();
        if (spec_.options.tick > duration{}) keep_ticking();
      });
}

void replica_actor::run_source() {
  const auto failure = std::make_shared<status>();
  const auto fail = deferred([this, failure] {
    if (!retired_by_) report_failure(*failure);
  });
  executor_->run([body = body_, into = feed_, failure, fail] {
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

void replica_actor::keep_ticking() {
  run_after(spec_.options.tick, [this] {
    if (phase_ != phase::running) return;
    tick_is_due_ = true;
    advance();
  });
}

// Working

void replica_actor::advance() {
  work_while_possible();
  update_gauge();
}

void replica_actor::update_gauge() {
  replica_gauge& gauge = *role_.gauge;
  gauge.held = 0;
  for (const outlet& each : outlets_) gauge.held += each.held();
  gauge.is_in_call = working_ && phase_ < phase::finished;
}

void replica_actor::work_while_possible() {
  if (reported_ || phase_ == phase::waiting || phase_ >= phase::finished) return;
  while (phase_ == phase::running && !working_ && !yielding_ && !reported_ && has_room() && start_next_task()) {
  }
  if (phase_ == phase::draining && std::ranges::all_of(outlets_, &outlet::is_done)) {
    phase_ = phase::finished;
    dispatch(caf::actor_cast<caf::actor>(role_.director), {.kind = pipeline_verb::finished});
    return count_time_as(std::nullopt);
  }
  if (working_) return;
  if (phase_ == phase::draining || !has_room()) return count_time_as(figure::blocked);
  count_time_as(feed_ ? figure::busy : figure::starved);
}

bool replica_actor::start_next_task() {
  if (feed_) return take_from_feed();
  if (std::exchange(tick_is_due_, false)) {
    perform([](body_slot& body, outputs out) { body->tick(out); },
            [this](task& done) {
              emit(done.out);
              keep_ticking();
            });
  } else if (auto input = inlet_.next()) {
    process(std::move(*input));
  } else if (retired_by_ || inlet_.is_drained()) {
    flush();
  } else {
    return false;
  }
  return true;
}

bool replica_actor::take_from_feed() {
  const feed::portion taken = feed_->take(appetite(), wake_);
  if (taken.items) {
    ++role_.gauge->tasks_done;
    emit({taken.items});
  }
  if (taken.ended) {
    phase_ = phase::draining;
    for (outlet& each : outlets_) each.close();
  } else if (taken.was_full && spec_.pushed) {
    executor_->run([into = feed_] { into->offer_room(); });
  } else if (taken.was_full) {
    run_source();
  }
  return taken.items != nullptr;
}

void replica_actor::process(pipeline_message input) {
  const batch_ptr items = input.unpack(spec_.takes, directory());
  const std::size_t count = items->size();
  const std::uint64_t steps_before = role_.gauge->counter.steps();
  const auto next = std::make_shared<flow>(flow::go_on);
  const pipeline_message receipt{
      .kind = input.kind, .edge = input.edge, .sender = input.sender, .number = input.number};
  role_.gauge->is_unflushed = spec_.has_flush;
  perform(
      [items, next, gauge = role_.gauge](body_slot& body, outputs out) {
        if (!body) return out[0]->take(*items, 0, items->size());
        *next = body->process(*items, out, gauge->counter);
      },
      [this, receipt, count, steps_before, next](task& done) {
        counter(figure::items_in) += spec_.make_body ? role_.gauge->counter.steps() - steps_before : count;
        if (*next == flow::stop) stop_early(spec_.name);
        if (retired_by_) return;
        resize_batches(count, done);
        if (stage_.is_farm()) {
          counter(figure::items_out) += done.out[0]->size();
          outlets_[0].send_results(receipt.number, done.out[0]);
        } else {
          emit(done.out);
        }
        inlet_.acknowledge(receipt, done.took, batch_items_);
      });
}

void replica_actor::flush() {
  perform(
      [](body_slot& body, outputs out) {
        if (body) body->flush(out);
        body.reset();
      },
      [this](task& done) {
        role_.gauge->is_unflushed = false;
        emit(done.out);
        phase_ = phase::draining;
        for (outlet& each : outlets_) each.close();
      });
}

void replica_actor::perform(task_action action, std::function<void(task&)> then) {
  const auto job = std::make_shared<task>();
  for (std::size_t port = 0; port < stage_.ports(); ++port) job->out.push_back(spec_.gives.make_batch());
  const auto work = [job, body = body_, action = std::move(action), now = clock_] {
    const time_point start = now();
    job->failure = run_catching([&] { action(*body, job->out); });
    job->took = now() - start;
  };
  const auto conclude = [this, job, then = std::move(then)] {
    working_ = false;
    // A stage that no sink needs any more does not wait for its call.
    if (phase_ >= phase::draining) return;
    ++role_.gauge->tasks_done;
    // A thread that waits for a busy loop to hand it work is starved, not busy.
    counter(figure::busy) += job->took.count();
    doing_ = figure::starved;
    doing_since_ += job->took;
    count_time_as(std::nullopt);
    if (!job->failure.ok()) return report_failure(job->failure);
    then(*job);
  };
  working_ = true;
  count_time_as(figure::busy);
  if (executor_) {
    return executor_->run([work, done = deferred([this, conclude] {
                                   conclude();
                                   advance();
                                 })] {
      work();
      done();
    });
  }
  work();
  conclude();
  if (unbroken_work_ += job->took; unbroken_work_ < batch_time / 2) return;
  // Mail to itself would be handled before any I/O, so the call comes by way of the loop's next turn.
  yielding_ = true;
  unbroken_work_ = {};
  env().turns->post(deferred([this] {
    yielding_ = false;
    advance();
  }));
}

void replica_actor::emit(const std::vector<batch_ptr>& results) {
  for (std::size_t port = 0; port < results.size(); ++port) {
    if (results[port]->size() == 0) continue;
    counter(figure::items_out) += results[port]->size();
    outlet* last = nullptr;
    for (outlet& each : outlets_) {
      if (each.is_done() || (each.edge() != channel_edge && plan().edges[each.edge()].port != port)) continue;
      if (last != nullptr) last->push(results[port]->copy());
      last = &each;
    }
    if (last != nullptr) last->push(results[port]);
  }
}

/// The next batch should take about `batch_time`, and its results should fit a batch of the next stage.
void replica_actor::resize_batches(std::size_t items_in, const task& done) {
  if (items_in == 0) return;
  std::size_t ideal = items_in * batch_time.count() / std::max<std::size_t>(done.took.count(), 1);
  for (const batch_ptr& each : done.out) {
    const extent made = each->measure(0, unlimited);
    if (made.items != 0)
      ideal = std::min({ideal, items_in * appetite() / made.items, items_in * largest_batch.bytes / made.bytes});
  }
  batch_items_ = std::clamp<std::size_t>(ideal, 1, std::min(4 * batch_items_, largest_batch.items));
}

bool replica_actor::has_room() const {
  // A farm's results must not overtake what a tick has emitted.
  return std::ranges::all_of(outlets_, stage_.is_farm() ? &outlet::is_empty : &outlet::has_room);
}

std::size_t replica_actor::appetite() const {
  std::size_t items = largest_batch.items;
  for (const outlet& each : outlets_) items = std::min(items, each.appetite());
  return stage_.is_farm() ? largest_batch.items : std::max(items, least_appetite);
}

// Reporting

void replica_actor::count_time_as(std::optional<figure> next) {
  if (next == doing_) return;
  const time_point now = env().turns->now();
  if (doing_) counter(*doing_) += std::max<duration>(now - doing_since_, {}).count();
  doing_ = next;
  doing_since_ = now;
}

void replica_actor::report(const end_cause& what) {
  update_gauge();
  if (!std::exchange(reported_, true))
    dispatch(caf::actor_cast<caf::actor>(role_.director), what.as(pipeline_verb::trouble));
}

void replica_actor::report_failure(const status& problem) {
  // A verdict keeps `cancelled` for an early stop.
  const errc code = problem.ok() || problem.code() == errc::cancelled ? errc::aborted : problem.code();
  report({{code, stage_.label() + " failed on " + plan().rank_name(part_->place) + ": " + problem.message()}});
}

void replica_actor::on_trouble(const status& problem) {
  report_failure(problem);
}

}  // namespace comm::detail
