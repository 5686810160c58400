#pragma once

#include <deque>
#include <vector>

#include "libcomm/tls/handshake.hpp"
#include "transports/tcp/handshake.hpp"

namespace comm::detail::tcp {

/// Makes one authenticated connection to a worker. It tries the addresses in overlapping attempts, and waits without
/// limit for a worker whose kernel has answered.
class dial {
public:
  struct callee {
    worker_id id = 0;
    key_kind kind = key_kind::job;
    secret_key key{};
    bool same_host = false;
  };

  /// Empty, or a connection that the callee has accepted.
  struct result {
    watched_fd socket;
    std::shared_ptr<tls::session> tls;
  };

  dial(const driver_context& context, const process_name& self, const callee& whom, const std::vector<ip_port>& places);

  /// Does whatever can be done now.
  result advance();
  /// After `advance` gave a connection: goes on to make the second one, to the same address.
  void make_second();

  /// Only `advance` and `make_second` change them.
  [[nodiscard]] std::vector<int> sockets() const;
  [[nodiscard]] time_point due() const noexcept { return untried_.empty() ? time_point::max() : next_start_; }
  /// The other side may have accepted already.
  [[nodiscard]] bool awaits_reply() const noexcept {
    return !attempts_.empty() && attempts_.front().exchange.reached() == tls::handshake::stage::message;
  }
  [[nodiscard]] bool has_failed() const noexcept { return attempts_.empty() && untried_.empty(); }
  [[nodiscard]] status failure() const;

private:
  struct attempt {
    ip_port place;
    time_point since;
    watched_fd socket;
    tls::handshake exchange;
  };

  void start_next();
  [[nodiscard]] tls::caller_terms terms() const;
  /// Drops the other attempts, because the right worker has greeted this one.
  void choose(std::size_t index);
  result read_reply();
  void on_failed(const attempt& which);
  void on_ended(const ip_port& place, time_point since, int number);
  void retry(const ip_port& place);
  void record_failure(const ip_port& place, const status& cause);

  driver_context context_;
  process_name self_;
  callee whom_;
  connection_role which_ = connection_role::first;
  std::deque<ip_port> untried_;
  time_point first_start_;
  time_point next_start_{};
  /// Only one remains once the right worker has greeted.
  std::vector<attempt> attempts_;
  ip_port reached_;
  duration back_off_ = std::chrono::milliseconds{1};
  int hang_ups_ = 0;
  errc code_ = errc::unreachable;
  std::vector<std::string> causes_;
};

}  // namespace comm::detail::tcp
