// Secrets on their way over a link that others can read.
#pragma once

#include <optional>

#include "libcomm/key.hpp"

namespace comm::detail {

/// Only holders of `key` can read the result, or make one that opens.
bytes seal(const secret_key& key, bytes_view secret);
/// Nothing if it was sealed under another key, or has been changed.
std::optional<bytes> unseal(const secret_key& key, bytes_view sealed);

}  // namespace comm::detail
