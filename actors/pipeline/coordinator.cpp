#include "actors/pipeline/coordinator.hpp"

#include "actors/pipeline/agreement.hpp"
#include "actors/pipeline/checkpoint_rounds.hpp"
#include "actors/pipeline/leases.hpp"
#include "actors/pipeline/metrics.hpp"
#include "actors/pipeline/source_pace.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

/// After `comm::stop`, the progress is looked at so many times within `COMM_SHUTDOWN_TIMEOUT`.
constexpr int looks_per_timeout = 8;
/// News of progress crosses so many channels, one at each look. The limit keeps it from echoing for ever.
constexpr std::uint64_t reach_of_progress = 6;

/// Three rounds, each of which waits for every living rank: hello and roster; finished (or the first trouble) and
/// halt; halted and over.
class coordinator final : public pipeline_actor {
public:
  coordinator(caf::actor_config& config, std::shared_ptr<const pipeline_part> part)
      : pipeline_actor{config, std::move(part)}, ranks_(plan().ranks.size()), roster_(plan().replicas) {}

  [[nodiscard]] const char* name() const override { return "comm.pipeline.coordinator"; }

private:
  enum class phase { meeting, opening, running, halting, over };

  struct rank_state {
    caf::actor director;
    std::vector<std::uint64_t> figures;
    bool finished = false;
    bool halted = false;
    bool lost = false;
  };

  void begin() override {
    if (part_->attempt) rounds_.emplace(*this, std::bind_front(&coordinator::tell_all, this));
    if (ranks_.size() == 1) return;
    watch_ranks(ranks_.size());
    const auto published = [] {};
    comm::publish(part_->members, coordinator_name(*part_), handle()).then(this, published, [this](caf::error& reason) {
      note(
          {{errc::already_exists, "the pipeline cannot start (give plans that run at the same time different names): " +
                                      to_status(reason).message()}});
      halt();
    });
    run_after(env().config.start_timeout, [this] {
      if (phase_ != phase::meeting) return;
      note({{errc::timed_out, late([](const rank_state& each) { return !each.director; }) +
                                  " did not start the pipeline within " + format_duration(env().config.start_timeout) +
                                  " (see COMM_START_TIMEOUT and pipeline_options::ranks)"}});
      halt();
    });
  }

  void on_message(pipeline_message& message) override {
    if (message.kind == pipeline_verb::hello) return on_hello(message);
    expect_of_peer(message.sender < ranks_.size());
    rank_state& from = ranks_[message.sender];
    switch (message.kind) {
      case pipeline_verb::trouble: note(end_cause::in(message)); break;
      case pipeline_verb::stopped: on_sink_stopped(message); break;
      case pipeline_verb::draining: progress_heard_ = std::max(progress_heard_, message.number); break;
      case pipeline_verb::figures: break;
      case pipeline_verb::halted: from.halted = true; break;
      case pipeline_verb::finished:
        from.finished = true;
        values_.merge(message.parts);
        break;
      case pipeline_verb::clock:
        if (const auto news = clocks_.on_report(message)) tell_all(*news);
        return;
      case pipeline_verb::lease_wanted:
        // It takes the way of the barriers, so each replica can tell which leases belong to a checkpoint.
        return dispatch(from.director, lease_message(pipeline_verb::lease, message.edge,
                                                     leases_[message.edge].lease(lease_in(message))));
      case pipeline_verb::take_in: return end_at_checkpoint({errc::peer_lost, "a rank has joined the pipeline"});
      default: expect_of_peer(rounds_.has_value()); return rounds_->on_message(message);
    }
    if (message.numbers.size() == tally{plan()}.values.size()) from.figures = std::move(message.numbers);
    proceed();
  }

  void on_sink_stopped(const pipeline_message& news) {
    if (phase_ != phase::running || !stopped_sinks_.insert(news.number).second) return;
    if (!stopped_by_) stopped_by_ = news.text;
    tell_all({.kind = pipeline_verb::retire, .number = news.number, .text = news.text});
  }

  void on_stop() override {
    keep_watching_drain(0);
    if (!plan().options.directory.empty())
      end_at_checkpoint({errc::aborted, "the pipeline was stopped before its end; run it again with " +
                                            plan().options.directory + " to resume"});
  }

  /// Nothing is lost by that, and a later attempt or job goes on from there.
  void end_at_checkpoint(const status& why) {
    expect_of_peer(rounds_.has_value());
    if (is_at_last_checkpoint_) return;
    rounds_->take_last([this, why] {
      is_suspended_ = cause_.cause.ok();
      note({why});
      proceed();
    });
  }

  /// The items that the sources have given may take any time, as long as the stages get on.
  void keep_watching_drain(std::uint64_t reach) {
    tell_all({.kind = pipeline_verb::draining, .number = reach});
    run_after(env().config.shutdown_timeout / looks_per_timeout, [this] {
      const std::uint64_t steps = totals().total(figure::steps);
      const bool has_got_on = std::exchange(steps_seen_, steps) != steps;
      const std::uint64_t heard = std::min(std::exchange(progress_heard_, 0), reach_of_progress);
      looks_without_progress_ = has_got_on || heard != 0 ? 0 : looks_without_progress_ + 1;
      if (looks_without_progress_ == looks_per_timeout) note({stall()});
      keep_watching_drain(has_got_on ? reach_of_progress : std::max<std::uint64_t>(heard, 1) - 1);
      proceed();
    });
  }

  [[nodiscard]] status stall() const {
    tally sum = totals();
    std::vector<std::string> stuck;
    for (std::size_t i = 0; i < plan().users_stages; ++i)
      if (sum.at(i, figure::in_call) != 0)
        stuck.push_back(plan().stages[i].label() +
                        (plan().stages[i].spec->pushed ? " was not closed" : " did not return"));
    return {errc::timed_out, "after comm::stop, the pipeline came no nearer to its end for " +
                                 format_duration(env().config.shutdown_timeout) + " (see COMM_SHUTDOWN_TIMEOUT)" +
                                 (stuck.empty() ? "" : ": " + joined(stuck, ", "))};
  }

  void on_hello(const pipeline_message& hello) {
    expect_of_peer(!hello.actors.empty());
    const std::size_t place = std::ranges::find(plan().ranks, hello.number) - plan().ranks.begin();
    if (status same = compare_plans(plan(), hello.text, hello.number); !same.ok()) note({std::move(same)});
    if (place == ranks_.size() || ranks_[place].director) {
      const end_cause refusal{{errc::mismatch, "another pipeline of that name is starting on " + plan().rank_name(0)}};
      return dispatch(hello.actors[0], refusal.as(pipeline_verb::over));
    }
    ranks_[place].director = hello.actors[0];
    watch(hello.actors[0], [this, place](const status& reason) { on_rank_down(place, reason); });
    std::size_t given = 1;
    for (const placed_stage& stage : plan().stages)
      for (std::size_t i = 0; i < stage.places.size(); ++i)
        if (stage.places[i] == place && !stage.chain.empty() && given < hello.actors.size())
          roster_[stage.first + i] = hello.actors[given++];
    for (const auto& [part, data] : hello.parts)
      if (part_id::from(part).what == part_id::kind::survey) surveys_[part] = data;
    if (rounds_) rounds_->on_hello(place, hello);
    if (phase_ == phase::halting) dispatch(hello.actors[0], cause_.as(pipeline_verb::halt));
    proceed();
  }

  void on_rank_down(std::size_t place, const status& reason) override {
    if (std::exchange(ranks_[place].lost, true)) return;
    for (const placed_stage& stage : plan().stages)
      if (!stage.has_retry() && std::ranges::count(stage.places, place) != 0)
        note(loss_of_replica(plan(), stage, place, reason));
    if (rounds_)
      note({{errc::peer_lost, "the pipeline lost " + plan().rank_name(place) + ": " + reason.message()}, place});
    proceed();
  }

  void on_trouble(const status& problem) override {
    note({problem});
    proceed();
  }

  /// The first cause stands; what follows it is its echo.
  void note(const end_cause& cause) {
    if (cause_.cause.ok() && phase_ < phase::halting) cause_ = cause;
  }

  template <class Test>
  [[nodiscard]] bool all_living(Test test) const {
    return std::ranges::all_of(ranks_, [&](const rank_state& each) { return each.lost || std::invoke(test, each); });
  }

  [[nodiscard]] std::string late(const std::function<bool(const rank_state&)>& is_late) const {
    std::vector<std::string> names;
    for (std::size_t place = 0; place < ranks_.size(); ++place)
      if (!ranks_[place].lost && is_late(ranks_[place])) names.push_back(plan().rank_name(place));
    return joined(names, ", ");
  }

  void tell_all(const pipeline_message& message) {
    for (const rank_state& each : ranks_) dispatch(each.director, message);
  }

  void proceed() {
    if (phase_ == phase::meeting && all_living(&rank_state::director)) close_meeting();
    bool is_finished = phase_ == phase::running && all_living(&rank_state::finished);
    if (is_finished && rounds_ && cause_.cause.ok()) is_finished = has_committed_all();
    if (phase_ == phase::running && (!cause_.cause.ok() || is_finished)) {
      if (totals().total(figure::held) != 0) note({{errc::timed_out, "a source was left behind after comm::stop"}});
      if (stopped_by_) note({{errc::cancelled, *stopped_by_}});
      halt();
    }
    if (phase_ == phase::halting && all_living([](const rank_state& each) { return each.halted || !each.director; }))
      conclude();
  }

  /// The sinks' last output needs one more checkpoint.
  bool has_committed_all() {
    if (!std::exchange(is_at_last_checkpoint_, true))
      rounds_->take_last([this] {
        is_committed_ = true;
        proceed();
      });
    return is_committed_;
  }

  /// The name goes first, so that a rank that starts the next pipeline cannot find this one.
  void close_meeting() {
    phase_ = phase::opening;
    if (ranks_.size() == 1) return open();
    const auto next = [this] {
      if (phase_ == phase::opening) open();
      proceed();
    };
    unpublish(part_->members, coordinator_name(*part_)).then(this, next, [next](caf::error&) { next(); });
  }

  void open() {
    phase_ = phase::running;
    started_ = env().turns->now();
    if (!cause_.cause.ok()) return;
    if (plan().options.progress && progress_.emplace().has_terminal())
      keep_showing_progress();
    else
      progress_.reset();
    pipeline_message roster{
        .kind = pipeline_verb::roster, .number = progress_ ? 1U : 0U, .actors = roster_, .parts = std::move(surveys_)};
    comm::subscribe<stop_requested>(part_->members, this);
    if (!rounds_) return tell_all(roster);
    for (const rank_state& each : ranks_) roster.actors.push_back(each.director);
    guarded([&] { rounds_->start(std::move(roster)); });
  }

  void keep_showing_progress() {
    run_after(progress_interval, [this] {
      if (!progress_) return;
      progress_->show(totals().of_users_stages(plan()), env().turns->now() - started_);
      keep_showing_progress();
    });
  }

  void halt() {
    if (std::exchange(phase_, phase::halting) == phase::running) elapsed_ = env().turns->now() - started_;
    progress_.reset();
    if (rounds_) rounds_->halt();
    tell_all(cause_.as(pipeline_verb::halt));
    const duration patience = env().config.shutdown_timeout;
    run_after(patience, [this, patience] {
      const std::string silence = late([](const rank_state& each) { return !each.halted; }) +
                                  " did not halt the pipeline within " + format_duration(patience);
      cause_.cause = {errc::timed_out, cause_.is_failure() ? cause_.cause.message() + "; " + silence : silence};
      conclude();
    });
  }

  [[nodiscard]] tally totals() const {
    tally sum{plan()};
    for (const rank_state& each : ranks_)
      for (std::size_t i = 0; i < each.figures.size(); ++i) sum.values[i] += each.figures[i];
    return sum;
  }

  [[nodiscard]] std::string unfinished_work(tally& sum) const {
    std::vector<std::string> parts;
    for (std::size_t i = 0; i < plan().users_stages; ++i) {
      const placed_stage& stage = plan().stages[i];
      const auto count = [&](figure which) { return std::to_string(sum.at(i, which)); };
      if (sum.at(i, figure::unfinished) != 0)
        parts.push_back(count(figure::unfinished) + " items were unfinished in " + stage.label());
      else if (std::ranges::count(stage.places, *cause_.lost) != 0)
        parts.push_back(stage.label() + " was unfinished");
      else if (stage.inputs.empty())
        parts.push_back(stage.label() + " had given " + count(figure::items_out) + " items");
      else if (stage.outputs.empty())
        parts.push_back(stage.label() + " had taken " + count(figure::items_in) + " items");
    }
    return joined(parts, ", ");
  }

  void conclude() {
    phase_ = phase::over;
    tally sum = totals();
    const std::string losses = cause_.lost ? unfinished_work(sum) : sum.losses(plan());
    if (cause_.is_failure() && !losses.empty() && !is_suspended_)
      cause_.cause = {cause_.cause.code(), cause_.cause.message() + " (" + losses + ')', cause_.cause.rank()};
    pipeline_message last = cause_.as(pipeline_verb::over);
    last.numbers = sum.values;
    last.numbers.push_back(elapsed_.count());
    last.numbers.push_back(rounds_ ? rounds_->committed() : 0);
    if (!cause_.is_failure()) last.parts = std::move(values_);
    tell_all(last);
    depart({});
  }

  phase phase_ = phase::meeting;
  std::vector<rank_state> ranks_;
  std::vector<caf::actor> roster_;
  end_cause cause_;
  std::set<std::uint64_t> stopped_sinks_;
  std::optional<std::string> stopped_by_;
  std::uint64_t steps_seen_ = 0;
  std::uint64_t progress_heard_ = 0;
  int looks_without_progress_ = 0;
  time_point started_;
  duration elapsed_{};
  std::optional<progress_line> progress_;
  clock_board clocks_{plan()};
  /// By stage.
  std::map<std::size_t, lease_table> leases_;
  state_parts surveys_;
  state_parts values_;
  std::optional<checkpoint_rounds> rounds_;
  bool is_at_last_checkpoint_ = false;
  bool is_committed_ = false;
  bool is_suspended_ = false;
};

}  // namespace

caf::actor spawn_coordinator(const std::shared_ptr<const pipeline_part>& part) {
  return pipeline_actor::launch_as<coordinator>(part);
}

std::string coordinator_name(const pipeline_part& part) {
  if (part.attempt) return part.attempt->name + '.' + std::to_string(part.attempt->epoch);
  const communicator& members = messenger_access::communicator_of(part.members);
  const int first = members.home->job_rank_of(members.peer_of(part.plan.ranks[0]));
  return "comm.pipeline." + std::to_string(first) + '.' + part.plan.options.name;
}

}  // namespace comm::detail
