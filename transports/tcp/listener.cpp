#include "transports/tcp/listener.hpp"

namespace comm::detail::tcp {
namespace {

ip_address known_address(const std::string& text) {
  return ip_address::parse(text).value_or(ip_address{});
}

/// Adds their addresses to `where`.
std::vector<descriptor> open_sockets(const driver_context& context, const interfaces& local, listen_addresses& where) {
  std::vector<descriptor> sockets;
  const auto keep = [&](descriptor socket) {
    if (!socket) system_failure("listen for TCP connections").check();
    return local_end(sockets.emplace_back(std::move(socket)).get());
  };
  const auto open_either = [&](const char* preferred, const char* other) {
    descriptor socket = listen_on(known_address(preferred));
    return keep(socket ? std::move(socket) : listen_on(known_address(other)));
  };
  if (context.single_host || local.restricted()) {
    where.loopback = open_either("127.0.0.1", "::1");
    for (const auto& address : local.offered()) where.places.push_back(keep(listen_on(address)));
    return sockets;
  }
  const ip_port any = open_either("::", "0.0.0.0");
  where.loopback = {known_address("127.0.0.1"), any.port};
  for (const auto& address : local.offered())
    if (address.is_v4() || !any.address.is_v4()) where.places.push_back({address, any.port});
  return sockets;
}

tls::acceptor::options options_for(const driver_context& context) {
  const identity& self = context.self;
  return {.terms = {.kind = tls::service::link,
                    .id = self.id,
                    .keys = {self.key_to_accept(key_kind::job), self.key_to_accept(key_kind::guest)},
                    .encryption = context.config.encryption},
          .timeout = context.config.silence_timeout,
          .on_wrong_key = [&log = context.log] { log.info("tcp: dropped a caller that has another key"); },
          .on_shortage = [&log = context.log](const status& why) { log.warning(why.message()); }};
}

}  // namespace

listener::listener(const driver_context& context, const interfaces& local)
    : host_{context.host}, where_{process_name::of(context.self)}, acceptor_{open_sockets(context, local, where_)} {
  acceptor_.start(options_for(context));
  host_.watch(acceptor_.fd(), EPOLLIN);
}

}  // namespace comm::detail::tcp
