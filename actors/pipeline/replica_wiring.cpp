// How a replica meets its neighbours and the other end of its channel, loses them, and ends.
#include "actors/pipeline/agreement.hpp"
#include "actors/pipeline/replica_actor.hpp"

#include "actors/job/exit_status.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

using namespace std::chrono_literals;

/// How long a call whose result is not wanted, or a channel's other end, is waited for once the pipeline is to end.
constexpr duration grace = 500ms;

constexpr inlet::lane_id channel_lane{channel_edge, 0};

std::string published_name(const stage_spec& channel) {
  return "comm.channel." + channel.name;
}

}  // namespace

std::function<void()> late_item_reporter(const runtime& env, const placed_stage& source) {
  return [log = env.log, label = source.label()] {
    log.error(label + " gave an item after its stream had ended: 1 item was discarded");
    fail_exit_status();
  };
}

void replica_actor::wire(pipeline_message& introduction) {
  const std::vector<caf::actor>& roster = introduction.actors;
  expect_of_peer(roster.size() >= plan().replicas && phase_ == phase::waiting && !working_);
  for (const std::size_t input : stage_.inputs) {
    const placed_stage& before = plan().stages[plan().edges[input].from];
    for (std::size_t i = 0; i < before.places.size(); ++i) {
      if (plan().edges[input].link == link_kind::forward && i != role_.index) continue;
      const inlet::lane_id lane{input, i};
      inlet_.connect(lane, roster[before.first + i]);
      watch_replica(before, i, roster[before.first + i], [this, lane](const std::string&) { inlet_.end_lane(lane); });
    }
    if (before.is_farm())
      inlet_.connect({before.inputs[0], 0}, roster[plan().stages[plan().edges[before.inputs[0]].from].first]);
  }
  for (outlet& way : outlets_) {
    if (way.edge() == channel_edge) continue;
    const placed_stage& next = plan().stages[plan().edges[way.edge()].to];
    if (plan().edges[way.edge()].link == link_kind::forward) {
      way.connect(0, roster[next.first + role_.index]);
      continue;
    }
    if (next.is_farm()) way.connect_collector(roster[plan().collector_of(next).first]);
    for (std::size_t i = 0; i < next.places.size(); ++i) {
      way.connect(i, roster[next.first + i]);
      watch_replica(next, i, roster[next.first + i], [&way, i](const std::string& why) { way.on_lost(i, why); });
    }
  }
  if (spec_.kind == stage_kind::channel_out) seek_channel();
  // With a directory, a stop ends the plan at a checkpoint, and flushes nothing.
  const bool ends_at_stop = stage_.is_source() && !spec_.pushed && plan().options.directory.empty();
  if (spec_.kind == stage_kind::channel_in || spec_.kind == stage_kind::channel_out || ends_at_stop)
    comm::subscribe<stop_requested>(part_->members, this);
  start_running(std::move(introduction.parts));
}

void replica_actor::watch_replica(const placed_stage& of, std::size_t index, const caf::actor& other,
                                  std::function<void(const std::string&)> carry_on) {
  const std::size_t place = of.places[index];
  if (place == part_->place) return;
  watch(other, [this, &of, place, carry_on = std::move(carry_on)](const status& reason) {
    if (phase_ >= phase::finished || reported_) return;
    if (!of.has_retry()) return report(loss_of_replica(plan(), of, place, reason));
    try {
      carry_on(reason.message());
    } catch (const error& problem) {
      report({problem.status()});
    }
    advance();
  });
}

// Channels

void replica_actor::offer_channel() {
  const auto published = [] {};
  comm::publish(part_->members, published_name(spec_), handle()).then(this, published, [this](caf::error& reason) {
    const status problem = to_status(reason);
    report_failure(problem.code() == errc::already_exists ? status{problem.code(), "it has a reader already"}
                                                          : problem);
  });
}

void replica_actor::seek_channel() {
  const auto found = [this](const caf::actor& reader) {
    if (phase_ == phase::halting) return;
    joined_ = true;
    other_end_ = reader.address();
    outlets_[0].connect(0, reader);
    dispatch(reader, {.kind = pipeline_verb::attach, .text = describe_items(spec_.gives), .actors = {handle()}});
    watch(reader, [this](const status& reason) {
      if (outlets_[0].is_done()) return;
      if (reason.code() == errc::cancelled) {
        stop_early(reason.message());
        return advance();
      }
      report({{errc::closed, stage_.label() + " lost its reader: " + reason.message()}});
    });
  };
  wait_for_name(part_->members, published_name(spec_)).then(this, found, [this](caf::error& reason) {
    report_failure(to_status(reason));
  });
}

void replica_actor::on_attach(const pipeline_message& request) {
  expect_of_peer(spec_.kind == stage_kind::channel_in && request.actors.size() == 1);
  const caf::actor writer = request.actors[0];
  if (std::exchange(joined_, true))
    return dispatch(
        writer, end_cause{{errc::already_exists, stage_.label() + " has a writer already"}}.as(pipeline_verb::trouble));
  if (const end_cause misfit{compare_items(stage_, request.text)}; !misfit.cause.ok()) {
    dispatch(writer, misfit.as(pipeline_verb::trouble));
    return report(misfit);
  }
  other_end_ = writer.address();
  inlet_.connect(channel_lane, writer);
  watch(writer, [this](const status& reason) {
    if (inlet_.has_ended(channel_lane) || retired_by_) return;
    report({{errc::closed, stage_.label() + " lost its writer: " + reason.message()}});
  });
  if (retired_by_) tell_other_end({.kind = pipeline_verb::retire, .text = *retired_by_});
  // The name is free before the first item flows, so that the channel can be used again as soon as it has ended.
  const auto open = [this] { inlet_.open(); };
  unpublish(part_->members, published_name(spec_)).then(this, open, [open](caf::error&) { open(); });
}

void replica_actor::tell_other_end(pipeline_message message) {
  message.edge = channel_edge;
  dispatch(caf::actor_cast<caf::actor>(other_end_), std::move(message));
}

// The end

/// A pipeline that waits at a channel has not stalled while the one at the other end gets on.
void replica_actor::on_draining(const pipeline_message& news) {
  if (news.edge == channel_edge)
    role_.gauge->progress_heard = std::max(role_.gauge->progress_heard, news.number);
  else if (news.number != 0 && !retired_by_)
    tell_other_end({.kind = pipeline_verb::draining, .number = news.number});
}

void replica_actor::on_stop() {
  if (spec_.kind == stage_kind::reader) {
    is_stopped_ = true;
    return advance();
  }
  if (feed_) {
    feed_->stop();
    // The call that is under way may be slow and bring an item, or wait for input that never comes.
    const duration patience = env().config.shutdown_timeout / 2;
    return run_after(patience, [this, patience] {
      if (phase_ != phase::running || !feed_->leave_behind(late_item_reporter(env(), stage_))) return;
      env().log.warning(stage_.label() + " is still blocked " + format_duration(patience) +
                        " after comm::stop, and is left behind (see COMM_SHUTDOWN_TIMEOUT)");
      advance();
    });
  }
  run_after(grace, [this] {
    if (retired_by_ || std::exchange(joined_, true)) return;
    if (spec_.kind == stage_kind::channel_out) return report_failure({errc::closed, "it was stopped with no reader"});
    inlet_.end_lane(channel_lane);
    advance();
  });
}

void replica_actor::stop_early(const std::string& stopped_by) {
  if (retired_by_) return;
  tell_director({.kind = pipeline_verb::stopped, .number = role_.stage, .text = stopped_by});
  retire(stopped_by);
}

void replica_actor::on_sink_stopped(const pipeline_message& news) {
  if (news.edge == channel_edge) {
    expect_of_peer(spec_.kind == stage_kind::channel_out);
    if (phase_ < phase::finished) stop_early(news.text);
    return;
  }
  expect_of_peer(news.number < plan().stages.size());
  stopped_sinks_.insert(news.number);
  const std::vector<bool> needed = plan().needed_stages(stopped_sinks_);
  for (outlet& way : outlets_)
    if (way.edge() != channel_edge && !needed[plan().edges[way.edge()].to]) way.abandon();
  for (std::size_t member = 1; member < stage_.chain.size(); ++member) {
    if (needed[stage_.chain[member]]) continue;
    chain_->retire(member);
    counter(member, figure::unflushed) = 0;
    if (auto clock = clocks_.extract(member)) tell_director(clock.mapped().end());
  }
  if (!needed[role_.stage] && !retired_by_) retire(news.text);
}

/// A sink is still flushed. Any other stage finishes at once, as nobody wants what it has.
void replica_actor::retire(const std::string& stopped_by) {
  retired_by_ = stopped_by;
  role_.gauge->counter.interrupt();
  inlet_.drop_waiting();
  if (spec_.kind == stage_kind::sink || phase_ >= phase::finished) return;
  for (outlet& each : outlets_) each.abandon();
  if (feed_) feed_->cut_off();
  if (spec_.kind == stage_kind::channel_in) tell_other_end({.kind = pipeline_verb::retire, .text = stopped_by});
  role_.gauge->source = nullptr;
  counter(0, figure::unflushed) = 0;
  held_by_chain_ = 0;
  end_clocks();
  phase_ = phase::draining;
}

void replica_actor::halt(const end_cause& why) {
  phase_ = phase::halting;
  role_.gauge->counter.interrupt();
  count_time_as(std::nullopt);
  for (const outlet& way : outlets_) {
    if (!why.lost || way.edge() == channel_edge || plan().edges[way.edge()].link != link_kind::exchange) continue;
    const std::size_t next = plan().edges[way.edge()].to;
    if (const auto lane = plan().stages[next].index_at(*why.lost))
      role_.figures->at(next, figure::unfinished) += way.unfinished(*lane);
  }
  if (feed_) feed_->cut_off();
  // There is none if memory ran out at the start.
  if (chain_ && chain_thread() == nullptr) chain_->close();
  if (!executor_) return depart(why.cause);
  const auto leave = [this, why](last_task last) {
    executor_->retire(last);
    depart(why.cause);
  };
  executor_->run(
      [source = source_, chain = feed_ ? nullptr : chain_, done = deferred([leave] { leave(last_task::at_its_end); })] {
        source->reset();
        if (chain) chain->close();
        done();
      });
  run_after(grace, [leave] { leave(last_task::may_block); });
}

}  // namespace comm::detail
