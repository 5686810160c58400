// Collectives on the world and on teams made from it. All ranks follow one script, each at its own pace, and wait only
// for the calls that make teams.
#include "tests/simulation/collective_model.hpp"
#include "tests/simulation/sim_fixture.hpp"

namespace comm::test {
namespace {

using kind = collective_model::kind;

/// Above this many ranks each collective is called once, and none that connects all pairs.
constexpr int most_ranks_for_chance = 64;

struct step;

struct group {
  /// The job's ranks.
  std::vector<int> members;
  /// Null for the world.
  const step* origin = nullptr;
  /// Empty where making it has failed.
  std::vector<team> handles = std::vector<team>(members.size());
  std::vector<const step*> calls;
};

struct step {
  struct part {
    words input;
    words output;
    int color = 0;
    int key = 0;
    group* joins = nullptr;
    team made;
    const attempt* call = nullptr;
  };

  group& on;
  std::size_t number;
  enum { data, dup, split } sort = data;
  collective_model model;
  /// The member that calls something else.
  int dissenter = -1;
  std::vector<part> parts = std::vector<part>(on.members.size());
  std::size_t callers = 0;
};

class collectives_program final : public program {
public:
  collectives_program(sim_fixture& stage, rng random) : stage_{stage}, random_{random} {}

  void start() override {
    group& world = groups_.emplace_back(group{stage_.all_ranks()});
    for (int rank = 0; rank < stage_.size(); ++rank) world.handles[rank] = stage_.job().world(rank);
    if (stage_.size() > most_ranks_for_chance)
      write_tour(world);
    else
      write_by_chance();
    for (int rank = 0; rank < stage_.size(); ++rank) stage_.after(rank, {}, [this, rank] { follow(rank, 0); });
  }

  void check() override {
    for (const step& each : script_)
      for (const auto& own : each.parts)
        if (own.call != nullptr && own.call->end)
          stage_.expect(is_spoilt(std::as_bytes(std::span{own.output})), own.call->name,
                        "had its memory written after its end");
  }

private:
  // The script

  step& add_step(group& on) {
    step& made = script_.emplace_back(step{on, script_.size()});
    on.calls.push_back(&made);
    made.model = {.size = static_cast<int>(on.members.size())};
    made.model.root = random_.below(made.model.size);
    using enum collective_model::combiner;
    made.model.combines = random_.pick({users, users, sum, sum, logical_and});
    made.model.salt = random_.next();
    return made;
  }

  void write_by_chance() {
    odds_ = random_.pick<unsigned>({0, 0, 20, 60});
    for (int count = random_.between(1, 10); count > 0; --count) {
      step& next = add_step(groups_[random_.below(groups_.size())]);
      collective_model& model = next.model;
      if (random_.one_in(5)) {
        add_teams(next, random_.between(0, 3));
        continue;
      }
      model.what = static_cast<kind>(random_.below(collective_model::kinds));
      model.uneven = model.has_shares() && random_.one_in(3);
      // Past the sizes at which the algorithms change.
      const std::size_t large = model.has_shares() ? 2048 + 8192 / model.size : std::max(8192, 2048 * model.size);
      model.count = model.size <= 6 && random_.one_in(6) ? large + random_.below(9U) : random_.scaled(600);
      if (model.size > 1 && model.what != kind::barrier && random_.one_in(50))
        next.dissenter = random_.below(model.size);
    }
  }

  void write_tour(group& world) {
    add_teams(add_step(world), 0);
    add_teams(add_step(groups_.back()), 3);
    for (group* on : {&world, &groups_.back()})
      for (int what = 0; what < collective_model::kinds; ++what) {
        collective_model& model = add_step(*on).model;
        model.what = static_cast<kind>(what);
        model.count = model.has_shares() ? 2 : random_.between(1, 100);
      }
  }

  /// No colors make it a dup.
  void add_teams(step& call, int colors) {
    call.sort = colors == 0 ? step::dup : step::split;
    std::map<int, std::set<std::pair<int, int>>> by_color;
    for (int member = 0; member < call.model.size; ++member) {
      auto& own = call.parts[member];
      if (colors != 0) own.color = random_.one_in(8) ? -1 : random_.below(colors);
      if (colors != 0) own.key = random_.between(-2, 2);
      if (own.color >= 0) by_color[own.color].emplace(own.key, member);
    }
    for (const auto& [color, by_key] : by_color) {
      std::vector<int> ranks;
      for (const auto& [key, member] : by_key) ranks.push_back(call.on.members[member]);
      group& made = groups_.emplace_back(group{std::move(ranks), &call});
      for (const auto& [key, member] : by_key) call.parts[member].joins = &made;
    }
  }

  // Following it

  static int place_of(int rank, const group& in) {
    const auto found = std::ranges::find(in.members, rank);
    return found == in.members.end() ? -1 : static_cast<int>(found - in.members.begin());
  }

  void follow(int rank, std::size_t from) {
    for (std::size_t at = from; at < script_.size(); ++at) {
      step& next = script_[at];
      const int member = place_of(rank, next.on);
      if (member < 0 || !next.on.handles[member]) continue;
      if (at != from && random_.one_in(3))
        return stage_.after(rank, random_.up_to(stage_.shape().span / 4), [=, this] { follow(rank, at); });
      launch(next, member);
      if (next.sort != step::data) return;
    }
  }

  static operation<done> prepare(step& call, int member) {
    const team& members = call.on.handles[member];
    auto& own = call.parts[member];
    if (call.sort == step::dup) return members.dup(own.made);
    if (call.sort == step::split) return members.split(own.color, own.key, own.made);
    if (member == call.dissenter) return members.barrier();
    own.input = call.model.input(member);
    own.output = call.model.blank(member);
    return call.model.call(members, own.input, own.output);
  }

  void launch(step& call, int member) {
    const int rank = call.on.members[member];
    const std::string name =
        "step " + std::to_string(call.number) + " (" + (call.sort == step::data ? call.model.name() : "new teams") +
        " on " +
        (call.on.origin == nullptr ? "the world" : "a team of step " + std::to_string(call.on.origin->number)) + ")";
    ++call.callers;
    call.parts[member].call =
        &stage_.launch(rank, name, prepare(call, member), odds_, [=, this, &call](auto& record, completion& end) {
          if (end.outcome.ok())
            on_success(call, member, record);
          else
            stage_.expect(explains(call, end.outcome), record.name, "failed: " + end.outcome.message());
          for (words* memory : {&call.parts[member].input, &call.parts[member].output})
            spoil(std::as_writable_bytes(std::span{*memory}));
          if (call.sort != step::data) follow(rank, call.number + 1);
        });
  }

  void on_success(step& call, int member, const attempt& record) {
    auto& own = call.parts[member];
    stage_.expect(call.callers == call.parts.size(), record.name, "succeeded before every rank had made it");
    stage_.expect(call.dissenter < 0, record.name, "succeeded though the ranks disagree");
    if (call.sort == step::data) {
      stage_.expect(own.output == call.model.result(member), record.name, "has a wrong result");
      return stage_.expect(own.input == call.model.input(member), record.name, "has changed its input");
    }
    if (own.joins == nullptr) return stage_.expect(!own.made, record.name, "gave a team for a negative color");
    const int place = place_of(record.rank, *own.joins);
    stage_.expect(own.made && own.made.rank() == place && own.made.size() == std::ssize(own.joins->members),
                  record.name, "gave a wrong team");
    own.joins->handles[place] = own.made;
  }

  /// A call may fail for what befell it or an earlier one of its team, or the call that made the team.
  [[nodiscard]] bool explains(const step& call, const status& failure) const {
    if (stage_.explains(failure, call.on.members)) return true;
    const bool is_interruption = failure.code() == errc::timed_out || failure.code() == errc::cancelled;
    for (const step* earlier : call.on.calls) {
      if (earlier->number > call.number) break;
      if (failure.code() == errc::mismatch && earlier->dissenter >= 0) return true;
      for (const auto& own : earlier->parts)
        if (is_interruption && own.call != nullptr && stage_.is_interrupted(*own.call)) return true;
    }
    return call.on.origin != nullptr && explains(*call.on.origin, failure);
  }

  sim_fixture& stage_;
  rng random_;
  unsigned odds_ = 0;
  std::deque<group> groups_;
  std::deque<step> script_;
};

}  // namespace

std::unique_ptr<program> make_collectives_program(sim_fixture& stage, rng random) {
  return std::make_unique<collectives_program>(stage, random);
}

}  // namespace comm::test
