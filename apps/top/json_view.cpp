#include <cmath>

#include "json.hpp"
#include "top/views.hpp"
#include "top/words.hpp"

namespace app {
namespace {

namespace live = comm::live;

double seconds(comm::duration time) {
  return std::chrono::duration<double>{std::chrono::round<std::chrono::microseconds>(time)}.count();
}

json actor_or_null(std::uint64_t id) {
  return id != 0 ? json(id) : json();
}

json describe(const live::traffic& amount) {
  return {{"messages", amount.messages}, {"bytes", amount.bytes}};
}

json describe(const live::traffic& total, const rate& speed) {
  return {{"messages", total.messages},
          {"bytes", total.bytes},
          {"messages_per_second", std::llround(speed.messages)},
          {"bytes_per_second", std::llround(speed.bytes)}};
}

json describe(const live::peer& peer, const rates& speed) {
  return {{"peer", peer.number},
          {"state", peer.state},
          {"link", or_null(peer.link)},
          {"memory", or_null(peer.memory)},
          {"sent", describe(peer.sent, speed.sent)},
          {"received", describe(peer.received, speed.received)},
          {"backlog", describe(peer.backlog)},
          {"unexpected", describe(peer.unexpected)},
          {"tag_credit", peer.tag_credit},
          {"mail_credit", peer.mail_credit}};
}

json describe_wait(const live::wait& wait) {
  return {{"what", wait.what},
          {"peer", or_null(wait.peer)},
          {"tag", or_null(wait.tag)},
          {"actor", or_null(wait.actor)},
          {"bytes", wait.bytes}};
}

json describe(const sample& now, const live::job& job, const live::rank& rank) {
  const auto describe_peer = [&](const live::peer& peer) { return describe(peer, now.rates_of(job, rank, peer)); };
  return {{"rank", rank.number},
          {"host", rank.host},
          {"pid", rank.pid},
          {"program", rank.program},
          {"phase", rank.phase},
          {"activity", rank.activity},
          {"seconds_since_last_turn", seconds(rank.since_last_turn)},
          {"actor", actor_or_null(rank.actor)},
          {"root", actor_or_null(rank.root)},
          {"peers", array_of(rank.peers, describe_peer)},
          {"pending", array_of(rank.waits, describe_wait)}};
}

json describe(const sample& now, const live::job& job) {
  return {{"id", job.id},
          {"size", job.size},
          {"launcher", job.launcher},
          {"seconds", seconds(job.age)},
          {"holdups", holdups_of(job)},
          {"ranks", array_of(job.ranks, [&](const auto& rank) { return describe(now, job, rank); })}};
}

}  // namespace

std::string json_view(const sample& now) {
  return to_text({{"jobs", array_of(now.found.jobs, [&](const auto& job) { return describe(now, job); })},
                  {"unreadable", now.found.unreadable}});
}

}  // namespace app
