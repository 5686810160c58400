// When the job's log lets a leaver go.
#include <doctest/doctest.h>

#include "libcomm/membership/job_state.hpp"

namespace comm::detail {
namespace {

/// Three members, and one entry for each command.
class logged_job {
public:
  template <class... Parts>
  void order(member_id origin, command_kind kind, const Parts&... parts) {
    byte_writer body;
    (body.put(parts), ...);
    state_.apply({{}, {{origin, state_.serial_of(origin) + 1, kind, body.take()}}});
  }
  void clear(member_id origin, member_id leaver) { order(origin, command_kind::clear, leaver, state_.index()); }
  [[nodiscard]] const job_state& state() const { return state_; }
  [[nodiscard]] bool has(member_id id) const { return state_.members()->find(id) != nullptr; }

private:
  job_state state_{{{.id = 0, .rank = 0}, {.id = 1, .rank = 1}, {.id = 2, .rank = 2}}};
};

TEST_CASE("a leaver goes together with the only member that has not cleared it") {
  logged_job job;
  for (const member_id leaver : {1, 2}) job.order(leaver, command_kind::retire);
  for (const member_id origin : {0, 1}) job.clear(origin, 1);
  for (const member_id origin : {0, 1, 2}) job.clear(origin, 2);
  CHECK_FALSE(job.has(2));
  CHECK_FALSE(job.has(1));
}

TEST_CASE("a new owner takes back a leaver's clears, also one that is given later as of an earlier entry") {
  logged_job job;
  job.order(2, command_kind::retire);
  // An empty name, no store, and an empty layout.
  job.order(0, command_kind::declare, std::uint32_t{0}, std::uint64_t{0}, std::uint32_t{0});
  const std::uint64_t before_move = job.state().index();
  for (const member_id origin : {1, 2}) job.clear(origin, 2);
  const shard_holders now = job.state().shards()->front().holders;
  job.order(now.owner, command_kind::place, shard_move{0, {now.backup, now.owner}});
  for (const member_id origin : {0, 1}) job.clear(origin, 2);
  CHECK(job.has(2));
  job.order(2, command_kind::clear, member_id{2}, before_move);
  CHECK(job.has(2));
  job.clear(2, 2);
  CHECK_FALSE(job.has(2));
}

}  // namespace
}  // namespace comm::detail
