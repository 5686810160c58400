#include "actors/pipeline/director.hpp"

#include <iostream>

#include "actors/job/job_supervisor.hpp"
#include "actors/pipeline/agreement.hpp"
#include "actors/pipeline/coordinator.hpp"
#include "actors/pipeline/replica_actor.hpp"

namespace comm::detail {
namespace {

class director final : public pipeline_actor {
public:
  director(caf::actor_config& config, std::shared_ptr<const pipeline_part> part, caf::actor owner,
           std::shared_ptr<pipeline_report> report)
      : pipeline_actor{config, std::move(part)},
        owner_{std::move(owner)},
        report_{std::move(report)},
        supervisor_{worker_frontend::of(part_->members).rank.supervisor->ctrl()} {}

  [[nodiscard]] const char* name() const override { return "comm.pipeline.director"; }

private:
  void begin() override {
    for (std::size_t stage = 0; stage < plan().stages.size(); ++stage)
      for (std::uint32_t index = 0; index < plan().stages[stage].places.size(); ++index)
        if (plan().stages[stage].places[index] == part_->place) add_replica({stage, index, address(), figures_});
    comm::monitor(this, owner_, [this](const caf::error& reason) { guarded([&] { on_owner_ended(reason); }); });
    if (part_->place == 0)
      greet(spawn_coordinator(part_));
    else
      seek_coordinator();
  }

  void add_replica(const replica_role& role) {
    replicas_.push_back(launch_as<replica_actor>(part_, role));
    gauges_.emplace_back(role.stage, role.gauge);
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
      figures_->at(stage, figure::unflushed) = gauge->is_unflushed ? 1 : 0;
    }
    return *figures_;
  }

  void seek_coordinator() {
    comm::subscribe<rank_down>(part_->members, this);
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
                           .number = static_cast<std::uint64_t>(part_->members.rank()),
                           .text = describe_plan(plan()),
                           .actors = {handle()}};
    hello.actors.insert(hello.actors.end(), replicas_.begin(), replicas_.end());
    dispatch(found, std::move(hello));
    if (early_trouble_) tell_coordinator(early_trouble_->as(pipeline_verb::trouble));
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
        expect_of_peer(message.actors.size() == plan().replicas);
        for (const auto& each : replicas_) dispatch(each, message);
        if (message.number != 0) keep_sending_figures();
        if (replicas_.empty()) tell_coordinator({.kind = pipeline_verb::finished});
        break;
      case pipeline_verb::finished:
        if (--unfinished_ == 0) tell_coordinator({.kind = pipeline_verb::finished, .numbers = read_gauges().values});
        break;
      case pipeline_verb::retire:
        for (const auto& each : replicas_) dispatch(each, message);
        break;
      case pipeline_verb::draining: return on_draining(message);
      case pipeline_verb::stopped:
      case pipeline_verb::trouble: return tell_coordinator(std::move(message));
      case pipeline_verb::halt: return halt(end_cause::in(message));
      case pipeline_verb::over: return end_with(end_cause::in(message), std::move(message.numbers));
      default: expect_of_peer(false);
    }
  }

  void on_trouble(const status& problem) override {
    const end_cause cause{
        {problem.code(), "the pipeline failed on " + plan().rank_name(part_->place) + ": " + problem.message()}};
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

  /// `totals` are the coordinator's figures, followed by the time that all took.
  void end_with(const end_cause& why, std::vector<std::uint64_t> totals = {}) {
    if (last_word_) return;
    pipeline_report& report = last_word_.emplace();
    if (why.is_failure())
      report.outcome = why.cause;
    else
      report.stopped_by = why.cause.message();
    tally sum = read_gauges();
    if (totals.size() == sum.values.size() + 1) {
      report.elapsed = duration{totals.back()};
      sum.values = std::move(totals);
    }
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
    *report_ = *last_word_;
    if (plan().options.table && part_->place == 0) std::cerr << report_->table();
    depart({});
  }

  caf::actor owner_;
  std::shared_ptr<pipeline_report> report_;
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
  std::optional<pipeline_report> last_word_;
};

}  // namespace

caf::actor spawn_director(const std::shared_ptr<const pipeline_part>& part, caf::actor owner,
                          std::shared_ptr<pipeline_report> report) {
  return pipeline_actor::launch_as<director>(part, std::move(owner), std::move(report));
}

}  // namespace comm::detail
