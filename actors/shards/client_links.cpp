#include "actors/shards/client_links.hpp"

#include "actors/services/services_actor.hpp"

namespace comm::detail {
namespace {

using namespace std::chrono_literals;

/// So that a silent host leaves time for the others.
constexpr duration longest_attempt = 3s;
constexpr duration pause_between_rounds = 50ms;

}  // namespace

void client_links::send(const std::shared_ptr<const client_link>& link, keyed_message&& mail, answer_target asker) {
  connection& way = connections_.try_emplace(link->number, connection{link}).first->second;
  const std::uint64_t number = ++last_number_;
  mail.head.verb = keyed_verb::relayed;
  mail.head.number = number;
  mail.call = {port_.env().self.id, number};
  if (asker) {
    open_request& request = open_.emplace(number, open_request{std::move(asker), &way}).first->second;
    if (mail.head.has(keyed_head::is_once)) {
      auto& numbers = repeatable_[mail.head.shard];
      numbers.insert(number);
      mail.call.floor = *numbers.begin();
      request.copy = std::make_unique<keyed_message>(mail);
    }
  }
  if (way.peer >= 0) return port_.post_outside(way.peer, std::move(mail));
  way.held.emplace(number, std::move(mail));
  start_dialling(way);
}

void client_links::on_answer(keyed_message&& reply) {
  const auto request = open_.extract(reply.head.number);
  if (request.empty()) return;
  if (request.mapped().copy) repeatable_[request.mapped().copy->head.shard].erase(request.key());
  request.mapped().way->held.erase(request.key());
  request.mapped().asker.answer(port_, std::move(reply));
}

// Connecting

void client_links::start_dialling(connection& way) {
  if (std::exchange(way.is_dialling, true)) return;
  way.give_up_at = after(port_.now(), way.link->patience);
  dial(way);
}

void client_links::dial(connection& way) {
  const client_link& link = *way.link;
  const std::string& address = link.addresses[way.attempts++ % link.addresses.size()];
  const auto peer = std::make_shared<int>(-1);
  const auto report = [orders = port_.home.orders, which = way.link, peer](const status& outcome) {
    tell_by_mail(orders, msg::link_dialled{which, outcome, *peer});
  };
  try {
    const team& world = port_.home.world;
    operation<done>{make_actor_task(world, *worker_frontend::of(world).rank.services, "connecting to " + address,
                                    msg::connect_to{{}, address, link.key, peer})}
        .timeout(longest_attempt)
        .start([report](completion& end) { report(end.outcome); });
  } catch (const error& problem) {
    report(problem.status());
  }
}

void client_links::on_dialled(const msg::link_dialled& news) {
  connection& way = connections_.at(news.link->number);
  const status outcome = news.outcome.ok() ? port_.home.worker.peers->loss_of(news.peer) : news.outcome;
  if (outcome.ok()) {
    way.is_dialling = false;
    way.peer = news.peer;
    for (auto& [number, mail] : std::exchange(way.held, {})) port_.post_outside(way.peer, std::move(mail));
    return;
  }
  const bool ends_round = way.attempts % way.link->addresses.size() == 0;
  const bool is_hopeless = outcome.code() == errc::refused || outcome.code() == errc::invalid_argument ||
                           outcome.code() == errc::mismatch || outcome.code() == errc::version_mismatch;
  if (port_.is_ending() || (ends_round && (is_hopeless || port_.now() >= way.give_up_at))) return give_up(way, outcome);
  port_.run_after(ends_round ? pause_between_rounds : duration{}, [this, &way] { dial(way); });
}

void client_links::give_up(connection& way, const status& reason) {
  way.is_dialling = false;
  for (const auto& [number, mail] : std::exchange(way.held, {})) {
    const std::string text = "mail to " + describe_label(mail.label) + " found no rank of its job: " + reason.message();
    const auto request = open_.extract(number);
    if (request.empty()) {
      port_.directory().report_loss({reason.code(), text}, true);
      continue;
    }
    if (request.mapped().copy) repeatable_[mail.head.shard].erase(number);
    request.mapped().asker.fail(port_, {request.mapped().was_sent ? errc::outcome_unknown : reason.code(), text});
  }
}

// Losses

void client_links::on_peer_lost(int peer) {
  for (auto& [link, way] : connections_) {
    if (way.peer != peer) continue;
    way.peer = -1;
    for (auto at = open_.begin(); at != open_.end();) {
      open_request& request = at->second;
      if (request.way != &way) {
        ++at;
      } else if (request.copy) {
        request.was_sent = true;
        way.held.emplace(at++->first, *request.copy);
      } else {
        const answer_target asker = std::move(request.asker);
        at = open_.erase(at);
        asker.fail(port_, interrupted_by("the client's entry rank", -1));
      }
    }
    if (!way.held.empty()) start_dialling(way);
  }
}

std::size_t client_links::held_mail() const {
  std::size_t count = 0;
  for (const auto& [link, way] : connections_) count += way.held.size();
  return count;
}

void client_links::fail_all(const status& reason) {
  for (const auto& [number, request] : std::exchange(open_, {})) request.asker.fail(port_, reason);
}

}  // namespace comm::detail
