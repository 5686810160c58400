#include <cmath>

#include "json.hpp"
#include "top/views.hpp"
#include "top/words.hpp"

namespace app {
namespace {

namespace live = comm::live;
using std::to_string;

std::string seconds(comm::duration time) {
  return to_string(std::chrono::duration<double>{time}.count());
}

std::string actor_or_null(std::uint64_t id) {
  return id != 0 ? to_string(id) : "null";
}

std::string describe(const live::traffic& amount) {
  return json::object({{"messages", to_string(amount.messages)}, {"bytes", to_string(amount.bytes)}});
}

std::string describe(const live::traffic& total, const rate& speed) {
  return json::object({{"messages", to_string(total.messages)},
                       {"bytes", to_string(total.bytes)},
                       {"messages_per_second", to_string(std::llround(speed.messages))},
                       {"bytes_per_second", to_string(std::llround(speed.bytes))}});
}

std::string describe(const live::peer& peer, const rates& speed) {
  return json::object({{"peer", to_string(peer.number)},
                       {"state", json::text(peer.state)},
                       {"link", json::text_or_null(peer.link)},
                       {"memory", json::text_or_null(peer.memory)},
                       {"sent", describe(peer.sent, speed.sent)},
                       {"received", describe(peer.received, speed.received)},
                       {"backlog", describe(peer.backlog)},
                       {"unexpected", describe(peer.unexpected)},
                       {"tag_credit", to_string(peer.tag_credit)},
                       {"mail_credit", to_string(peer.mail_credit)}});
}

std::string describe_wait(const live::wait& wait) {
  return json::object({{"what", json::text(wait.what)},
                       {"peer", json::number_or_null(wait.peer)},
                       {"tag", json::number_or_null(wait.tag)},
                       {"actor", json::number_or_null(wait.actor)},
                       {"bytes", to_string(wait.bytes)}});
}

std::string describe(const sample& now, const live::job& job, const live::rank& rank) {
  const auto describe_peer = [&](const live::peer& peer) { return describe(peer, now.rates_of(job, rank, peer)); };
  return json::object({{"rank", to_string(rank.number)},
                       {"host", json::text(rank.host)},
                       {"pid", to_string(rank.pid)},
                       {"program", json::text(rank.program)},
                       {"phase", json::text(rank.phase)},
                       {"activity", json::text(rank.activity)},
                       {"seconds_since_last_turn", seconds(rank.since_last_turn)},
                       {"actor", actor_or_null(rank.actor)},
                       {"root", actor_or_null(rank.root)},
                       {"peers", json::list(rank.peers, describe_peer)},
                       {"pending", json::list(rank.waits, describe_wait)}});
}

std::string describe(const sample& now, const live::job& job) {
  return json::object({{"id", json::text(job.id)},
                       {"size", to_string(job.size)},
                       {"launcher", json::text(job.launcher)},
                       {"seconds", seconds(job.age)},
                       {"holdups", json::texts(holdups_of(job))},
                       {"ranks", json::list(job.ranks, [&](const auto& rank) { return describe(now, job, rank); })}});
}

}  // namespace

std::string json_view(const sample& now) {
  return json::object({{"jobs", json::list(now.found.jobs, [&](const auto& job) { return describe(now, job); })},
                       {"unreadable", json::list(now.found.unreadable, [](int pid) { return to_string(pid); })}});
}

}  // namespace app
