// The steps of a get or a put.
#include "transports/ofi/transfers.hpp"

#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <algorithm>

#include "libcomm/os/handler_guard.hpp"

namespace comm::detail::ofi {
namespace {

/// Below this a copy costs less than finding or making a registration.
constexpr std::size_t smallest_direct = std::size_t{32} << 10;
constexpr std::size_t largest_direct_piece = std::size_t{1} << 20;
constexpr std::size_t pieces_per_peer = 16;
constexpr std::size_t pieces_in_all = 64;
/// A check can fail because another transfer has just brought the connection down.
constexpr int most_failed_checks = 8;
constexpr duration first_pause = std::chrono::milliseconds{4};

exposure_key key_of(const remote_memory::transfer& work) {
  return std::bit_cast<exposure_key>(work.key);
}

status refusal(std::int64_t failure) {
  return {errc::refused, fabric_failure("reach its memory over the fabric", failure).message()};
}

std::size_t fragment_size_for(const fabric& owner) {
  return std::min(owner.can_cut_off_reads() ? smallest_direct : std::size_t{256} << 10,
                  owner.info().ep_attr->max_msg_size);
}

std::size_t index_of(transfer_engine::direction way) {
  return static_cast<std::size_t>(way);
}

}  // namespace

bool transfer_engine::job::wants_to_post() const noexcept {
  return now == stage::move ? failure.ok() && (posted_bytes < work.local.size() || owes_read) : in_flight == 0;
}

transfer_engine::lane::lane(fabric& owner, driver_host& host)
    : port{owner, host},
      pool{port, {fragment_use::transfer, fragment_size_for(owner), pieces_per_peer, pieces_per_peer, pieces_in_all}} {}

transfer_engine::transfer_engine(fabric& owner, registration_cache& cache, const driver_context& context)
    : fabric_{owner}, cache_{cache}, context_{context} {}

void transfer_engine::open(int peer, destination to, remote_place guards) {
  targets_[peer].to = std::move(to);
  targets_[peer].guards = guards;
}

void transfer_engine::start(const remote_memory::transfer& work, direction way) {
  const exposure_key key = key_of(work);
  if (key.guard >= exposures::capacity || key.cookie == 0)
    return reject(work, {errc::protocol_error, "the key to its memory is damaged"});
  const bool skips_check = way == direction::get && key.stays_readable != 0 && !work.local.empty();
  const auto added = jobs_.emplace(++last_job_, job{work, way, skips_check ? stage::move : stage::check_before}).first;
  added->second.owes_read = way == direction::put && !fabric_.provider().confirms_writes;
  by_transfer_id_.emplace(work.id, added);
  target& peer = targets_[work.peer];
  peer.jobs.insert(added->first);
  resume(added);
  serve(peer);
}

void transfer_engine::reject(const remote_memory::transfer& work, status reason) {
  ended_.emplace_back(work.id, std::move(reason));
}

std::size_t transfer_engine::advance() {
  std::size_t done = 0;
  for (const direction way : {direction::get, direction::put}) {
    if (!lane_of(way) || lane_of(way)->port.is_armed()) continue;
    for (const queue_entry& result : lane_of(way)->port.read()) {
      if (result.context != nullptr) finish_piece(way, *static_cast<fragment*>(result.context), result.failure);
      ++done;
    }
  }
  is_woken_ = false;
  for (const direction way : {direction::get, direction::put}) replace_if_overdue(way);
  for (const int peer : waiting_) done += serve(targets_.at(peer));
  std::erase_if(waiting_, [&](int peer) {
    return std::ranges::all_of(targets_.at(peer).ready, &std::set<std::uint64_t>::empty);
  });
  for (auto& [id, outcome] : ended_) context_.events.on_transferred(id, std::move(outcome));
  done += ended_.size();
  ended_.clear();
  return done;
}

bool transfer_engine::on_ready(int fd) {
  for (const auto& each : lanes_) {
    if (!each || !each->port.is_woken_by(fd)) continue;
    each->port.try_arm();  // nothing else clears the descriptor
    each->port.disarm();
    return is_woken_ = true;
  }
  return false;
}

bool transfer_engine::arm() {
  for (const auto& each : lanes_) {
    if (each && !each->port.is_armed() && !each->port.try_arm()) is_woken_ = true;
    if (each && is_busy()) each->port.disarm();
  }
  return ended_.empty() && !is_woken_;
}

std::optional<std::uint64_t> transfer_engine::progress_with(int peer) {
  const auto found = targets_.find(peer);
  if (found == targets_.end() || found->second.jobs.empty()) return std::nullopt;
  if (is_overdue(direction::put)) ++found->second.progress;
  return found->second.progress;
}

// Posting

std::size_t transfer_engine::serve(target& peer) {
  if (peer.paused_until != time_point{} && context_.host.now() < peer.paused_until) return 0;
  peer.paused_until = {};
  std::size_t posted = 0;
  for (auto& ready : peer.ready) {
    while (peer.to && !ready.empty()) {
      const auto which = jobs_.find(*ready.begin());
      if (!which->second.wants_to_post()) {
        ready.erase(ready.begin());
      } else if (post_next(which, peer)) {
        ++posted;
      } else {
        break;
      }
    }
  }
  return posted;
}

bool transfer_engine::post_next(job_map::iterator which, target& peer) {
  job& current = which->second;
  if (is_overdue(current.way)) return false;
  auto& from = lane_of(current.way);
  std::size_t& held = peer.fragments_held[index_of(current.way)];
  fragment* piece = nullptr;
  try {
    if (!from) {
      const handler_guard guard;  // some providers install signal handlers with each endpoint
      from = std::make_unique<lane>(fabric_, context_.host);
    }
    piece = from->pool.take(held);
  } catch (const error& failure) {
    end(which, {errc::refused, failure.what()});
    return true;
  }
  if (piece == nullptr) return false;
  const std::size_t left = current.now == stage::move ? current.work.local.size() - current.posted_bytes : 0;
  if (left != 0 && current.in_flight == 0 && !current.local) choose_buffer(current, *from);
  piece->peer = current.work.peer;
  piece->transfer = which->first;
  piece->offset = current.posted_bytes;
  piece->size = std::min(
      {left, fabric_.info().ep_attr->max_msg_size, current.is_direct ? largest_direct_piece : piece->memory.size()});
  const ssize_t result = post(current, peer, *from, *piece);
  if (result == -FI_EAGAIN) {
    from->pool.give_back(*piece);
    return false;
  }
  piece->to = peer.to;
  ++held;
  ++current.in_flight;
  current.posted_bytes += piece->size;
  if (current.now == stage::move && left == 0) current.owes_read = false;
  if (result != 0) finish_piece(current.way, *piece, result);
  return true;
}

void transfer_engine::choose_buffer(job& which, const lane& from) {
  // After a failed registration the rest goes through fragments too.
  if (which.work.local.size() < smallest_direct || (!which.is_direct && which.posted_bytes != 0)) return;
  if (which.way == direction::get && !fabric_.can_cut_off_reads()) return;
  which.is_direct = true;
  if (!fabric_.registers_local_buffers()) return;
  const std::uint64_t access = which.way == direction::get ? FI_READ : FI_WRITE;
  // A cached region would keep the lane from closing.
  which.local = fabric_.binds_regions() ? cache_.acquire_uncached(which.work.local, access, from.port)
                                        : cache_.acquire(which.work.local, access, from.port);
  which.is_direct = which.local != nullptr;
}

/// A piece without a size reads the guard.
ssize_t transfer_engine::post(const job& which, const target& peer, lane& from, fragment& piece) {
  constexpr std::size_t word = sizeof(exposures::guard_word);
  const exposure_key key = key_of(which.work);
  iovec here{piece.memory.data(), word};
  fi_rma_iov there{peer.guards.address + key.guard * word, word, peer.guards.key};
  void* local = piece.local;
  const fi_msg_rma message{&here, &local, 1, *peer.to, &there, 1, &piece, 0};
  if (piece.size == 0) return ::fi_readmsg(from.port.use(), &message, FI_COMPLETION);

  std::byte* data = which.work.local.data() + piece.offset;
  here = {which.is_direct ? data : piece.memory.data(), piece.size};
  there = {key.data.address + which.work.offset + piece.offset, piece.size, key.data.key};
  if (which.is_direct) local = which.local ? which.local->local : nullptr;
  if (which.way == direction::get) return ::fi_readmsg(from.port.use(), &message, FI_COMPLETION);
  if (!which.is_direct) std::memcpy(piece.memory.data(), data, piece.size);
  return ::fi_writemsg(from.port.use(), &message, FI_COMPLETION | FI_DELIVERY_COMPLETE);
}

// Completions

void transfer_engine::finish_piece(direction way, fragment& piece, std::int64_t failure) {
  if (const auto peer = targets_.find(piece.peer); peer != targets_.end()) {
    --peer->second.fragments_held[index_of(way)];
    ++peer->second.progress;
  }
  if (const auto which = jobs_.find(piece.transfer); which != jobs_.end()) {
    job& current = which->second;
    --current.in_flight;
    if (current.is_cancelled) {
      if (current.in_flight == 0) end(which, current.failure);
    } else if (current.now == stage::move) {
      on_moved(which, piece, failure);
    } else {
      on_checked(which, piece, failure);
    }
  }
  lane_of(way)->pool.give_back(piece);
}

void transfer_engine::on_checked(job_map::iterator which, const fragment& piece, std::int64_t failure) {
  job& current = which->second;
  if (failure != 0) {
    if (++current.failed_checks == most_failed_checks) return end(which, refusal(failure));
    targets_.at(current.work.peer).paused_until = context_.host.now() + first_pause * (1 << current.failed_checks);
  } else if (byte_reader{piece.memory}.get<exposures::guard_word>() != key_of(current.work).cookie) {
    return end(which, {errc::withdrawn, "the memory has been withdrawn"});
  } else if (current.now == stage::check_after || current.work.local.empty()) {
    return end(which, current.failure);
  } else {
    current.now = stage::move;
  }
  resume(which);
}

void transfer_engine::on_moved(job_map::iterator which, const fragment& piece, std::int64_t failure) {
  job& current = which->second;
  if (failure != 0) {
    current.failure = refusal(failure);
  } else if (current.way == direction::get && !current.is_direct) {
    std::memcpy(current.work.local.data() + piece.offset, piece.memory.data(), piece.size);
  }
  if (current.in_flight != 0 || current.wants_to_post()) return;
  if (current.way == direction::put && current.failure.ok()) return end(which, {});
  current.now = stage::check_after;
  resume(which);
}

void transfer_engine::resume(job_map::iterator which) {
  targets_[which->second.work.peer].ready[index_of(which->second.way)].insert(which->first);
  waiting_.insert(which->second.work.peer);
}

void transfer_engine::unlist(job_map::iterator which) {
  target& peer = targets_.at(which->second.work.peer);
  peer.jobs.erase(which->first);
  peer.ready[index_of(which->second.way)].erase(which->first);
  by_transfer_id_.erase(which->second.work.id);
}

void transfer_engine::end(job_map::iterator which, status outcome) {
  ended_.emplace_back(which->second.work.id, std::move(outcome));
  if (which->second.is_cancelled)
    --lane_of(which->second.way)->cancelled_jobs;
  else
    unlist(which);
  jobs_.erase(which);
}

}  // namespace comm::detail::ofi
