#include "tests/keyed/counters.hpp"

namespace comm::test {
namespace {

caf::behavior run_root(caf::event_based_actor* self, const team& members, const counter_options& options,
                       const std::shared_ptr<counter_job::roots>& ranks, const std::shared_ptr<observations>& seen) {
  if (options.is_singleton)
    singleton<counter>(members, options.kind, run_counter, members, seen);
  else
    keyed<counter>(members, options.kind, run_counter, members, seen);
  if (ranks->is_over) return {};
  const rank_context here{self, members, {members, options.kind.name}};
  ranks->actors[members.rank()] = self->ctrl();
  mail(self, caf::tick_atom_v).send(caf::actor_cast<caf::actor>(self));
  return {[=](caf::tick_atom) {
    for (const auto& each : std::exchange(ranks->steps[here.members.rank()], {})) each(here);
  }};
}

/// Counts an actor among the living while its behavior exists.
std::shared_ptr<void> count_life(const std::string& key, const std::shared_ptr<observations>& seen) {
  ++seen->activations;
  seen->most_living_for_one_key = std::max(seen->most_living_for_one_key, ++seen->living[key]);
  return {nullptr, [=](void* /*nothing*/) { --seen->living[key]; }};
}

}  // namespace

int observations::all_living() const {
  int sum = 0;
  for (const auto& [key, count] : living) sum += count;
  return sum;
}

caf::behavior run_counter(caf::event_based_actor* self, stored<counter> state, const team& members,
                          const std::shared_ptr<observations>& seen) {
  const auto add = [=](number amount) {
    state->value += amount;
    state.save();
    return state->value;
  };
  return {
      [=, life = count_life(state.key(), seen)](caf::get_atom) { return state->value; },
      [=](caf::add_atom, number amount) { return add(amount); },
      [=](caf::put_atom, number value) { return state->value = value; },
      [=](caf::join_atom) { return number{members.rank()}; },
      [=](caf::delete_atom) { return state.erase(), state->value; },
      [=](caf::close_atom) -> number {
        state->value = -1;
        throw std::runtime_error{"told to fail"};
      },
      [=](caf::tick_atom, number sender, number count) {
        const number last = std::exchange(state->last_of[sender], count);
        ++seen->numbered;
        seen->gaps += count > last + 1 ? 1 : 0;
        seen->reversals += count <= last ? 1 : 0;
      },
      [=](caf::link_atom, const caf::actor& partner) { return state->partner = partner, add(0); },
      [=](caf::forward_atom, number amount) -> task<number> {
        const number sum = co_await mail(self, caf::add_atom_v, amount).request(state->partner, caf::infinite);
        co_return sum;
      },
      [=](caf::sub_atom, number delay) -> task<number> {
        const number sum = add(1);
        co_await sleep(std::chrono::milliseconds{delay});
        co_return sum;
      },
      [=](caf::flush_atom) -> task<number> {
        const number sum = add(1);
        co_await state.saved();
        co_return sum;
      },
  };
}

counter_job::counter_job(const counter_options& options)
    : simulated{
          simulate({.ranks = options.ranks, .seed = options.seed, .hosts = options.hosts, .config = options.config},
                   run_root, options, ranks, seen)} {}

void counter_job::on(int rank, step action) {
  ranks->steps[rank].push_back(std::move(action));
  if (const auto root = ranks->actors[rank].lock()) caf::anon_send(caf::actor_cast<caf::actor>(root), caf::tick_atom_v);
}

const answer& counter_job::await(const std::shared_ptr<answer>& open) {
  REQUIRE(simulated.run_until([&] { return open->has_come(); }, 2min));
  return *open;
}

std::string counter_job::key_on(int rank, int asker) {
  int key = 0;
  while (value(asker, std::to_string(key), caf::join_atom_v) != rank) REQUIRE(++key < 1000);
  return std::to_string(key);
}

std::function<caf::actor(const rank_context&)> counter_job::plain(const std::string& key) {
  return [key](const rank_context& here) { return here.counters[key]; };
}

std::function<caf::actor(const rank_context&)> counter_job::once(const std::string& key) {
  return [key](const rank_context& here) { return here.counters.once(key); };
}

void counter_job::pass(duration time) {
  simulated.run_until([] { return false; }, time);
}

void counter_job::restart(int rank) {
  ranks->actors.erase(rank);
  ranks->steps.erase(rank);
  simulated.restart(rank);
}

void counter_job::leave(int rank) {
  on(rank, [](const rank_context& here) {
    comm::leave(here.members);
    here.self->quit();
  });
}

void counter_job::run_beside_root(int rank, std::function<task<>(rank_context)> work) {
  on(rank, [work = std::move(work)](const rank_context& root) {
    const auto helper = root.self->spawn([work, here = root](caf::event_based_actor* self) mutable {
      here.self = self;
      return caf::behavior{[work, here](caf::tick_atom) { return work(here); }};
    });
    mail(root.self, caf::tick_atom_v).send(helper);
  });
}

void counter_job::finish() {
  ranks->is_over = true;
  for (const auto& [rank, root] : ranks->actors) on(rank, [](const rank_context& here) { here.self->quit(); });
  REQUIRE(simulated.run());
}

void counter_job::finish(std::initializer_list<int> survivors) {
  finish();
  for (const int rank : survivors) CHECK_MESSAGE(simulated.outcome(rank).ok(), simulated.outcome(rank));
}

}  // namespace comm::test
