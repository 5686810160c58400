#include "libcomm/collective/execution.hpp"

#include "libcomm/collective/kernels.hpp"
#include "libcomm/memory/buffer_access.hpp"

namespace comm::detail {

std::string name_in_team(const communicator& members, int rank) {
  const int in_job = members.home->job_rank_of(members.peer_of(rank));
  return "rank " + std::to_string(rank) + (in_job == rank ? "" : " (rank " + std::to_string(in_job) + " of the job)");
}

status other_length(const communicator& members, const collective_call& call, int sender, std::size_t size,
                    std::size_t expected) {
  return {errc::mismatch, name_in_team(members, sender) + " sent " + std::to_string(size / call.type.size) +
                              " elements, but " + name_in_team(members, members.rank) + " expects " +
                              std::to_string(expected / call.type.size)};
}

status thrown_by_operation() {
  try {
    throw;
  } catch (const std::exception& problem) {
    return {errc::aborted, std::string{"the operation threw: "} + problem.what()};
  } catch (...) {
    return {errc::aborted, "the operation threw an exception"};
  }
}

void execution::begin(port& owner, const communicator& members, const collective_call& call, std::uint64_t tag,
                      void* poster) {
  owner_ = &owner;
  members_ = &members;
  call_ = &call;
  kernel_ = find_kernel(call.operation, call.type.number);
  poster_ = poster;
  tag_ = tag;
}

void execution::clear() noexcept {
  steps_.clear();
  transfers_.clear();
  next_ = 0;
  stopped_ = false;
  failure_ = {};
}

void execution::advance() {
  const auto all = steps_.steps();
  for (; next_ < all.size() && !stopped_ && failure_.ok(); ++next_) {
    if (poster_ != nullptr && owner_->orphaned()) return check(all[next_], {errc::cancelled, "its actor has ended"}, 0);
    switch (const step& now = all[next_]; now.what) {
      case step::action::send:
      case step::action::receive: start(now); break;
      case step::action::await_receives:
        if (receiving_ != 0) return;
        break;
      case step::action::await_all:
        if (!idle()) return;
        break;
      case step::action::copy: copy_bytes(now.target, now.source, now.size); break;
      case step::action::combine: combine(now); break;
    }
  }
}

void execution::combine(const step& work) {
  const std::size_t count = work.size / call_->type.size;
  if (kernel_ != nullptr) return kernel_(work.target, work.source, work.right, count);
  try {
    call_->combine(work.target, work.source, work.right, count);
  } catch (...) {
    failure_ = thrown_by_operation();
  }
}

void execution::start(const step& transfer) {
  const bool sends = transfer.what == step::action::send;
  request_state& request = *make_request(*members_, sends ? op::send : op::recv, transfer.rank);
  request.context = members_->context + 1;
  request.result.tag = tag_;
  request.result.size = transfer.size;
  request.memory = sends ? for_reading({transfer.source, transfer.size}) : std::span{transfer.target, transfer.size};
  // Lets the matcher see to it that nothing is received into the memory of an actor that has ended.
  if (!sends) request.owner = poster_;
  members_->home->submit(request);
  // Only this thread ends requests. So one that has ended at once needs no callback, and no further turn of the loop.
  if (request.ended.load(std::memory_order_relaxed)) {
    check(transfer, request.result.outcome, request.result.size);
    return delete &request;
  }
  request.detached = true;
  members_->home->pending().add(request);
  request.callback = [owner = owner_, index = transfers_.size()](completion& end) {
    owner->transfer_ended(index, end);
  };
  transfers_.push_back({&transfer, request.make_ticket()});
  ++(sends ? sending_ : receiving_);
}

void execution::on_transferred(std::size_t transfer, const status& outcome, std::size_t size) {
  const step& ended = *std::exchange(transfers_[transfer].what, nullptr);
  --(ended.what == step::action::send ? sending_ : receiving_);
  check(ended, outcome, size);
}

void execution::check(const step& transfer, const status& outcome, std::size_t size) {
  if (!failure_.ok() || (outcome.ok() && size == transfer.size)) return;
  if (!outcome.ok() && outcome.code() != errc::truncated) {
    failure_ = outcome;
    return;
  }
  failure_ = other_length(*members_, *call_, transfer.rank, size, transfer.size);
}

void execution::stop() {
  if (std::exchange(stopped_, true)) return;
  // As a timeout, because a cancel would wait for the peer's answer.
  for (const auto& each : transfers_)
    if (each.what != nullptr) members_->home->interrupt(each.name, errc::timed_out);
}

std::vector<int> execution::awaited() const {
  std::vector<int> ranks;
  for (const auto& each : transfers_)
    if (each.what != nullptr) ranks.push_back(each.what->rank);
  return ranks;
}

std::vector<int> execution::addressed() const {
  std::vector<int> ranks;
  for (const step& taken : steps_.steps().first(next_))
    if (taken.what == step::action::send) ranks.push_back(taken.rank);
  return ranks;
}

}  // namespace comm::detail
