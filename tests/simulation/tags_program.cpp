// Tagged sends, receives and probes. A tag holds the message's number, so every completion says what it has matched.
#include "libcomm/protocol/matcher.hpp"
#include "tests/simulation/sim_fixture.hpp"

namespace comm::test {
namespace {

using namespace std::chrono_literals;

/// Only messages have it, so it shows that a receive which failed had matched one.
constexpr std::uint64_t message_bit = std::uint64_t{1} << 63;
constexpr int color_bits = 2;
constexpr std::size_t cost_of_any_message = 256;

using word = std::uint32_t;

struct receive;

struct message {
  int from;
  int to;
  std::uint64_t tag;
  std::size_t size;
  bool synchronous;
  bytes borrowed;
  /// Null until it is sent.
  const attempt* send = nullptr;
  const receive* taker = nullptr;
};

struct receive {
  int rank;
  int source = any_source;
  std::uint64_t tag = 0;
  std::uint64_t mask = 0;
  bool survives_deaths = true;
  std::size_t order = 0;
  /// It takes no message.
  bool only_looks = false;
  std::optional<bytes> memory;
  /// The memory is given as one `word`, as a range of them, or as bytes.
  enum class shape { bytes, words, variable } filled_as = shape::bytes;
  attempt* call = nullptr;
  message* taken = nullptr;

  [[nodiscard]] bool matches(const message& each) const {
    return each.to == rank && (source == any_source || source == each.from) && ((each.tag ^ tag) & mask) == 0;
  }
};

class tags_program final : public program {
public:
  tags_program(sim_fixture& stage, rng random) : stage_{stage}, random_{random} {}

  void start() override {
    // Few pairs make for long queues.
    const int senders = random_.between(1, stage_.size());
    const int first_receiver = random_.below(stage_.size());
    std::size_t longest = random_.pick<std::size_t>({64, 3000, 40'000, longest_content});
    odds_ = random_.pick<unsigned>({0, 3, 10});
    if (stage_.shape().favours_splits) std::tie(longest, odds_) = std::pair{longest_content, 2U};
    for (std::uint64_t number = 0, count = random_.between(1, 50); number < count; ++number) {
      message& made = messages_.emplace_back(message{
          random_.below(senders), random_.between(first_receiver, stage_.size() - 1),
          message_bit | number << color_bits | random_.below(1U << color_bits), draw_size(longest), random_.one_in(6)});
      stage_.after(made.from, draw_time(), [this, &made] { send(made); });
      if (!random_.one_in(5)) stage_.after(made.to, draw_time(), [this, &made] { look_for(made); });
    }
    for (int rank = first_receiver; rank < stage_.size(); ++rank)
      stage_.when_quiet(rank, [this, rank] {
        check_nothing_is_stuck(rank);
        // One that waits for a lost rank has to end by itself.
        for (auto& each : receives_)
          if (each.rank == rank && !each.call->end &&
              std::ranges::none_of(relied_on_by(each), [this](int other) { return stage_.is_lost(other); }))
            stage_.cancel(*each.call);
        take_the_rest(rank);
      });
  }

  void check() override {
    for (const auto& each : receives_) {
      if (stage_.is_lost(each.rank)) continue;
      stage_.expect(!each.memory || is_spoilt(*each.memory), each.call->name, "had its memory written after its end");
      if (each.taken != nullptr) check_order(each);
    }
    for (const message* each : sent_) {
      if (stage_.is_lost(each->to)) continue;
      const auto end = each->send->end;
      if (end == errc::cancelled || end == errc::overloaded)
        stage_.expect(each->taker == nullptr, each->send->name, "was refused or cancelled, but delivered");
      if (end == errc::ok && !stage_.shape().hasty)
        stage_.expect(each->taker != nullptr, each->send->name, "succeeded, but its message is lost");
    }
  }

private:
  [[nodiscard]] const settings& config(int rank) const { return stage_.shape().configs[rank]; }

  duration draw_time() { return random_.one_in(3) ? duration{} : random_.up_to(stage_.shape().span); }

  std::size_t draw_size(std::size_t longest) {
    if (!random_.one_in(6)) return random_.one_in(2) ? random_.scaled(longest) : random_.below(longest);
    const settings& limits = config(random_.below(stage_.size()));
    const std::size_t edge = random_.pick<std::size_t>({limits.rendezvous_threshold, limits.zero_copy_threshold,
                                                        limits.tag_budget - cost_of_any_message, 4096 - 16, 1});
    return (edge + random_.below(3U) - 1) % longest_content;
  }

  static std::size_t number_in(std::uint64_t tag) { return (tag & ~message_bit) >> color_bits; }

  void send(message& item) {
    const buffer data = content(item.tag, item.size);
    const bool borrows = random_.one_in(2);
    if (borrows) item.borrowed.assign(data.view().begin(), data.view().end());
    auto work = stage_.job().world(item.from).send(item.to, item.tag, borrows ? source_data{item.borrowed} : data);
    if (item.synchronous) static_cast<void>(options_of(work).synchronous());
    const std::string name = "send of message " + std::to_string(number_in(item.tag)) + " to " +
                             std::to_string(item.to) + " (" + std::to_string(item.size) + " bytes)";
    sent_.push_back(&item);
    item.send = &stage_.launch(item.from, name, std::move(work), odds_, [this, &item](auto& call, completion& end) {
      spoil(item.borrowed);
      if (end.outcome.ok() && item.synchronous)
        stage_.expect(std::ranges::any_of(receives_, [&](auto& each) { return each.matches(item); }), call.name,
                      "ended before any receive could match");
      const bool may_overload = end.outcome.code() == errc::overloaded && config(item.from).backlog_limit < 1 << 24;
      const bool was_unwanted =
          end.outcome.code() == errc::mismatch && stage_.has_finished(item.to) && item.taker == nullptr;
      stage_.expect(end.outcome.ok() || may_overload || was_unwanted || stage_.explains(call, end.outcome, {item.to}),
                    call.name, "failed: " + end.outcome.message());
    });
  }

  /// With a filter that this message passes, and perhaps others.
  void look_for(const message& item) {
    const auto mask = random_.pick<std::uint64_t>({0, 1, (1U << color_bits) - 1, ~message_bit});
    const int source = random_.one_in(3) ? any_source : item.from;
    receive& wish = add({item.to, source, item.tag & ~message_bit, mask, random_.one_in(2)});
    const team world = stage_.job().world(wish.rank);
    if (random_.one_in(8)) {
      wish.only_looks = true;
      return post(wish, "probe", world.probe(source, wish.tag), {});
    }
    if (random_.one_in(8)) {
      return post(wish, "matched probe", world.matched_probe(source, wish.tag), [this, &wish](completion& end) {
        if (end.outcome.ok())
          stage_.after(wish.rank, draw_time(), [this, &wish, at = end.message] { claim(wish, at); });
      });
    }
    if (random_.one_in(2)) wish.memory.emplace(item.size + random_.pick<std::size_t>({0, 1, 20'000}));
    post(wish, "receive", wish.memory ? world.recv(source, wish.tag, draw_shape(wish)) : world.recv(source, wish.tag),
         [this, &wish](completion& end) { check_data(wish, *wish.call, end); });
  }

  target_data draw_shape(receive& wish) {
    bytes& memory = *wish.memory;
    if (!random_.one_in(5)) return memory;
    wish.filled_as = random_.pick({receive::shape::words, receive::shape::variable});
    const bool is_variable = wish.filled_as == receive::shape::variable;
    memory.resize(sizeof(word) * (1 + (is_variable ? 0 : memory.size() / sizeof(word))));
    const std::span all{reinterpret_cast<word*>(memory.data()), memory.size() / sizeof(word)};
    return is_variable ? target_data{all.front()} : target_data{all};
  }

  void claim(receive& wish, comm::claim found) {
    stage_.launch(wish.rank, "receive of claim " + std::to_string(wish.order),
                  stage_.job().world(wish.rank).recv(found), odds_, [this, &wish](auto& call, completion& end) {
                    check_outcome(wish, call, end.outcome);
                    check_data(wish, call, end);
                  });
  }

  /// Until nothing has come for a long time.
  void take_the_rest(int rank) {
    receive& wish = add({rank});
    post(
        wish, "last receive", stage_.job().world(rank).recv(any_source, 0),
        [this, &wish](completion& end) {
          check_data(wish, *wish.call, end);
          if (wish.taken != nullptr) take_the_rest(wish.rank);
        },
        false);
    stage_.after(rank, 300ms, [this, &wish] {
      if (!wish.call->end) stage_.cancel(*wish.call);
    });
  }

  receive& add(receive wish) {
    wish.order = receives_.size();
    return receives_.emplace_back(std::move(wish));
  }

  template <class Result>
  void post(receive& wish, const std::string& what, operation<Result> work, std::function<void(completion&)> then,
            bool may_interrupt = true) {
    static_cast<void>(options_of(work).mask(wish.mask));
    if (wish.survives_deaths) static_cast<void>(options_of(work).survive_deaths());
    const std::string name = what + " " + std::to_string(wish.order) + " from " + std::to_string(wish.source);
    wish.call = &stage_.launch(wish.rank, name, std::move(work), may_interrupt ? odds_ : 0,
                               [this, &wish, then = std::move(then)](auto& call, completion& end) {
                                 if ((end.tag & message_bit) != 0) note_match(wish, end);
                                 stage_.expect(!end.outcome.ok() || (end.tag & message_bit) != 0, call.name,
                                               "succeeded without a message");
                                 check_outcome(wish, call, end.outcome);
                                 if (then) then(end);
                               });
  }

  void note_match(receive& wish, const completion& end) {
    const std::string& who = wish.call->name;
    message& item = messages_.at(number_in(end.tag));
    stage_.note(wish.rank, "has matched message " + std::to_string(number_in(end.tag)));
    stage_.expect(item.send != nullptr && wish.matches(item), who, "got a message that it does not match");
    stage_.expect(end.peer == item.from && end.size == item.size && end.tag == item.tag, who, "was told wrongly");
    if (wish.only_looks) return;
    stage_.expect(item.taker == nullptr, who, "got a message that had been received already");
    item.taker = &wish;
    wish.taken = &item;
  }

  void check_outcome(const receive& wish, const attempt& call, const status& outcome) {
    const message* item = wish.taken;
    const bool too_long = item != nullptr && wish.memory && item->size > wish.memory->size();
    stage_.expect(too_long == (outcome.code() == errc::truncated), call.name, "is wrong about truncation");
    const bool is_ragged =
        item != nullptr && wish.filled_as != receive::shape::bytes &&
        (item->size % sizeof(word) != 0 || (item->size == 0 && wish.filled_as == receive::shape::variable));
    if (is_ragged && !too_long)
      return stage_.expect(outcome.code() == errc::mismatch, call.name, "took a message that ends within an element");
    if (outcome.ok() || too_long) return;
    if (outcome.code() == errc::withdrawn && item != nullptr &&
        (stage_.is_interrupted(*item->send) || stage_.is_lost(item->from)))
      return;
    if (outcome.code() == errc::overloaded && item == nullptr && config(wish.rank).stall_timeout < 1s) return;
    if (outcome.code() == errc::mismatch && item == nullptr && wish.source != any_source &&
        stage_.has_finished(wish.source))
      return check_nothing_was_left(wish, call);
    stage_.expect(stage_.explains(call, outcome, relied_on_by(wish)), call.name, "failed: " + outcome.message());
  }

  /// The receive has failed because its source has finished. It may not have passed over a message.
  void check_nothing_was_left(const receive& wish, const attempt& call) {
    for (const message* each : sent_)
      if (wish.matches(*each) && each->send->succeeded())
        stage_.expect(each->taker != nullptr, call.name, "failed, but there was " + each->send->name);
  }

  [[nodiscard]] std::vector<int> relied_on_by(const receive& wish) const {
    if (wish.taken != nullptr) return {wish.taken->from};
    if (wish.source != any_source) return {wish.source};
    return wish.survives_deaths ? std::vector<int>{} : stage_.all_ranks();
  }

  void check_data(receive& wish, const attempt& call, const completion& end) {
    if (end.outcome.ok() && wish.taken != nullptr) {
      const bytes_view data = wish.memory ? bytes_view{*wish.memory}.first(end.size) : end.data.view();
      stage_.expect(same(data, content(end.tag, end.size).view()), call.name, "got wrong data");
    }
    if (wish.memory) spoil(*wish.memory);
  }

  void check_order(const receive& wish) {
    for (const message* earlier : sent_) {
      if (earlier == wish.taken) break;
      if (earlier->from != wish.taken->from || !wish.matches(*earlier)) continue;
      const bool was_there =
          earlier->taker != nullptr ? earlier->taker->order > wish.order : earlier->send->succeeded();
      stage_.expect(!was_there, wish.call->name, "passed over " + earlier->send->name);
    }
  }

  /// All is quiet, so whatever can match has matched, and only the budget holds messages back.
  void check_nothing_is_stuck(int rank) {
    const std::size_t budget = config(rank).tag_budget;
    std::vector<std::size_t> most_used(stage_.size());
    std::vector<std::size_t> least_used(stage_.size());
    for (const message* item : sent_) {
      if (item->to != rank) continue;
      const auto end = item->send->end;
      if (item->taker != nullptr || (end && end != errc::ok && end != errc::timed_out)) continue;
      const bool is_eager = !item->synchronous && item->size < config(item->from).rendezvous_threshold &&
                            item->size + cost_of_any_message < budget;
      most_used[item->from] += cost_of_any_message + (is_eager ? item->size : 0);
      if (item->send->succeeded()) least_used[item->from] += cost_of_any_message + item->size;
      stage_.expect(least_used[item->from] <= (1 + detail::matcher::overdraft_budgets) * budget, item->send->name,
                    "has left more than the budget and the overdraft with its peer");
      const bool is_offered = !item->send->end && !stage_.is_lost(item->from) && most_used[item->from] <= budget;
      if (!item->send->succeeded() && !is_offered) continue;
      for (const auto& wish : receives_)
        if (wish.matches(*item))
          stage_.expect(wish.call->end.has_value(), wish.call->name, "missed " + item->send->name);
    }
  }

  sim_fixture& stage_;
  rng random_;
  unsigned odds_ = 0;
  std::deque<message> messages_;
  /// In the order of sending.
  std::vector<const message*> sent_;
  std::deque<receive> receives_;
};

}  // namespace

std::unique_ptr<program> make_tags_program(sim_fixture& stage, rng random) {
  return std::make_unique<tags_program>(stage, random);
}

}  // namespace comm::test
