#include "actors/pipeline/runner.hpp"

#include <comm/members.hpp>

#include "actors/membership/membership_actor.hpp"
#include "actors/pipeline/attempt_leader.hpp"
#include "actors/pipeline/checkpoint_keeper.hpp"
#include "actors/pipeline/director.hpp"
#include "actors/runtime/job_store.hpp"

namespace comm::detail {
namespace {

using namespace std::chrono_literals;

/// Its end tells the owner that the report is there, as the runner itself lives on.
class report_latch final : public pipeline_actor {
public:
  using pipeline_actor::pipeline_actor;

  [[nodiscard]] const char* name() const override { return "comm.pipeline.report"; }

private:
  void begin() override {}
  void on_message(pipeline_message& /*message*/) override { depart({}); }
  void on_trouble(const status& problem) override { depart(problem); }
};

struct runner_setup {
  std::vector<stream_end> sinks;
  std::optional<plan_layout> layout;
  /// In the job's names, and in the store.
  std::string name;
  std::string store_name;
  caf::actor owner;
  caf::actor latch;
  std::shared_ptr<pipeline_report> report;
};

/// Stands for its rank in all attempts of one plan. When the plan has ended it keeps only the ending, until the job
/// ends: a rank that is restarted runs its program from the start, and must not run the plan again.
class runner final : public pipeline_actor {
public:
  runner(caf::actor_config& config, std::shared_ptr<const pipeline_part> part, runner_setup setup)
      : pipeline_actor{config, std::move(part)}, setup_{std::move(setup)} {}

  [[nodiscard]] const char* name() const override { return "comm.pipeline.runner"; }
  void on_exit() override {
    if (setup_.latch) dispatch(setup_.latch, {.kind = pipeline_verb::over});
    setup_ = {};
    leader_ = director_ = {};
    leading_.reset();
    pipeline_actor::on_exit();
  }

private:
  void begin() override {
    const member own = this_member(part_->members);
    own_ = {own.rank, own.restarts};
    watch(setup_.owner, [this](const status& /*reason*/) {
      is_orphan_ = true;
      if (!director_) enrol();
    });
    seek_leader();
  }

  // Finding the leader

  void seek_leader() {
    const auto follow = [this](const caf::actor& found) { guarded([&] { this->follow(found); }); };
    const auto claim = [this, follow] {
      const auto lead = [this, follow] { follow(handle()); };
      publish(part_->members, setup_.name, handle()).then(this, lead, [this](caf::error& reason) {
        on_refusal(to_status(reason), errc::already_exists, [this] { seek_later(); });
      });
    };
    lookup(part_->members, setup_.name).then(this, follow, [this, claim](caf::error& reason) {
      on_refusal(to_status(reason), errc::not_found, claim);
    });
  }

  void on_refusal(const status& problem, errc expected, const std::function<void()>& next) {
    if (problem.code() == expected) return guarded(next);
    on_trouble(problem);
    depart({});
  }

  /// A dead leader's name is free only once the view has dropped it.
  void seek_later() {
    run_after(pause_, [this] { seek_leader(); });
    pause_ = std::min<duration>(2 * pause_, 250ms);
  }

  void follow(const caf::actor& found) {
    leader_ = found;
    if (found != handle())
      watch(found, [this](const status& reason) {
        leader_ = {};
        // It may have died before all had heard of the attempt.
        const end_cause loss{{errc::peer_lost, "the pipeline lost a rank: " + reason.message()}};
        dispatch(director_, loss.as(pipeline_verb::over));
        seek_later();
      });
    if (!director_) enrol();
  }

  void enrol() {
    if (is_orphan_) fail({errc::aborted, "the actor that started the pipeline has ended"});
    pipeline_message request{.kind = pipeline_verb::enrol,
                             .number = bits_of(own_),
                             .text = last_failure_,
                             .numbers = {this_host(), attempts_},
                             .actors = {handle()},
                             .parts = ending_};
    request.numbers.insert(request.numbers.end(), previous_.begin(), previous_.end());
    dispatch(leader_, std::move(request));
  }

  [[nodiscard]] std::uint64_t this_host() const {
    return worker_frontend::of(part_->members).rank.membership->current_view()->own().host;
  }

  // Attempts

  void on_message(pipeline_message& message) override {
    switch (message.kind) {
      case pipeline_verb::enrol:
        // Others may find the name before this rank has heard that it got it.
        if (!leading_) leading_.emplace(*this, plan().ranks);
        return leading_->on_enrol(message);
      case pipeline_verb::attempt: return start(message);
      case pipeline_verb::take_in: return dispatch(director_, std::move(message));
      case pipeline_verb::over: pause_ = first_pause; return finish(ending::in(message.parts));
      default: expect_of_peer(false);
    }
  }

  void start(const pipeline_message& order) {
    expect_of_peer(!director_ && order.numbers.size() == 2 * order.actors.size());
    if (!ending_.empty()) return depart({errc::aborted, "its part of the pipeline has ended"});
    pause_ = first_pause;
    attempts_ = order.limit;
    pipeline_options options = plan().options;
    options.ranks.clear();
    previous_.clear();
    attempt next{
        setup_.name, setup_.store_name, job_store_in({}, env()).job, order.number, attempts_ - 1, order.actors, {},
        shelf_};
    for (std::size_t at = 0; at < order.numbers.size(); at += 2) {
      previous_.push_back(order.numbers[at]);
      options.ranks.push_back(process_in(order.numbers[at]).first);
      next.hosts.push_back(order.numbers[at + 1]);
    }
    const std::size_t place = std::ranges::find(previous_, bits_of(own_)) - previous_.begin();
    expect_of_peer(place < previous_.size());
    const auto result = std::make_shared<ending>();
    result->report.outcome = {errc::closed, "the job ended before the pipeline"};
    const auto part = std::make_shared<const pipeline_part>(pipeline_part{
        part_->members, {setup_.sinks, std::move(options)}, place, part_->owner_sets_status, std::move(next)});
    director_ = spawn_director(part, setup_.owner,
                               [result](ending end, const pipeline_actor& /*director*/) { *result = std::move(end); });
    watch(director_, [this, result](const status& /*reason*/) {
      director_ = {};
      if (result->report.outcome.code() == errc::peer_lost)
        last_failure_ = result->report.outcome.message();
      else
        finish(*result);
      enrol();
    });
  }

  void on_trouble(const status& problem) override {
    const status failure{problem.code() == errc::peer_lost ? errc::aborted : problem.code(),
                         "the pipeline failed on rank " + std::to_string(own_.first) + ": " + problem.message()};
    if (director_) return dispatch(director_, end_cause{failure}.as(pipeline_verb::trouble));
    if (!ending_.empty()) return;
    fail(failure);
    enrol();
  }

  void fail(const status& failure) { finish({.report = {.outcome = failure}, .first_rank = own_.first}); }

  void finish(const ending& end) {
    if (!ending_.empty()) return;
    ending_ = end.pack();
    *setup_.report = end.report_for(*setup_.layout, directory().types(), own_.first);
    *shelf_ = {};
    dispatch(setup_.latch, {.kind = pipeline_verb::over});
    setup_ = {.name = std::move(setup_.name)};
  }

  static constexpr duration first_pause = 1ms;

  runner_setup setup_;
  process_id own_;
  std::shared_ptr<checkpoint_shelf> shelf_ = std::make_shared<checkpoint_shelf>();
  caf::actor leader_;
  std::optional<attempt_leader> leading_;
  duration pause_ = first_pause;
  caf::actor director_;
  std::uint64_t attempts_ = 0;
  std::vector<std::uint64_t> previous_;
  std::string last_failure_;
  bool is_orphan_ = false;
  state_parts ending_;
};

}  // namespace

caf::actor spawn_runner(pipeline_part part, std::vector<stream_end> sinks, bool has_all_ranks, caf::actor owner,
                        std::shared_ptr<pipeline_report> report) {
  // A program starts its plans in the same order after a restart, and in the job that resumes it.
  const std::string scope = has_all_ranks ? "all" : std::to_string(std::ranges::min(part.plan.ranks));
  const std::string own = part.plan.options.name;
  const std::string store_name =
      own + '#' + std::to_string(worker_frontend::of(part.members).count_start(scope + '.' + own));
  // The runner outlives the plan, so its own part has no stages, which hold users' functions and data.
  plan_layout layout = std::exchange(part.plan, {{}, part.plan.options});
  const auto shared = std::make_shared<const pipeline_part>(std::move(part));
  caf::actor latch = pipeline_actor::launch_as<report_latch>(shared);
  pipeline_actor::launch_as<runner>(
      shared, runner_setup{std::move(sinks), std::move(layout), "comm.pipeline." + scope + '.' + store_name, store_name,
                           std::move(owner), latch, std::move(report)});
  return latch;
}

}  // namespace comm::detail
