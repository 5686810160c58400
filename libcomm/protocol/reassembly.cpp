#include "libcomm/protocol/reassembly.hpp"

#include "libcomm/protocol/frames.hpp"

namespace comm::detail {

std::optional<bytes> reassembly::add(bytes_view fragment, std::size_t limit) {
  byte_reader in{fragment};
  const auto size = read_head<fragment_head>(in).size;
  if (size > limit) malformed("a frame of " + std::to_string(size) + " bytes; the limit is " + std::to_string(limit));
  if (in.rest().empty() || frame_.size() + in.rest().size() > size) malformed("a fragment that fits no frame");
  frame_.reserve(size);
  frame_.insert(frame_.end(), in.rest().begin(), in.rest().end());
  if (frame_.size() < size) return std::nullopt;
  return std::exchange(frame_, {});
}

}  // namespace comm::detail
