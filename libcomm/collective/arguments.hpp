// What a rank can check of a collective by itself, and what ranks compare.
#pragma once

#include <comm/detail/collective_call.hpp>
#include <comm/status.hpp>

namespace comm::detail {

/// Fails if the root, the counts and the lengths do not fit each other and the team.
status check_arguments(const collective_call& call, int rank, int size);

/// The tag of a call's messages: a hash of its place in the team's sequence and of all that ranks must agree on. So a
/// rank never takes data from a call that differs from its own.
std::uint64_t tag_of(const collective_call& call, std::uint64_t sequence) noexcept;

std::string_view name_of(collective kind);

/// What ranks must agree on, for people: "reduce of 4 float64 with sum, root 2".
std::string describe(const collective_call& call);

}  // namespace comm::detail
