#include "transports/tcp/liveness.hpp"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/timerfd.h>

#include <algorithm>

#include "libcomm/units.hpp"

namespace comm::detail::tcp {
namespace {

using namespace std::chrono_literals;

/// The other connections probe this rarely, which keeps them in the tables of firewalls and NAT gateways.
constexpr duration rare_probes = 2min;
/// A silent host is probed at short intervals just before its time is up, so that a path that has healed shows.
constexpr duration last_probes = 450ms;
constexpr duration last_probe_interval = 100ms;
/// Leaves time to deliver a lost peer's last frames within the limit.
constexpr duration margin = 150ms;
constexpr std::uint8_t established = 1;

tcp_info info_of(int socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  ::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size);
  return info;
}

watched_fd make_timer(driver_host& host) {
  return {host, checked_descriptor(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "create a timer")};
}

}  // namespace

liveness_check::liveness_check(const driver_context& context)
    : context_{context},
      limit_{std::min<duration>(context.config.silence_timeout, longest_silence)},
      // A timer of its own, so that `poll` need not read the clock.
      timer_{make_timer(context.host)} {}

void liveness_check::add(connection& which) {
  const channel& parts = which.parts();
  for (const int socket : {parts.socket.get(), parts.monitor.get()})
    keep_alive(socket, std::max(rare_probes, probe_interval(limit_)), probe_interval(limit_));
  const auto way = paths_.try_emplace({parts.host, far_end(parts.monitor.get()).address.octets}).first;
  path_of_[&which] = way;
  way->second.connections.insert(&which);
  way->second.heard = context_.host.now();
  if (way->second.prober == nullptr) choose_prober(way->second);
  which.reports_output = true;
}

void liveness_check::remove(connection& which) {
  const auto removed = path_of_.extract(&which);
  if (removed.empty()) return;
  which.reports_output = false;
  sending_.erase(&which);
  path& way = removed.mapped()->second;
  way.connections.erase(&which);
  if (way.connections.empty())
    paths_.erase(removed.mapped());
  else if (way.prober == &which)
    choose_prober(way);
}

void liveness_check::choose_prober(path& way) {
  way.prober = *way.connections.begin();
  // A connection has just started or ended, which the host had a part in.
  way.heard = context_.host.now();
  keep_alive(way.prober->parts().monitor.get(), probe_interval(limit_), probe_interval(limit_));
  wake_at(way.heard + limit_ - margin - last_probes);
}

void liveness_check::await_acknowledgement(connection& which) {
  const time_point now = context_.host.now();
  sending_[&which] = {.deadline = now + 2 * limit_};
  wake_at(now + probe_interval(limit_));
}

std::vector<std::pair<connection*, status>> liveness_check::find_lost() {
  std::uint64_t expirations = 0;
  if (::read(timer_.get(), &expirations, sizeof expirations) < 0) return {};
  wake_time_ = time_point::max();
  const time_point now = context_.host.now();
  std::vector<std::pair<connection*, status>> lost;
  for (auto& [name, way] : paths_) {
    if (!is_silent(way, now)) continue;
    for (connection* each : way.connections) {
      sending_.erase(each);
      lost.emplace_back(each, status{errc::peer_lost, "its host stopped answering for " + format_duration(limit_) +
                                                          " (COMM_SILENCE_TIMEOUT)"});
    }
  }
  for (auto next = sending_.begin(); next != sending_.end();) {
    connection* each = next++->first;
    if (is_stalled(*each, now))
      lost.emplace_back(each, status{errc::peer_lost, "its host answers, but no data has reached it for " +
                                                          format_duration(2 * limit_) +
                                                          "; the path may drop large packets (check the MTU)"});
  }
  if (!sending_.empty()) wake_at(now + probe_interval(limit_));
  return lost;
}

bool liveness_check::is_silent(path& way, time_point now) {
  const int monitor = way.prober->parts().monitor.get();
  const tcp_info info = info_of(monitor);
  // The end of a monitor is reported by its descriptor.
  const duration silence = info.tcpi_state == established ? info.tcpi_last_ack_recv * 1ms : 0ms;
  way.heard = std::max(way.heard, now - silence);
  if (const time_point overdue = way.heard + limit_ - margin - last_probes; now < overdue) {
    way.deadline = time_point::max();
    wake_at(overdue);
    return false;
  }
  // Counted from now, in case this host was suspended and has sent no probes.
  way.deadline = std::min(way.deadline, now + last_probes);
  if (now >= way.deadline) return true;
  // Setting the idle time again sends a probe at once.
  keep_alive(monitor, probe_interval(limit_), probe_interval(limit_));
  wake_at(std::min(way.deadline, now + last_probe_interval));
  return false;
}

bool liveness_check::is_stalled(connection& which, time_point now) {
  const tcp_info info = info_of(which.parts().socket.get());
  if (info.tcpi_unacked == 0 && info.tcpi_notsent_bytes == 0) {
    sending_.erase(&which);
    which.reports_output = true;
    return false;
  }
  progress& seen = sending_.at(&which);
  const bool has_advanced = std::exchange(seen.acknowledged, info.tcpi_bytes_acked) != info.tcpi_bytes_acked;
  const bool waits_for_reader = info.tcpi_snd_wnd < (info.tcpi_unacked == 0 ? info.tcpi_snd_mss : 1);
  const bool is_cut = now - path_of_.at(&which)->second.heard > probe_interval(limit_) * 5 / 2;
  // The kernel doubles its pause between retransmissions, so after a cut the next may come as late again.
  // The reader may have only just made room, however long ago the last check was.
  if (std::exchange(seen.waited_for_reader, waits_for_reader) || has_advanced || waits_for_reader || is_cut)
    seen.deadline = now + limit_ + std::max<duration>(limit_, info.tcpi_rto * 1us);
  return now >= seen.deadline;
}

void liveness_check::wake_at(time_point when) {
  if (when >= wake_time_) return;
  wake_time_ = when;
  const duration left = std::max<duration>(when - context_.host.now(), 1ns);
  const itimerspec once{.it_value = {left / 1s, (left % 1s).count()}};
  ::timerfd_settime(timer_.get(), 0, &once, nullptr);
}

}  // namespace comm::detail::tcp
