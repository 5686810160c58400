// A random chain of stages, whose sink must get what the same functions give when called one after the other. A
// second sink may branch off and stop early, which must cost the first nothing.
#include <comm/pipeline.hpp>

#include "tests/simulation/sim_fixture.hpp"

namespace comm::test {
namespace {

/// A number that every stage changes, and bytes that follow from it.
using item = std::pair<std::uint64_t, buffer>;

/// Each such item is a batch of its own, so that items in flight can be bounded.
constexpr std::size_t heavy_item = 66'000;
constexpr std::uint64_t keys = 5;

struct stage_shape {
  enum { map, filter, flat_map, diamond, keyed, holding } kind;
  stage_options options;
  bool by_key = false;
  duration cost{};

  [[nodiscard]] std::size_t replicas() const { return options.ranks.listed.size(); }
};

std::uint64_t key_of(const item& each) {
  return each.first % keys;
}

/// The same key in other forms: a view of text that lies in two places, and a number that may be any NaN or zero.
std::pair<std::string_view, double> compound_key_of(const item& each) {
  static constexpr std::string_view names = "aabbbaabbb";
  const double sign = each.first / keys % 2 == 0 ? 1 : -1;
  const std::array<double, keys> numbers{0, std::nan(""), 0, std::nan(""), 1};
  const std::uint64_t key = key_of(each);
  return {names.substr(each.first % names.size(), 1), key == keys - 1 ? 1 : std::copysign(numbers[key], sign)};
}

/// Passes each item on when the next comes, and the last in its flush.
struct holding_stage {
  void operator()(item each, emitter<item>& out) {
    flush(out);
    held = work(each);
  }
  void flush(emitter<item>& out) {
    for (item& each : std::exchange(held, {})) out(std::move(each));
  }

  std::function<std::vector<item>(const item&)> work;
  std::vector<item> held{};
};

class pipeline_program final : public program {
public:
  pipeline_program(sim_fixture& stage, rng random) : stage_{stage}, random_{random}, reports_(stage.size()) {
    const bool is_heavy = random_.one_in(10);
    item_size_ = is_heavy ? heavy_item : random_.pick<std::size_t>({0, 20, 3000});
    items_ = is_heavy ? 40 : random_.scaled(item_size_ > 100 ? 60 : 300);
    source_rank_ = random_.one_in(2) ? 0 : random_.below(stage.size());
    sink_rank_ = random_.one_in(2) ? 0 : random_.below(stage.size());
    sink_window_ = is_heavy ? 1 : random_.pick<std::size_t>({1, 2, 8});
    for (int count = is_heavy ? 1 : random_.between(0, 3); count > 0; --count) draw_stage(is_heavy);
    if (random_.one_in(4)) ending_ = random_.pick({ending::thrown, ending::sink_stops, ending::job_stops});
    // A root must end soon after the job stops, but the tags program keeps it running.
    if (ending_ == ending::job_stops && stage.shape().has_tags) ending_ = ending::sink_stops;
    last_item_ = random_.below(items_ + 1);
    if (stage.shape().spares_first_rank) make_survivable();
    if (!is_heavy && random_.one_in(3))
      branch_ = {random_.below(stages_.size() + 1), stage.shape().spares_first_rank ? 0 : random_.below(stage.size()),
                 random_.scaled(items_ + 1)};
  }

  std::shared_ptr<const detail::rank_program> roots() override {
    const auto root = [](caf::event_based_actor* self, team world, pipeline_program* all) -> caf::behavior {
      all->make_plan().start(self, world, std::bind_front(&pipeline_program::on_report, all, world.rank()));
      return {[](const stop_requested&) {}};
    };
    return std::make_shared<detail::rank_program>(detail::make_program(+root, this));
  }

  void start() override {
    for (int rank = 0; rank < stage_.size(); ++rank) stage_.hold(rank);
  }

  void check() override {
    if (stage_.is_lost(sink_rank_)) return;
    const bool has_succeeded =
        std::ranges::any_of(reports_, [](const auto& each) { return each && each->outcome.ok(); });
    const bool has_stopped = ending_ == ending::sink_stops && was_ended_;
    std::vector<std::uint64_t> expected = serial_results(stages_.size());
    if (has_succeeded) check_branch(has_stopped);
    if (has_succeeded && has_stopped) stage_.expect(flushes_ == 1, "the sink", "was not flushed after its stop");
    if (!has_stopped && taken_.size() < expected.size())
      stage_.expect(is_loss_reported(), "the pipeline", "lost items, and nobody was told");
    if (has_succeeded && !has_stopped) {
      stage_.expect(given_ == items_ || was_ended_, "the source", "was not read to its end");
      stage_.expect(taken_.size() == expected.size(), "the sink",
                    "got " + std::to_string(taken_.size()) + " items of " + std::to_string(expected.size()));
      stage_.expect(flushes_ == 1, "the sink", "was not flushed once");
    }
    if (std::ranges::all_of(stages_, keeps_order)) {
      expected.resize(std::min(expected.size(), taken_.size()));
      return stage_.expect(taken_ == expected, "the sink", "got wrong items, or got them in a wrong order");
    }
    std::ranges::sort(expected);
    std::ranges::sort(taken_);
    stage_.expect(std::ranges::includes(expected, taken_), "the sink", "got a wrong item, or one twice");
  }

private:
  enum class ending { none, thrown, sink_stops, job_stops };

  struct last_stage {
    flow operator()(const item& each) const { return all->take(each); }
    void flush() const { ++all->flushes_; }

    pipeline_program* all;
  };

  /// A second sink.
  struct branch {
    /// The number of stages before it.
    std::size_t after;
    int rank;
    /// It stops at the item after so many.
    std::size_t wanted;
    std::size_t taken = 0;
    int flushes = 0;

    flow operator()(const item& /*each*/) { return ++taken > wanted ? flow::stop : flow::go_on; }
    void flush() { ++flushes; }
  };

  void check_branch(bool has_main_stopped) {
    if (!branch_) return;
    const bool has_stopped = branch_->taken > branch_->wanted;
    stage_.expect(branch_->flushes == 1, "the second sink", "was not flushed once");
    stage_.expect(branch_->taken == std::min(branch_->wanted + 1, serial_results(branch_->after).size()),
                  "the second sink", "got " + std::to_string(branch_->taken) + " items");
    stage_.expect(has_stopped || given_ == items_ || (was_ended_ && !has_main_stopped), "the second sink",
                  "was cut short");
  }

  /// By a death, a report, or a rank's status with a count.
  [[nodiscard]] bool is_loss_reported() {
    return std::ranges::any_of(stage_.all_ranks(), [this](int rank) {
      return stage_.is_lost(rank) || (reports_[rank] && !reports_[rank]->outcome.ok()) || stage_.has_discarded(rank);
    });
  }

  static bool keeps_order(const stage_shape& each) {
    if (each.kind == stage_shape::holding) return each.replicas() == 1;
    return each.kind != stage_shape::diamond && (each.replicas() == 1 || each.options.order == keep_order);
  }

  void draw_stage(bool is_heavy) {
    stage_shape made{is_heavy ? stage_shape::map : static_cast<decltype(stage_shape::kind)>(random_.below(6))};
    std::set<int> ranks;
    for (int count = random_.between(1, 3); count > 0; --count) ranks.insert(random_.below(stage_.size()));
    made.options = {.ranks = on_ranks({ranks.begin(), ranks.end()}),
                    .window = is_heavy ? 1 : random_.pick<std::size_t>({1, 2, 8}),
                    .blocking = random_.one_in(3)};
    made.cost = random_.one_in(2) ? duration{} : random_.scaled(std::chrono::microseconds{400});
    if (made.kind != stage_shape::diamond && !random_.one_in(3)) made.options.order = keep_order;
    if (made.kind <= stage_shape::flat_map) made.options.retries = random_.between(0, 2);
    made.by_key = made.kind != stage_shape::keyed && random_.one_in(4);
    if (made.kind != stage_shape::keyed && !made.by_key && random_.one_in(3)) made.options.feed = in_turn;
    stages_.push_back(made);
  }

  void make_survivable() {
    source_rank_ = sink_rank_ = 0;
    if (stages_.empty()) draw_stage(false);
    for (auto& each : stages_) {
      if (each.kind > stage_shape::flat_map) each.kind = stage_shape::flat_map;
      each.options.retries = random_.between(1, 3);
      each.options.ranks.listed = stage_.all_ranks();
      if (random_.one_in(2)) std::erase(each.options.ranks.listed, 0);
    }
  }

  [[nodiscard]] item item_for(std::uint64_t number) const { return {number, content(number, item_size_)}; }

  /// What a stage makes of a number.
  static std::vector<std::uint64_t> results_of(const stage_shape& shape, std::uint64_t number) {
    rng from{number};
    if (shape.kind == stage_shape::filter) return from.one_in(3) ? std::vector<std::uint64_t>{} : std::vector{number};
    if (shape.kind == stage_shape::diamond) return {number};
    std::vector<std::uint64_t> results(shape.kind == stage_shape::flat_map ? from.below(4U) : 1);
    for (auto& each : results) each = from.next();
    return results;
  }

  [[nodiscard]] std::vector<std::uint64_t> serial_results(std::size_t stages) const {
    std::vector<std::uint64_t> numbers(given_);
    std::iota(numbers.begin(), numbers.end(), 0);
    for (const auto& shape : std::span{stages_}.first(stages))
      for (const auto each : std::exchange(numbers, {}))
        std::ranges::copy(results_of(shape, each), std::back_inserter(numbers));
    return numbers;
  }

  void check_item(const item& each) {
    stage_.expect(same(each.second.view(), item_for(each.first).second.view()), "a stage", "got wrong data");
  }

  std::vector<item> work(const stage_shape& shape, const item& each) {
    check_item(each);
    stage_.job().spend(shape.cost);
    std::vector<item> results;
    for (const auto number : results_of(shape, each.first)) results.push_back(item_for(number));
    return results;
  }

  std::optional<item> give() {
    if (given_ == last_item_ && ending_ == ending::thrown) {
      was_ended_ = true;
      throw std::runtime_error{"on purpose"};
    }
    if (given_ == last_item_ && ending_ == ending::job_stops && !std::exchange(was_ended_, true))
      stop(stage_.job().world(source_rank_));
    if (given_ == items_) return std::nullopt;
    // Before and behind each replica, a batch of the window and one that waits; and the source's and a relay's own.
    if (item_size_ == heavy_item && !stage_.is_lost(sink_rank_))
      stage_.expect(given_ - taken_.size() <= 6 * stages_[0].replicas() + 6, "the source", "is too far ahead");
    return item_for(given_++);
  }

  flow take(const item& each) {
    check_item(each);
    stage_.expect(flushes_ == 0, "the sink", "got an item after its end");
    stage_.note(sink_rank_, "sinks an item");
    taken_.push_back(each.first);
    if (ending_ != ending::sink_stops || taken_.size() <= last_item_) return flow::go_on;
    was_ended_ = true;
    return flow::stop;
  }

  stream<item> add_stage(const stream<item>& before, const stage_shape& shape, const std::string& name) {
    const stream<item> input = shape.by_key ? before.by_key(key_of) : before;
    const auto results = [this, &shape](const item& each) { return work(shape, each); };
    const auto passes = [results](const item& each) { return !results(each).empty(); };
    switch (shape.kind) {
      case stage_shape::map:
        return input.map(
            name, [results](const item& each) { return results(each)[0]; }, shape.options);
      case stage_shape::filter: return input.filter(name, passes, shape.options);
      case stage_shape::flat_map: return input.flat_map(name, results, shape.options);
      case stage_shape::diamond: {
        const auto [even, odd] = input.split(
            name, [](const item& each) { return each.first % 2 == 0; }, shape.options);
        // Both halves stay fed by key through the merge.
        const auto both = even.filter(name + " even", passes, {.ranks = shape.options.ranks})
                              .by_key(key_of)
                              .merge(odd.by_key(key_of));
        const auto check_place = [this, &shape](const replica& self) {
          return [this, &shape, self](item each) {
            const int place = places_.try_emplace({&shape, key_of(each)}, self.index).first->second;
            stage_.expect(place == self.index, "a merge", "has sent a key to two places");
            return each;
          };
        };
        return both.map(name + " merged", factory{check_place}, {.ranks = shape.options.ranks});
      }
      case stage_shape::holding: return input.flat_map<item>(name, holding_stage{results}, shape.options);
      case stage_shape::keyed: break;
    }
    // A key that reached two replicas, or had two states, would have two counts.
    const auto count = [this, &shape, results](const item& each, auto& entry, emitter<item>& out) {
      stage_.expect(++entry.state == ++seen_[{&shape, key_of(each)}], "a keyed stage", "has a key in two places");
      out(results(each)[0]);
    };
    return input.keyed<int, item>(name, compound_key_of, count, shape.options);
  }

  plan make_plan() {
    const auto items = source("source", [this] { return give(); }, {.ranks = on_ranks({source_rank_})});
    std::vector streams{items};
    for (std::size_t at = 0; at < stages_.size(); ++at)
      streams.push_back(add_stage(streams.back(), stages_[at], "stage " + std::to_string(at)));
    plan chain = streams.back()
                     .sink("sink", last_stage{this}, {.ranks = on_ranks({sink_rank_}), .window = sink_window_})
                     .with({.progress = false});
    if (!branch_) return chain;
    return streams[branch_->after].sink("second", std::ref(*branch_), {.ranks = on_ranks({branch_->rank})}) + chain;
  }

  [[nodiscard]] bool may_fail_by_loss() const {
    const auto lost = [this](int rank) { return stage_.is_lost(rank); };
    return lost(0) || lost(source_rank_) || lost(sink_rank_) || (branch_ && lost(branch_->rank)) ||
           std::ranges::any_of(stages_, [&](auto& each) {
             const auto count = std::ranges::count_if(each.options.ranks.listed, lost);
             return count > each.options.retries || count == std::ssize(each.options.ranks.listed);
           });
  }

  void on_report(int rank, const pipeline_report& report) {
    if (stage_.is_lost(rank)) return;
    const std::string who = "the pipeline on rank " + std::to_string(rank);
    const status& outcome = report.outcome;
    stage_.note(rank, "has the pipeline's report " + outcome.message());
    stage_.expect(!reports_[rank], who, "ended twice");
    const bool has_cause =
        report.stopped_by == "second" ? branch_->taken > branch_->wanted : ending_ == ending::sink_stops && was_ended_;
    stage_.expect(report.stopped_by.empty() || has_cause, who, "was stopped");
    stage_.expect(outcome.ok() || (ending_ == ending::thrown && was_ended_) || stage_.shape().hasty ||
                      (outcome.code() == errc::peer_lost && may_fail_by_loss()),
                  who, "failed: " + outcome.message());
    stage_.expect(!outcome.ok() || ending_ != ending::thrown, who, "succeeded though its source threw");
    for (const auto& other : reports_)
      stage_.expect(
          !other || other->outcome.message() == outcome.message() || stage_.is_lost(0) || stage_.shape().hasty, who,
          "ended otherwise than on another rank: " + outcome.message());
    reports_[rank] = report;
    stage_.release(rank);
  }

  sim_fixture& stage_;
  rng random_;
  std::size_t item_size_;
  std::size_t items_;
  int source_rank_;
  int sink_rank_;
  std::size_t sink_window_;
  std::vector<stage_shape> stages_;
  std::optional<branch> branch_;
  ending ending_ = ending::none;
  /// Where that ending comes.
  std::size_t last_item_;

  std::size_t given_ = 0;
  bool was_ended_ = false;
  std::map<std::pair<const stage_shape*, std::uint64_t>, int> seen_;
  std::map<std::pair<const stage_shape*, std::uint64_t>, int> places_;
  std::vector<std::uint64_t> taken_;
  int flushes_ = 0;
  std::vector<std::optional<pipeline_report>> reports_;
};

}  // namespace

std::unique_ptr<program> make_pipeline_program(sim_fixture& stage, rng random) {
  return std::make_unique<pipeline_program>(stage, random);
}

}  // namespace comm::test
