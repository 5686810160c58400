#include "libcomm/bootstrap/rendezvous_gate.hpp"

#include <algorithm>
#include <array>

#include "libcomm/bootstrap/address_takeover.hpp"
#include "libcomm/bootstrap/environment.hpp"

namespace comm::detail {
namespace {

class rendezvous_gate final : public join_gate {
public:
  explicit rendezvous_gate(gate_parts parts)
      : config_{std::move(parts.config)},
        job_{std::move(parts.job)},
        takeover_{config_, job_, std::move(parts.targets), events_} {
    if (parts.listener) listen(std::move(parts.listener));
  }

  [[nodiscard]] int fd() const noexcept override { return events_.fd(); }
  [[nodiscard]] time_point due() const noexcept override {
    time_point first = listener_ ? listener_->due() : takeover_.due();
    for (const auto& [socket, caller] : callers_) first = std::min(first, caller.expiry);
    return first;
  }

  void on_view(std::vector<bytes> records, bool is_first_on_host) override {
    job_.records = std::move(records);
    is_candidate_ = is_first_on_host;
    if (!listener_ && is_candidate_)
      takeover_.start();
    else
      takeover_.stop();
  }

  void poll(time_point now) override {
    std::array<epoll_event, 16> room{};
    for (const epoll_event& event : events_.wait(room, epoll_set::wait_mode::poll)) send_more(event.data.fd);
    for (auto next = callers_.begin(); next != callers_.end();)
      if (const auto caller = next++; now >= caller->second.expiry) hang_up(caller->first);
    try {
      if (!listener_)
        if (auto taken = takeover_.poll(now)) listen(std::move(taken));
      if (listener_)
        for (auto& caller : listener_->poll(now)) answer(std::move(caller), now);
    } catch (const std::exception&) {
      // The system is short of something. Callers dial again, and so does this gate if it lost the address.
      if (!listener_ && is_candidate_) takeover_.retry_later(now);
    }
  }

private:
  /// It has been sent the job's description, and closes when it has read all of that.
  struct served_caller {
    channel link;
    time_point expiry;
  };

  void listen(std::unique_ptr<tls::acceptor> listener) {
    listener->start(listener_options_for(config_));
    events_.add(listener->fd(), EPOLLIN, {.fd = listener->fd()}).check();
    listener_ = std::move(listener);
  }

  void answer(tls::proved_caller caller, time_point now) {
    if (!caller.exchange.reply(bytes_of(job_.reply_of(config_.rank)))) return;
    byte_reader request{caller.exchange.message()};
    const auto claim = request.get<rendezvous_claim>();
    const auto info = request.get<rank_info>();
    if (claim.is_member != 0 || !caller.objection.ok()) return;
    channel link{std::move(caller.socket), 0, caller.exchange.tls()};
    link.send(channel_topic::running_job, job_.encode());
    if (request.ok() && info.rank >= 0 && info.rank < max_job_size) job_.hosts[info.rank] = info;
    const int socket = link.fd();
    if (events_.add(socket, link.has_unsent() ? EPOLLIN | EPOLLOUT : EPOLLIN, {.fd = socket}).ok())
      callers_.emplace(socket, served_caller{std::move(link), after(now, config_.limit)});
  }

  void send_more(int socket) {
    const auto found = callers_.find(socket);
    if (found == callers_.end()) return;
    channel& link = found->second.link;
    link.flush();
    if (link.receive() || link.closed() ||
        (!link.has_unsent() && !events_.modify(socket, EPOLLIN, {.fd = socket}).ok()))
      hang_up(socket);
  }

  void hang_up(int socket) {
    events_.remove(socket);
    callers_.erase(socket);
  }

  rendezvous_config config_;
  running_job job_;
  epoll_set events_{"create an epoll set for COMM_RENDEZVOUS"};
  address_takeover takeover_;
  bool is_candidate_ = false;
  std::unique_ptr<tls::acceptor> listener_;
  std::map<int, served_caller> callers_;
};

}  // namespace

std::unique_ptr<join_gate> make_rendezvous_gate(gate_parts parts) {
  return std::make_unique<rendezvous_gate>(std::move(parts));
}

}  // namespace comm::detail
