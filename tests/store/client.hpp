// Blocking calls on a store, and the means to get at one from the side.
#pragma once

#include <doctest/doctest.h>

#include <atomic>
#include <future>

#include "libcomm/store/store_queue.hpp"
#include "tests/support/process.hpp"

struct sqlite3;

namespace comm::test {

using namespace comm::detail;
using namespace std::chrono_literals;

/// Sets the kind "kind".
state_change change_of(std::string key, std::string_view state, std::uint32_t shard = 0, std::uint64_t epoch = 0);

template <class T>
T await(std::future<T> result) {
  REQUIRE(result.wait_for(120s) == std::future_status::ready);
  return result.get();
}

/// Opens a store, and adds the kind "kind".
class client {
public:
  struct reading {
    status outcome;
    std::optional<std::string> state;
  };

  explicit client(const store_options& options, const std::string& layout = "layout");

  std::future<status> start(state_change change);
  std::future<reading> start_read(std::string key);
  status write(state_change change) { return await(start(std::move(change))); }
  reading read(std::string key) { return await(start_read(std::move(key))); }
  /// Requires the read to succeed.
  std::optional<std::string> get(std::string key);
  /// Queues the calls that `body` makes while the store's thread is busy, so that it finds them all at once.
  void at_once(const std::function<void()>& body);

  store_queue queue;
  status opened;
  store_queue::kind_info info;
};

/// A plain SQLite connection.
class side_connection {
public:
  explicit side_connection(const std::string& path);
  /// Gives the last value of the last row.
  std::string run(const std::string& sql);

private:
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

/// A forked process, so make it before any store of this one. Only a failed `REQUIRE` makes it fail.
class child {
public:
  explicit child(const std::function<void()>& body);
  child(const child&) = delete;
  child& operator=(const child&) = delete;
  ~child() { kill(); }

  void kill();
  [[nodiscard]] bool succeeds();

private:
  int pid_;
};

/// Counters, at first 0, that forked processes share.
using shared_counters = std::shared_ptr<std::atomic<int>[]>;
shared_counters make_counters();

void require_failure(const status& outcome, errc code, const std::string& path, std::string_view cause);

}  // namespace comm::test
