// Actors that send without asking for room, to each other and to slow ones, and whose ranks finish as soon as all is
// sent. Every message must be handled in order, and a sender whose receiver is working must be held.
#include <comm/actors.hpp>

#include "tests/simulation/sim_fixture.hpp"

namespace comm::test {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t cost_of_any_mail = 256;
/// The two numbers and the length in front of a message's data.
constexpr std::size_t header_size = 12;
/// A sender is held only when its run goes.
constexpr std::size_t longest_run = 16;

struct flooder {
  int rank;
  /// Itself if it only receives.
  int target;
  int quota;
  /// Messages for each handler.
  int burst;
  /// With 0 its messages are plain numbers, which go as runs.
  std::size_t size;
  /// The time that it takes for each message that it receives.
  duration effort;
  int sent = 0;
  int handled = 0;
  /// What it had sent when the first was handled. A simulated sender cannot wait for its endpoint to be made.
  int sent_early = 0;
  bool is_done = false;

  [[nodiscard]] std::size_t cost() const { return cost_of_any_mail + header_size + size; }
};

class flood_model {
public:
  flood_model(sim_fixture& fixture, rng random) : stage{fixture} {
    const int count = random.between(2, 5);
    const bool has_rivals = random.one_in(2);
    for (int number = 0; number < count; ++number) {
      const bool is_rival = has_rivals && number < 2;
      const int target = is_rival ? 1 - number : random.below(count);
      actors.push_back({is_rival ? number % stage.size() : random.below(stage.size()), target,
                        target == number ? 0 : random.between(1, 200), random.pick({1, 7, 200}),
                        random.pick<std::size_t>({0, 300, 5000}), random.pick<duration>({0us, 0us, 50us, 80ms})});
    }
  }

  void on_handled(int reader, int author, int number, bytes_view data) {
    flooder& from = actors[author];
    if (stage.is_lost(actors[reader].rank)) return;
    stage.note(actors[reader].rank, "handles " + std::to_string(number) + " of " + name_of(author));
    if (from.handled == 0) from.sent_early = from.sent;
    stage.expect(reader == from.target && number == from.handled++ && same(data, content(number, from.size).view()),
                 name_of(author), "has had a message changed, lost or overtaken");
  }

  /// At the start of a handler that sends.
  void check_held(int author) {
    const flooder& from = actors[author];
    const flooder& to = actors[from.target];
    // A receiver that is held itself may look stuck. So may any while slow actors use up the simulation's one clock.
    const auto is_slow = [](const flooder& each) { return each.effort > 1ms; };
    if (from.handled == 0 || from.sent == from.sent_early || from.rank == to.rank || to.quota != 0 ||
        stage.is_lost(to.rank) || stage.is_lost(from.rank) || !stage.shape().configs[from.rank].direct ||
        std::ranges::any_of(actors, is_slow))
      return;
    const std::size_t bound = stage.shape().configs[from.rank].backlog_limit +
                              stage.shape().configs[to.rank].mail_budget +
                              (2 + from.burst + (from.size == 0 ? longest_run : 0)) * from.cost();
    stage.expect((from.sent - from.handled) * from.cost() <= bound, name_of(author), "was not held");
  }

  void finish(int author) {
    if (!std::exchange(actors[author].is_done, true)) stage.release(actors[author].rank);
  }

  void check() {
    for (int author = 0; const flooder& from : actors) {
      if (!stage.is_lost(from.rank) && !stage.is_lost(actors[from.target].rank))
        stage.expect(from.sent == from.quota && from.handled == from.quota, name_of(author),
                     "has had " + std::to_string(from.handled) + " of " + std::to_string(from.quota) + " handled");
      ++author;
    }
  }

  static std::string name_of(int author) { return "flooder " + std::to_string(author); }

  sim_fixture& stage;
  std::vector<flooder> actors;
};

caf::behavior flood(caf::event_based_actor* self, team world, flood_model* model, int own) {
  const auto go_on = [self](const caf::actor& to) { mail(self, to).send(caf::actor_cast<caf::actor>(self)); };
  flooder* plan = &model->actors[own];
  const auto give_up = [=](caf::error&) { model->finish(own); };
  const auto take = [=](std::int32_t author, std::int32_t number, const buffer& data) {
    model->on_handled(own, author, number, data.view());
    if (!model->stage.is_lost(plan->rank)) model->stage.job().spend(plan->effort);
  };
  // Its name holds the actor until the end of the job.
  publish(world, flood_model::name_of(own), caf::actor_cast<caf::actor>(self))
      .then(
          self, [] {}, give_up);
  wait_for_name(world, flood_model::name_of(plan->target)).timeout(40s).then(self, go_on, give_up);
  return {[=](const caf::actor& to) {
            model->check_held(own);
            for (int left = plan->burst; left != 0 && plan->sent < plan->quota; --left, ++plan->sent)
              if (plan->size == 0)
                mail(self, std::int32_t{own}, std::int32_t{plan->sent}).send(to);
              else
                mail(self, std::int32_t{own}, std::int32_t{plan->sent}, content(plan->sent, plan->size)).send(to);
            plan->sent < plan->quota ? go_on(to) : model->finish(own);
          },
          take, [=](std::int32_t author, std::int32_t number) { take(author, number, {}); }};
}

caf::behavior root(caf::event_based_actor* self, team world, flood_model* model) {
  for (int number = 0; number < std::ssize(model->actors); ++number)
    if (model->actors[number].rank == world.rank()) self->spawn(flood, world, model, number);
  return {[](bool /*never*/) {}};
}

class flood_program final : public program {
public:
  flood_program(sim_fixture& stage, rng random) : model_{stage, random} {}

  std::shared_ptr<const detail::rank_program> roots() override {
    return std::make_shared<detail::rank_program>(detail::make_program(root, &model_));
  }
  void start() override {
    for (const auto& each : model_.actors) model_.stage.hold(each.rank);
  }
  void check() override { model_.check(); }

private:
  flood_model model_;
};

}  // namespace

std::unique_ptr<program> make_flood_program(sim_fixture& stage, rng random) {
  return std::make_unique<flood_program>(stage, random);
}

}  // namespace comm::test
