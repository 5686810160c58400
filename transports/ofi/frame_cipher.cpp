#include "transports/ofi/frame_cipher.hpp"

namespace comm::detail::ofi {
namespace {

constexpr std::string_view context = "libcomm ofi frames";

void take_flight(tls::session& end, bytes_view flight) {
  std::array<std::byte, 1> data{};
  if (end.open(flight, data) != 0) throw error{errc::protocol_error, "it sent data within its handshake"};
  end.failure().check();
}

}  // namespace

frame_cipher::frame_cipher(const secret_key& inbound_key, const secret_key& outbound_key)
    : inbound_{tls::session::server({inbound_key}, bytes_of_text(context))},
      outbound_{tls::session::client(outbound_key, bytes_of_text(context))} {}

bytes frame_cipher::on_client_hello(bytes_view flight) {
  take_flight(inbound_, flight);
  return inbound_.take_output();
}

void frame_cipher::on_server_hello(bytes_view flight) {
  take_flight(outbound_, flight);
  if (!outbound_.is_established()) throw error{errc::protocol_error, "its handshake is incomplete"};
}

std::size_t frame_cipher::seal(bytes_view head, bytes_view body, std::span<std::byte> room, bytes& scratch) {
  // TLS does not protect where a fragment ends, so the frame's length goes inside.
  const auto length = static_cast<std::uint16_t>(head.size() + body.size());
  copy_bytes(scratch.data(), bytes_of(length).data(), sizeof length);
  copy_bytes(scratch.data() + sizeof length, head.data(), head.size());
  const std::size_t size = outbound_.seal(std::span{scratch}.first(sizeof length + head.size()), body, room);
  if (size == 0) outbound_.failure().check();
  return size;
}

bytes_view frame_cipher::open(bytes_view sealed, std::span<std::byte> room) {
  byte_reader plain{room.first(inbound_.open(sealed, room))};
  inbound_.failure().check();
  if (plain.get<std::uint16_t>() != plain.rest().size() || !plain.ok() || !sealed.empty())
    throw error{errc::protocol_error, "its data was changed on the way (a frame has another length)"};
  return plain.rest();
}

}  // namespace comm::detail::ofi
