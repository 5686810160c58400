// The messages between the membership actor and the rank that owns it.
#pragma once

#include <comm/team.hpp>

#include "actors/membership/membership_protocol.hpp"
#include "actors/runtime/loop_dispatcher.hpp"
#include "libcomm/driver.hpp"

namespace comm::detail {

// To the supervisor

namespace msg {

/// The rank dies to the others at once, and tells its actors to exit.
struct fail_rank {
  status reason;
};

/// Whether the launcher is starting a process for a rank that the view lacks. It comes ahead of that view.
struct successors_awaited {
  bool are_awaited;
};

}  // namespace msg

using rank_reports = protocol_of<msg::fail_rank, msg::successors_awaited, msg::rank_left>;

/// What `regroup` or `agree` has found.
struct gathering_outcome {
  /// Only for `regroup`.
  team made;
  bool flag = true;
  /// For each rank of the old team, its place among those who took part, or -1.
  std::vector<int> places;
  /// For each of those, its rank in the job.
  std::vector<int> job_ranks;
};

// To the membership actor

namespace msg {

/// The founders are the worker's first peers already.
struct found_job {
  job_state first;
  /// May be null.
  std::unique_ptr<join_gate> gate;
  recipient<rank_reports> supervisor;
};

/// Asks the contacts, one after the other, to let this rank in.
struct join_job {
  bytes record;
  std::vector<worker_address> contacts;
  std::unique_ptr<join_gate> gate;
  recipient<rank_reports> supervisor;
};

struct begin_gathering : with_request {
  gathering_key::purpose what{};
  std::shared_ptr<const communicator> members;
  bool flag = true;
  std::uint32_t least = 0;
  std::optional<duration> deadline;
  std::shared_ptr<gathering_outcome> outcome;
};

struct leave_job {};

/// The rank is ending, and votes no more.
struct quit_membership {
  /// If it has failed: the reason with which all its links are closed, once it has told its neighbours.
  status failure{};
};

// From its own helpers

struct probe_made {
  member_id subject;
  std::shared_ptr<death_probe> probe;
};

/// The followers have dropped the hold of that entry.
struct entry_released {
  std::uint64_t index;
};

/// From the actor itself, once for all the votes that a poll has brought.
struct advance_log {};

}  // namespace msg

using rank_orders = protocol_of<msg::found_job, msg::join_job, msg::begin_gathering, msg::leave_job,
                                msg::quit_membership, msg::probe_made, msg::entry_released, msg::advance_log>;

}  // namespace comm::detail
