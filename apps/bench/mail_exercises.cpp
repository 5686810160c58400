#include <thread>

#include "bench/exercises.hpp"

namespace bench {
namespace {

/// 8 bytes are one `int64_t`; any other size is a buffer.
class mail_exercise : public exercise {
public:
  mail_exercise(setting given, comm::memory_kind kind)
      : exercise{std::move(given)},
        next_{given_.team[given_.team.next()]},
        out_{payload(given_.bytes, kind)},
        shared_{kind == comm::memory_kind::shared},
        as_number_{given_.bytes == sizeof(std::int64_t) && !shared_},
        number_{as_number_ ? out_.view<std::int64_t>()[0] : 0} {}

  void on_number(std::int64_t number) final {
    last_number_ = number;
    on_mail();
  }
  void on_buffer(comm::buffer& data) final {
    if (shared_) touch_ends(data);
    last_buffer_ = std::move(data);
    on_mail();
  }
  void check() const override {
    check_payload(as_number_ ? std::as_bytes(std::span{&last_number_, 1}) : last_buffer_.view(), given_.bytes);
  }

protected:
  virtual void on_mail() = 0;
  void clear() final {
    last_number_ = 0;
    last_buffer_ = {};
  }
  void send() {
    if (as_number_)
      comm::mail(given_.self, number_).send(next_);
    else
      comm::mail(given_.self, out_).send(next_);
  }

  caf::actor next_;

private:
  comm::buffer out_;
  bool shared_;
  bool as_number_;
  std::int64_t number_;
  std::int64_t last_number_ = 0;
  comm::buffer last_buffer_;
};

/// Passes a token around the ranks. On two ranks it is a ping-pong.
class token_ring final : public mail_exercise {
public:
  using mail_exercise::mail_exercise;

  void start() override {
    if (first_) send();
  }
  void on_mail() override {
    if (!first_) send();
    if (count_step() && first_) send();
  }
};

class stream final : public mail_exercise {
public:
  using mail_exercise::mail_exercise;

  void start() override {
    count_ = first_ ? 0 : count_;
    if (first_) on_room();
  }
  void on_room() override {
    // Send in bursts, because a window of the largest messages would have the sender held.
    const std::size_t burst = given_.team.config().backlog_limit / 2;
    for (std::size_t sent = 0; count_ < window; ++count_, sent += given_.bytes) {
      if (sent >= burst) return comm::ask_for_room(given_.self, next_);
      send();
    }
  }
  void on_mail() override {
    if (first_) return count_step() ? start() : void();
    if (++count_ < window) return;
    count_ = 0;
    comm::mail(given_.self, std::int64_t{}).send(next_);
    count_step();
  }
  void check() const override {
    if (!first_) mail_exercise::check();
  }

private:
  int count_ = 0;
};

class idle final : public mail_exercise {
public:
  using mail_exercise::mail_exercise;

  void start() override {
    if (first_) return;
    std::this_thread::sleep_for(std::chrono::seconds{1});
    send();
    count_step();
  }
  void on_mail() override { count_step(); }
  void check() const override {
    if (first_) mail_exercise::check();
  }
};

}  // namespace

std::unique_ptr<exercise> make_mail_exercise(const std::string& test, exercise::setting given) {
  const auto kind = test == "handoff" ? comm::memory_kind::shared : comm::memory_kind::heap;
  if (test == "idle") return std::make_unique<idle>(std::move(given), kind);
  if (test == "rate" || test == "bandwidth") return std::make_unique<stream>(std::move(given), kind);
  return std::make_unique<token_ring>(std::move(given), kind);
}

}  // namespace bench
