#pragma once

namespace comm::detail {

/// Whether connecting all pairs of a job could take over half of this process's soft limit on descriptors.
bool may_lack_descriptors(int ranks, int local_ranks);

/// Raises the soft limit to what suits a job of that size, as far as the hard limit allows.
void raise_descriptor_limit(int ranks);

}  // namespace comm::detail
