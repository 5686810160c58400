#include "transports/ofi/transfers.hpp"

#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <algorithm>

namespace comm::detail::ofi {
namespace {

constexpr std::size_t largest_piece = std::size_t{256} << 10;
constexpr std::size_t pieces_per_peer = 8;
constexpr std::size_t pieces_in_all = 32;
/// A check can fail because another transfer has just brought the connection down.
constexpr int most_failed_checks = 8;
constexpr duration first_pause = std::chrono::milliseconds{4};

exposure_key key_of(const remote_memory::transfer& work) {
  return std::bit_cast<exposure_key>(work.key);
}

status refusal(std::int64_t failure) {
  return {errc::refused, fabric_failure("reach its memory over the fabric", failure).message()};
}

}  // namespace

bool transfer_engine::job::wants_to_post() const noexcept {
  return now == stage::move ? failure.ok() && posted_bytes < work.local.size() : in_flight == 0;
}

transfer_engine::transfer_engine(fabric& owner, const driver_context& context)
    : fabric_{owner},
      context_{context},
      pool_{owner,
            {fragment_use::transfer, std::min(largest_piece, owner.info().ep_attr->max_msg_size), 2, pieces_per_peer,
             pieces_in_all}} {}

void transfer_engine::open(int peer, destination to, remote_place guards) {
  targets_[peer].to = std::move(to);
  targets_[peer].guards = guards;
}

void transfer_engine::abandon(int peer, const status& reason) {
  const auto found = targets_.find(peer);
  if (found == targets_.end()) return;
  for (const auto& jobs = found->second.jobs; !jobs.empty();) end(jobs_.find(*jobs.begin()), reason);
}

void transfer_engine::forget(int peer, const status& reason) {
  abandon(peer, reason);
  targets_.erase(peer);
  waiting_.erase(peer);
}

void transfer_engine::start(const remote_memory::transfer& work, direction way) {
  if (key_of(work).guard >= exposures::capacity || key_of(work).cookie == 0)
    return reject(work, {errc::protocol_error, "the key to its memory is damaged"});
  const auto added = jobs_.emplace(++last_job_, job{work, way}).first;
  by_transfer_id_.emplace(work.id, added);
  target& peer = targets_[work.peer];
  peer.jobs.insert(added->first);
  resume(added);
  serve(peer);
}

void transfer_engine::give_up(std::uint64_t id) {
  const auto found = by_transfer_id_.find(id);
  if (found == by_transfer_id_.end()) return;
  const auto which = found->second;
  // A write that has been posted may still land, and its end is what a withdrawal waits for.
  if (const job& j = which->second; j.way == direction::get || j.now != stage::move || j.in_flight == 0)
    end(which, {errc::cancelled, "it was given up"});
}

void transfer_engine::reject(const remote_memory::transfer& work, status reason) {
  ended_.emplace_back(work.id, std::move(reason));
}

std::size_t transfer_engine::advance() {
  std::size_t done = 0;
  for (const int peer : waiting_) done += serve(targets_.at(peer));
  std::erase_if(waiting_, [&](int peer) { return targets_.at(peer).ready.empty(); });
  for (auto& [id, outcome] : ended_) context_.events.on_transferred(id, std::move(outcome));
  done += ended_.size();
  ended_.clear();
  return done;
}

std::size_t transfer_engine::serve(target& peer) {
  if (peer.paused_until != time_point{} && context_.host.now() < peer.paused_until) return 0;
  peer.paused_until = {};
  std::size_t posted = 0;
  while (peer.to && !peer.ready.empty()) {
    const auto which = jobs_.find(*peer.ready.begin());
    if (which == jobs_.end() || !which->second.wants_to_post()) {
      peer.ready.erase(peer.ready.begin());
    } else if (post_next(which, peer)) {
      ++posted;
    } else {
      break;
    }
  }
  return posted;
}

bool transfer_engine::post_next(job_map::iterator which, target& peer) {
  fragment* piece = nullptr;
  try {
    piece = pool_.take(peer.fragments_held);
  } catch (const error& failure) {
    end(which, {errc::refused, failure.what()});
    return true;
  }
  if (piece == nullptr) return false;
  job& current = which->second;
  piece->peer = current.work.peer;
  piece->transfer = which->first;
  piece->offset = current.posted_bytes;
  piece->size = current.now == stage::move ? std::min(piece->memory.size(), current.work.local.size() - piece->offset)
                                           : sizeof(exposures::guard_word);
  const ssize_t result = post(current, peer, *piece);
  if (result == -FI_EAGAIN) {
    pool_.give_back(*piece);
    return false;
  }
  piece->to = peer.to;
  ++peer.fragments_held;
  ++current.in_flight;
  if (current.now == stage::move) current.posted_bytes += piece->size;
  if (result != 0) finish_piece(*piece, result);
  return true;
}

ssize_t transfer_engine::post(const job& which, const target& peer, fragment& piece) {
  const exposure_key key = key_of(which.work);
  const bool moves = which.now == stage::move;
  const iovec here{piece.memory.data(), piece.size};
  const fi_rma_iov there =
      moves ? fi_rma_iov{key.data.address + which.work.offset + piece.offset, piece.size, key.data.key}
            : fi_rma_iov{peer.guards.address + key.guard * piece.size, piece.size, peer.guards.key};
  const fi_msg_rma message{&here, &piece.local, 1, *peer.to, &there, 1, &piece, 0};
  if (!moves || which.way == direction::get) return ::fi_readmsg(fabric_.use(lane::memory), &message, FI_COMPLETION);
  std::memcpy(piece.memory.data(), which.work.local.data() + piece.offset, piece.size);
  return ::fi_writemsg(fabric_.use(lane::memory), &message, FI_COMPLETION | FI_DELIVERY_COMPLETE);
}

void transfer_engine::on_completion(fragment& used, const queue_entry& result) {
  finish_piece(used, result.failure);
}

void transfer_engine::finish_piece(fragment& piece, std::int64_t failure) {
  if (const auto peer = targets_.find(piece.peer); peer != targets_.end()) --peer->second.fragments_held;
  if (const auto which = jobs_.find(piece.transfer); which != jobs_.end()) {
    --which->second.in_flight;
    if (which->second.now == stage::move) {
      on_moved(which, piece, failure);
    } else {
      on_checked(which, piece, failure);
    }
  }
  pool_.give_back(piece);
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
  } else if (current.way == direction::get) {
    std::memcpy(current.work.local.data() + piece.offset, piece.memory.data(), piece.size);
  }
  if (current.in_flight != 0 || current.wants_to_post()) return;
  if (current.way == direction::put && current.failure.ok()) return end(which, {});
  current.now = stage::check_after;
  resume(which);
}

void transfer_engine::resume(job_map::iterator which) {
  targets_[which->second.work.peer].ready.insert(which->first);
  waiting_.insert(which->second.work.peer);
}

void transfer_engine::end(job_map::iterator which, status outcome) {
  const remote_memory::transfer& work = which->second.work;
  ended_.emplace_back(work.id, std::move(outcome));
  by_transfer_id_.erase(work.id);
  target& peer = targets_.at(work.peer);
  peer.jobs.erase(which->first);
  peer.ready.erase(which->first);
  jobs_.erase(which);
}

}  // namespace comm::detail::ofi
