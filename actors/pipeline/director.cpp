#include "actors/pipeline/director.hpp"

#include <iostream>

#include "actors/pipeline/agreement.hpp"
#include "actors/pipeline/coordinator.hpp"
#include "actors/pipeline/replica_actor.hpp"

namespace comm::detail {
namespace {

class director final : public pipeline_actor {
public:
  director(caf::actor_config& config, std::shared_ptr<const pipeline_part> part, caf::actor owner,
           std::shared_ptr<pipeline_report> report)
      : pipeline_actor{config, std::move(part)}, owner_{std::move(owner)}, report_{std::move(report)} {}

  [[nodiscard]] const char* name() const override { return "comm.pipeline.director"; }

private:
  void begin() override {
    for (std::size_t stage = 0; stage < plan().stages.size(); ++stage)
      for (std::uint32_t index = 0; index < plan().stages[stage].places.size(); ++index)
        if (plan().stages[stage].places[index] == part_->place) add_replica({stage, index, address(), figures_});
    watch(owner_, [this](const status& reason) {
      on_trouble({errc::aborted, "the actor that started it has ended" + (reason.ok() ? "" : ": " + reason.message())});
    });
    if (part_->place == 0)
      greet(spawn_coordinator(part_));
    else
      seek_coordinator();
  }

  void add_replica(const replica_role& role) {
    replicas_.push_back(launch_as<replica_actor>(part_, role));
    ++unfinished_;
    ++living_;
    watch(replicas_.back(), [this](const status& reason) {
      --living_;
      if (halting_) return check_halted();
      on_trouble({errc::aborted, "one of its actors ended: " + reason.message()});
    });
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
    end_with(
        {{errc::peer_lost, "the pipeline lost its first rank, with all its work unfinished: " + reason.message()}});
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
        if (--unfinished_ == 0) tell_coordinator({.kind = pipeline_verb::finished, .numbers = figures_->values});
        break;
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
      tell_coordinator({.kind = pipeline_verb::figures, .numbers = figures_->values});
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
    tally sum = *figures_;
    if (totals.size() == sum.values.size() + 1) {
      report.elapsed = duration{totals.back()};
      sum.values = std::move(totals);
    }
    report.stages = sum.of_users_stages(plan());
    halt(why);
  }

  void check_halted() {
    if (living_ != 0) return;
    if (!last_word_) return tell_coordinator({.kind = pipeline_verb::halted, .numbers = figures_->values});
    *report_ = *last_word_;
    if (plan().options.table && part_->place == 0) std::cerr << report_->table();
    depart({});
  }

  caf::actor owner_;
  std::shared_ptr<pipeline_report> report_;
  std::shared_ptr<tally> figures_ = std::make_shared<tally>(plan());
  /// Weak, because the coordinator holds the directors.
  caf::actor_addr coordinator_;
  std::vector<caf::actor> replicas_;
  std::size_t unfinished_ = 0;
  std::size_t living_ = 0;
  bool halting_ = false;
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
