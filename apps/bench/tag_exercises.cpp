#include <thread>

#include "bench/collective_test.hpp"
#include "bench/exercises.hpp"

namespace bench {
namespace {

enum tag : std::uint64_t { data_tag, reply_tag, region_tag };

class tag_exercise : public exercise {
public:
  explicit tag_exercise(setting given, comm::memory_kind kind = comm::memory_kind::heap)
      : exercise{std::move(given)},
        team_{given_.team},
        next_{team_.next()},
        prev_{team_.prev()},
        out_{payload(given_.bytes, kind)},
        in_{given_.bytes},
        target_{in_.writable()} {}

  void check() const override {
    if (has_received_) check_payload(in_.view(), given_.bytes);
  }

protected:
  void clear() override { std::ranges::fill(target_, std::byte{}); }
  void send() { team_.send(next_, data_tag, out_.view()).post(given_.self); }
  void receive() {
    has_received_ = true;
    team_.recv(prev_, data_tag, target_).post(given_.self);
  }

  comm::team team_;
  int next_;
  int prev_;
  comm::buffer out_;
  comm::buffer in_;
  std::span<std::byte> target_;
  bool has_received_ = false;
};

/// Passes a token around the ranks. On two ranks it is a ping-pong.
class token_ring final : public tag_exercise {
public:
  using tag_exercise::tag_exercise;

  void start() override {
    receives_left_ = steps_left_;
    // Each step has two completions: the send and the receive.
    steps_left_ *= 2;
    if (first_) pass();
    await();
  }
  void on_received(comm::received& message) override {
    const bool again = --receives_left_ != 0;
    if (is_handoff()) touch_ends(message.data);
    if (again || !first_) pass();
    if (again) await();
    count_step();
  }
  void on_done() override { count_step(); }

private:
  [[nodiscard]] bool is_handoff() const { return out_.kind() == comm::memory_kind::shared; }
  void pass() { is_handoff() ? void(team_.send(next_, data_tag, out_).post(given_.self)) : send(); }
  void await() { is_handoff() ? void(team_.recv(prev_, data_tag).post(given_.self)) : receive(); }

  std::uint64_t receives_left_ = 0;
};

/// Each rank receives and sends at once, and goes on when both have ended.
class exchange final : public tag_exercise {
public:
  using tag_exercise::tag_exercise;

  void start() override {
    open_ = 2;
    receive();
    send();
  }
  void on_received(comm::received& /*message*/) override { on_done(); }
  void on_done() override {
    if (--open_ == 0 && count_step()) start();
  }

private:
  int open_ = 0;
};

/// A step is a window of operations and one more, the reply or the flush.
class windowed : public tag_exercise {
public:
  using tag_exercise::tag_exercise;

  void on_received(comm::received& /*message*/) override { on_done(); }
  void on_done() override {
    if (++ended_ == window) window_ended();
    if (ended_ <= window) return;
    ended_ = 0;
    if (count_step()) start();
  }

protected:
  virtual void window_ended() {}

private:
  int ended_ = 0;
};

class stream final : public windowed {
public:
  using windowed::windowed;

  void start() override {
    for (int i = 0; i < window; ++i) first_ ? send() : receive();
    if (first_) team_.recv(prev_, reply_tag).post(given_.self);
  }
  void window_ended() override {
    if (!first_) team_.send(next_, reply_tag).post(given_.self);
  }
};

class one_sided final : public windowed {
public:
  one_sided(setting given, bool writes) : windowed{std::move(given)}, writes_{writes} {
    has_received_ = writes != first_;
    if (first_) return;
    region_ = writes ? team_.expose(target_, comm::permission::writable) : team_.expose(out_.view());
    team_.send(next_, region_tag, comm::buffer::copy_of(std::span{&region_, 1})).then(given_.self, [](comm::sent&) {});
  }
  // The other rank has finished with the memory, so there is no need to wait for the withdrawal.
  ~one_sided() override {
    if (!first_) team_.withdraw(region_).start();
  }

  void start() override {
    if (!first_) return given_.finished();
    if (region_ == comm::region{}) {
      team_.recv(prev_, region_tag, std::span{&region_, 1}).then(given_.self, [this](comm::received&) { start(); });
      return;
    }
    for (int i = 0; i < window; ++i)
      (writes_ ? team_.put(region_, 0, out_.view()) : team_.get(region_, 0, target_)).post(given_.self);
    team_.flush(next_).post(given_.self);
  }

private:
  bool writes_;
  comm::region region_;
};

class idle final : public tag_exercise {
public:
  using tag_exercise::tag_exercise;

  void start() override {
    if (first_) return receive();
    std::this_thread::sleep_for(std::chrono::seconds{1});
    send();
  }
  void on_received(comm::received& /*message*/) override { count_step(); }
  void on_done() override { count_step(); }
};

class collective final : public exercise {
public:
  collective(setting given, const std::string& test)
      : exercise{std::move(given)}, test_{given_.team, test, given_.bytes} {}

  void start() override {
    steps_left_ *= test_.calls_per_step();
    test_.next_call().post(given_.self);
  }
  void on_done() override {
    if (count_step()) test_.next_call().post(given_.self);
  }
  void check() const override { test_.check(); }

private:
  void clear() override { test_.clear(); }

  collective_test test_;
};

}  // namespace

std::unique_ptr<exercise> make_tag_exercise(const std::string& test, exercise::setting given) {
  if (collective_test::is_named(test)) return std::make_unique<collective>(std::move(given), test);
  if (test == "idle") return std::make_unique<idle>(std::move(given));
  if (test == "exchange") return std::make_unique<exchange>(std::move(given));
  if (test == "rate" || test == "bandwidth") return std::make_unique<stream>(std::move(given));
  if (test == "put" || test == "get") return std::make_unique<one_sided>(std::move(given), test == "put");
  return std::make_unique<token_ring>(std::move(given),
                                      test == "handoff" ? comm::memory_kind::shared : comm::memory_kind::heap);
}

}  // namespace bench
