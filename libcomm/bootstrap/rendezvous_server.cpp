// The rendezvous server, which rank 0 runs.
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <list>

#include "libcomm/address.hpp"
#include "libcomm/bootstrap/allgather_bootstrap.hpp"
#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/bootstrap/rendezvous.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

/// Unauthenticated connections allowed beyond the number of missing ranks. Past that the oldest is dropped. A rank that
/// is dropped retries.
constexpr std::size_t spare_connections = 64;

class rendezvous_server final : public allgather_bootstrap {
public:
  explicit rendezvous_server(rendezvous_config config) : config_{std::move(config)}, slots_(config_.size) {
    if (config_.size > 1) listeners_ = config_.address.listen();
    exchange_rank_info("rendezvous", 0, config_.size, config_.key);
  }

private:
  /// A connection that has not proved the key.
  struct pending_connection {
    channel link;
    rendezvous_challenge challenge;
  };

  struct rank_slot {
    std::optional<channel> link;
    std::optional<bytes> record;
  };

  std::vector<bytes> allgather(bytes_view record) override {
    slots_[0].record.emplace(record.begin(), record.end());
    const auto end = deadline_in(config_.limit);
    while (!missing_ranks().empty()) {
      if (milliseconds_until(end) == 0) time_out(format_duration(config_.limit));
      serve(end);
    }
    // Stop listening before sending the table, so that no rank of the next run connects to this server.
    listeners_.clear();
    pending_.clear();
    std::vector<bytes> records;
    for (auto& slot : slots_) records.push_back(*std::exchange(slot.record, std::nullopt));
    broadcast(channel_topic::table, encode_table(records), deadline_in(config_.limit));
    return records;
  }

  void disconnect() override {
    // Read pending input first. Closing with unread input resets the connection, and loses unsent output.
    for (auto& slot : slots_)
      if (slot.link) slot.link->receive();
    slots_.clear();
  }

  [[nodiscard]] std::vector<int> missing_ranks() const {
    std::vector<int> missing;
    for (int rank = 0; rank < config_.size; ++rank)
      if (!slots_[rank].record) missing.push_back(rank);
    return missing;
  }

  void serve(deadline end) {
    std::vector<pollfd> watched;
    std::vector<int> connected;
    for (int rank = 0; rank < config_.size; ++rank)
      if (slots_[rank].link) connected.push_back(rank);
    watched.reserve(connected.size() + pending_.size() + listeners_.size());
    for (const int rank : connected) watched.push_back({slots_[rank].link->fd(), POLLIN, 0});
    for (const auto& client : pending_) watched.push_back({client.link.fd(), POLLIN, 0});
    for (const auto& listener : listeners_) watched.push_back({listener.get(), POLLIN, 0});
    if (::poll(watched.data(), watched.size(), milliseconds_until(end)) < 0 && errno != EINTR)
      system_failure("wait for the other ranks").check();

    auto event = watched.begin();
    for (const int rank : connected)
      if (event++->revents != 0) receive_from(rank);
    for (auto client = pending_.begin(); client != pending_.end();)
      client = event++->revents != 0 && authenticate(*client) ? pending_.erase(client) : std::next(client);
    for (const auto& listener : listeners_)
      if (event++->revents != 0) accept_from(listener.get(), slots_.size() - connected.size());
  }

  void accept_from(int listener, std::size_t empty_slots) {
    descriptor socket{::accept4(listener, nullptr, nullptr, SOCK_CLOEXEC)};
    const bool exhausted = !socket && (errno == EMFILE || errno == ENFILE);
    if (exhausted && pending_.empty()) fail(system_failure("accept the connections of all ranks at rank 0"));
    if (exhausted || pending_.size() >= empty_slots + spare_connections) pending_.pop_front();
    if (!socket) return;
    auto& client = pending_.emplace_back(
        pending_connection{{std::move(socket), handshake_limit},
                           {rendezvous_challenge::greeting, wire_version, random_value<secret_key>()}});
    client.link.send(channel_topic::challenge, bytes_of(client.challenge));
  }

  /// True once the connection has become a rank's, or must be dropped.
  bool authenticate(pending_connection& client) {
    const auto message = client.link.receive();
    if (!message) return client.link.closed();
    if (message->kind != channel_topic::response || message->body.size() != sizeof(rendezvous_response)) return true;
    const auto [claim, signature] = byte_reader{message->body}.get<rendezvous_response>();
    if (!same_proof(signature, sign(config_.key, rendezvous_role::client, client.challenge, claim))) {
      saw_another_key_ = true;
      client.link.send(channel_topic::outsider);
      return true;
    }
    client.link.send(channel_topic::welcome,
                     bytes_of(sign(config_.key, rendezvous_role::server, client.challenge, claim)));
    if (const auto problem = check_claim(claim); !problem.ok()) {
      client.link.send(channel_topic::failure, encode_failure(problem));
      fail(problem);
    }
    slots_[claim.rank].link.emplace(std::move(client.link)).set_limit(max_record_size);
    receive_from(claim.rank);
    return true;
  }

  [[nodiscard]] status check_claim(const rendezvous_claim& claim) const {
    const auto who = name_ranks({claim.rank});
    if (claim.size != config_.size)
      return {errc::mismatch, who + " has COMM_SIZE=" + std::to_string(claim.size) +
                                  " and rank 0 has COMM_SIZE=" + std::to_string(config_.size)};
    if (claim.rank < 0 || claim.rank >= config_.size) return {errc::protocol_error, "the job has no " + who};
    if (claim.rank == 0 || slots_[claim.rank].link)
      return {errc::already_exists, "two processes claim to be " + who + " (COMM_RANK)"};
    return {};
  }

  void receive_from(int rank) {
    auto& [link, record] = slots_[rank];
    while (auto message = link->receive()) {
      if (message->kind == channel_topic::record && !record)
        record = std::move(message->body);
      else if (message->kind != channel_topic::overdue)
        fail({errc::protocol_error, name_ranks({rank}) + " sent rank 0 a message out of turn"});
      else if (record && !missing_ranks().empty())  // Otherwise the table is the reply.
        time_out(text_of(message->body));
    }
    if (link->closed()) fail({errc::peer_lost, name_ranks({rank}) + " left before the job had started"});
  }

  [[noreturn]] void time_out(const std::string& limit) {
    fail({errc::timed_out,
          late_ranks_text(missing_ranks(), limit) +
              (saw_another_key_ ? "; a process with another key was turned away (check COMM_KEY)" : "")});
  }

  [[noreturn]] void fail(const status& why) {
    broadcast(channel_topic::failure, encode_failure(why), deadline_in(explanation_time));
    disconnect();
    throw error{why.code(), why.message()};
  }

  /// Stops sending at `end`. A rank that has not read the whole message by then finds its connection closed.
  void broadcast(channel_topic kind, bytes_view body, deadline end) {
    for (auto& slot : slots_)
      if (slot.link) slot.link->send(kind, body);
    for (auto& slot : slots_)
      while (slot.link && slot.link->has_unsent() && wait_for(slot.link->fd(), POLLOUT, end)) slot.link->flush();
  }

  rendezvous_config config_;
  std::vector<descriptor> listeners_;
  std::list<pending_connection> pending_;
  std::vector<rank_slot> slots_;
  bool saw_another_key_ = false;
};

}  // namespace

std::unique_ptr<bootstrap> start_rendezvous_server(rendezvous_config config) {
  return std::make_unique<rendezvous_server>(std::move(config));
}

}  // namespace comm::detail
