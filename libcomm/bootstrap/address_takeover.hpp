#pragma once

#include "libcomm/bootstrap/rendezvous_protocol.hpp"

namespace comm::detail {

/// A member's attempts to have the rendezvous address lead to its job. Each round binds the address if it can, and
/// otherwise dials it. A rank 0 that waits there for founders is told of the job. The rounds end when this process has
/// the address, or a member answers. It never blocks.
class address_takeover {
public:
  /// The references must outlive it. It adds its socket to `events`.
  address_takeover(const rendezvous_config& config, const running_job& job, std::vector<resolved_address> targets,
                   epoll_set& events)
      : config_{config}, job_{job}, targets_{std::move(targets)}, events_{events} {}

  /// The next `poll` begins a round.
  void start() noexcept;
  void retry_later(time_point now) noexcept;
  void stop() noexcept;

  [[nodiscard]] time_point due() const noexcept { return due_; }
  /// Gives the listener once it has the address. Throws `comm::error` if the system fails it.
  std::unique_ptr<tls::acceptor> poll(time_point now);

private:
  [[nodiscard]] std::unique_ptr<tls::acceptor> try_to_listen() const;
  /// Ends the round if no target is left.
  void dial_next(time_point now);
  void shake_hands(time_point now);
  void tell(time_point now);
  void hang_up() noexcept;

  const rendezvous_config& config_;
  const running_job& job_;
  std::vector<resolved_address> targets_;
  epoll_set& events_;
  /// When the next round begins, or the current call is given up.
  time_point due_ = time_point::max();
  std::size_t next_target_ = 0;
  /// A call has the socket and the handshake first, and then the channel.
  descriptor socket_;
  std::optional<tls::handshake> handshake_;
  std::optional<channel> link_;
};

}  // namespace comm::detail
