#include "transports/tcp/records.hpp"

#include <algorithm>

#include "transports/tcp/socket.hpp"

namespace comm::detail::tcp {
namespace {

/// This much is encrypted between two writes. The peer decrypts it while the next is made; less costs more system
/// calls.
constexpr std::size_t batch_size = 32 * tls::session::record_size;

}  // namespace

void record_writer::write(std::initializer_list<bytes_view> pieces) {
  COMM_ASSERT(is_empty());
  pool_.fill(sealed_);
  bool has_room = true;
  for (bytes_view rest : pieces) {
    while (!rest.empty() && failure_ == 0) {
      if (has_room && sealed_.size() >= batch_size) has_room = send();
      const bytes_view batch = rest.first(std::min(rest.size(), batch_size));
      rest = rest.subspan(batch.size());
      const std::size_t size = tls_.seal({}, batch, std::span<std::byte>{*sealed_.memory}.subspan(sealed_.end));
      if (size == 0) failure_ = EIO;
      sealed_.end += size;
    }
  }
  flush();
}

void record_writer::flush() {
  if (!is_empty() && failure_ == 0) send();
  if (is_empty() || failure_ != 0) pool_.take_back(sealed_);
}

bool record_writer::send() {
  const auto taken = ::send(socket_, sealed_.at(sealed_.begin), sealed_.size(), MSG_NOSIGNAL);
  if (taken < 0 && !would_block(errno)) failure_ = errno;
  if (taken > 0) sealed_.begin += static_cast<std::size_t>(taken);
  if (!is_empty()) return false;
  sealed_.begin = sealed_.end = 0;
  return true;
}

void record_writer::send_alert() {
  if (const bytes alert = tls_.take_output(); !alert.empty() && is_empty()) send_whole(socket_, alert);
}

}  // namespace comm::detail::tcp
