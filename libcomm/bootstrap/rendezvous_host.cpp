// Rank 0's side.
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <list>

#include "libcomm/address.hpp"
#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/bootstrap/gathering.hpp"
#include "libcomm/bootstrap/rendezvous.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

/// Beyond the ranks still to come. The oldest makes way for a new one; if it was a rank, it tries again.
constexpr std::size_t room_for_strangers = 64;

class rendezvous_host final : public gathering_bootstrap {
public:
  explicit rendezvous_host(rendezvous_terms terms) : terms_{std::move(terms)}, seats_(terms_.size) {
    if (terms_.size > 1) listeners_ = terms_.place.listen();
    introduce("rendezvous", 0, terms_.size, terms_.key);
  }

private:
  /// A connection that has not proved the key.
  struct stranger {
    channel link;
    rendezvous_challenge challenge;
  };

  struct seat {
    std::optional<channel> link;
    std::optional<bytes> record;
  };

  std::vector<bytes> gather(bytes_view record) override {
    seats_[0].record.emplace(record.begin(), record.end());
    const auto end = deadline_in(terms_.limit);
    while (!missing_ranks().empty()) {
      if (milliseconds_until(end) == 0) time_out(format_duration(terms_.limit));
      serve(end);
    }
    // Before anyone goes on, so that no rank of the next run finds this one.
    listeners_.clear();
    strangers_.clear();
    std::vector<bytes> records;
    for (auto& place : seats_) records.push_back(*std::exchange(place.record, std::nullopt));
    broadcast(channel_topic::table, encode_table(records), deadline_in(terms_.limit));
    return records;
  }

  void hang_up() override {
    // Closing with input unread would reset the connection, and lose what is still on its way.
    for (auto& place : seats_)
      if (place.link) place.link->receive();
    seats_.clear();
  }

  [[nodiscard]] std::vector<int> missing_ranks() const {
    std::vector<int> missing;
    for (int rank = 0; rank < terms_.size; ++rank)
      if (!seats_[rank].record) missing.push_back(rank);
    return missing;
  }

  void serve(deadline end) {
    std::vector<pollfd> watched;
    std::vector<int> seated;
    for (int rank = 0; rank < terms_.size; ++rank)
      if (seats_[rank].link) seated.push_back(rank);
    watched.reserve(seated.size() + strangers_.size() + listeners_.size());
    for (const int rank : seated) watched.push_back({seats_[rank].link->fd(), POLLIN, 0});
    for (const auto& visitor : strangers_) watched.push_back({visitor.link.fd(), POLLIN, 0});
    for (const auto& listener : listeners_) watched.push_back({listener.get(), POLLIN, 0});
    if (::poll(watched.data(), watched.size(), milliseconds_until(end)) < 0 && errno != EINTR)
      system_failure("wait for the other ranks").check();

    auto event = watched.begin();
    for (const int rank : seated)
      if (event++->revents != 0) hear(rank);
    for (auto visitor = strangers_.begin(); visitor != strangers_.end();)
      visitor = event++->revents != 0 && settle(*visitor) ? strangers_.erase(visitor) : std::next(visitor);
    for (const auto& listener : listeners_)
      if (event++->revents != 0) accept_from(listener.get(), seats_.size() - seated.size());
  }

  void accept_from(int listener, std::size_t empty_seats) {
    descriptor socket{::accept4(listener, nullptr, nullptr, SOCK_CLOEXEC)};
    const bool exhausted = !socket && (errno == EMFILE || errno == ENFILE);
    if (exhausted && strangers_.empty()) fail(system_failure("accept the connections of all ranks at rank 0"));
    if (exhausted || strangers_.size() >= empty_seats + room_for_strangers) strangers_.pop_front();
    if (!socket) return;
    auto& visitor =
        strangers_.emplace_back(stranger{{std::move(socket), handshake_limit},
                                         {rendezvous_challenge::greeting, wire_version, random_value<secret_key>()}});
    visitor.link.send(channel_topic::challenge, bytes_of(visitor.challenge));
  }

  /// True once it is seated or to be dropped.
  bool settle(stranger& visitor) {
    const auto message = visitor.link.receive();
    if (!message) return visitor.link.closed();
    if (message->kind != channel_topic::response || message->body.size() != sizeof(rendezvous_response)) return true;
    const auto [claim, signature] = byte_reader{message->body}.get<rendezvous_response>();
    if (!same_proof(signature, sign(terms_.key, rendezvous_role::guest, visitor.challenge, claim))) {
      saw_another_key_ = true;
      visitor.link.send(channel_topic::outsider);
      return true;
    }
    visitor.link.send(channel_topic::welcome,
                      bytes_of(sign(terms_.key, rendezvous_role::host, visitor.challenge, claim)));
    if (const auto objection = objection_to(claim); !objection.ok()) {
      visitor.link.send(channel_topic::failure, encode_failure(objection));
      fail(objection);
    }
    seats_[claim.rank].link.emplace(std::move(visitor.link)).set_limit(max_record_size);
    hear(claim.rank);
    return true;
  }

  [[nodiscard]] status objection_to(const rendezvous_claim& claim) const {
    const auto who = name_ranks({claim.rank});
    if (claim.size != terms_.size)
      return {errc::mismatch, who + " has COMM_SIZE=" + std::to_string(claim.size) +
                                  " and rank 0 has COMM_SIZE=" + std::to_string(terms_.size)};
    if (claim.rank < 0 || claim.rank >= terms_.size) return {errc::protocol_error, "the job has no " + who};
    if (claim.rank == 0 || seats_[claim.rank].link)
      return {errc::already_exists, "two processes claim to be " + who + " (COMM_RANK)"};
    return {};
  }

  void hear(int rank) {
    auto& [link, record] = seats_[rank];
    while (auto message = link->receive()) {
      if (message->kind == channel_topic::record && !record)
        record = std::move(message->body);
      else if (message->kind != channel_topic::overdue)
        fail({errc::protocol_error, name_ranks({rank}) + " sent rank 0 a message out of turn"});
      else if (record && !missing_ranks().empty())  // Otherwise the table answers it.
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
    hang_up();
    throw error{why.code(), why.message()};
  }

  /// A rank that has not taken it all by `end` will find its connection closed.
  void broadcast(channel_topic kind, bytes_view body, deadline end) {
    for (auto& place : seats_)
      if (place.link) place.link->send(kind, body);
    for (auto& place : seats_)
      while (place.link && place.link->has_unsent() && wait_for(place.link->fd(), POLLOUT, end)) place.link->flush();
  }

  rendezvous_terms terms_;
  std::vector<descriptor> listeners_;
  std::list<stranger> strangers_;
  std::vector<seat> seats_;
  bool saw_another_key_ = false;
};

}  // namespace

std::unique_ptr<bootstrap> host_rendezvous(rendezvous_terms terms) {
  return std::make_unique<rendezvous_host>(std::move(terms));
}

}  // namespace comm::detail
