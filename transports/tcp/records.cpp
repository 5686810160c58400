#include "transports/tcp/records.hpp"

#include "transports/tcp/socket.hpp"

namespace comm::detail::tcp {

void record_writer::write(std::initializer_list<bytes_view> pieces) {
  COMM_ASSERT(is_empty());
  pool_.fill(sealed_);
  for (const bytes_view piece : pieces) {
    if (piece.empty() || failure_ != 0) continue;
    const std::size_t size = tls_.seal({}, piece, std::span<std::byte>{*sealed_.memory}.subspan(sealed_.end));
    if (size == 0) failure_ = EIO;
    sealed_.end += size;
  }
  flush();
}

void record_writer::flush() {
  if (!is_empty() && failure_ == 0) {
    const auto taken = ::send(socket_, sealed_.at(sealed_.begin), sealed_.size(), MSG_NOSIGNAL);
    if (taken < 0 && !would_block(errno)) failure_ = errno;
    if (taken > 0) sealed_.begin += static_cast<std::size_t>(taken);
  }
  if (is_empty() || failure_ != 0) pool_.take_back(sealed_);
}

void record_writer::send_alert() {
  if (const bytes alert = tls_.take_output(); !alert.empty() && is_empty()) send_whole(socket_, alert);
}

}  // namespace comm::detail::tcp
