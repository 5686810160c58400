#include "tests/net/tcp_mocks.hpp"

#include <doctest/doctest.h>
#include <poll.h>

namespace comm::test {
namespace {

bool is_ready(const descriptor& socket, short events) {
  pollfd entry{socket.get(), events, 0};
  return ::poll(&entry, 1, 0) == 1;
}

}  // namespace

tcp::listen_addresses contact_of(const node& owner) {
  return tcp::listen_addresses::decode(owner.address().parts.front().data).value_or(tcp::listen_addresses{});
}

bytes take_input(const descriptor& socket) {
  bytes all;
  std::array<std::byte, 4096> block{};
  for (ssize_t size = 0; (size = ::recv(socket.get(), block.data(), block.size(), 0)) > 0;)
    all.insert(all.end(), block.begin(), block.begin() + size);
  return all;
}

std::shared_ptr<tls::session> shake_hands_as(worker_id id, node& callee, const descriptor& socket) {
  byte_writer request;
  request.put(tcp::link_request{contact_of(callee).process});
  tls::handshake exchange{socket.get(), tls::caller_terms{.key = callee.self().job_key,
                                                          .name = {id},
                                                          .encryption = tested_settings().encryption,
                                                          .request = request.take()}};
  run_until({&callee}, [&] { return exchange.advance() >= tls::handshake::stage::complete; });
  exchange.failure().check();
  REQUIRE(byte_reader{exchange.message()}.get<tcp::link_reply>() == tcp::link_reply::accepted);
  return exchange.tls();
}

mock_caller::mock_caller(node& callee) : socket{tcp::start_connecting(contact_of(callee).loopback)} {
  run_until({&callee}, [&] { return is_ready(socket, POLLIN); });
  take_input(socket);
}

void mock_caller::say(bytes_view data) const {
  REQUIRE(tcp::send_whole(socket.get(), data));
}

bool mock_caller::is_dropped() const {
  return is_ready(socket, POLLRDHUP);
}

mock_listener::mock_listener(const node& model)
    : socket{tcp::listen_on(contact_of(model).loopback.address)}, address{model.address()} {
  tcp::listen_addresses where = contact_of(model);
  where.loopback = tcp::local_end(socket.get());
  address.parts.front().data = where.encode();
  address.id += 2;
}

descriptor mock_listener::accept(node& dialler) const {
  run_until({&dialler}, [&] { return is_ready(socket, POLLIN); });
  return descriptor{::accept4(socket.get(), nullptr, nullptr, SOCK_NONBLOCK)};
}

}  // namespace comm::test
