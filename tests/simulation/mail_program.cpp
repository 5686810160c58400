// Actors that send, request, delegate, monitor, stall and quit as the mail model tells them to.
#include <comm/actors.hpp>

#include "tests/simulation/mail_model.hpp"

namespace comm::test {
namespace {

using namespace std::chrono_literals;
using letter = mail_model::letter;

struct cast {
  sim_fixture& stage;
  rng random;
  mail_model model{stage, random.fork()};
};

bytes_view view_of(const std::string& text) {
  return std::as_bytes(std::span{text});
}

std::string published_name(int consumer) {
  return "consumer " + std::to_string(consumer);
}

class consumer_actor final : public caf::event_based_actor {
public:
  consumer_actor(caf::actor_config& config, cast* all, team world, int number)
      : event_based_actor{config}, all_{*all}, world_{world}, number_{number}, own_{all->model.consumers[number]} {}

  caf::behavior make_behavior() override {
    const auto published = [] {};
    publish(world_, published_name(number_), caf::actor_cast<caf::actor>(this))
        .then(this, published, [this](caf::error& reason) {
          all_.stage.expect(all_.stage.is_lost(own_.rank) || all_.stage.is_ending(), published_name(number_),
                            "was not published: " + to_status(reason).message());
        });
    return {[this](std::int32_t number, const buffer& data) { take(number, data.view()); },
            [this](std::int32_t number, const std::string& text) {
              take(number, view_of(text));
              return text;
            },
            [this](std::int32_t number, std::string& text, const caf::actor& to) -> caf::result<caf::message> {
              // The handle of an actor of this rank that has ended arrives as null.
              if (!to) return caf::make_error(caf::sec::request_receiver_down);
              return comm::mail(this, number, std::move(text)).delegate(to);
            },
            [](bool /*stall_is_over*/) {}};
  }

private:
  void take(int number, bytes_view data) {
    all_.model.on_handled(number, number_, data);
    const letter& item = all_.model.letters[number];
    if (all_.model.producers[item.author].is_monitored && item.how != letter::detour &&
        watched_.insert(item.author).second)
      watch(item.author);
    if (--own_.appetite == 0) {
      own_.has_quit = true;
      for (; holds_ > 0; --holds_) all_.stage.release(own_.rank);
      return quit();
    }
    if (!all_.random.one_in(own_.stall_odds)) return;
    hold();
    const auto never = [] {};
    comm::mail(this, true)
        .request(caf::actor_cast<caf::actor>(this), 1us + all_.random.up_to(all_.stage.shape().span / 4))
        .await(never, [this](caf::error&) { release(); });
  }

  void watch(int author) {
    hold();
    comm::monitor(this, current_sender(), [this, author](const caf::error& reason) {
      all_.model.on_producer_down(author, to_status(reason));
      release();
    });
  }

  void hold() {
    ++holds_;
    all_.stage.hold(own_.rank);
  }
  void release() {
    --holds_;
    all_.stage.release(own_.rank);
  }

  cast& all_;
  team world_;
  int number_;
  mail_model::consumer& own_;
  std::set<int> watched_;
  int holds_ = 0;
};

class producer_actor final : public caf::event_based_actor {
public:
  producer_actor(caf::actor_config& config, cast* all, team world, int number)
      : event_based_actor{config}, all_{*all}, world_{world}, number_{number}, own_{all->model.producers[number]} {}

  caf::behavior make_behavior() override {
    comm::on_error(this, [this](caf::error& reason) { all_.model.on_refused(number_, to_status(reason)); });
    find(own_.relay, [this](const caf::actor& relay) {
      relay_ = relay;
      find(own_.target, [this](const caf::actor& target) {
        target_ = target;
        comm::monitor(this, target_, [this](const caf::error& reason) {
          all_.model.on_consumer_gone(number_, own_.target, to_status(reason));
        });
        rest();
      });
    });
    return {[this](bool /*rested*/) { send_burst(); },
            [this](const room& answer) {
              if (answer.bytes == 0) all_.model.on_consumer_gone(number_, own_.target, {errc::closed, "no room"});
              next_ > own_.last ? settle_one() : rest();
            }};
  }

private:
  /// From its root while that lives, or by its name.
  void find(int consumer, const std::function<void(const caf::actor&)>& found) {
    const auto by_name = [=, this] {
      wait_for_name(world_, published_name(consumer)).timeout(2s).then(this, found, [=, this](caf::error& reason) {
        all_.model.on_consumer_gone(number_, consumer, to_status(reason));
        end();
      });
    };
    if (all_.random.one_in(3)) return by_name();
    comm::mail(this, std::int32_t{consumer})
        .request(world_[all_.model.consumers[consumer].rank], caf::infinite)
        .then([=](const caf::actor& handle) { handle ? found(handle) : by_name(); }, [=](caf::error&) { by_name(); });
  }

  void rest() {
    comm::mail(this, true)
        .delay(all_.random.scaled(all_.stage.shape().span / 2))
        .send(caf::actor_cast<caf::actor>(this));
  }

  void send_burst() {
    do {
      send_letter(next_);
    } while (!all_.model.letters[next_++].ends_burst);
    next_ > own_.last&& own_.bolts ? settle_one() : ask_for_room(this, target_);
  }

  void send_letter(std::int32_t number) {
    const buffer data = all_.model.content_of(number);
    const auto how = all_.model.letters[number].how;
    all_.model.on_sent(number);
    if (how == letter::plain) return comm::mail(this, number, data).send(target_);
    if (how == letter::urgent) return comm::mail(this, number, data).urgent().send(target_);
    ++awaited_;
    const auto answered = [this, number](const std::string& text) {
      all_.model.on_answered(number, {}, view_of(text));
      settle_one();
    };
    const auto failed = [this, number](caf::error& reason) {
      all_.model.on_answered(number, to_status(reason), {});
      settle_one();
    };
    if (how == letter::request)
      comm::mail(this, number, std::string{data.text()}).request(target_, caf::infinite).then(answered, failed);
    else
      comm::mail(this, number, std::string{data.text()}, target_).request(relay_, caf::infinite).then(answered, failed);
  }

  void settle_one() {
    if (--awaited_ == 0) end();
  }

  void end() {
    all_.stage.note(own_.rank, "ends producer " + std::to_string(number_));
    own_.has_quit = true;
    all_.stage.release(own_.rank);
    quit(own_.reason == errc::ok ? caf::error{} : to_error({own_.reason, "on purpose"}));
  }

  cast& all_;
  team world_;
  int number_;
  mail_model::producer& own_;
  caf::actor target_;
  caf::actor relay_;
  int next_ = own_.first;
  /// Its requests, and the end of its last burst.
  int awaited_ = 1;
};

caf::behavior root(caf::event_based_actor* self, team world, cast* all) {
  std::map<int, caf::actor> consumers;
  for (int number = 0; number < std::ssize(all->model.consumers); ++number)
    if (all->model.consumers[number].rank == world.rank())
      consumers[number] = self->spawn<consumer_actor>(all, world, number);
  for (int number = 0; number < std::ssize(all->model.producers); ++number)
    if (all->model.producers[number].rank == world.rank()) self->spawn<producer_actor>(all, world, number);
  return {[consumers](std::int32_t number) { return consumers.at(number); }};
}

class mail_program final : public program {
public:
  mail_program(sim_fixture& stage, rng random) : all_{stage, random} {}

  std::shared_ptr<const detail::rank_program> roots() override {
    return std::make_shared<detail::rank_program>(detail::make_program(root, &all_));
  }
  void start() override {
    for (const auto& each : all_.model.producers) all_.stage.hold(each.rank);
  }
  void check() override { all_.model.check(); }

private:
  cast all_;
};

}  // namespace

std::unique_ptr<program> make_mail_program(sim_fixture& stage, rng random) {
  return std::make_unique<mail_program>(stage, random);
}

}  // namespace comm::test
