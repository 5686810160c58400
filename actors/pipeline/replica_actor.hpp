#pragma once

#include "actors/pipeline/executor.hpp"
#include "actors/pipeline/feed.hpp"
#include "actors/pipeline/inlet.hpp"
#include "actors/pipeline/metrics.hpp"
#include "actors/pipeline/pipeline_actor.hpp"
#include "actors/pipeline/source_pace.hpp"
#include "actors/pipeline/stage_chain.hpp"

namespace comm::detail {

/// How a replica stands. It writes this, and its director reads it on the same loop, even after the replica has ended.
struct replica_gauge {
  /// A source's.
  std::shared_ptr<feed> source;
  step_counter counter;
  std::uint64_t tasks_done = 0;
  /// In its outlets, and between its stages.
  std::size_t held = 0;
  bool is_in_call = false;
  /// The furthest reach of the news of progress that has come through its channel. The director resets it.
  std::uint64_t progress_heard = 0;
};

/// Says on standard error that a source gave an item after its stream had ended, and fails the process's exit status.
/// The call may outlive the job.
std::function<void()> late_item_reporter(const runtime& env, const placed_stage& source);

struct replica_role {
  /// The first of its chain.
  std::size_t stage = 0;
  std::uint32_t index = 0;
  /// Weak, because the director holds its replicas.
  caf::actor_addr director;
  /// The rank's, which the director reads on the same loop.
  std::shared_ptr<tally> figures;
  std::shared_ptr<replica_gauge> gauge = std::make_shared<replica_gauge>();
};

/// One replica of a stage, and of those that are fused to it. It takes a batch from its inlet only while its outlets
/// have room, and gives the credit back when the batch is done; so a slow sink holds up all stages before it. It never
/// ends by itself: it tells its director of its end or its trouble, and waits for the word to halt.
class replica_actor final : public pipeline_actor {
public:
  replica_actor(caf::actor_config& config, std::shared_ptr<const pipeline_part> part, replica_role role);
  ~replica_actor() override;

  [[nodiscard]] const char* name() const override { return "comm.stage"; }
  /// A peer's roster may name any actor, even one that holds this one.
  void on_exit() override {
    outlets_.clear();
    pipeline_actor::on_exit();
  }

private:
  enum class phase { waiting, running, draining, finished, halting };

  /// A batch from the inlet, while the chain works on it.
  struct receipt {
    pipeline_message head;
    std::size_t items = 0;
    duration took{};
  };
  using body_slot = std::unique_ptr<stage_body>;

  void begin() override;
  void on_message(pipeline_message& message) override;
  void on_stop() override;
  void on_trouble(const status& problem) override;

  // Wiring (replica_wiring.cpp)
  void wire(pipeline_message& introduction);
  void watch_replica(const placed_stage& of, std::size_t index, const caf::actor& other,
                     std::function<void(const std::string&)> carry_on);
  void offer_channel();
  void seek_channel();
  void on_attach(const pipeline_message& request);
  void tell_other_end(pipeline_message message);
  void on_draining(const pipeline_message& news);
  /// This sink, or the reader of this channel, wants no more.
  void stop_early(const std::string& stopped_by);
  void on_sink_stopped(const pipeline_message& news);
  void retire(const std::string& stopped_by);
  void halt(const end_cause& why);

  // Work (replica_actor.cpp)
  void start_running(state_parts given);
  /// Until the feed is full or the source has ended.
  void run_source();
  void keep_ticking(std::size_t member);
  void advance();
  void work_while_possible();
  void update_gauge();
  /// Gives the chain something to do, if there is anything.
  bool find_work();
  void add_leases();
  void read_on();
  void take_from_feed();
  void take_from_inlet(pipeline_message input);
  void run_chain();
  /// Calls users' code on that thread, or without one on the loop, and `then` unless it has failed.
  void perform(executor* where, std::function<void()> action, std::function<void(duration)> then);
  void send_on(std::size_t exit, chain_event& event);
  void on_chain_idle();
  void commit();
  [[nodiscard]] bool has_room() const;
  [[nodiscard]] std::size_t appetite() const;
  /// A source's thread is busy with its function.
  [[nodiscard]] executor* chain_thread() const noexcept { return feed_ ? nullptr : executor_.get(); }

  // Event time (replica_clocks.cpp)
  void start_clocks();
  void update_clocks(const stage_chain::output& done);
  void keep_looking_at_clocks();
  void on_group_clock(const pipeline_message& news);
  void end_clocks();
  [[nodiscard]] bool is_ahead() const;

  // Reporting (replica_reports.cpp)
  void tell_director(pipeline_message message);
  void report(const end_cause& what);
  void report_failure(const status& problem, std::optional<std::size_t> of_stage = {});
  void count_task(const stage_chain::output& done, duration took);
  void count_time_as(std::optional<figure> next);
  std::uint64_t& counter(std::size_t member, figure which) { return role_.figures->at(stage_.chain[member], which); }

  const replica_role role_;
  const placed_stage& stage_;
  const stage_spec& spec_;
  inlet inlet_;
  std::vector<outlet> outlets_;
  /// A task's while one runs.
  std::shared_ptr<stage_chain> chain_;
  /// Only the source's thread touches it.
  std::shared_ptr<body_slot> source_ = std::make_shared<body_slot>();
  /// Null if it has no thread.
  std::shared_ptr<executor> executor_;
  std::function<time_point()> clock_ = task_clock(env());
  std::shared_ptr<feed> feed_;
  std::function<void()> wake_;
  std::optional<receipt> receipt_;

  phase phase_ = phase::waiting;
  bool working_ = false;
  /// The loop has yet to look after the rank's other business.
  bool yielding_ = false;
  /// Members of the chain.
  std::set<std::size_t> ticks_due_;
  std::vector<std::size_t> ticks_in_chain_;
  /// A reader is to read no more.
  bool is_stopped_ = false;
  bool has_read_ = false;
  bool was_ahead_ = false;
  /// Those that have come for a reader, each with the barrier that was due then and must go first.
  std::deque<std::pair<input_span, std::optional<std::uint64_t>>> leases_;
  /// This replica has ended the pipeline.
  bool reported_ = false;
  /// The sink whose stop has made this replica needless. It then takes no more input.
  std::optional<std::string> retired_by_;
  std::set<std::size_t> stopped_sinks_;
  /// A channel's other end has been found.
  bool joined_ = false;
  caf::actor_addr other_end_;
  duration unbroken_work_{};
  std::size_t held_by_chain_ = 0;
  std::optional<figure> doing_;
  time_point doing_since_;

  /// By member, for those that give event time and share it with others.
  std::map<std::size_t, source_pace> clocks_;
  bool is_looking_at_clocks_ = false;

  // Checkpoints, by their numbers
  std::optional<std::uint64_t> barrier_due_;
  std::optional<std::uint64_t> barrier_in_chain_;
  std::uint64_t last_barrier_ = 0;
  std::optional<std::uint64_t> commit_due_;
  std::uint64_t last_commit_ = 0;
  bool wants_checkpoint_ = false;
};

}  // namespace comm::detail
