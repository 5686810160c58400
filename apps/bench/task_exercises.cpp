// The tests of the tag API again, as tasks.
#include "bench/collective_test.hpp"
#include "bench/exercises.hpp"

namespace bench {
namespace {

enum tag : std::uint64_t { data_tag, reply_tag };

class task_exercise : public exercise {
public:
  using exercise::exercise;

  void start() final {
    comm::start(given_.self, [this]() -> comm::task<> {
      co_await take_steps();
      given_.finished();
    });
  }

protected:
  virtual comm::task<> take_steps() = 0;
};

class transfer : public task_exercise {
public:
  using task_exercise::task_exercise;

  void check() const override {
    if (has_received_) check_payload(in_.view(), given_.bytes);
  }

protected:
  void clear() override { std::ranges::fill(target_, std::byte{}); }
  [[nodiscard]] comm::operation<comm::sent> send() const { return team_.send(next_, data_tag, out_.view()); }
  [[nodiscard]] comm::operation<comm::received> receive() {
    has_received_ = true;
    return team_.recv(prev_, data_tag, target_);
  }

  comm::team team_ = given_.team;
  int next_ = team_.next();
  int prev_ = team_.prev();

private:
  comm::buffer out_ = payload(given_.bytes);
  comm::buffer in_{given_.bytes};
  std::span<std::byte> target_ = in_.writable();
  bool has_received_ = false;
};

/// Passes a token around the ranks. On two ranks it is a ping-pong.
class token_ring final : public transfer {
  using transfer::transfer;

  comm::task<> take_steps() override {
    for (; steps_left_ != 0; --steps_left_) {
      if (first_) co_await send();
      co_await receive();
      if (!first_) co_await send();
    }
  }
};

class exchange final : public transfer {
  using transfer::transfer;

  comm::task<> take_steps() override {
    for (; steps_left_ != 0; --steps_left_) co_await comm::all(receive(), send());
  }
};

class stream final : public transfer {
  using transfer::transfer;

  comm::task<> take_steps() override {
    for (; steps_left_ != 0; --steps_left_) {
      std::vector<comm::operation<comm::done>> step;
      step.reserve(window);
      for (int i = 0; i < window; ++i) first_ ? step.emplace_back(send()) : step.emplace_back(receive());
      co_await comm::all(step);
      if (first_)
        co_await team_.recv(prev_, reply_tag);
      else
        co_await team_.send(next_, reply_tag);
    }
  }
};

class collective final : public task_exercise {
public:
  collective(setting given, const std::string& test)
      : task_exercise{std::move(given)}, test_{given_.team, test, given_.bytes} {}

  void check() const override { test_.check(); }

private:
  void clear() override { test_.clear(); }
  comm::task<> take_steps() override {
    for (std::uint64_t left = steps_left_ * test_.calls_per_step(); left != 0; --left) co_await test_.next_call();
  }

  collective_test test_;
};

}  // namespace

std::unique_ptr<exercise> make_task_exercise(const std::string& test, exercise::setting given) {
  if (collective_test::is_named(test)) return std::make_unique<collective>(std::move(given), test);
  if (test == "exchange") return std::make_unique<exchange>(std::move(given));
  if (test == "rate" || test == "bandwidth") return std::make_unique<stream>(std::move(given));
  return std::make_unique<token_ring>(std::move(given));
}

}  // namespace bench
