#include "actors/shards/client_links.hpp"

#include "actors/services/services_actor.hpp"

namespace comm::detail {
namespace {

using namespace std::chrono_literals;

/// So that a silent host leaves time for the others.
constexpr duration longest_attempt = 3s;
constexpr duration pause_between_rounds = 50ms;

}  // namespace

void client_links::send(const std::shared_ptr<const client_link>& link, keyed_message&& mail, answer_target&& asker) {
  connection& way = connections_.try_emplace(link->number, connection{link}).first->second;
  const std::uint64_t number = ++last_number_;
  mail.head.verb = keyed_verb::relayed;
  mail.head.number = number;
  // The entry rank finds us by this.
  if (!mail.head.has(keyed_head::is_once)) mail.call = {port_.env().self.id, number};
  if (asker)
    open_.add(number, std::move(asker), way.peer >= 0 ? link->number : open_requests::nobody, open_.prepare(mail));
  if (way.peer >= 0) return port_.post_outside(way.peer, std::move(mail));
  way.held.emplace(number, std::move(mail));
  start_dialling(way);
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
    for (auto& [number, mail] : std::exchange(way.held, {})) {
      open_.move(number, way.link->number);
      port_.post_outside(way.peer, std::move(mail));
    }
    return;
  }
  const bool ends_round = way.attempts % way.link->addresses.size() == 0;
  const bool is_hopeless = outcome.code() == errc::refused || outcome.code() == errc::invalid_argument ||
                           outcome.code() == errc::mismatch || outcome.code() == errc::version_mismatch;
  if (port_.is_ending() || (ends_round && (is_hopeless || port_.now() >= way.give_up_at))) {
    way.is_dialling = false;
    return open_.give_up(std::exchange(way.held, {}), outcome);
  }
  port_.run_after(ends_round ? pause_between_rounds : duration{}, [this, &way] { dial(way); });
}

// Losses

void client_links::on_peer_lost(int peer) {
  for (auto& [link, way] : connections_) {
    if (way.peer != peer) continue;
    way.peer = -1;
    open_.recover(link, interrupted_by("the client's entry rank", -1),
                  [&held = way.held](const keyed_message& mail) { held.emplace(mail.head.number, mail); });
    if (!way.held.empty()) start_dialling(way);
  }
}

std::size_t client_links::held_mail() const {
  std::size_t count = 0;
  for (const auto& [link, way] : connections_) count += way.held.size();
  return count;
}

}  // namespace comm::detail
