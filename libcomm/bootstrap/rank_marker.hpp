// Tells a rank from its children, which inherit its variables, under launchers that cannot do so themselves.
#pragma once

namespace comm::detail {

/// Marks this process, for its life, as the rank that its variables describe.
void mark_as_rank();

/// Whether an ancestor has made that mark with the same variables.
bool descends_from_rank();

}  // namespace comm::detail
