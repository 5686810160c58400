#include "actors/pipeline/director.hpp"

#include <iostream>

#include "actors/job/job_supervisor.hpp"
#include "actors/pipeline/agreement.hpp"
#include "actors/pipeline/checkpoint_keeper.hpp"
#include "actors/pipeline/coordinator.hpp"
#include "actors/pipeline/replica_actor.hpp"

namespace comm::detail {
namespace {

class director final : public pipeline_actor {
public:
  director(caf::actor_config& config, std::shared_ptr<const pipeline_part> part, caf::actor owner,
           std::function<void(ending, const pipeline_actor&)> on_end)
      : pipeline_actor{config, std::move(part)},
        owner_{std::move(owner)},
        on_end_{std::move(on_end)},
        supervisor_{worker_frontend::of(part_->members).rank.supervisor->ctrl()} {}

  [[nodiscard]] const char* name() const override { return "comm.pipeline.director"; }
  /// The directors of a plan with checkpoints hold each other.
  void on_exit() override {
    keeper_.reset();
    pipeline_actor::on_exit();
  }

private:
  void begin() override {
    if (part_->attempt) keeper_.emplace(*this, std::bind_front(&director::tell_coordinator, this));
    for (std::size_t stage = 0; stage < plan().stages.size(); ++stage)
      if (const auto index = plan().stages[stage].index_at(part_->place); index && !plan().stages[stage].chain.empty())
        add_replica({stage, *index, address(), figures_});
    comm::monitor(this, owner_, [this](const caf::error& reason) { guarded([&] { on_owner_ended(reason); }); });
    if (part_->place == 0)
      greet(spawn_coordinator(part_));
    else
      seek_coordinator();
  }

  void add_replica(const replica_role& role) {
    replicas_.push_back(launch_as<replica_actor>(part_, role));
    gauges_.emplace_back(role.stage, role.gauge);
    if (keeper_) keeper_->add_replica(role.stage, replicas_.back());
    ++unfinished_;
    ++living_;
    watch(replicas_.back(), [this](const status& reason) {
      --living_;
      if (halting_) return check_halted();
      on_trouble({errc::aborted, "one of its actors ended: " + reason.message()});
    });
  }

  /// Nobody will read the report, and the job may end before the coordinator has answered. So this rank says at once
  /// what it loses.
  void on_owner_ended(const caf::error& reason) {
    const status why = to_status(reason);
    on_trouble({errc::aborted, "the actor that started it has ended" + (why.ok() ? "" : ": " + why.message())});
    // A channel's reader that quits is a receiver that has ended by itself, and its writer is told.
    const bool is_reader = plan().stages[plan().users_stages - 1].spec->host != nullptr;
    if (is_reader && !(reason == caf::exit_reason::user_shutdown)) return;
    is_orphan_ = true;
    for (const auto& [stage, gauge] : gauges_)
      if (gauge->source) gauge->source->cut_off(late_item_reporter(env(), plan().stages[stage]));
    report_orphans_losses(read_gauges());
  }

  void report_orphans_losses(tally& sum) {
    if (const std::string losses = sum.losses(plan()); !losses.empty())
      fail_rank_at_exit({errc::aborted, "the actor that started a pipeline has ended before its report: " + losses});
  }

  void fail_rank_at_exit(const status& loss) {
    if (!std::exchange(has_reported_loss_, true)) tell_supervisor(msg::work_discarded{loss});
  }

  template <class Message>
  void tell_supervisor(Message message) {
    if (const auto living = supervisor_.lock()) tell(*static_cast<job_supervisor*>(living->get()), std::move(message));
  }

  /// An actor that writes to a channel, and has not closed it. Its items are no progress towards the end, or it could
  /// keep a stopping job alive for ever.
  [[nodiscard]] bool has_open_writer() const {
    const auto& writer = plan().stages[0].spec->pushed;
    return writer && !writer->is_closed();
  }

  void on_draining(const pipeline_message& news) {
    is_draining_ = true;
    tell_supervisor(msg::extend_stop_deadline{});
    for (const auto& each : replicas_) dispatch(each, news);
    std::uint64_t heard = 0;
    for (const auto& [stage, gauge] : gauges_) heard = std::max(heard, std::exchange(gauge->progress_heard, 0));
    tell_coordinator(
        {.kind = pipeline_verb::draining, .number = has_open_writer() ? 0 : heard, .numbers = read_gauges().values});
  }

  /// Brings the figures up to date that the replicas do not add to.
  tally& read_gauges() {
    const bool is_written_to = has_open_writer();
    for (const auto& [stage, gauge] : gauges_) {
      figures_->at(stage, figure::held) = gauge->held + (gauge->source ? gauge->source->held() : 0);
      figures_->at(stage, figure::steps) = is_written_to ? 0 : gauge->counter.steps() + gauge->tasks_done;
      figures_->at(stage, figure::in_call) = gauge->is_in_call || (is_written_to && stage == 0) ? 1 : 0;
    }
    return *figures_;
  }

  void seek_coordinator() {
    watch_ranks(1);
    wait_for_name(part_->members, coordinator_name(*part_))
        .timeout(env().config.start_timeout)
        .then(this, std::bind_front(&director::greet, this), [this](caf::error& reason) {
          const status problem = to_status(reason);
          end_with({{problem.code(), plan().rank_name(0) + " did not start the pipeline: " + problem.message()}});
        });
  }

  void greet(const caf::actor& found) {
    if (last_word_) return;
    coordinator_ = found.address();
    watch(found, [this](const status& reason) { lose_coordinator(reason); });
    pipeline_message hello{.kind = pipeline_verb::hello,
                           .number = static_cast<std::uint64_t>(plan().ranks[part_->place]),
                           .text = describe_plan(plan()),
                           .actors = {handle()}};
    hello.actors.insert(hello.actors.end(), replicas_.begin(), replicas_.end());
    if (keeper_) keeper_->add_to(hello);
    survey_inputs(hello);
    // Before the hello, which may start the pipeline.
    if (early_trouble_) tell_coordinator(early_trouble_->as(pipeline_verb::trouble));
    if (is_to_take_in_) tell_coordinator({.kind = pipeline_verb::take_in});
    dispatch(found, std::move(hello));
  }

  /// One rank looks at a reader's input, so that all its replicas read the same even of a file that grows.
  void survey_inputs(pipeline_message& hello) {
    for (std::size_t stage = 0; stage < plan().users_stages && !early_trouble_; ++stage) {
      const stage_spec& spec = *plan().stages[stage].spec;
      if (!spec.survey || plan().stages[stage].places[0] != part_->place || (spec.files.empty() && !keeper_)) continue;
      const status outcome = run_catching([&] {
        hello.parts[part_id{stage, part_id::kind::survey}.bits()] = buffer::adopt(spec.survey());
      });
      if (!outcome.ok()) early_trouble_ = {failure_of_stage(plan(), stage, part_->place, outcome)};
    }
  }

  void on_roster(pipeline_message& roster) {
    expect_of_peer(roster.actors.size() >= plan().replicas);
    if (roster.number != 0) keep_sending_figures();
    const auto introduce = [this, roster](state_parts restored) {
      pipeline_message introduction{.kind = pipeline_verb::roster, .actors = roster.actors, .parts = roster.parts};
      introduction.parts.merge(restored);
      for (const auto& each : replicas_) dispatch(each, introduction);
      if (replicas_.empty()) tell_coordinator({.kind = pipeline_verb::finished});
    };
    keeper_ ? keeper_->restore(roster, introduce) : introduce({});
  }

  void on_snapshot(pipeline_message& snapshot) {
    for (const auto& [part, data] : snapshot.parts)
      if (snapshot.number == 0 && plan().stages.at(part_id::from(part).stage).spec->read_value) values_[part] = data;
    if (keeper_ && !halting_) keeper_->on_message(snapshot);
  }

  void on_rank_down(std::size_t place, const status& reason) override {
    if (place == 0 && !coordinator_) lose_coordinator(reason);
  }

  void lose_coordinator(const status& reason) {
    end_with({{errc::peer_lost, "the pipeline lost its first rank, with all its work unfinished: " + reason.message(),
               reason.rank()}});
  }

  void on_message(pipeline_message& message) override {
    switch (message.kind) {
      case pipeline_verb::roster:
        if (!halting_) on_roster(message);
        break;
      case pipeline_verb::finished:
        if (--unfinished_ == 0)
          tell_coordinator(
              {.kind = pipeline_verb::finished, .numbers = read_gauges().values, .parts = std::move(values_)});
        break;
      case pipeline_verb::lease:
      case pipeline_verb::group_clock:
      case pipeline_verb::retire:
        for (const auto& each : replicas_) dispatch(each, message);
        break;
      case pipeline_verb::draining: return on_draining(message);
      case pipeline_verb::snapshot: return on_snapshot(message);
      case pipeline_verb::take_in: is_to_take_in_ = true; [[fallthrough]];
      case pipeline_verb::lease_wanted:
      case pipeline_verb::clock:
      case pipeline_verb::checkpoint_wanted:
      case pipeline_verb::stopped: return tell_coordinator(std::move(message));
      case pipeline_verb::trouble: return pass_on(end_cause::in(message));
      case pipeline_verb::halt: return halt(end_cause::in(message));
      case pipeline_verb::over: return end_with(end_cause::in(message), message);
      default:
        expect_of_peer(keeper_.has_value());
        if (!halting_) keeper_->on_message(message);
    }
  }

  void on_trouble(const status& problem) override {
    pass_on({{problem.code(), "the pipeline failed on " + plan().rank_name(part_->place) + ": " + problem.message()}});
  }

  void pass_on(const end_cause& cause) {
    if (!coordinator_ && !early_trouble_) early_trouble_ = cause;
    tell_coordinator(cause.as(pipeline_verb::trouble));
  }

  void tell_coordinator(pipeline_message message) {
    message.sender = static_cast<std::uint32_t>(part_->place);
    dispatch(caf::actor_cast<caf::actor>(coordinator_), std::move(message));
  }

  void keep_sending_figures() {
    run_after(progress_interval / 2, [this] {
      if (halting_) return;
      tell_coordinator({.kind = pipeline_verb::figures, .numbers = read_gauges().values});
      keep_sending_figures();
    });
  }

  void halt(const end_cause& why) {
    if (!std::exchange(halting_, true))
      for (const auto& each : replicas_) dispatch(each, why.as(pipeline_verb::halt));
    check_halted();
  }

  /// The `numbers` of the coordinator's last message are its figures, the time that all took, and its last checkpoint.
  void end_with(const end_cause& why, const pipeline_message& last = {}) {
    if (last_word_) return;
    last_word_ = {{}, last.parts, plan().ranks[0]};
    pipeline_report& report = last_word_->report;
    if (why.is_failure())
      report.outcome = why.cause;
    else
      report.stopped_by = why.cause.message();
    tally sum = read_gauges();
    if (last.numbers.size() == sum.values.size() + 2) {
      report.elapsed = duration{last.numbers[sum.values.size()]};
      report.checkpoints = last.numbers.back();
      std::copy_n(last.numbers.begin(), sum.values.size(), sum.values.begin());
    }
    if (part_->attempt) report.recoveries = part_->attempt->recoveries;
    report.stages = sum.of_users_stages(plan());
    if (is_orphan_ && why.is_failure()) report_orphans_losses(sum);
    // What a stop was to finish is lost, whatever the owner makes of the report. A death shows in the status anyway.
    const bool is_lossy = why.cause.code() == errc::timed_out || sum.total(figure::held) != 0;
    if (is_draining_ && why.is_failure() && why.cause.code() != errc::peer_lost && is_lossy && part_->place == 0 &&
        !part_->owner_sets_status)
      fail_rank_at_exit(why.cause);
    halt(why);
  }

  void check_halted() {
    if (living_ != 0) return;
    if (!last_word_) return tell_coordinator({.kind = pipeline_verb::halted, .numbers = read_gauges().values});
    const bool goes_on = keeper_ && last_word_->report.outcome.code() == errc::peer_lost;
    if (plan().options.table && part_->place == 0 && !goes_on) std::cerr << last_word_->report.table();
    on_end_(*last_word_, *this);
    depart({});
  }

  caf::actor owner_;
  std::function<void(ending, const pipeline_actor&)> on_end_;
  /// Weak, because it holds the worker, which holds this actor.
  caf::weak_actor_ptr supervisor_;
  std::shared_ptr<tally> figures_ = std::make_shared<tally>(plan());
  /// Weak, because the coordinator holds the directors.
  caf::actor_addr coordinator_;
  std::vector<caf::actor> replicas_;
  /// For each replica, with its stage. A rank has at most one replica of a stage.
  std::vector<std::pair<std::size_t, std::shared_ptr<replica_gauge>>> gauges_;
  std::size_t unfinished_ = 0;
  std::size_t living_ = 0;
  bool halting_ = false;
  /// The job has been asked to stop.
  bool is_draining_ = false;
  bool is_orphan_ = false;
  bool has_reported_loss_ = false;
  /// What has gone wrong before the coordinator was found.
  std::optional<end_cause> early_trouble_;
  std::optional<ending> last_word_;
  /// Of this rank's folds.
  state_parts values_;
  std::optional<checkpoint_keeper> keeper_;
  bool is_to_take_in_ = false;
};

}  // namespace

caf::actor spawn_director(const std::shared_ptr<const pipeline_part>& part, caf::actor owner,
                          std::function<void(ending, const pipeline_actor&)> on_end) {
  return pipeline_actor::launch_as<director>(part, std::move(owner), std::move(on_end));
}

}  // namespace comm::detail
