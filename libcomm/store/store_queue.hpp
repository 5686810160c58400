#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <comm/detail/bytes.hpp>
#include <comm/status.hpp>

namespace comm::detail {

struct store_options {
  /// It is made if it is missing.
  std::string directory;
  /// The same on all ranks of one job, and on no other.
  std::uint64_t job = 0;
  /// Ranks on several hosts use the directory.
  bool spans_hosts = false;
  /// Reads the whole store first, and refuses one that is damaged.
  bool verifies = true;
  /// Without one, as in simulation, each call does its work and calls back before it returns.
  bool has_thread = true;
};

struct state_change {
  std::string kind;
  std::string key;
  /// Nothing erases the key.
  std::optional<bytes> state;
  /// A write fails with `errc::refused` once this job has written the shard under a later epoch.
  std::uint32_t shard = 0;
  std::uint64_t epoch = 0;
};

/// The stored state of keyed actors, behind a thread that groups writes into commits. Calls take effect in the order
/// made, and each calls back once, on that thread and in that order. After a failure to open, all fail alike.
class store_queue {
public:
  explicit store_queue(store_options options);
  store_queue(const store_queue&) = delete;
  store_queue& operator=(const store_queue&) = delete;
  /// Finishes the work that is queued, unless that has to wait for another process. No callback may destroy the queue.
  ~store_queue();

  struct kind_info {
    /// Random, and made with the store.
    std::uint64_t store_id = 0;
    /// That of the kind's stored states, or the given one if it has none.
    std::string layout;
  };

  /// Before the kind's first read or write.
  void add_kind(std::string kind, std::string layout, std::function<void(const status&, kind_info)> done);
  void read(std::string kind, std::string key, std::function<void(const status&, std::optional<bytes>)> done);
  /// Succeeds once the change would outlast a power cut.
  void write(state_change change, std::function<void(const status&)> done);

private:
  struct parts;

  std::unique_ptr<parts> parts_;
};

}  // namespace comm::detail
