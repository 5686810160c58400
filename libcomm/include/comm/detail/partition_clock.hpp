// Event time for each partition of a source's input, such as each file.
#pragma once

#include <limits>
#include <memory>
#include <optional>
#include <set>

#include <comm/detail/bytes.hpp>

namespace comm::detail {

/// The newest event time in each partition. The reader turns to the partition that is furthest behind, so files that
/// overlap in time are read side by side, and others in the order of their times.
class partition_clock {
public:
  static constexpr std::int64_t unknown = std::numeric_limits<std::int64_t>::min();

  explicit partition_clock(std::size_t count = 0) { reset(count); }
  void reset(std::size_t count);
  /// For another stage that gives the reader's items a time. It has its own times, and this one's partitions.
  std::shared_ptr<partition_clock> add_follower();

  /// Makes the open partition that is furthest behind the current one.
  std::optional<std::size_t> pick();
  void close_current();
  [[nodiscard]] std::int64_t newest() const { return newest_[current_]; }
  void set_newest(std::int64_t time) { set(current_, time); }
  /// Of all open partitions.
  [[nodiscard]] std::optional<std::int64_t> oldest() const;

  void save(byte_writer& out) const;
  /// Keeps the oldest time of all replicas that have saved one.
  void restore(byte_reader& in);

private:
  void set(std::size_t partition, std::int64_t time);

  std::vector<std::int64_t> newest_;
  std::set<std::pair<std::int64_t, std::size_t>> open_;
  std::size_t current_ = 0;
  bool is_restored_ = false;
  std::vector<std::shared_ptr<partition_clock>> followers_;
};

}  // namespace comm::detail
