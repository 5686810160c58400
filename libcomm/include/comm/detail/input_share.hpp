// Which parts of a source's input a replica reads, and in what order. See "Pipelines" in docs/architecture.md.
#pragma once

#include <map>

#include <comm/detail/partition_clock.hpp>

namespace comm::detail {

struct input_span {
  std::size_t partition = 0;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

struct replica_place {
  int index = 0;
  int count = 1;
};

/// Partitions are read in chunks. Those at the head of a partition go to the replicas in turn. The rest is *leased*, in
/// order, to whichever replica asks, so a faster one reads more and all stay close in event time. After a recovery the
/// input is dealt anew, and each replica skips what any had read.
class input_share {
public:
  static constexpr std::uint64_t unknown_size = std::uint64_t{1} << 62;

  /// `clock` may be null.
  input_share(const std::vector<std::uint64_t>& sizes, std::uint64_t chunk, replica_place which,
              std::shared_ptr<partition_clock> clock);

  /// The next part to read, within one chunk. It is empty while a lease is awaited, and nothing at the end.
  std::optional<input_span> next();
  /// All of the last span before `position` has been read.
  void reach(std::uint64_t position) { partitions_[current_].position = position; }
  /// A partition of unknown size has ended.
  void end_here() noexcept { has_ended_ = true; }
  /// If anything is left, the source has been stopped, and no replica reads on after a recovery.
  void skip_rest() noexcept { is_stopped_ |= !has_ended_; }

  /// The leases to ask for. Each is answered with a span of that length, which starts there or later.
  std::vector<input_span> take_requests() noexcept { return std::exchange(requests_, {}); }
  /// Throws `comm::error` for one that was not asked for.
  void add_lease(const input_span& lease);
  [[nodiscard]] bool awaits_lease() const noexcept { return awaits_lease_; }
  /// The replica has had to wait for the others' event time, which shorter leases keep closer.
  void shorten_leases() noexcept { longest_lease_ = std::max(longest_lease_ / 2, chunk_); }

  /// Every lease that was given out before the checkpoint began must have been added by its replica, and no later one.
  void save(byte_writer& out);
  /// For what each replica has saved, before the first `next`. Throws `comm::error`.
  void restore(byte_reader& in);

private:
  /// By their beginnings. They neither touch nor overlap.
  using intervals = std::map<std::uint64_t, std::uint64_t>;

  struct partition {
    std::uint64_t size = 0;
    /// All of this replica's share before it has been read.
    std::uint64_t position = 0;
    std::uint64_t head_end = 0;
    /// All before it has been dealt to some replica.
    std::uint64_t dealt = 0;
    intervals leases{};
    bool is_requested = false;
    /// What was read before the last recovery.
    intervals done{};
    /// Until `deal`: what the replicas had been dealt and had not read.
    intervals unread{};
  };

  /// The first position from `from` on that is in one of the replica's chunks of a head.
  static std::uint64_t own_from(std::uint64_t from, std::size_t partition, std::uint64_t chunk, replica_place which);
  static void add(intervals& to, std::uint64_t begin, std::uint64_t end);
  static std::uint64_t first_outside(const intervals& all, std::uint64_t from);
  static void save(const intervals& all, byte_writer& out);
  static void load(intervals& all, byte_reader& in);
  void deal();
  /// In the current partition. Nothing if the replica has no more of it at hand.
  std::optional<input_span> find_span();
  void request_if_low();

  std::vector<partition> partitions_;
  std::uint64_t chunk_;
  replica_place which_;
  std::shared_ptr<partition_clock> clock_;
  std::size_t current_ = 0;
  /// Of all partitions, as far as this replica knows.
  std::uint64_t undealt_ = 0;
  std::uint64_t longest_lease_;
  std::vector<input_span> requests_;
  bool is_dealt_ = false;
  bool awaits_lease_ = false;
  bool has_ended_ = false;
  bool is_stopped_ = false;
};

/// Gives out the leases of one source.
class lease_table {
public:
  input_span lease(const input_span& request) {
    std::uint64_t& next = next_[request.partition];
    const std::uint64_t begin = std::max(next, request.begin);
    return {request.partition, begin, next = begin + (request.end - request.begin)};
  }

private:
  std::map<std::size_t, std::uint64_t> next_;
};

}  // namespace comm::detail
