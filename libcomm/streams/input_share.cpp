#include <comm/detail/input_share.hpp>

#include <algorithm>
#include <array>

#include <comm/status.hpp>

namespace comm::detail {
namespace {

/// For each replica. Reading so many takes longer than the answer to its first request.
constexpr std::uint64_t head_chunks = 64;
/// A replica that has had to wait for a lease asks for longer ones.
constexpr std::uint64_t first_lease_chunks = 32;
constexpr std::uint64_t most_lease_chunks = 1024;
/// A lease is at most this part of a replica's even share of what is left, so that all end together.
constexpr std::uint64_t leases_per_share = 4;
/// Enough to learn a partition's time. All that is read until each has one stays in open windows.
constexpr std::uint64_t probe_size = 1024;

}  // namespace

input_share::input_share(const std::vector<std::uint64_t>& sizes, std::uint64_t chunk, replica_place which,
                         std::shared_ptr<partition_clock> clock)
    : chunk_{chunk},
      which_{which},
      clock_{clock ? std::move(clock) : std::make_shared<partition_clock>()},
      longest_lease_{first_lease_chunks * chunk} {
  for (const std::uint64_t size : sizes) partitions_.push_back({size});
  clock_->reset(sizes.size());
}

// Intervals

void input_share::add(intervals& to, std::uint64_t begin, std::uint64_t end) {
  if (begin >= end) return;
  auto first = to.upper_bound(begin);
  if (first != to.begin() && std::prev(first)->second >= begin) --first;
  for (; first != to.end() && first->first <= end; first = to.erase(first)) {
    begin = std::min(begin, first->first);
    end = std::max(end, first->second);
  }
  to.emplace(begin, end);
}

std::uint64_t input_share::first_outside(const intervals& all, std::uint64_t from) {
  const auto later = all.upper_bound(from);
  return later != all.begin() ? std::max(from, std::prev(later)->second) : from;
}

void input_share::save(const intervals& all, byte_writer& out) {
  out.put<std::uint64_t>(all.size());
  for (const auto& [begin, end] : all) out.put(std::array{begin, end});
}

void input_share::load(intervals& all, byte_reader& in) {
  for (auto left = in.get<std::uint64_t>(); left != 0 && in.ok(); --left) {
    const auto [begin, end] = in.get<std::array<std::uint64_t, 2>>();
    add(all, begin, end);
  }
}

// Reading

std::uint64_t input_share::own_from(std::uint64_t from, std::size_t partition, std::uint64_t chunk,
                                    replica_place which) {
  const auto count = static_cast<std::uint64_t>(which.count);
  const std::uint64_t owner = (from / chunk + partition) % count;
  return std::max(from, (from / chunk + (which.index + count - owner) % count) * chunk);
}

/// All replicas come to the same heads.
void input_share::deal() {
  if (std::exchange(is_dealt_, true)) return;
  std::uint64_t total = 0;
  for (const partition& each : partitions_) total += each.size;
  const std::uint64_t round = chunk_ * which_.count;
  const std::uint64_t head = std::clamp<std::uint64_t>(total / leases_per_share / round, 1, head_chunks) * round;
  for (partition& each : partitions_) {
    std::uint64_t read_from = 0;
    for (const auto& [begin, end] : std::exchange(each.unread, {}))
      add(each.done, std::exchange(read_from, end), begin);
    add(each.done, read_from, each.dealt);
    each.position = std::min(first_outside(each.done, 0), each.size);
    each.dealt = each.head_end = std::min(each.position + head, each.size);
    if (which_.count == 1) add(each.leases, each.head_end, each.dealt = each.size);
    undealt_ += each.size - each.dealt;
  }
}

std::optional<input_span> input_share::find_span() {
  partition& part = partitions_[current_];
  for (std::uint64_t at = part.position;;) {
    std::uint64_t end = part.head_end;
    if (const std::uint64_t own = own_from(at, current_, chunk_, which_); own < part.head_end) {
      at = own;
    } else {
      while (!part.leases.empty() && part.leases.begin()->second <= at) part.leases.erase(part.leases.begin());
      if (part.leases.empty()) {
        part.position = std::max(part.position, part.head_end);
        return std::nullopt;
      }
      at = std::max(at, part.leases.begin()->first);
      end = part.leases.begin()->second;
    }
    part.position = first_outside(part.done, at);
    if (std::exchange(at, part.position) != part.position) continue;
    if (const auto later = part.done.upper_bound(at); later != part.done.end()) end = std::min(end, later->first);
    return input_span{current_, at, std::min((at / chunk_ + 1) * chunk_, end)};
  }
}

void input_share::request_if_low() {
  partition& part = partitions_[current_];
  if (part.is_requested || part.dealt == part.size) return;
  const std::uint64_t length =
      std::clamp(undealt_ / which_.count / leases_per_share / chunk_, std::uint64_t{1}, longest_lease_ / chunk_) *
      chunk_;
  std::uint64_t at_hand = (part.head_end - std::min(part.position, part.head_end)) / which_.count;
  for (const auto& [begin, end] : part.leases) at_hand += end - std::clamp(part.position, begin, end);
  if (at_hand > length) return;
  part.is_requested = true;
  const std::uint64_t begin = first_outside(part.done, part.dealt);
  requests_.push_back({current_, begin, begin + length});
}

std::optional<input_span> input_share::next() {
  deal();
  while (const auto picked = is_stopped_ ? std::nullopt : clock_->pick()) {
    current_ = *picked;
    const partition& part = partitions_[current_];
    const bool is_probe = partitions_.size() > 1 && part.position == 0;
    std::optional<input_span> span = find_span();
    request_if_low();
    if (span && is_probe) span->end = std::min(span->end, span->begin + probe_size);
    if (span) return span;
    if (part.dealt != part.size) {
      if (!std::exchange(awaits_lease_, true))
        longest_lease_ = std::min(2 * longest_lease_, most_lease_chunks * chunk_);
      return input_span{current_, part.position, part.position};
    }
    clock_->close_current();
  }
  has_ended_ = true;
  return std::nullopt;
}

void input_share::add_lease(const input_span& lease) {
  if (lease.partition >= partitions_.size() || !std::exchange(partitions_[lease.partition].is_requested, false) ||
      lease.begin < partitions_[lease.partition].dealt || lease.end <= lease.begin)
    throw error{errc::protocol_error, "a source was given input that it had not asked for"};
  partition& part = partitions_[lease.partition];
  const std::uint64_t end = std::min(lease.end, part.size);
  add(part.leases, lease.begin, end);
  undealt_ -= end - std::exchange(part.dealt, end);
  awaits_lease_ = awaits_lease_ && lease.partition != current_;
}

// Checkpoints

void input_share::save(byte_writer& out) {
  deal();
  out.put<std::uint8_t>(is_stopped_ ? 1 : 0);
  for (std::size_t number = 0; number < partitions_.size(); ++number) {
    const partition& part = partitions_[number];
    intervals unread;
    for (std::uint64_t at = part.position; (at = own_from(at, number, chunk_, which_)) < part.head_end;) {
      const std::uint64_t end = (at / chunk_ + 1) * chunk_;
      add(unread, std::exchange(at, end), std::min(end, part.head_end));
    }
    for (const auto& [begin, end] : part.leases) add(unread, std::max(begin, part.position), end);
    out.put(part.dealt);
    save(unread, out);
    // All replicas have the same.
    save(which_.index == 0 ? part.done : intervals{}, out);
  }
}

void input_share::restore(byte_reader& in) {
  is_stopped_ |= in.get<std::uint8_t>() != 0;
  for (partition& each : partitions_) {
    each.dealt = std::max(each.dealt, in.get<std::uint64_t>());
    load(each.unread, in);
    load(each.done, in);
    if (!in.ok() || each.dealt > each.size)
      throw error{errc::protocol_error, "a source's position in the checkpoint is damaged"};
  }
}

}  // namespace comm::detail
