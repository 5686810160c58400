// A rank in which clients, actors, teams, monitors, names, requests and pipelines come and go at random:
// churn-rank SEED ROUNDS. After that many rounds, and after ten times as many, it prints its heap and its CPU time.
#include <random>
#include <thread>

#include <comm/actors.hpp>
#include <comm/pipeline.hpp>

#include "tests/lifetimes/heap.hpp"

namespace {

using namespace std::chrono_literals;
using self_ptr = caf::event_based_actor*;
using blocking_ptr = caf::blocking_actor*;

constexpr const char* key = "the key of the churn";

void expect(bool condition, const std::string& what) {
  if (!condition) throw comm::error{comm::errc::aborted, what};
}

/// Echoes numbers and handles, spawns its like, leaves a text unanswered, and quits for a bool.
caf::behavior service(self_ptr self) {
  const auto newest = std::make_shared<caf::response_promise>();
  return {[](int number) { return number; }, [](const caf::actor& handle) { return handle; },
          [self](double) { return self->spawn(service); },
          [=](const std::string&) { return *newest = self->make_response_promise(); }, [self](bool) { self->quit(); }};
}

template <class Result, class Value>
Result ask(blocking_ptr self, const caf::actor& other, Value value) {
  Result result{};
  comm::mail(self, std::move(value))
      .request(other, caf::infinite)
      .receive([&](Result& answer) { result = std::move(answer); },
               [](const caf::error& why) { comm::to_status(why).check(); });
  return result;
}

class churn {
public:
  churn(blocking_ptr self, const comm::team& world, std::uint64_t seed)
      : self_{self}, world_{world}, common_{seed}, own_{seed + 1 + world.rank()} {
    comm::publish(world, name_of(world.rank()), self->spawn(service)).wait();
    for (int rank = 0; rank < world.size(); ++rank)
      services_.push_back(comm::wait_for_name(world, name_of(rank)).wait());
    port_ = comm::listen(world, "127.0.0.1:0", key);
  }

  /// All ranks do the same kinds in the same order, each with partners of its own choice.
  void run_round() {
    std::array kinds{&churn::workers,  &churn::guests, &churn::actors,   &churn::teams,
                     &churn::monitors, &churn::names,  &churn::requests, &churn::pipelines};
    std::ranges::shuffle(kinds, common_);
    for (const auto kind : kinds) (this->*kind)();
    world_.barrier().wait();
    // CAF 1 reports a dropped promise to the sender of plain mail too, and unread reports would pile up.
    for (bool has_mail = true; has_mail;)
      self_->receive([](const caf::error&) {}, caf::after(0s) >> [&] { has_mail = false; });
  }

private:
  static std::string name_of(int rank) { return "service " + std::to_string(rank); }
  int some(int most) { return 1 + static_cast<int>(own_() % most); }
  const caf::actor& any_service() { return services_[own_() % services_.size()]; }

  /// Clients of a bare worker, of which half close and half just go.
  void workers() {
    for (int count = some(3); count > 0; --count) {
      comm::worker client;
      const auto finish = [&](comm::request work) {
        while (!work.ready()) client.progress(), server_.progress();
        work.wait();
      };
      const int peer = client.connect(server_.address());
      auto sent = client.send(peer, 1, comm::buffer{std::size_t{1} << some(17)}).start();
      finish(server_.recv(comm::any_source, 1).start());
      if (some(2) == 1) finish(client.close(peer).start());
    }
  }

  /// Another job connects, gets an actor of any rank, and leaves with or without a word.
  void guests() {
    const comm::startup alone{.allgather = [](auto mine, auto all) { std::ranges::copy(mine, all.begin()); }};
    const comm::job guest{{.start = alone}};
    const comm::peer host = comm::connect(guest.team(), "127.0.0.1:" + std::to_string(port_), key).wait();
    expect(static_cast<bool>(comm::lookup(host, name_of(some(world_.size()) - 1)).wait()), "a lookup gave null");
    if (some(2) == 1) comm::disconnect(host).wait();
  }

  /// Actors that are spawned elsewhere, passed through a third rank, and ended or just dropped.
  void actors() {
    for (int count = some(40); count > 0; --count) {
      const auto made = ask<caf::actor>(self_, any_service(), 0.0);
      const auto returned = ask<caf::actor>(self_, any_service(), made);
      expect(returned == made && ask<int>(self_, returned, count) == count, "a handle came back changed");
      if (some(2) == 1) comm::mail(self_, true).send(returned);
      self_->spawn([to = any_service()](self_ptr sender) -> caf::behavior {
        comm::mail(sender, 1).send(to);
        return {[](int) {}};
      });
    }
  }

  void teams() {
    for (int count = 1 + static_cast<int>(common_() % 8); count > 0; --count) {
      comm::team part;
      comm::team copy;
      world_.split(some(2), some(100), part).wait();
      part.dup(copy).wait();
      if (some(2) == 1) part = {};
      int ranks = 1;
      copy.allreduce(ranks, comm::sum).wait();
      expect(ranks == copy.size(), "a sum is wrong");
      copy.send(copy.next(), 1, ranks).wait();
    }
  }

  /// Observers that end first, and observed actors that do.
  void monitors() {
    for (int count = some(20); count > 0; --count) {
      const auto observed = ask<caf::actor>(self_, any_service(), 0.0);
      self_->wait_for(self_->spawn([=, lasting = any_service()](self_ptr observer) {
        comm::monitor(observer, lasting, [](const caf::error&) {});
        comm::monitor(observer, observed, [observer](const caf::error& reason) {
          if (reason) std::abort();
          observer->quit();
        });
        comm::mail(observer, true).send(observed);
      }));
    }
  }

  /// Names that are freed by `unpublish` or by their actor's end, and waits for ones that never come.
  void names() {
    for (int count = some(10); count > 0; --count) {
      const std::string name = std::to_string(world_.rank()) + '/' + std::to_string(++serial_);
      const caf::actor named = self_->spawn(service);
      comm::publish(world_, name, named).wait();
      expect(comm::lookup(comm::peer{world_, world_.next()}, name).wait() == named, "a lookup gave another actor");
      if (some(2) == 1)
        comm::unpublish(world_, name).wait();
      else
        comm::mail(self_, true).send(named);
      self_->wait_for(self_->spawn([this, name](self_ptr waiter) {
        comm::wait_for_name(world_, name + " never").then(waiter, [](const caf::actor&) {});
        waiter->quit();
      }));
    }
  }

  /// Requests to actors, and receives, that time out or are cancelled.
  void requests() {
    std::vector<comm::request> receives;
    for (int count = some(40); count > 0; --count) {
      receives.push_back(world_.recv(world_.prev(), own_()).timeout(some(2) == 1 ? 1ms : 3600'000ms).start());
      comm::mail(self_, std::string{"any news?"}).send(any_service());
    }
    self_->wait_for(self_->spawn([to = any_service(), count = some(40)](self_ptr asker) {
      for (int i = 0; i < count; ++i)
        comm::mail(asker, std::string{"any news?"}).request(to, 1ms).then([](int) {}, [](const caf::error&) {});
    }));
  }

  void pipelines() {
    const int count = 1 + static_cast<int>(common_() % 200);
    const auto total = std::make_shared<std::atomic<int>>(0);
    const auto is_ok = std::make_shared<std::atomic<bool>>(false);
    self_->wait_for(self_->spawn([=, this](self_ptr host) {
      comm::source("numbers",
                   [next = 0, count]() mutable { return next < count ? std::optional{++next} : std::nullopt; })
          .map("double", [](int number) { return 2 * number; }, {.ranks = comm::every_rank})
          .sink("add", [total](int number) { *total += number; }, {.ranks = comm::on_ranks({0})})
          .start(host, world_, [=](const comm::pipeline_report& report) {
            *is_ok = report.outcome.ok();
            host->quit();
          });
    }));
    expect(*is_ok && (world_.rank() != 0 || *total == count * (count + 1)), "a pipeline failed");
  }

  blocking_ptr self_;
  comm::team world_;
  std::mt19937_64 common_;
  std::mt19937_64 own_;
  std::vector<caf::actor> services_;
  comm::worker server_;
  std::uint16_t port_ = 0;
  int serial_ = 0;
};

void root(blocking_ptr self, comm::team world, std::uint64_t seed, int rounds) try {
  churn all{self, world, seed};
  for (int round = 1; round <= 10 * rounds; ++round) {
    all.run_round();
    if (round != rounds && round != 10 * rounds) continue;
    const double seconds = static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
    // Handles that have lasted are released within two seconds.
    std::this_thread::sleep_for(2500ms);
    std::cout << world.rank() << ' ' << comm::test::heap_in_use() << ' ' << seconds << ' '
              << self->system().registry().running() << std::endl;
    world.barrier().wait();
  }
} catch (const comm::error& problem) {
  comm::abort(world, problem.what());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  return comm::run(argc, argv, root, std::uint64_t{std::stoull(argv[1])}, std::stoi(argv[2]));
}
