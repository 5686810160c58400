#include "transports/tcp/handshake.hpp"

#include "libcomm/os/host.hpp"

namespace comm::detail::tcp {

process_name process_name::of(const identity& self) {
  return {self.host, pid_namespace_id(), ::getpid()};
}

bytes listen_addresses::encode() const {
  byte_writer out;
  out.put(process);
  out.put(loopback);
  for (const auto& place : places) out.put(place);
  return out.take();
}

std::optional<listen_addresses> listen_addresses::decode(bytes_view data) {
  byte_reader in{data};
  listen_addresses result{in.get<process_name>(), in.get<ip_port>()};
  while (!in.rest().empty()) result.places.push_back(in.get<ip_port>());
  if (!in.ok()) return std::nullopt;
  return result;
}

}  // namespace comm::detail::tcp
