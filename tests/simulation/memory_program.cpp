// Puts, gets, fences, flushes and withdrawals. Each rank has a lane of its own in a region, and fences accesses that
// overlap, so a copy of the lane says what every get must see.
#include "tests/simulation/sim_fixture.hpp"

namespace comm::test {
namespace {

struct exposed {
  int owner;
  bool writable;
  bytes memory;
  region handle;
  attempt* withdrawal = nullptr;
};

struct access {
  bool writes;
  std::size_t offset;
  bytes local;
  /// What a put writes, or a get must read.
  bytes expected;
  const attempt* call = nullptr;
  bool was_overwritten = false;

  [[nodiscard]] bool overlaps(const access& other) const {
    return offset < other.offset + other.local.size() && other.offset < offset + local.size();
  }
};

struct lane {
  int rank;
  exposed& target;
  std::size_t start;
  bytes model;
  std::deque<access> accesses;
  std::size_t fenced = 0;
  /// A put has failed, and may have landed in part.
  bool is_unknown = false;
};

class memory_program final : public program {
public:
  memory_program(sim_fixture& stage, rng random) : stage_{stage}, random_{random} {}

  void start() override {
    odds_ = random_.pick<unsigned>({0, 4, 12});
    for (int count = random_.between(1, 3); count > 0; --count) expose(random_.below(stage_.size()));
  }

  void check() override {
    for (const lane& each : lanes_) {
      if (stage_.is_lost(each.rank)) continue;
      for (const access& done : each.accesses)
        stage_.expect(is_spoilt(done.local), done.call->name, "had its memory written after its end");
      if (!each.is_unknown && each.target.withdrawal == nullptr && !stage_.is_lost(each.target.owner))
        stage_.expect(same(part_of(each, 0, each.model.size()), each.model), "a region", "has not what was put");
    }
    for (const exposed& each : regions_)
      if (each.withdrawal != nullptr && each.withdrawal->succeeded())
        stage_.expect(is_spoilt(each.memory), each.withdrawal->name, "was done, but the region was written later");
  }

private:
  duration draw_time() { return random_.one_in(3) ? duration{} : random_.up_to(stage_.shape().span); }

  static bytes_view part_of(const lane& way, std::size_t offset, std::size_t size) {
    return bytes_view{way.target.memory}.subspan(way.start + offset, size);
  }

  void expose(int owner) {
    const std::size_t width = random_.pick<std::size_t>({64, 6000, longest_content / stage_.size()});
    const bytes_view first = content(random_.next(), std::min(width * stage_.size(), longest_content)).view();
    exposed& made = regions_.emplace_back(exposed{owner, !random_.one_in(4), {first.begin(), first.end()}});
    made.handle =
        stage_.job().world(owner).expose(made.memory, made.writable ? permission::writable : permission::read_only);
    for (int rank = 0; rank < stage_.size(); ++rank) {
      if (random_.one_in(2)) continue;
      const bytes_view own = first.subspan(rank * width, width);
      lane& way = lanes_.emplace_back(lane{rank, made, rank * width, {own.begin(), own.end()}});
      for (int count = random_.between(1, 10); count > 0; --count)
        stage_.after(rank, draw_time(), [this, &way] { random_.one_in(6) ? flush(way) : touch(way); });
    }
    if (random_.one_in(2)) stage_.after(owner, random_.up_to(stage_.shape().span), [this, &made] { withdraw(made); });
  }

  void touch(lane& way) {
    const team world = stage_.job().world(way.rank);
    const std::size_t size = random_.one_in(2) ? random_.scaled(way.model.size()) : random_.below(way.model.size());
    access next{way.target.writable && random_.one_in(2), random_.below(way.model.size() - size + 1), bytes(size)};
    const auto in_model = std::span{way.model}.subspan(next.offset, size);
    if (next.writes) std::ranges::copy(content(random_.next(), size).view(), in_model.begin());
    next.expected.assign(in_model.begin(), in_model.end());
    if (next.writes) next.local = next.expected;
    for (std::size_t at = 0; at < way.accesses.size(); ++at) {
      access& earlier = way.accesses[at];
      if (!earlier.overlaps(next) || !(earlier.writes || next.writes)) continue;
      earlier.was_overwritten |= next.writes;
      if (at < way.fenced || earlier.call->end) continue;
      world.fence(way.target.owner);
      way.fenced = way.accesses.size();
    }
    access& made = way.accesses.emplace_back(std::move(next));
    const std::size_t offset = way.start + made.offset;
    const std::string name = (made.writes ? "put of " : "get of ") + std::to_string(size) + " bytes at " +
                             std::to_string(offset) + " of rank " + std::to_string(way.target.owner);
    made.call = &stage_.launch(
        way.rank, name,
        made.writes ? world.put(way.target.handle, offset, made.local)
                    : world.get(way.target.handle, offset, made.local),
        odds_, [this, &way, &made](auto& call, completion& end) { on_touched(way, made, call, end.outcome); });
  }

  void on_touched(lane& way, access& done, const attempt& call, const status& outcome) {
    const bool is_withdrawn = way.target.withdrawal != nullptr;
    if (!outcome.ok()) {
      way.is_unknown |= done.writes;
      stage_.expect((outcome.code() == errc::withdrawn && is_withdrawn) || may_overload(way, outcome) ||
                        stage_.explains(call, outcome, {way.target.owner}),
                    call.name, "failed: " + outcome.message());
    } else if (!way.is_unknown && !done.writes) {
      stage_.expect(same(done.local, done.expected), call.name, "got wrong data");
    } else if (!way.is_unknown && !done.was_overwritten && !is_withdrawn && !stage_.is_lost(way.target.owner)) {
      stage_.expect(same(part_of(way, done.offset, done.local.size()), done.expected), call.name, "has not landed");
    }
    spoil(done.local);
  }

  [[nodiscard]] bool may_overload(const lane& way, const status& outcome) const {
    return outcome.code() == errc::overloaded && stage_.shape().configs[way.rank].backlog_limit < 1 << 24;
  }

  void flush(const lane& way) {
    const int owner = way.target.owner;
    stage_.launch(
        way.rank, "flush of rank " + std::to_string(owner), stage_.job().world(way.rank).flush(owner), odds_,
        [this, &way, owner, earlier = way.accesses.size()](auto& call, completion& end) {
          for (std::size_t at = 0; at < earlier && end.outcome.ok(); ++at)
            stage_.expect(way.accesses[at].call->end.has_value(), call.name, "ended before an earlier access");
          stage_.expect(
              end.outcome.ok() || may_overload(way, end.outcome) || stage_.explains(call, end.outcome, {owner}),
              call.name, "failed: " + end.outcome.message());
        });
  }

  void withdraw(exposed& own) {
    own.withdrawal = &stage_.launch(own.owner, "withdrawal", stage_.job().world(own.owner).withdraw(own.handle), odds_,
                                    [this, &own](auto& call, completion& end) {
                                      if (end.outcome.ok()) return spoil(own.memory);
                                      stage_.expect(stage_.explains(call, end.outcome, {}), call.name,
                                                    "failed: " + end.outcome.message());
                                    });
  }

  sim_fixture& stage_;
  rng random_;
  unsigned odds_ = 0;
  std::deque<exposed> regions_;
  std::deque<lane> lanes_;
};

}  // namespace

std::unique_ptr<program> make_memory_program(sim_fixture& stage, rng random) {
  return std::make_unique<memory_program>(stage, random);
}

}  // namespace comm::test
