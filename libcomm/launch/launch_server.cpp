#include "libcomm/launch/launch_server.hpp"

#include <sys/socket.h>

#include <algorithm>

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

launch_server::launch_server(event_loop& loop, const launch_plan& plan, int size, callbacks handlers)
    : loop_{loop},
      callbacks_{std::move(handlers)},
      uri_{.listener_id = random_value<std::uint64_t>(), .token = random_value<secret_key>()},
      listener_{listen_for_ranks(uri_.listener_id)},
      shared_socket_{checked_descriptor(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), "make a socket")},
      welcome_{
          size, usable_cpus(), random_value<secret_key>(), pid_namespace_id(), ::getpid(), plan.restarts > 0 ? 1 : 0,
          0},
      slots_(size),
      records_(size) {
  uri_.socket = shared_socket_.get();
  uri_.socket_inode = inode_of_descriptor(shared_socket_.get());
  loop_.descriptors.watch(listener_.get(), EPOLLIN, *this);
}

std::string launch_server::uri_for(int rank) const {
  auto uri = uri_;
  uri.rank = rank;
  uri.restarts = slots_[rank].restarts;
  return uri.encode();
}

void launch_server::drain(int rank) {
  auto& connections = slots_[rank].connections;
  for (auto next = connections.begin(); next != connections.end();) serve(*next++);
}

void launch_server::rank_ended(int rank, const std::string& how) {
  end_exchanges(rank, how);
  if (welcome_.restarts_ranks == 0) return;
  // A child that the rank has forked may keep its channel open.
  for (auto& client : slots_[rank].connections) client.reached = stage::out;
  std::erase_if(held_, [&](const connection* client) { return client->rank == rank; });
  welcome_held();
  gone_.push_back(rank);
  for (auto& slot : slots_)
    for (auto& client : slot.connections)
      if (client.has_view && client.reached == stage::member)
        send(client, channel_topic::rank_gone, bytes_of(gone_.back()));
}

void launch_server::rank_left(int rank, const std::string& how) {
  if (!callbacks_.may_restart()) end_exchanges(rank, how);
}

void launch_server::rank_restarts(int rank) {
  auto& slot = slots_[rank];
  while (!slot.connections.empty()) forget(slot.connections.front());
  slot = {.restarts = slot.restarts + 1};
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
  auto& slot = slots_[request->rank];
  const int pid = peer_pid(request->socket);
  channel link{std::move(request->socket), max_record_size};
  if (request->restarts != slot.restarts) {
    const auto text = name_ranks({request->rank}) + " has been restarted, and this process is of an earlier run";
    return link.send(channel_topic::failure, encode_failure({errc::refused, text}));
  }
  const bool admitted = callbacks_.admit(request->rank, pid);
  if (!admitted && slot.ever_joined) return link.send(channel_topic::outsider);
  if (!admitted) {
    const auto text = "the wrapper of " + name_ranks({request->rank}) + " has ended: it must wait for its program";
    return link.send(channel_topic::failure, encode_failure({errc::refused, text}));
  }
  slot.ever_joined = true;
  slot.has_finished = false;
  auto& client = slot.connections.emplace_back(connection{request->rank, std::move(link)});
  watch(client);
  welcome(client);
}

bool launch_server::seeks_job(int rank) const {
  return slots_[rank].restarts > 0 && slots_[rank].last_job != job_.number;
}

bool launch_server::job_has(stage wanted) const {
  return std::ranges::any_of(connection_of_fd_, [&](const auto& entry) {
    return entry.second->job == job_.number && entry.second->reached == wanted;
  });
}

void launch_server::welcome(connection& client) {
  auto terms = welcome_;
  if (seeks_job(client.rank) && job_has(stage::member)) {
    terms.job_key = job_.key;
    terms.joins_late = 1;
    client.reached = stage::applying;
    client.job = job_.number;
  } else if (seeks_job(client.rank) && job_has(stage::applying)) {
    // The last member may have let that applicant in, which would keep the job alive.
    return held_.push_back(&client);
  } else {
    client.reached = stage::founding;
    expect_goodbye(client);
  }
  send(client, channel_topic::welcome, bytes_of(terms));
}

void launch_server::welcome_held() {
  for (connection* client : std::exchange(held_, {})) welcome(*client);
}

void launch_server::expect_goodbye(connection& client) {
  client.must_say_goodbye = true;
  ++slots_[client.rank].goodbyes_owed;
}

void launch_server::send(connection& client, channel_topic kind, bytes_view body) {
  client.link.send(kind, body);
  if (client.link.has_unsent()) watch(client);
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
  // The order of the ranks' news tells which failure came first. Level-triggered, a channel would keep its old place.
  const std::uint32_t events = EPOLLET | EPOLLIN;
  loop_.descriptors.watch(client.link.fd(), client.link.has_unsent() ? events | EPOLLOUT : events, *this);
}

void launch_server::serve(connection& client) {
  // Read first, so that what an answer causes, such as the rank's exit, waits behind the other ranks' earlier news.
  std::vector<start_message> messages;
  while (auto message = client.link.receive()) messages.push_back(std::move(*message));
  for (auto& message : messages)
    if (!handle(client, std::move(message))) return disconnect(client);
  if (client.link.closed()) disconnect(client);
}

/// False if the message violates the protocol, and the connection must close.
bool launch_server::handle(connection& client, start_message message) {
  if (client.reached == stage::held) return false;
  switch (message.kind) {
    case channel_topic::record:
      if (client.exchanged || slots_[client.rank].waiting != nullptr) return false;
      if (client.reached == stage::applying)
        take_late_record(client, std::move(message.body));
      else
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
      if (!std::exchange(client.said_goodbye, true) && client.must_say_goodbye) --slots_[client.rank].goodbyes_owed;
      slots_[client.rank].identity.reset();
      slots_[client.rank].has_finished = true;
      callbacks_.left(client.rank);
      [[fallthrough]];
    case channel_topic::gate_closed:
      client.reached = stage::out;
      welcome_held();
      return true;
    case channel_topic::member: on_first_view(client); return true;
    case channel_topic::put_out: on_put_out(byte_reader{message.body}.get<put_out_request>()); return true;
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
  job_ = {job_.number + 1, std::exchange(welcome_.job_key, random_value<secret_key>()), records_};
  const bytes table = encode_table(records_);
  for (auto& slot : slots_) {
    connection& founder = *slot.waiting;
    founder.reached = stage::member;
    founder.job = slot.last_job = job_.number;
    slot.identity = fingerprint_of(records_[founder.rank]);
    answer(founder, channel_topic::table, table);
  }
}

void launch_server::take_late_record(connection& client, bytes record) {
  slots_[client.rank].identity = fingerprint_of(record);
  job_.records[client.rank] = std::move(record);
  client.exchanged = true;
  send(client, channel_topic::table, encode_table(job_.records));
}

void launch_server::on_first_view(connection& client) {
  if (std::exchange(client.has_view, true)) return;
  if (client.reached == stage::applying) {
    client.reached = stage::member;
    slots_[client.rank].last_job = client.job;
    expect_goodbye(client);
    welcome_held();
  }
  for (const std::int32_t rank : gone_) send(client, channel_topic::rank_gone, bytes_of(rank));
}

void launch_server::on_put_out(const put_out_request& request) {
  if (request.rank < 0 || request.rank >= welcome_.size) return;
  auto& identity = slots_[request.rank].identity;
  if (identity != request.record_fingerprint) return;
  identity.reset();
  callbacks_.put_out(static_cast<int>(request.rank));
}

void launch_server::disconnect(connection& client) {
  const int rank = client.rank;
  const bool clean = !client.must_say_goodbye || (client.exchanged && client.said_goodbye);
  if (!client.must_say_goodbye) slots_[rank].identity.reset();
  forget(client);
  if (clean) return;
  callbacks_.left(rank);
  rank_left(rank, "left");
}

void launch_server::forget(connection& client) {
  auto& slot = slots_[client.rank];
  if (slot.waiting == &client) {
    slot.waiting = nullptr;
    --waiting_;
  }
  std::erase(held_, &client);
  loop_.descriptors.unwatch(client.link.fd());
  connection_of_fd_.erase(client.link.fd());
  slot.connections.remove_if([&](const connection& other) { return &other == &client; });
  welcome_held();
}

void launch_server::end_exchanges(int rank, const std::string& how) {
  if (!exchange_error_.ok()) return;
  first_end_ = name_ranks({rank}) + " " + how;
  fail_exchange({rank}, {errc::peer_lost, first_end_ + " before the job had started"});
}

void launch_server::fail_exchange(std::vector<int> culprits, status why) {
  if (!exchange_error_.ok()) return;
  exchange_error_ = std::move(why);
  culprits_ = std::move(culprits);
  if (waiting_ != 0) refuse_waiting();
}

void launch_server::refuse_waiting() {
  for (auto& slot : slots_) {
    if (slot.waiting == nullptr) continue;
    const int rank = slot.waiting->rank;
    status why = exchange_error_;
    // A rank that ended with the last job is not to blame for a restart that comes too late.
    if (seeks_job(rank) && !first_end_.empty())
      why = {errc::peer_lost,
             name_ranks({rank}) + " was restarted, but its job has ended, and a new one cannot start: " + first_end_};
    else if (!culprits_.empty())
      callbacks_.start_failed(std::exchange(culprits_, {}), exchange_error_);
    slot.refused = true;
    answer(*slot.waiting, channel_topic::failure, encode_failure(why));
  }
}

void launch_server::answer(connection& client, channel_topic kind, bytes_view body) {
  slots_[client.rank].waiting = nullptr;
  --waiting_;
  client.exchanged = true;
  send(client, kind, body);
}

}  // namespace comm::detail::launcher
