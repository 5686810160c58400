// What the random programs of one run share: the job, the bookkeeping of operations, and the first broken promise.
#pragma once

#include <deque>

#include "actors/simulation/simulated_job.hpp"

namespace comm::test {

using detail::bytes;
using detail::bytes_view;
using detail::rng;

/// An option changes its operation in place, so one can be set outside a chain.
template <class Result>
operation<Result>&& options_of(operation<Result>& work) noexcept {
  return std::move(work);
}

/// What the seed has decided for all programs.
struct setup {
  std::vector<settings> configs;
  /// Programs start their operations within this time.
  duration span{};
  /// Ranks finish at random moments, whatever is still going on.
  bool hasty = false;
  bool has_tags = false;
  /// Rank 0 does not die, and a pipeline keeps all that cannot be redone there.
  bool spares_first_rank = false;
  /// Messages are large, both sides copy them, and many are interrupted on the way.
  bool favours_splits = false;

  [[nodiscard]] int size() const { return static_cast<int>(configs.size()); }
};

/// One operation, as its caller has seen it.
struct attempt {
  int rank = 0;
  std::string name;
  std::optional<duration> deadline;
  bool was_cancelled = false;
  ticket handle;
  std::optional<errc> end;

  [[nodiscard]] bool succeeded() const { return end == errc::ok; }
};

class sim_fixture {
public:
  using on_end = std::function<void(const attempt&, completion&)>;

  sim_fixture(setup shape, rng random, bool traces);

  /// Makes the job. Ranks finish once nothing holds them.
  void open(const detail::simulated_job_options& options);
  /// Runs the job to its end, and checks what holds for any program.
  void run();
  /// Ends the job, whose last completions count for nothing.
  void close();

  [[nodiscard]] const setup& shape() const { return shape_; }
  [[nodiscard]] int size() const { return shape_.size(); }
  [[nodiscard]] std::vector<int> all_ranks() const;
  [[nodiscard]] detail::simulated_job& job() { return *job_; }
  [[nodiscard]] duration now() const { return job_->elapsed(); }

  void hold(int rank) { ++ranks_[rank].holds; }
  void release(int rank);
  /// These hold the rank, and do nothing on one that is lost.
  void after(int rank, duration delay, std::function<void()> action);
  /// Once no frame and no completion has been seen anywhere for a long time.
  void when_quiet(int rank, const std::function<void()>& action);

  /// Starts an operation, which holds the rank and must end exactly once. One in `odds` gets a timeout or a cancel.
  template <class Result>
  attempt& launch(int rank, std::string name, operation<Result> work, unsigned odds, on_end ended) {
    attempt& record = begin(rank, std::move(name));
    if (const auto limit = draw_interruption(record, odds)) static_cast<void>(options_of(work).timeout(*limit));
    record.handle = std::move(work).start(callback_for(record, std::move(ended)));
    return record;
  }
  void cancel(attempt& record);
  /// Its caller has asked for its end.
  [[nodiscard]] bool is_interrupted(const attempt& record) const;

  /// The rank's root ends with an error, unless it has ended.
  void fail(int rank);
  /// Killed or failed. What such a rank sees is not judged.
  [[nodiscard]] bool is_lost(int rank) const;
  [[nodiscard]] bool has_finished(int rank) const { return ranks_[rank].finished; }
  /// A root was ended in haste, and this rank's status says what the pipeline lost by that.
  [[nodiscard]] bool has_discarded(int rank) const;
  /// Every rank has finished or is lost, so anything may be cut short.
  [[nodiscard]] bool is_ending() const;
  /// Whether the end of the job explains the failure, or the loss of a rank that it names.
  [[nodiscard]] bool explains(const status& failure, const std::vector<int>& ranks) const;
  /// The same, or the operation's own timeout or cancel.
  [[nodiscard]] bool explains(const attempt& record, const status& failure, const std::vector<int>& ranks) const;

  void expect(bool promise, std::string_view who, std::string_view otherwise);
  /// Adds to the digest, and to the trace.
  void note(int rank, std::string_view event);
  /// Empty if there is none.
  [[nodiscard]] const std::string& violation() const { return violation_; }
  /// Of every frame's and every event's time and place.
  [[nodiscard]] std::uint64_t digest() const { return digest_; }
  [[nodiscard]] std::size_t operations() const { return attempts_.size(); }

private:
  struct rank_state {
    int holds = 1;
    bool finished = false;
    bool failed = false;
  };

  attempt& begin(int rank, std::string name);
  std::optional<duration> draw_interruption(attempt& record, unsigned odds);
  std::function<void(completion&)> callback_for(attempt& record, on_end ended);
  void finish(int rank);
  void on_frame(int from, int to, bytes_view frame);

  setup shape_;
  rng random_;
  bool traces_;
  bool closed_ = false;
  std::vector<rank_state> ranks_;
  std::deque<attempt> attempts_;
  duration last_activity_{};
  std::string violation_;
  std::uint64_t digest_ = 0;
  std::optional<detail::simulated_job> job_;
};

/// A seeded random program with its model. It is made before the job, and outlives it.
class program {
public:
  program() = default;
  program(const program&) = delete;
  program& operator=(const program&) = delete;
  virtual ~program() = default;

  /// Null unless it needs root actors.
  virtual std::shared_ptr<const detail::rank_program> roots() { return nullptr; }
  /// Before the first turn.
  virtual void start() = 0;
  /// After the last.
  virtual void check() = 0;
};

std::unique_ptr<program> make_tags_program(sim_fixture& stage, rng random);
std::unique_ptr<program> make_memory_program(sim_fixture& stage, rng random);
std::unique_ptr<program> make_collectives_program(sim_fixture& stage, rng random);
std::unique_ptr<program> make_mail_program(sim_fixture& stage, rng random);
std::unique_ptr<program> make_flood_program(sim_fixture& stage, rng random);
std::unique_ptr<program> make_pipeline_program(sim_fixture& stage, rng random);

inline constexpr std::size_t longest_content = 200'000;

/// Bytes that depend on `number` and on their place.
buffer content(std::uint64_t number, std::size_t size);
bool same(bytes_view a, bytes_view b);
/// Spoils memory that the library has given back, so that a late read shows, and so does a late write.
void spoil(std::span<std::byte> memory);
bool is_spoilt(bytes_view memory);

}  // namespace comm::test
