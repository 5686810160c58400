// The rendezvous server, which rank 0 runs. It waits for the founders, unless it learns that its job is running.
#include <poll.h>

#include <algorithm>

#include "libcomm/bootstrap/environment.hpp"
#include "libcomm/bootstrap/rendezvous_founder.hpp"
#include "libcomm/bootstrap/rendezvous_late.hpp"
#include "libcomm/units.hpp"

namespace comm::detail {
namespace {

/// Sizes may differ among ranks that return to a running job. Its members, which dial each second, get this long to say
/// so before the start fails.
constexpr std::chrono::seconds mismatch_delay{2};

class rendezvous_server final : public rendezvous_founder {
public:
  rendezvous_server(rendezvous_config terms, std::vector<descriptor> sockets)
      : rendezvous_founder{std::move(terms)}, slots_(config().size) {
    auto options = listener_options_for(config());
    options.on_wrong_key = [this] { saw_another_key_ = true; };
    options.on_shortage = [this](const status& why) { fail({why.code(), "rank 0 " + why.message()}); };
    listener() = std::make_unique<tls::acceptor>(std::move(sockets));
    listener()->start(std::move(options));
  }

  /// Runs the first exchange, and gives null. Gives the bootstrap to use instead if a member tells of a running job.
  std::unique_ptr<bootstrap> found_or_join() {
    const auto mine = rank_info::of_self(0);
    gather(bytes_of(mine));
    // Further callers wait in the backlog, for the gate or until the listener closes.
    is_admitting_ = false;
    informants_.clear();
    const status dial_again{errc::cancelled, "the job is running"};
    if (running_) {
      dismiss_all(dial_again);
      return make_late_bootstrap(config(), std::move(*running_), std::move(listener()));
    }
    dismiss_bystanders(dial_again);
    mismatch_ = {};
    on_founded(mine, send_table());
    return nullptr;
  }

private:
  struct rank_slot {
    std::optional<channel> link;
    std::optional<bytes> record;
  };

  std::vector<bytes> allgather(bytes_view record) override {
    gather(record);
    return send_table();
  }

  void gather(bytes_view record) {
    slots_[0].record.emplace(record.begin(), record.end());
    const auto limit = deadline_in(config().limit);
    while (!running_ && !(missing_ranks().empty() && informants_.empty())) {
      const auto end = mismatch_.ok() ? limit : std::min(limit, mismatch_due_);
      if (milliseconds_until(end) != 0)
        serve(end);
      else if (missing_ranks().empty())
        informants_.clear();
      else
        time_out(format_duration(config().limit));
    }
  }

  std::vector<bytes> send_table() {
    std::vector<bytes> records;
    for (auto& slot : slots_) records.push_back(*std::exchange(slot.record, std::nullopt));
    broadcast(channel_topic::table, encode_table(records), deadline_in(config().limit));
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
    for (int rank = 0; rank < config().size; ++rank)
      if (!slots_[rank].record) missing.push_back(rank);
    return missing;
  }

  void serve(deadline end) {
    std::vector<pollfd> watched;
    std::vector<int> connected;
    for (int rank = 0; rank < config().size; ++rank)
      if (slots_[rank].link) connected.push_back(rank);
    watched.reserve(connected.size() + informants_.size() + 1);
    for (const int rank : connected) watched.push_back({slots_[rank].link->fd(), POLLIN, 0});
    for (const auto& link : informants_) watched.push_back({link.fd(), POLLIN, 0});
    if (is_admitting_) {
      watched.push_back({listener()->fd(), POLLIN, 0});
      end = std::min(end, listener()->due());
    }
    if (::poll(watched.data(), watched.size(), milliseconds_until(end)) < 0 && errno != EINTR)
      system_failure("wait for the other ranks").check();

    hear_informants();
    if (running_) return;
    auto event = watched.begin();
    for (const int rank : connected)
      if (event++->revents != 0) receive_from(rank);
    if (is_admitting_) admit(listener()->poll(std::chrono::steady_clock::now()));
  }

  void hear_informants() {
    for (auto& link : informants_)
      if (const auto message = link.receive()) running_ = running_job::decode(*message);
    std::erase_if(informants_, [](const channel& link) { return link.closed(); });
  }

  /// All of them get their reply first, so that they learn why if one makes the start fail.
  void admit(std::vector<tls::proved_caller> callers) {
    status first_problem;
    for (auto& caller : callers)
      if (caller.exchange.reply({}))
        if (status problem = seat(std::move(caller)); first_problem.ok()) first_problem = std::move(problem);
    if (!first_problem.ok()) fail(first_problem);
  }

  /// Fails if the caller makes the start fail.
  status seat(tls::proved_caller caller) {
    const auto claim = byte_reader{caller.exchange.message()}.get<rendezvous_claim>();
    channel link{std::move(caller.socket), claim.is_member != 0 ? max_table_size : max_record_size,
                 caller.exchange.tls()};
    if (claim.size == 0) {
      // Any other such caller has seen from the reply that no job runs here.
      if (claim.is_member != 0 && caller.objection.ok()) informants_.push_back(std::move(link));
      return {};
    }
    status problem = check_claim(claim, caller.objection);
    if (problem.ok() && claim.size == config().size) {
      slots_[claim.rank].link = std::move(link);
      return {};
    }
    bystanders_.push_back(std::move(link));
    // A rank beyond the founders is a newcomer that has come early.
    if (problem.ok() && claim.rank < config().size && mismatch_.ok()) {
      mismatch_ = {errc::mismatch, name_ranks({claim.rank}) + " has COMM_SIZE=" + std::to_string(claim.size) +
                                       " and rank 0 has COMM_SIZE=" + std::to_string(config().size)};
      mismatch_due_ = deadline_in(mismatch_delay);
    }
    return problem;
  }

  [[nodiscard]] status check_claim(const rendezvous_claim& claim, const status& objection) const {
    const auto who = name_ranks({claim.rank});
    if (!objection.ok()) return {objection.code(), who + " cannot join: " + objection.message()};
    if (claim.rank < 0 || claim.rank >= claim.size) return {errc::protocol_error, "the job has no " + who};
    if (claim.rank == 0 || (claim.rank < config().size && slots_[claim.rank].link))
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
    if (!mismatch_.ok()) fail(mismatch_);
    fail({errc::timed_out,
          late_ranks_text(missing_ranks(), limit) +
              (saw_another_key_ ? "; a process with another key was turned away (check COMM_KEY)" : "")});
  }

  [[noreturn]] void fail(const status& why) {
    dismiss_all(why);
    throw error{why.code(), why.message()};
  }

  void dismiss_all(const status& why) {
    dismiss_bystanders(why);
    broadcast(channel_topic::failure, encode_failure(why), deadline_in(explanation_time));
    disconnect();
  }

  void dismiss_bystanders(const status& why) {
    for (auto& link : std::exchange(bystanders_, {})) {
      link.send(channel_topic::failure, encode_failure(why));
      link.receive();
    }
  }

  /// Stops sending at `end`. A rank that has not read the whole message by then finds its connection closed.
  void broadcast(channel_topic kind, bytes_view body, deadline end) {
    for (auto& slot : slots_)
      if (slot.link) slot.link->send(kind, body);
    for (auto& slot : slots_)
      while (slot.link && slot.link->has_unsent() && wait_until_ready(slot.link->fd(), POLLOUT, end))
        slot.link->flush();
  }

  std::vector<rank_slot> slots_;
  /// Callers that have no place among the founders, and wait to hear how the start ends.
  std::vector<channel> bystanders_;
  /// Members of a running job, which are about to describe it.
  std::vector<channel> informants_;
  std::optional<running_job> running_;
  status mismatch_;
  deadline mismatch_due_;
  bool is_admitting_ = true;
  bool saw_another_key_ = false;
};

/// Asks what has taken the address. An error of the call only shows that it is not this rank's job.
call_result ask_holder(const rendezvous_config& config, deadline end) try {
  return call_rendezvous(config, 0, end);
} catch (const error& problem) {
  return {.why_not = problem.what(), .is_foreign = true};
}

}  // namespace

std::unique_ptr<bootstrap> start_rendezvous_server(rendezvous_config config) {
  const auto end = deadline_in(std::min<duration>(config.limit, search_time));
  std::vector<descriptor> sockets;
  // A gate that has the address may close at any moment, so binding and dialling take turns.
  for (redial_timer timer; sockets.empty();) {
    try {
      sockets = config.address.listen();
    } catch (const error& taken) {
      if (taken.code() != errc::already_exists) throw;
      auto result = ask_holder(config, end);
      if (result.job) return make_late_bootstrap(config, std::move(*result.job));
      if (result.founder) throw;
      if (result.is_foreign || !timer.wait(end))
        throw error{taken.code(), taken.what() + (", and it is no running job to join (" + result.why_not + ")")};
    }
  }
  auto server = std::make_unique<rendezvous_server>(std::move(config), std::move(sockets));
  if (auto late = server->found_or_join()) return late;
  return server;
}

}  // namespace comm::detail
