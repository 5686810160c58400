// Distinguishes a rank from its children, which inherit its variables, under launchers that cannot do so.
#pragma once

namespace comm::detail {

/// Marks this process, until it exits, as the rank that its variables describe.
void mark_as_rank();

/// Whether an ancestor process is marked as the same rank.
bool descends_from_rank();

}  // namespace comm::detail
