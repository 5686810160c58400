// Checks a collective's arguments locally, and hashes those that all ranks must agree on.
#pragma once

#include <comm/detail/collective_call.hpp>
#include <comm/status.hpp>

namespace comm::detail {

/// Fails if the root, the counts and the lengths do not fit each other and the team.
status check_arguments(const collective_call& call, int rank, int size);

/// The tag of a call's messages: a hash of its sequence number in the team and of the arguments that ranks must agree
/// on. A rank therefore never receives data from a mismatched call.
std::uint64_t tag_of(const collective_call& call, std::uint64_t sequence) noexcept;

std::string_view name_of(collective kind);

/// Describes the call for error messages: "reduce of 4 float64 with sum, root 2".
std::string describe(const collective_call& call);

}  // namespace comm::detail
