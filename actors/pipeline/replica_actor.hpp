#pragma once

#include "actors/pipeline/executor.hpp"
#include "actors/pipeline/feed.hpp"
#include "actors/pipeline/inlet.hpp"
#include "actors/pipeline/metrics.hpp"
#include "actors/pipeline/pipeline_actor.hpp"

namespace comm::detail {

/// How a replica stands. It writes this, and its director reads it on the same loop, even after the replica has ended.
struct replica_gauge {
  /// A source's.
  std::shared_ptr<feed> source;
  step_counter counter;
  std::uint64_t tasks_done = 0;
  /// In its outlets.
  std::size_t held = 0;
  bool is_in_call = false;
  bool is_unflushed = false;
  /// The furthest reach of the news of progress that has come through its channel. The director resets it.
  std::uint64_t progress_heard = 0;
};

/// Says on standard error that a source gave an item after its stream had ended, and fails the process's exit status.
/// The call may outlive the job.
std::function<void()> late_item_reporter(const runtime& env, const placed_stage& source);

struct replica_role {
  std::size_t stage = 0;
  std::uint32_t index = 0;
  /// Weak, because the director holds its replicas.
  caf::actor_addr director;
  /// The rank's, which the director reads on the same loop.
  std::shared_ptr<tally> figures;
  std::shared_ptr<replica_gauge> gauge = std::make_shared<replica_gauge>();
};

/// One replica of a stage. It takes a batch from its inlet only while its outlets have room, and gives the credit
/// back when the batch is done; so a slow sink holds up all stages before it. It never ends by itself: it tells its
/// director of its end or its trouble, and waits for the word to halt.
class replica_actor final : public pipeline_actor {
public:
  replica_actor(caf::actor_config& config, std::shared_ptr<const pipeline_part> part, replica_role role);
  ~replica_actor() override;

  [[nodiscard]] const char* name() const override { return "comm.stage"; }
  /// A peer's roster may name any actor, even one that holds this one.
  void on_exit() override { outlets_.clear(); }

private:
  enum class phase { waiting, running, draining, finished, halting };

  /// One call of the stage's body, wherever that runs.
  struct task {
    std::vector<batch_ptr> out;
    duration took{};
    status failure;
  };
  using body_slot = std::unique_ptr<stage_body>;
  using task_action = std::function<void(body_slot&, outputs)>;

  void begin() override;
  void on_message(pipeline_message& message) override;
  void on_stop() override;
  void on_trouble(const status& problem) override;

  // Wiring (replica_wiring.cpp)
  void wire(const std::vector<caf::actor>& roster);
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

  // Work
  void start_running();
  /// Until the feed is full or the source has ended.
  void run_source();
  void keep_ticking();
  void advance();
  void work_while_possible();
  void update_gauge();
  bool start_next_task();
  bool take_from_feed();
  void process(pipeline_message input);
  void flush();
  void perform(task_action action, std::function<void(task&)> then);
  void emit(const std::vector<batch_ptr>& results);
  void resize_batches(std::size_t items_in, const task& done);
  [[nodiscard]] bool has_room() const;
  [[nodiscard]] std::size_t appetite() const;

  void report(const end_cause& what);
  void report_failure(const status& problem);
  void count_time_as(std::optional<figure> next);
  std::uint64_t& counter(figure which) { return role_.figures->at(role_.stage, which); }

  const replica_role role_;
  const placed_stage& stage_;
  const stage_spec& spec_;
  inlet inlet_;
  std::vector<outlet> outlets_;
  /// Only tasks touch the body.
  std::shared_ptr<body_slot> body_ = std::make_shared<body_slot>();
  /// Null if tasks run on the loop.
  std::shared_ptr<executor> executor_;
  std::function<time_point()> clock_ = task_clock(env());
  std::shared_ptr<feed> feed_;
  std::function<void()> wake_;

  phase phase_ = phase::waiting;
  bool working_ = false;
  /// The loop has yet to look after the rank's other business.
  bool yielding_ = false;
  bool tick_is_due_ = false;
  /// This replica has ended the pipeline.
  bool reported_ = false;
  /// The sink whose stop has made this replica needless. It then takes no more input.
  std::optional<std::string> retired_by_;
  std::set<std::size_t> stopped_sinks_;
  /// A channel's other end has been found.
  bool joined_ = false;
  caf::actor_addr other_end_;
  duration unbroken_work_{};
  std::size_t batch_items_ = 1;
  std::optional<figure> doing_;
  time_point doing_since_;
};

}  // namespace comm::detail
