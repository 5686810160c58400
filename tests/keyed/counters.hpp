// A simulated job whose keyed actors are counters, and the means to use them from a test.
#pragma once

#include <doctest/doctest.h>

#include <deque>

#include <comm/keyed.hpp>
#include <comm/members.hpp>
#include <comm/simulation.hpp>

namespace comm::test {

using namespace std::chrono_literals;
using number = std::int64_t;

struct counter {
  number value = 0;
  /// For each sender, the last of its numbered messages.
  std::map<number, number> last_of;
  caf::actor partner;
};

template <class Inspector>
auto inspect(Inspector& f, counter& x) {
  return fields(f, x, x.value, x.last_of, x.partner);
}

/// What the counters of a job have seen.
struct observations {
  /// By key.
  std::map<std::string, int> living;
  int activations = 0;
  int most_living_for_one_key = 0;
  number numbered = 0;
  number gaps = 0;
  number reversals = 0;

  [[nodiscard]] int all_living() const;
};

/// Each answer is a number.
///   get                the value            add, n      adds and saves        put, n      sets without saving
///   join               its rank             delete      erases                close       throws after a change
///   tick, sender, n    checks the order     link, to    saves a partner       forward, n  has the partner add
///   sub, ms            adds 1, saves, and answers after that time             flush       adds 1, and awaits that
caf::behavior run_counter(caf::event_based_actor* self, stored<counter> state, const team& members,
                          const std::shared_ptr<observations>& seen);

/// The outcome of a request, once it has one.
struct answer {
  std::optional<number> value;
  status failure;

  [[nodiscard]] bool has_come() const { return value || !failure.ok(); }
};

/// One process of the job, in its root's turn.
struct rank_context {
  caf::event_based_actor* self;
  team members;
  keyed_actors<> counters;
};

struct counter_options {
  int ranks = 3;
  std::uint64_t seed = 1;
  keyed_options kind{.name = "counter"};
  bool is_singleton = false;
  settings config{};
  int hosts = 1;
};

class counter_job {
public:
  using step = std::function<void(const rank_context&)>;

  explicit counter_job(const counter_options& options = {});

  /// Has the rank's root do that, when the rank has one and the job is next run.
  void on(int rank, step action);
  /// `to` gives the handle.
  template <class... Values>
  std::shared_ptr<answer> start(int rank, std::function<caf::actor(const rank_context&)> to, Values... values) {
    auto result = std::make_shared<answer>();
    on(rank, [=](const rank_context& here) {
      mail(here.self, values...)
          .request(to(here), caf::infinite)
          .then([=](number value) { result->value = value; },
                [=](const caf::error& reason) { result->failure = to_status(reason); });
    });
    return result;
  }
  const answer& await(const std::shared_ptr<answer>& open);
  template <class... Values>
  answer ask(int rank, const std::string& key, Values... values) {
    return await(start(rank, plain(key), values...));
  }
  /// The request must succeed.
  template <class... Values>
  number value(int rank, const std::string& key, Values... values) {
    const answer result = ask(rank, key, values...);
    REQUIRE_MESSAGE(result.failure.ok(), result.failure);
    return result.value.value_or(-1);
  }
  /// The first of the keys "0", "1", ... that the rank owns.
  std::string key_on(int rank, int asker = 0);

  static std::function<caf::actor(const rank_context&)> plain(const std::string& key);
  static std::function<caf::actor(const rank_context&)> once(const std::string& key);

  void pass(duration time);
  void restart(int rank);
  void leave(int rank);
  /// Has an actor other than the root run that as its handler, so that the rank's end waits for it.
  void run_beside_root(int rank, std::function<task<>(rank_context)> work);
  /// Ends all roots, and runs the job to its end.
  void finish();
  /// The same, and these ranks must end well.
  void finish(std::initializer_list<int> survivors);

  struct roots {
    std::map<int, caf::weak_actor_ptr> actors;
    std::map<int, std::deque<step>> steps;
    bool is_over = false;
  };

  std::shared_ptr<observations> seen = std::make_shared<observations>();
  std::shared_ptr<roots> ranks = std::make_shared<roots>();
  simulation simulated;

  counter_job(const counter_job&) = delete;
  counter_job& operator=(const counter_job&) = delete;
  ~counter_job() { ranks->actors.clear(); }
};

}  // namespace comm::test
