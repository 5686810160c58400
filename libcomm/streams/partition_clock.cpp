#include <comm/detail/partition_clock.hpp>

#include <algorithm>

namespace comm::detail {

void partition_clock::reset(std::size_t count) {
  newest_.assign(count, unknown);
  open_.clear();
  for (std::size_t partition = 0; partition < count; ++partition) open_.emplace(unknown, partition);
}

std::shared_ptr<partition_clock> partition_clock::add_follower() {
  return followers_.emplace_back(std::make_shared<partition_clock>(newest_.size()));
}

std::optional<std::size_t> partition_clock::pick() {
  if (open_.empty()) return std::nullopt;
  current_ = open_.begin()->second;
  for (const auto& each : followers_) each->current_ = current_;
  return current_;
}

void partition_clock::close_current() {
  open_.erase({newest_[current_], current_});
  for (const auto& each : followers_) each->close_current();
}

std::optional<std::int64_t> partition_clock::oldest() const {
  if (open_.empty()) return std::nullopt;
  return open_.begin()->first;
}

void partition_clock::set(std::size_t partition, std::int64_t time) {
  if (open_.erase({newest_[partition], partition}) != 0) open_.emplace(time, partition);
  newest_[partition] = time;
}

void partition_clock::save(byte_writer& out) const {
  out.put<std::uint64_t>(newest_.size());
  for (const std::int64_t each : newest_) out.put(each);
}

void partition_clock::restore(byte_reader& in) {
  // The count differs if the stage was fused with its reader then and is not now, or the other way round.
  if (in.get<std::uint64_t>() != newest_.size()) return static_cast<void>(in.get_raw(in.rest().size()));
  for (std::size_t partition = 0; partition < newest_.size(); ++partition) {
    const auto saved = in.get<std::int64_t>();
    set(partition, is_restored_ ? std::min(saved, newest_[partition]) : saved);
  }
  is_restored_ = true;
}

}  // namespace comm::detail
