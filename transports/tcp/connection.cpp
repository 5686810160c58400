#include "transports/tcp/connection.hpp"

#include <linux/sockios.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

namespace comm::detail::tcp {
namespace {

/// How long to wait for more data from a lost peer. Its socket may never close, as a forked child can hold it.
constexpr duration drain_timeout = std::chrono::milliseconds{50};

}  // namespace

connection::connection(const driver_context& context, int peer, channel parts, buffer_pool& pool)
    : context_{context},
      peer_{peer},
      parts_{std::move(parts)},
      reader_{parts_.socket.get(), pool, parts_.tls_in.get()},
      writer_{parts_.socket.get(), pool, parts_.tls_out.get()} {}

send_result connection::send(bytes_view head, bytes_view body, std::uint64_t turn) {
  // Writing to a dead peer would make its kernel drop what it has yet to send here.
  if (writer_.failure() != 0 || !loss_.ok()) return send_result::full;
  if ((written_in_turn_ == turn || is_blocked()) && writer_.try_gather(head, body)) return send_result::held;
  if (is_blocked()) return send_result::full;
  written_in_turn_ = turn;
  const send_result result = writer_.write(head, body);
  watch_for_room();
  return result;
}

bool connection::flush() {
  writer_.flush();
  watch_for_room();
  if (closing_ && writer_.is_empty() && !std::exchange(shut_down_, true)) ::shutdown(parts_.socket.get(), SHUT_WR);
  return writer_.is_empty() && writer_.failure() == 0 && loss_.ok();
}

void connection::watch_for_room() {
  if (std::exchange(awaits_room_, is_blocked()) != is_blocked())
    parts_.socket.wait_for(is_blocked() ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

std::size_t connection::receive() {
  std::size_t done = 0;
  if (closing_) {
    reader_.discard();
  } else {
    done = reader_.read(peer_, context_.events);
  }
  if (done != 0) written_in_turn_ = 0;  // a reply leaves at once
  if (!reader_.end().ok()) {
    end_ = reader_.end();
    if (end_.code() == errc::peer_lost) end_ = cause_of_loss();
    writer_.send_alert();
    // The peer lingers until it gets our FIN. close would not send that while a forked child has the socket.
    ::shutdown(parts_.socket.get(), SHUT_WR);
  } else if (drain_deadline_ != time_point::max()) {
    if (done != 0) drain_deadline_ = context_.host.now() + drain_timeout;
    if (context_.host.now() >= drain_deadline_) end_ = loss_;
  }
  return done;
}

status connection::cause_of_loss() const {
  if (!loss_.ok()) return loss_;
  if (!parts_.same_host && end_of(parts_.monitor.get()) == EPROTO) return loss_from(EPROTO);
  // A failed write has used up the socket's error.
  return writer_.failure() != 0 ? loss_from(writer_.failure()) : reader_.end();
}

void connection::on_monitor_ready() {
  if (!parts_.monitor.is_readable()) return;
  const std::optional<int> number = parts_.same_host ? 0 : end_of(parts_.monitor.get());
  if (!number) return;
  on_lost(loss_from(*number));
  if (!parts_.same_host && ended_by_peer(*number)) {
    // Its remaining frames and its FIN will still arrive, unless its host fails too.
    drain_deadline_ = time_point::max();
    end_on_silence(parts_.socket.get(), context_.config.silence_timeout);
    // If a firewall has reset only the monitor, the peer lives, and needs our FIN to send its own.
    ::shutdown(parts_.socket.get(), SHUT_WR);
  }
}

void connection::give_up(status reason) {
  // A FIN would wait behind the data that does not arrive. The monitor carries only this byte.
  reset_on_close(parts_.socket.get());
  send_whole(parts_.monitor.get(), bytes_of('!'));
  on_lost(std::move(reason));
}

void connection::on_lost(status reason) {
  parts_.monitor.reset();
  loss_ = std::move(reason);
  if (closing_)
    end_ = loss_;
  else
    drain_deadline_ = context_.host.now() + drain_timeout;
}

void connection::close() {
  closing_ = true;
  end_ = loss_;
  if (!end_.ok()) return;
  writer_.gather_goodbye();
  flush();
}

bool connection::push_undelivered() {
  on_monitor_ready();
  reader_.discard();
  flush();
  if (!reader_.end().ok() || !loss_.ok() || writer_.failure() != 0) return false;
  // Loopback loses nothing, so there is no need to wait for its delayed acknowledgements.
  int queued = 0;
  ::ioctl(parts_.socket.get(), parts_.same_host ? SIOCOUTQNSD : SIOCOUTQ, &queued);
  return !writer_.is_empty() || queued > (shut_down_ ? 1 : 0);  // the stream's end counts as a byte
}

}  // namespace comm::detail::tcp
