#pragma once

#include <optional>

#include <comm/detail/bytes.hpp>

namespace comm::detail {

/// Puts the fragments of a frame together again.
class reassembly {
public:
  /// Gives the frame with its last piece.
  std::optional<bytes> add(bytes_view fragment, std::size_t limit);

private:
  bytes frame_;
};

}  // namespace comm::detail
