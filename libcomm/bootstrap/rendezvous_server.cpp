// The rendezvous server, which rank 0 runs.
#include <poll.h>

#include <algorithm>

#include "libcomm/bootstrap/allgather_bootstrap.hpp"
#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/bootstrap/rendezvous.hpp"
#include "libcomm/tls/acceptor.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

class rendezvous_server final : public allgather_bootstrap {
public:
  explicit rendezvous_server(rendezvous_config config) : config_{std::move(config)}, slots_(config_.size) {
    if (config_.size > 1) listener_.emplace(config_.address.listen()).start(listener_options());
    exchange_rank_info("rendezvous", 0, config_.size, config_.key);
  }

private:
  struct rank_slot {
    std::optional<channel> link;
    std::optional<bytes> record;
  };

  tls::acceptor::options listener_options() {
    return {.terms = {.kind = tls::service::rendezvous, .keys = {config_.key}, .encryption = config_.encryption},
            .timeout = config_.handshake_timeout,
            .on_wrong_key = [this] { saw_another_key_ = true; },
            .on_shortage =
                [this](const status& why) {
                  fail({why.code(), "rank 0 " + why.message()});
                }};
  }

  std::vector<bytes> allgather(bytes_view record) override {
    slots_[0].record.emplace(record.begin(), record.end());
    const auto end = deadline_in(config_.limit);
    while (!missing_ranks().empty()) {
      if (milliseconds_until(end) == 0) time_out(format_duration(config_.limit));
      serve(end);
    }
    // Stop listening before sending the table, so that no rank of the next run connects to this server.
    listener_.reset();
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
    watched.reserve(connected.size() + 1);
    for (const int rank : connected) watched.push_back({slots_[rank].link->fd(), POLLIN, 0});
    if (listener_) {
      watched.push_back({listener_->fd(), POLLIN, 0});
      end = std::min(end, listener_->due());
    }
    if (::poll(watched.data(), watched.size(), milliseconds_until(end)) < 0 && errno != EINTR)
      system_failure("wait for the other ranks").check();

    auto event = watched.begin();
    for (const int rank : connected)
      if (event++->revents != 0) receive_from(rank);
    if (listener_) admit(listener_->poll(std::chrono::steady_clock::now()));
  }

  /// All of them get their reply first, so that they learn why if one makes the start fail.
  void admit(std::vector<tls::proved_caller> callers) {
    std::vector<channel> turned_away;
    status first_problem;
    for (auto& [socket, exchange, objection] : callers) {
      if (!exchange.reply({})) continue;
      const auto claim = byte_reader{exchange.message()}.get<rendezvous_claim>();
      const status problem = check_claim(claim, objection);
      channel link{std::move(socket), max_record_size, exchange.tls()};
      if (problem.ok())
        slots_[claim.rank].link = std::move(link);
      else
        turned_away.push_back(std::move(link));
      if (first_problem.ok()) first_problem = problem;
    }
    for (auto& link : turned_away) link.send(channel_topic::failure, encode_failure(first_problem));
    if (!first_problem.ok()) fail(first_problem);
  }

  [[nodiscard]] status check_claim(const rendezvous_claim& claim, const status& objection) const {
    const auto who = name_ranks({claim.rank});
    if (!objection.ok()) return {objection.code(), who + " cannot join: " + objection.message()};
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
    if (const status damage = link->damage(); !damage.ok())
      fail({damage.code(), name_ranks({rank}) + ": " + damage.message()});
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
      while (slot.link && slot.link->has_unsent() && wait_until_ready(slot.link->fd(), POLLOUT, end))
        slot.link->flush();
  }

  rendezvous_config config_;
  std::optional<tls::acceptor> listener_;
  std::vector<rank_slot> slots_;
  bool saw_another_key_ = false;
};

}  // namespace

std::unique_ptr<bootstrap> start_rendezvous_server(rendezvous_config config) {
  return std::make_unique<rendezvous_server>(std::move(config));
}

}  // namespace comm::detail
