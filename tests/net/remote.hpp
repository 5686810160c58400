// The other side of a test, in a process of its own.
#pragma once

#include "tests/net/node.hpp"

namespace comm::test {

/// A side channel between the two processes, which the driver knows nothing of.
class wire {
public:
  explicit wire(descriptor socket) : socket_{std::move(socket)} {}

  [[nodiscard]] int fd() const { return socket_.get(); }
  void tell(bytes_view message) const;
  [[nodiscard]] bytes hear() const;
  void nudge() const { tell(bytes_of('!')); }
  /// Waits for a nudge without turning any node.
  void await() const { static_cast<void>(hear()); }
  /// Turns the nodes until a nudge comes.
  void await(const nodes& all) const;
  /// Gives this node's address and takes the other side's.
  [[nodiscard]] worker_address meet(const node& mine) const;

private:
  descriptor socket_;
};

/// Forks, so make it before any node. Only a failed `REQUIRE` or an exception in `body` makes `join` fail.
class remote {
public:
  explicit remote(const std::function<void(const wire&)>& body);
  remote(const remote&) = delete;
  remote& operator=(const remote&) = delete;
  ~remote();

  const wire& operator*() const { return wire_; }
  const wire* operator->() const { return &wire_; }
  [[nodiscard]] int pid() const { return pid_; }
  void stop() const;
  void resume() const;
  void kill();
  void join();

private:
  wire wire_{descriptor{}};
  int pid_ = 0;
};

}  // namespace comm::test
