// Two processes that go through the steps of a test together. They keep in step by signals, so that the keeping
// neither uses nor disturbs what is being tested.
#pragma once

#include <algorithm>

#include "tests/support/ranks.hpp"

namespace comm::test {

using namespace std::chrono_literals;

using data = std::vector<std::byte>;
using variables = std::map<std::string, std::string>;

inline constexpr std::size_t mib = std::size_t{1} << 20;
inline constexpr std::array bulk_methods{"auto", "read", "split", "copy"};

/// One of the two processes.
struct side {
  const messenger& peers;
  worker& own;
  /// The other side's number among `peers`.
  int other;
  int other_pid;
  bool leads;

  /// Runs one part of a test, and then waits for the other side to finish it too.
  void step(const std::string& name, const std::function<void()>& body) const;
  /// A step in which the two sides do different things.
  void step(const std::string& name, const std::function<void()>& leader, const std::function<void()>& follower) const {
    step(name, leads ? leader : follower);
  }

  void nudge() const;
  /// Turns the worker until the other side nudges.
  void await() const;
  void meet() const;
  /// Returns when all that each side had sent before has reached the other's worker.
  void exchange() const;

  /// Runs `body` between two new workers, which have these settings and are connected.
  void with_workers(const variables& changes, const std::function<void(const side&)>& body) const;

  /// Stops this process until the other has run `while_other_is_stopped`.
  void stop() const;
  void while_other_is_stopped(const std::function<void()>& body) const;

  template <class T>
  void tell(const T& value) const {
    peers.send(other, value_tag, std::span{&value, 1}).start().wait();
  }
  template <class T>
  [[nodiscard]] T hear() const {
    T value{};
    peers.recv(other, value_tag, std::span{&value, 1}).start().wait();
    return value;
  }
  /// Sends this side's worker's address, and gives the other's.
  [[nodiscard]] address trade_addresses(const worker& mine) const;

  static constexpr std::uint64_t value_tag = 0x7e11'0000'0000'0000;
};

/// Runs `body` in both ranks of a job.
std::optional<outcome> in_pair(const std::function<void(const side&)>& body, const variables& environment = {});

/// The environment's settings, with changes.
settings settings_with(const variables& changes);

/// Whether the descriptor turns readable within `limit`.
bool readable(int fd, std::chrono::milliseconds limit = {});

/// The loop that the manual gives: progress, arm and poll. A lost wake-up fails the test.
void sleep_until(worker& own, const std::function<bool()>& reached);

bool same(std::span<const std::byte> a, std::span<const std::byte> b);

/// Checks the code, and that the message has each of `words`.
void check_failure(const status& outcome, errc code, std::initializer_list<std::string> words = {});

template <class Result>
status outcome_of(operation<Result>&& work) {
  return std::move(work).start().result().outcome;
}

status thrown_by(const std::function<void()>& action);

/// Gives the other side's.
inline region trade(const side& s, const region& own) {
  s.tell(own);
  return s.hear<region>();
}

}  // namespace comm::test
