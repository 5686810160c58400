// Bursts of plain mail, which travel and wait as runs, behave as single messages do.
#include <numeric>
#include <thread>

#include "tests/support/actors.hpp"

namespace sample {

/// With padding, and a member that does not travel.
struct edge {
  std::int8_t kind = 0;
  std::int64_t to = 0;
  int local = 7;
};

template <class Inspector>
auto inspect(Inspector& f, edge& value) {
  return comm::fields(f, value, value.kind, value.to);
}

}  // namespace sample

CAF_BEGIN_TYPE_ID_BLOCK(runs, first_custom_type_id)
CAF_ADD_TYPE_ID(runs, (sample::edge))
CAF_END_TYPE_ID_BLOCK(runs)

namespace comm::test {
namespace {

using namespace std::chrono_literals;
using self_ptr = caf::event_based_actor*;

constexpr int count = 3000;

std::vector<int> log;

std::vector<int> numbers_up_to(int end) {
  std::vector<int> all(end);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

void send_numbers(self_ptr self, const caf::actor& to, int first = 0, int end = count) {
  for (int number = first; number < end; ++number) mail(self, number).send(to);
}

/// Runs `root` alone, where `next` is the root itself, and then on two ranks. `check` runs on each rank afterwards.
template <class Root>
void near_and_far(Root root, const std::function<void()>& check,
                  const std::map<std::string, std::string>& settings = {}) {
  for (const int ranks : {1, 2}) {
    in_processes({.ranks = ranks, .environment = settings}, [&] {
      CHECK(run<caf::id_block::runs>(run_options{}, [root](self_ptr self, team world) -> caf::behavior {
              // After that the root has had a turn, and the ranks are connected.
              const auto start = std::make_shared<std::function<void()>>();
              caf::behavior handlers = root(self, world[world.next()], *start);
              world.barrier().then(self, [=](done&) {
                (*start)();
                world.quiesce().then(self, [=](done&) { self->quit(); });
              });
              return handlers;
            }) == 0);
      check();
    });
    if (is_rank()) return;
  }
}

void check_all_in_order() {
  CHECK((log == numbers_up_to(count)));
}

}  // namespace

TEST_CASE("a burst keeps its order among other types, CAF's own sends, requests and text") {
  near_and_far(
      [](self_ptr self, const caf::actor& next, std::function<void()>& start) -> caf::behavior {
        start = [=] {
          for (int number = 0; number < count; ++number) {
            if (number % 500 == 100)
              mail(self, std::to_string(number)).send(next);
            else if (number % 500 == 200)
              caf::anon_send(next, number);
            else if (number % 500 == 300)
              mail(self, number).request(next, 60s).then([] {});
            else if (number % 500 > 400)
              mail(self, number % 2 == 0, sample::edge{1, number, 9}).send(next);
            else
              mail(self, number).send(next);
          }
        };
        return {[](int number) { log.push_back(number); },
                [](const std::string& text) { log.push_back(std::stoi(text)); },
                [](bool is_even, const sample::edge& edge) {
                  CHECK((is_even == (edge.to % 2 == 0) && edge.kind == 1));
                  log.push_back(static_cast<int>(edge.to));
                }};
      },
      check_all_in_order);
}

TEST_CASE("a burst that has no credit waits, and arrives whole") {
  near_and_far(
      [](self_ptr self, const caf::actor& next, std::function<void()>& start) -> caf::behavior {
        start = [=] { send_numbers(self, next); };
        return {[](int number) { log.push_back(number); }};
      },
      check_all_in_order, {{"COMM_MAIL_BUDGET", "64K"}});
}

TEST_CASE("each message of a burst has its sender, also after another was delegated or answered") {
  near_and_far(
      [](self_ptr self, const caf::actor& next, std::function<void()>& start) -> caf::behavior {
        start = [=] { send_numbers(self, next); };
        const caf::actor helper = self->spawn(
            [](self_ptr own) -> caf::behavior { return {[own](int) { CHECK(own->current_sender() != nullptr); }}; });
        return {[=](int number) {
          CHECK(self->current_sender() == next);
          log.push_back(number);
          if (number % 7 == 0) mail(self, number).delegate(helper);
        }};
      },
      check_all_in_order);
}

TEST_CASE("an await, a new behavior and urgent mail take effect in the midst of a burst") {
  static bool is_awaiting = false;
  static int after_become = 0;
  near_and_far(
      [](self_ptr self, const caf::actor& next, std::function<void()>& start) -> caf::behavior {
        start = [=] { send_numbers(self, next); };
        const caf::actor helper = self->spawn([] { return caf::behavior{[](double value) { return value; }}; });
        return {[=](int number) {
          CHECK_FALSE(is_awaiting);
          log.push_back(number);
          if (number % 700 == 50) {
            is_awaiting = true;
            mail(self, 1.0).request(helper, 60s).await([](double) { is_awaiting = false; });
          }
          if (number != 2500) return;
          mail(self, true).urgent().send(caf::actor_cast<caf::actor>(self));
          const auto check_overtaking = [](bool) {
            if (CAF_MAJOR_VERSION == 0)
              CHECK(log.size() < count);
            else
              MESSAGE("skipped: urgent mail's overtaking, since CAF 1 first handles the mail that it has fetched");
          };
          self->become(check_overtaking, [](int later) {
            ++after_become;
            log.push_back(later);
          });
        }};
      },
      [] {
        check_all_in_order();
        CHECK(after_become == count - 2501);
      });
}

TEST_CASE("each message of a burst goes to the first handler that matches its atoms") {
  near_and_far(
      [](self_ptr self, const caf::actor& next, std::function<void()>& start) -> caf::behavior {
        start = [=] {
          for (int number = 0; number < count; ++number)
            number % 100 < 60 ? mail(self, caf::get_atom_v, number).send(next)
                              : mail(self, caf::put_atom_v, -number).send(next);
        };
        return {[](caf::put_atom, int negative) { log.push_back(-negative); },
                [](caf::get_atom, int number) { log.push_back(number); }};
      },
      check_all_in_order);
}

TEST_CASE("a burst's handler is that of the present behavior, however often that changes and whatever it calls") {
  struct in_turns {
    static caf::behavior from(self_ptr self, int first) {
      return {[=](int number) {
        log.push_back(first + number % 3);
        if (number % 3 == 2) self->become(from(self, first + 3));
      }};
    }
  };
  near_and_far(
      [](self_ptr self, const caf::actor& next, std::function<void()>& start) -> caf::behavior {
        start = [=] { send_numbers(self, next); };
        return {[self, inner = caf::behavior{[](int /*number*/) {}}](int number) mutable {
          log.push_back(number);
          caf::message copy = caf::make_message(number);
          inner(copy);
          if (number == count / 2 - 1) self->become(in_turns::from(self, count / 2));
          return caf::unit;
        }};
      },
      check_all_in_order);
}

TEST_CASE("messages of a burst that are skipped come later, in order") {
  near_and_far(
      [](self_ptr self, const caf::actor& next, std::function<void()>& start) -> caf::behavior {
        start = [=] {
          send_numbers(self, next);
          mail(self, true).send(next);
        };
        self->set_default_handler(caf::skip);
        return {[=](bool) { self->become([](int number) { log.push_back(number); }); }};
      },
      check_all_in_order);
}

TEST_CASE("an actor that quits or throws in a burst gets no more of it, and a down comes after an actor's burst") {
  in_roots({.ranks = 1}, [](self_ptr self, team) -> caf::behavior {
    const auto taker = [](self_ptr own, bool throws) -> caf::behavior {
      own->set_exception_handler([](std::exception_ptr&) { return make_error(errc::aborted); });
      return {[=](int number) {
                log.push_back(number);
                if (number == 99 && throws) throw std::runtime_error{"enough"};
                if (number == 99) own->quit();
              },
              [](bool) {}};
    };
    const auto ended = std::make_shared<int>(0);
    for (const bool throws : {false, true}) {
      const caf::actor other = self->spawn(taker, throws);
      monitor(self, other, [=](const caf::error& reason) {
        CHECK((reason == errc::aborted) == throws);
        if (++*ended != 2) return;
        CHECK(log.size() == 200);
        self->quit();
      });
      mail(self, true).request(other, 60s).then([=] { send_numbers(self, other); });
    }
    // CAF 1 sends the exception's error to the sender of plain mail too.
    on_error(self, [](caf::error& reason) { CHECK(reason == errc::aborted); });
    return {[](bool) {}};
  });
}

TEST_CASE("what an actor has sent in its last handler arrives before its down and before a stop") {
  in_roots({}, [](self_ptr self, team world) -> caf::behavior {
    if (world.rank() == 0) {
      return {[=](bool) {
        send_numbers(self, world[1], 0, count / 2);
        stop(world);
        send_numbers(self, world[1], count / 2, count);
        self->quit();
      }};
    }
    monitor(self, world[0], [=](const caf::error&) {
      check_all_in_order();
      self->quit();
    });
    mail(self, true).send(world[0]);
    return {[](int number) { log.push_back(number); }, [](stop_requested) { CHECK(log.size() >= count / 2); }};
  });
}

TEST_CASE("an exit without a sender comes after the burst before it") {
  const auto root = [](self_ptr self, team world) -> caf::behavior {
    if (world.rank() == 1) mail(self, true).send(world[0]);
    return {[=](bool) {
              send_numbers(self, world[1]);
              caf::anon_send_exit(world[1], caf::exit_reason::user_shutdown);
              self->quit();
            },
            [](int number) { log.push_back(number); }};
  };
  in_processes({}, [&] {
    CHECK(comm::run(run_options{}, root) == 0);
    if (own_rank() == 1) check_all_in_order();
  });
}

TEST_CASE("a handler of spans of one atom takes no other") {
  near_and_far(
      [](self_ptr self, const caf::actor& next, std::function<void()>& start) -> caf::behavior {
        start = [=] {
          for (int number = 0; number < 100; ++number)
            number % 4 == 3 ? mail(self, caf::ok_atom_v).send(next) : mail(self, caf::tick_atom_v).send(next);
        };
        return {batch<caf::tick_atom>([](std::span<caf::tick_atom> ticks) { log.insert(log.end(), ticks.size(), 0); }),
                [](caf::ok_atom) { log.push_back(1); }};
      },
      [] { CHECK((log.size() == 100 && std::ranges::count(log, 1) == 25)); });
}

TEST_CASE("a handler that sends slowly does not hold its mail back") {
  const scratch_directory scratch;
  const std::string folder = is_rank() ? std::getenv("FOLDER") : scratch.path().string();
  if (!uses("shm") || !settings::from_environment().direct) {
    MESSAGE("skipped: it needs shm and the direct path");
    return;
  }
  in_roots({.environment = {{"FOLDER", folder}}}, [folder](self_ptr self, team world) -> caf::behavior {
    const auto file_of = [folder](int number) { return std::filesystem::path{folder} / std::to_string(number); };
    if (world.rank() == 1) mail(self, true).send(world[0]);
    return {[=](bool) {
              for (int number = 0; number < 30; ++number) {
                mail(self, number).send(world[1]);
                CHECK(eventually([&] { return exists(file_of(number)); }));
                std::this_thread::sleep_for(2ms);
              }
              self->quit();
            },
            [=](int number) {
              create_directory(file_of(number));
              if (number == 29) self->quit();
            }};
  });
}

TEST_CASE("a handler of spans gets every message once and in order, and a request alone") {
  static std::size_t calls = 0;
  static std::vector<std::string> texts;
  near_and_far(
      [](self_ptr self, const caf::actor& next, std::function<void()>& start) -> caf::behavior {
        start = [=] {
          send_numbers(self, next, 0, count / 2);
          mail(self, count / 2).request(next, 60s).then([] { texts.emplace_back("answered"); });
          for (int number = 0; number < 300; ++number) mail(self, std::string(40, 'a')).send(next);
          send_numbers(self, next, count / 2 + 1, count);
        };
        return {batch<int>([](std::span<int> numbers) {
                  ++calls;
                  if (std::ranges::count(numbers, count / 2) != 0) CHECK(numbers.size() == 1);
                  log.insert(log.end(), numbers.begin(), numbers.end());
                }),
                batch<std::string>(
                    [](std::span<std::string> some) { std::ranges::move(some, std::back_inserter(texts)); })};
      },
      [] {
        check_all_in_order();
        CHECK(std::ranges::count(texts, std::string(40, 'a')) == 300);
        CHECK(texts.size() == 301);
        if (CAF_MAJOR_VERSION == 0 && std::getenv("COMM_SIZE") == std::string{"1"}) CHECK(calls < count / 10);
      });
}

}  // namespace comm::test
