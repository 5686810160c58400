#include "libcomm/telemetry/stats_segment.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <chrono>

#include "libcomm/memory/shared_file.hpp"
#include "libcomm/os/host.hpp"

namespace comm::detail {

stats_segment::stats_segment() = default;
stats_segment::~stats_segment() = default;

void stats_segment::publish(const placement& where) {
  const std::size_t rows = static_cast<std::size_t>(where.size) + stats_layout::guest_rows;
  file_ =
      std::make_unique<shared_file>(shared_file::create(stats_label, sizeof(stats_layout) + rows * sizeof(peer_row)));
  // Make the file read-only for readers that open it through /proc/PID/fd. Other users cannot access that folder.
  ::fchmod(file_->fd(), S_IRUSR);

  auto* layout = reinterpret_cast<stats_layout*>(file_->memory().data());
  head_ = &layout->head;
  use_slots(layout->slots);
  rows_ = {reinterpret_cast<peer_row*>(layout + 1), rows};
  head_->pid = ::getpid();
  // The job id is a hash of the job key, which is all that the ranks share before the exchange.
  head_->job = fingerprint_of(bytes_view{where.job_key});
  head_->rank = where.rank;
  head_->size = where.size;
  head_->host.assign(host_name());
  head_->program.assign(program_invocation_short_name);
  head_->launcher.assign(where.launcher);
  head_->started = head_->last_turn = duration{std::chrono::steady_clock::now().time_since_epoch()}.count();
  std::atomic_ref{head_->version}.store(stats_version, std::memory_order_release);  // [published]
}

void stats_segment::use_slots(std::span<wait_slot> slots) {
  free_ = std::make_unique_for_overwrite<wait_slot*[]>(slots.size());
  free_end_ = free_.get();
  untouched_ = slots;
}

void stats_segment::withdraw() noexcept {
  if (file_) file_->close_descriptor();
}

void stats_segment::reveal(int peer) noexcept {
  if (static_cast<std::size_t>(peer) < rows_.size())
    head_->rows_used = std::max(head_->rows_used, static_cast<std::uint32_t>(peer) + 1);
}

wait_slot* stats_segment::take_untouched() noexcept {
  ++head_->slots_used;
  return std::exchange(untouched_, untouched_.subspan(1)).data();
}

}  // namespace comm::detail
