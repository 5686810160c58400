#include "libcomm/launch/launch_server.hpp"

#include <sys/socket.h>

#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/os/host.hpp"

namespace comm::detail::launcher {
namespace {

/// The process that made the socket pair, as this PID namespace numbers it.
int peer_pid(const descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer.pid;
}

}  // namespace

launch_server::launch_server(event_loop& loop, int size, callbacks handlers)
    : loop_{loop},
      callbacks_{std::move(handlers)},
      uri_{.listener_id = random_value<std::uint64_t>(), .token = random_value<secret_key>()},
      listener_{listen_for_ranks(uri_.listener_id)},
      shared_socket_{checked_descriptor(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), "make a socket")},
      welcome_{size, usable_cpus(), random_value<secret_key>(), pid_namespace_id(), ::getpid()},
      slots_(size),
      records_(size) {
  uri_.socket = shared_socket_.get();
  uri_.socket_inode = inode_of_descriptor(shared_socket_.get());
  loop_.descriptors.watch(listener_.get(), EPOLLIN, *this);
}

std::string launch_server::uri_for(int rank) const {
  auto uri = uri_;
  uri.rank = rank;
  return uri.encode();
}

void launch_server::drain(int rank) {
  auto& connections = slots_[rank].connections;
  for (auto next = connections.begin(); next != connections.end();) serve(*next++);
}

void launch_server::rank_ended(int rank, const std::string& how) {
  fail_exchange({rank}, {errc::peer_lost, name_ranks({rank}) + " " + how + " before the job had started"});
}

void launch_server::on_ready(int fd, std::uint32_t events) {
  if (fd == listener_.get()) return on_connect_request();
  connection& client = *connection_of_fd_.at(fd);
  client.link.flush();
  if ((events & EPOLLOUT) != 0 && !client.link.has_unsent()) watch(client);
  serve(client);
}

void launch_server::on_connect_request() {
  auto request = accept_rank(listener_.get(), uri_.token);
  if (!request || request->rank < 0 || request->rank >= welcome_.size) return;
  if (request->report != 0) return on_report(std::move(*request));
  const bool admitted = callbacks_.admit(request->rank, peer_pid(request->socket));
  channel link{std::move(request->socket), max_record_size};
  auto& slot = slots_[request->rank];
  if (!admitted && slot.ever_joined) return link.send(channel_topic::outsider);
  if (!admitted) {
    const auto text = "the wrapper of " + name_ranks({request->rank}) + " has ended: it must wait for its program";
    return link.send(channel_topic::failure, encode_failure({errc::refused, text}));
  }
  link.send(channel_topic::welcome, bytes_of(welcome_));
  slot.ever_joined = true;
  ++slot.goodbyes_owed;
  watch(slot.connections.emplace_back(connection{request->rank, std::move(link)}));
}

void launch_server::on_report(rank_connection request) {
  auto& count = reports_[request.report];
  if (++count.by_rank[request.rank] > count.printed)
    ++count.printed;
  else
    channel{std::move(request.socket), 0}.send(channel_topic::duplicate);
}

void launch_server::watch(connection& client) {
  connection_of_fd_[client.link.fd()] = &client;
  loop_.descriptors.watch(client.link.fd(), client.link.has_unsent() ? EPOLLIN | EPOLLOUT : EPOLLIN, *this);
}

void launch_server::serve(connection& client) {
  while (auto message = client.link.receive())
    if (!handle(client, std::move(*message))) return disconnect(client);
  if (client.link.closed()) disconnect(client);
}

/// False if the message violates the protocol, and the connection must close.
bool launch_server::handle(connection& client, start_message message) {
  switch (message.kind) {
    case channel_topic::record:
      if (client.exchanged || slots_[client.rank].waiting != nullptr) return false;
      take_record(client, std::move(message.body));
      return true;
    case channel_topic::overdue: {
      if (slots_[client.rank].waiting != &client) return true;  // The reply was already sent.
      std::vector<int> missing;
      for (int rank = 0; rank < welcome_.size; ++rank)
        if (slots_[rank].waiting == nullptr) missing.push_back(rank);
      fail_exchange(missing, {errc::timed_out, late_ranks_text(missing, text_of(message.body))});
      return true;
    }
    case channel_topic::exiting: callbacks_.exiting(client.rank); return true;
    case channel_topic::goodbye:
      if (!std::exchange(client.said_goodbye, true)) --slots_[client.rank].goodbyes_owed;
      callbacks_.left(client.rank);
      return true;
    case channel_topic::abort:
      callbacks_.aborted(client.rank, byte_reader{message.body}.get<abort_notice>());
      return true;
    default: return false;
  }
}

void launch_server::take_record(connection& client, bytes record) {
  slots_[client.rank].waiting = &client;
  records_[client.rank] = std::move(record);
  ++waiting_;
  if (!exchange_error_.ok()) return refuse_waiting();
  if (waiting_ < slots_.size()) return;
  answer_waiting(channel_topic::table, encode_table(records_));
  welcome_.job_key = random_value<secret_key>();
}

void launch_server::disconnect(connection& client) {
  const int rank = client.rank;
  const bool clean = client.exchanged && client.said_goodbye;
  auto& slot = slots_[rank];
  if (slot.waiting == &client) {
    slot.waiting = nullptr;
    --waiting_;
  }
  loop_.descriptors.unwatch(client.link.fd());
  connection_of_fd_.erase(client.link.fd());
  slot.connections.remove_if([&](const connection& other) { return &other == &client; });
  if (clean) return;
  callbacks_.left(rank);
  rank_ended(rank, "left");
}

void launch_server::fail_exchange(std::vector<int> culprits, status why) {
  if (!exchange_error_.ok()) return;
  exchange_error_ = std::move(why);
  culprits_ = std::move(culprits);
  if (waiting_ != 0) refuse_waiting();
}

void launch_server::refuse_waiting() {
  if (!culprits_.empty()) callbacks_.start_failed(std::exchange(culprits_, {}), exchange_error_);
  answer_waiting(channel_topic::failure, encode_failure(exchange_error_));
}

void launch_server::answer_waiting(channel_topic kind, bytes_view body) {
  for (auto& slot : slots_) {
    connection* client = std::exchange(slot.waiting, nullptr);
    if (client == nullptr) continue;
    client->exchanged = true;
    client->link.send(kind, body);
    if (client->link.has_unsent()) watch(*client);
  }
  waiting_ = 0;
}

}  // namespace comm::detail::launcher
